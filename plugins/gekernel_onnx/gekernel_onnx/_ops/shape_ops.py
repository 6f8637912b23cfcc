"""Ops that read a shape, or make a tensor from one: Shape, Size, ConstantOfShape and Range."""

from math import ceil, prod

import numpy as np

from gekernel_core import Dim, NotChanged, guards
from gekernel_core.folding import Builder, Evaluator, Node, NotConstant, Value, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._ops.common import (
    constant_operands,
    output_shape,
    scalar,
    shared_dtype,
    spelled,
    standard_ops,
)
from gekernel_onnx._schema._dtypes import INT64, Array, DType

ops = standard_ops()

_LONGEST_CHECKED_RANGE = 2**24


@ops.shape("Shape", dtype=lambda node: INT64)
def _rank(node: Node) -> Shape:
    shape = node.input(0).shape
    if shape is None:
        return (Dim.size(),)
    return (len(shape[node.attrs.get("start") : node.attrs.get("end")]),)


@ops.lower("Shape")
def _shape(node: Node, ge: Evaluator) -> Value:
    ge.require("Shape")
    dims = node.input(0).known_shape[node.attrs.get("start") : node.attrs.get("end")]
    if any(isinstance(dim, int) and dim >= 2**63 for dim in dims):
        raise NotChanged("a dim overflows int64")
    return Value.of_dims(dims, INT64)


@ops.rewrite("Shape")
def _skip_cast(node: Node, build: Builder) -> Value | None:
    """Take the Shape of a Cast's input, and not of its result.

    onnxruntime does this too, and can break the graph if an Identity reads the same value.
    """
    cast = build.match(node.input(0), "Cast")
    return None if cast is None else build.node("Shape", cast.input(0), **node.attrs)


ops.infer("Size")(lambda node: [(INT64, ())])


@ops.lower("Size")
def _size(node: Node, ge: Evaluator) -> Value:
    ge.require("Size")
    count = prod(node.input(0).known_shape)
    if isinstance(count, int) and count >= 2**63:
        raise NotChanged("the size overflows int64")
    return Value.of_dims(count, INT64)


def _fill_dtype(node: Node) -> DType:
    dtype: DType = node.attrs["value"].array.dtype if node.attrs else np.dtype(np.float32)
    return dtype


ops.shape("ConstantOfShape", dtype=_fill_dtype)(lambda node: spelled(node, 0))


@ops.lower("ConstantOfShape")
def _constant_of_shape(node: Node, ge: Evaluator) -> Value:
    (shape,) = constant_operands(node)
    return ge.run("Fill", shape, fill_value(node))


def fill_value(node: Node) -> Array:
    """The scalar that a ConstantOfShape repeats."""
    fill: Array = node.attrs["value"].array if node.attrs else np.zeros((), np.float32)
    if fill.size != 1:
        raise NotChanged("the value must have one element")
    return fill.reshape(())


@ops.shape("Range", dtype=shared_dtype)
def _range_shape(node: Node) -> Shape:
    require_flat_range(node)
    try:
        if (dtype := shared_dtype(node)) is not None and guards.kind(dtype) == "float":
            return (
                _counted_length(node)
                if node.input(1).constant is None
                else float_range_length(node),
            )
        bounds = [dim for value in node.operands for dim in value.dims]
        if len(bounds) == 3 and isinstance(bounds[2], int):
            return (shapes.range_length(bounds[0], bounds[1], bounds[2]),)
    except NotChanged:
        pass
    return (Dim.size(),)


def _counted_length(node: Node) -> Dim:
    """The length of a float Range that counts up to a dim, as in a grid of positions."""
    start, limit, delta = node.operands
    cast = limit.producer
    if cast is None or cast.type != "Cast" or limit.known_dtype.itemsize < 4:
        raise NotConstant
    first, step = (
        float(value.array.reshape(-1)[0]) if value.array.size == 1 else 0.5
        for value in (start, delta)
    )
    if not (first.is_integer() and step.is_integer()) or len(cast.input(0).dims) != 1:
        raise NotConstant
    # The corner is a size that a float cannot hold.
    return Dim.usually(shapes.range_length(int(first), cast.input(0).dims[0], int(step)))


@ops.lower("Range")
def _range(node: Node, ge: Evaluator) -> Value:
    require_flat_range(node)
    start, limit, delta = (scalar(value, ge) for value in constant_operands(node))
    dtype = start.known_dtype
    is_float = guards.kind(dtype) == "float"
    length = float_range_length(node) if is_float else output_shape(node)[0]
    if length == 0:
        # GraphEngine refuses a range of the wrong direction, which in ONNX is empty.
        return ge.run("Range", start, start, delta)
    if is_float:
        _require_no_drift(start.array, delta.array, length)
    return ge.run("Range", start, limit, delta)


def require_flat_range(node: Node) -> None:
    """onnxruntime runs a Range of 16-bit floats as a Loop, which keeps the dims of its start."""
    start = node.input(0)
    if start.shape != () and start.dtype and start.dtype.name in ("float16", "bfloat16"):
        raise NotChanged("runtimes disagree on a start that is not a scalar")


def float_range_length(node: Node) -> int:
    """The length of a Range of constant floats, unless it depends on how a runtime rounds."""
    arrays = [value.array.reshape(-1) for value in node.operands]
    if any(array.size != 1 for array in arrays):
        raise NotChanged("start, limit and delta must be scalars")
    start, limit, delta = (array[0] for array in arrays)
    with np.errstate(all="ignore"):
        ways = [
            float((limit - start) / delta),
            float(limit - start) / np.float64(delta),
            (float(limit) - float(start)) / np.float64(delta),
        ]
    if not np.isfinite(ways).all():
        raise NotChanged("the range has no finite length")
    lengths = {max(ceil(way), 0) for way in ways}
    if len(lengths) > 1:
        raise NotChanged("the length depends on how a runtime rounds")
    return lengths.pop()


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
