"""Pad, and how it goes into the convolution or the pooling after it."""

import numpy as np

from gekernel_core import Dim, NotChanged, guards
from gekernel_core.folding import Builder, Evaluator, Node, NotConstant, Value, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._ops.common import constant_operands, operand, scalar, standard_ops
from gekernel_onnx._schema._dtypes import INT64, Array

ops = standard_ops()


def paddings(node: Node) -> list[tuple[int | Dim, int | Dim]]:
    """What a Pad adds before and after each axis."""
    rank = len(node.input(0).known_shape)
    pads = node.attrs["pads"] if "pads" in node.attrs else node.input(1).dims
    named = operand(node, 3, "axes")
    axes = range(rank) if named is None else guards.axes(named, rank)
    if len(pads) != 2 * len(axes):
        raise NotChanged("needs two pads for each axis")
    by_axis = dict(zip(axes, zip(pads, pads[len(axes) :], strict=False), strict=True))
    return [by_axis.get(axis, (0, 0)) for axis in range(rank)]


@ops.shape("Pad")
def _padded(node: Node) -> Shape:
    shape = node.input(0).known_shape
    try:
        return shapes.padded(shape, paddings(node))
    except NotConstant:
        return shapes.unknown(len(shape))


@ops.lower("Pad")
def _pad(node: Node, ge: Evaluator) -> Value:
    x = node.input(0)
    pads = Value.of_dims(np.array(paddings(node), object).reshape(-1, 2), INT64)
    if pads.array.size and not pads.array.any():
        return ge.bypass("PadV3", x)
    constant_operands(node)
    mode = node.attrs.get("mode", "constant")
    if "value" in node.attrs:
        fill = [Value.of(np.array(node.attrs["value"]).astype(x.known_dtype))]
    else:
        fill = [scalar(value, ge) for value in [node.optional(2)] if value is not None]
    return ge.run("PadV3", x, pads, *(fill if mode == "constant" else ()), mode=mode)


@ops.rewrite("AveragePool", "Conv", "LpPool", "MaxPool")
def _absorb_pad(node: Node, build: Builder) -> list[Value | None] | None:
    """Merge a Pad into the pads of a Conv or a pooling, if it fills in what that op would."""
    pad = build.match(node.input(0), "Pad")
    if pad is None or pad.attrs.get("mode", "constant") != "constant":
        return None
    x, amounts = pad.input(0), paddings(pad)
    added = [pair[side] for side in (0, 1) for pair in amounts[2:]]
    if amounts[:2] != [(0, 0)] * 2 or not all(isinstance(n, int) and n >= 0 for n in added):
        return None
    own, auto_pad = node.attrs.get("pads", [0] * len(added)), node.attrs.get("auto_pad", "NOTSET")
    is_explicit = auto_pad == "NOTSET" or (auto_pad == "VALID" and not any(own))
    if not is_explicit or len(own) != len(added) or min(own, default=-1) < 0:
        return None
    if _fill(pad).tobytes() != _implied_fill(node, x).tobytes():
        return None
    pads = [first + second for first, second in zip(own, added, strict=True)]
    if node.type != "Conv" and not _pools_alike(node, x.known_shape, pads):
        return None
    counted = {"count_include_pad": 1} if node.type == "AveragePool" else {}
    return build.copy(node, x, *node.inputs[1:], pads=pads, auto_pad=None, **counted)


def _fill(pad: Node) -> Array:
    given = pad.optional(2)
    if given is None:
        with np.errstate(all="ignore"):
            return np.array(pad.attrs.get("value", 0)).astype(pad.input(0).known_dtype)
    return given.array


def _implied_fill(node: Node, x: Value) -> Array:
    """What an op's own pads stand for. A maximum ignores them, as it does the least integer."""
    dtype = x.known_dtype
    if node.type != "MaxPool":
        return np.zeros((), dtype)
    if guards.kind(dtype) == "float":
        raise NotChanged("with pads, onnxruntime's maximum of -inf is the least finite number")
    return np.array(np.iinfo(dtype).min, dtype)


def _pools_alike(node: Node, shape: Shape, pads: list[int | Dim]) -> bool:
    """Whether a pooling with these pads has the same windows, divisors and indices, and runs."""
    attrs, kernel = node.attrs, node.attrs["kernel_shape"]
    if attrs.get("ceil_mode") or len(node.results) > 1 or 2 * len(kernel) != len(pads):
        return False
    ignores_own_pads = attrs.get("count_include_pad") != 1 and any(attrs.get("pads", ()))
    if node.type == "AveragePool" and ignores_own_pads:
        return False
    # A dilated window may hold nothing but pads, and runtimes differ on its maximum.
    if node.type == "MaxPool" and set(attrs.get("dilations", ())) - {1}:
        return False
    # onnxruntime refuses a pad as wide as the kernel, and an axis that only the pads fill.
    is_narrow = all(Dim.less(n, size) == 1 for n, size in zip(pads, [*kernel] * 2, strict=True))
    return is_narrow and all(Dim.bounds(size)[0] > 0 for size in shape[2:])
