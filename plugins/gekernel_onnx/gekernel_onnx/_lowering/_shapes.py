"""Ops that read, spell or change a shape."""

from math import prod

import numpy as np

from gekernel_core import NotChanged, guards
from gekernel_core.folding import Evaluator, Node, NotConstant, Value
from gekernel_onnx import _meaning
from gekernel_onnx._dtypes import INT64
from gekernel_onnx._lowering._common import (
    Lowering,
    constant_operands,
    dtype_of,
    is_known,
    scalar,
    unchanged,
)
from gekernel_onnx._opsets import operand

_LONGEST_CHECKED_RANGE = 2**24


def _output_shape(node: Node) -> tuple[int, ...]:
    """The static shape that inference found, having resolved what ONNX means by 0, -1 and so on."""
    try:
        return node.results[0].static_shape
    except NotConstant:
        constant_operands(node)
        raise NotChanged(
            "its arguments do not fit its input, or runtimes disagree on them"
        ) from None


def _shape(node: Node, ge: Evaluator) -> Value:
    ge.require("Shape")
    dims = node.input(0).known_shape[node.attrs.get("start") : node.attrs.get("end")]
    if any(isinstance(dim, int) and dim >= 2**63 for dim in dims):
        raise NotChanged("a dim overflows int64")
    return Value.of_dims(dims, INT64)


def _size(node: Node, ge: Evaluator) -> Value:
    ge.require("Size")
    count = prod(node.input(0).known_shape)
    if isinstance(count, int) and count >= 2**63:
        raise NotChanged("the size overflows int64")
    return Value.of_dims(count, INT64)


def _reshape(node: Node, ge: Evaluator) -> Value:
    x = node.input(0)
    # An unknown input can only be bypassed, which the descriptions decide and not the target.
    return ge.run("Reshape", x, _output_shape(node) if is_known(x) else [-1])


def _squeeze(node: Node, ge: Evaluator) -> Value:
    return ge.run("Squeeze", node.input(0), axis=_meaning.squeezed_axes(node) or [])


def _unsqueeze(node: Node, ge: Evaluator) -> Value:
    return ge.run("Unsqueeze", node.input(0), axes=operand(node, 1, "axes"))


def _transpose(node: Node, ge: Evaluator) -> Value:
    x = node.input(0)
    if x.shape == ():
        return unchanged(x, ge, "Transpose")
    order = node.attrs["perm"] if node.attrs else list(range(len(x.known_shape)))[::-1]
    return ge.run("Transpose", x, order)


def _expand(node: Node, ge: Evaluator) -> Value:
    x, target = node.operands
    if is_known(x) and all(isinstance(dim, int) for dim in target.dims):
        return ge.run("BroadcastTo", x, _output_shape(node))
    return ge.run("BroadcastTo", x, Value(dtype=INT64))


def _constant_of_shape(node: Node, ge: Evaluator) -> Value:
    (shape,) = constant_operands(node)
    fill = node.attrs["value"].array if node.attrs else np.float32(0)
    if fill.size != 1:
        raise NotChanged("the value must have one element")
    return ge.run("Fill", shape, fill.reshape(()))


def _range(node: Node, ge: Evaluator) -> Value:
    _meaning.require_flat_range(node)
    start, limit, delta = (scalar(value, ge) for value in constant_operands(node))
    dtype = dtype_of(start)
    is_float = guards.kind(dtype) == "float"
    length = _meaning.float_range_length(node) if is_float else _output_shape(node)[0]
    if length == 0:
        # GraphEngine refuses a range of the wrong direction, which in ONNX is empty.
        return ge.run("Range", start, start, delta)
    if is_float:
        _require_no_drift(start.array, delta.array, length)
    return ge.run("Range", start, limit, delta)


def _require_no_drift(start: np.ndarray, delta: np.ndarray, length: int) -> None:
    """The standard multiplies `delta` and onnxruntime adds it up. Fold only where they agree."""
    if length <= _LONGEST_CHECKED_RANGE:
        steps = np.full(length, delta)
        steps[0] = start
        exact = float(start) + np.arange(length) * float(delta)
        # For 16-bit floats this leaves only the ranges that need no rounding at all.
        if np.allclose(
            np.cumsum(steps, out=steps).astype(float), exact, 2e-6, 2e-6 * abs(float(delta))
        ):
            return
    raise NotChanged("runtimes disagree on the values: some add up rounding errors")


def _dropout(node: Node, ge: Evaluator) -> list[Value]:
    x, training = node.input(0), node.optional(2)
    if training is not None and training.array.any():
        raise NotChanged("it is random in training mode")
    if len(node.outputs) == 1:
        return [unchanged(x, ge, "Identity")]
    if x.constant is None:
        raise NotConstant
    if (node.version or 0) < 12:
        raise NotChanged("runtimes disagree on the mask before op set 12")
    return [ge.run("Identity", x), ge.run("Fill", x.static_shape, np.True_)]


TABLE: dict[str, Lowering] = {
    "ConstantOfShape": _constant_of_shape,
    "Dropout": _dropout,
    "Expand": _expand,
    "Flatten": _reshape,
    "Identity": lambda node, ge: unchanged(node.input(0), ge, "Identity"),
    "Range": _range,
    "Reshape": _reshape,
    "Shape": _shape,
    "Size": _size,
    "Squeeze": _squeeze,
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
