"""Ops that read a shape, or that make or move elements."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod

import numpy as np

from gekernel_core import Dim, NotChanged, guards
from gekernel_core.folding import Evaluator, Node, NotConstant, Value
from gekernel_tensorflow._attributes import integer, integers, text
from gekernel_tensorflow._lowering._arithmetic import dtype_of, require_normal
from gekernel_tensorflow._shapes.arrays import MASKS, concat_arguments, one
from gekernel_tensorflow._tensors import LARGE

_SCATTERS = {"Add": "add", "Max": "max", "Min": "min", "Update": "none"}


def _as_it_is(node: Node, ge: Evaluator, **attrs: object) -> list[Value]:
    return ge.run_all(node.type, *node.operands, **attrs)


def _is_known(value: Value) -> bool:
    return value.constant is not None or value.elements is not None


def _identity(node: Node, ge: Evaluator) -> list[Value]:
    ge.require("Identity")
    return node.operands


def _marker(node: Node, ge: Evaluator) -> Value:
    """An identity that means something to gradients or to memory, unless its input is constant."""
    if node.input(0).constant is None:
        raise NotConstant
    return ge.run("Identity", node.input(0))


def _measured(node: Node, ge: Evaluator) -> list[Value]:
    ge.require(node.type)
    dtype = dtype_of(node.results[0])
    results = []
    for shape in (value.known_shape for value in node.operands):
        dims = {"Size": (prod(shape),), "Rank": (len(shape),)}.get(node.type, shape)
        limit = 2 ** (8 * dtype.itemsize - 1)
        if dtype.kind != "i" or any(Dim.bounds(dim)[0] >= limit for dim in dims):
            raise NotChanged(f"the result does not fit {dtype}")
        results.append(Value.of_dims(dims if "Shape" in node.type else dims[0], dtype))
    return results


def _reshape(node: Node, ge: Evaluator) -> Value:
    x, target = node.operands
    # Whether an unknown input is bypassed is decided by the shapes, and not by the target.
    return ge.run("Reshape", x, target if _is_known(x) else [-1])


def _transpose(node: Node, ge: Evaluator) -> Value:
    x, order = node.operands
    if x.shape is None and order.ints == list(range(len(order.ints))):
        ge.require("Transpose")
        return x
    return ge.run("Transpose", x, order)


def _band(node: Node, ge: Evaluator) -> Value:
    x, lower, upper = node.input(0), one(node.input(1)), one(node.input(2))
    ge.require("Trilu")
    if lower >= 0:
        x = ge.run("Trilu", x, upper=True, diagonal=-lower)
    return x if upper < 0 else ge.run("Trilu", x, upper=False, diagonal=upper)


def _filled(element: int, node: Node, ge: Evaluator) -> Value:
    dtype = dtype_of(node.input(0))
    if guards.kind(dtype) in (None, "string"):
        raise NotChanged(f"{dtype} has no {element}")
    shape = node.input(0).static_shape
    if node.input(0).constant is None and prod(shape) * dtype.itemsize > LARGE:
        raise NotConstant
    return ge.run("Fill", shape, np.array(element, dtype))


def _pad(node: Node, ge: Evaluator) -> Value:
    if min(node.input(1).ints, default=0) < 0:
        raise NotChanged("TensorFlow refuses negative paddings")
    return ge.run("PadV3", *node.operands, mode=text(node, "mode", "CONSTANT").lower())


def _concat(node: Node, ge: Evaluator) -> Value:
    parts, axis = concat_arguments(node)
    filled = [part for part in parts if part.shape is None or 0 not in part.shape]
    if (
        len(filled) == 1
        and filled[0].shape is not None
        and filled[0].shape == node.results[0].shape
    ):
        parts = filled
    return ge.run("ConcatV2", *parts, axis)


def _split(node: Node, ge: Evaluator) -> list[Value]:
    axis, x = node.operands
    if len(node.outputs) == 1:
        return ge.run_all("SplitV", x, [-1], axis)
    shape = node.results[0].static_shape
    return ge.run_all("SplitV", x, [shape[one(axis)]] * len(node.outputs), axis)


def _gather(node: Node, ge: Evaluator) -> Value:
    x, indices, *axis = node.operands
    if x.constant and indices.constant and node.results[0].shape is None:
        raise NotChanged("its axis and batch_dims do not fit, or versions differ on them")
    batch = integer(node, "batch_dims")
    return ge.run("GatherV2", x, indices, axis[0] if axis else 0, batch_dims=batch)


def _one_hot(node: Node, ge: Evaluator) -> Value:
    indices, depth, on, off = node.operands
    if any(value.constant is None for value in node.operands):
        raise NotConstant
    rank = len(node.results[0].static_shape)
    axis = guards.axis(integer(node, "axis", -1), rank)
    classes = ge.run("Range", 0, one(depth), 1)
    classes = ge.run("Reshape", classes, [*classes.static_shape, *[1] * (rank - 1 - axis)])
    labels = ge.run("ExpandDims", ge.run("Cast", indices, dst_type=dtype_of(classes)), axis)
    return ge.run("SelectV2", ge.run("Equal", labels, classes), on, off)


def _select(node: Node, ge: Evaluator) -> Value:
    condition, a, b = node.operands
    if condition.constant is not None and condition.constant.nbytes:
        chosen = a if condition.array.all() else None if condition.array.any() else b
        shape = node.results[0].shape
        if chosen is not None and shape is not None and chosen.shape == shape:
            ge.require("SelectV2")
            return chosen
    if node.type == "Select":
        # The old op lines its condition up with the first dims.
        shape, given = a.static_shape, condition.static_shape
        if b.static_shape != shape or given not in (shape, shape[:1], ()):
            raise NotChanged("the shapes of the condition and the choices do not fit")
        if given != shape and condition.constant is not None:
            condition = ge.run("Reshape", condition, [*given, *[1] * (len(shape) - len(given))])
    return ge.run("SelectV2", condition, a, b)


def _dynamic_stitch(node: Node, ge: Evaluator) -> Value:
    """Gradients stitch a shape together with ones. Follow it even if it is only partly known."""
    count = len(node.inputs) // 2
    indices, data = node.operands[:count], node.operands[count:]
    if len(indices) != len(data) or any(value.constant is None for value in indices):
        raise NotConstant
    if all(value.constant is not None for value in data):
        return ge.run("DynamicStitch", *node.operands, N=count)
    if not all(_is_known(x) and x.shape == at.shape for at, x in zip(indices, data, strict=True)):
        raise NotConstant
    pool = ge.run("ConcatV2", *(ge.run("Reshape", value, [-1]) for value in data), 0)
    places = [index for value in indices for index in value.ints]
    return ge.run("GatherV2", pool, ge.run("DynamicStitch", places, np.arange(len(places)), N=1), 0)


def _broadcast_gradient_args(node: Node, ge: Evaluator) -> list[Value]:
    first, second = node.operands
    if first is second or first.dims == second.dims:
        # GraphEngine lists the axes of size 1 even here.
        ge.require(node.type)
        return [Value.of(np.empty(0, dtype_of(value))) for value in node.results]
    return _as_it_is(node, ge)


def _range(node: Node, ge: Evaluator) -> list[Value]:
    if dtype_of(node.results[0]).itemsize < 4 and guards.kind(dtype_of(node.input(0))) == "float":
        raise NotChanged("the precision of a 16-bit range depends on the device")
    require_normal(node)
    return _as_it_is(node, ge)


def _list_diff(node: Node, ge: Evaluator) -> list[Value]:
    require_normal(node)
    return _as_it_is(node, ge, out_idx=dtype_of(node.results[1]))


def _scatter(reduction: str, node: Node, ge: Evaluator) -> Value:
    if reduction != "none" and guards.kind(dtype_of(node.input(0))) == "float":
        raise NotChanged("the order of float updates depends on the device")
    return ge.run("TensorScatter", *node.operands, reduction=reduction)


_SAME_NAME = """BroadcastArgs BroadcastTo ExpandDims Fill GatherNd InvertPermutation
    ReverseV2 Slice SplitV Tile"""

TABLE: dict[str, Callable[[Node, Evaluator], Value | Sequence[Value]]] = {
    **dict.fromkeys(_SAME_NAME.split(), _as_it_is),
    **dict.fromkeys(("Identity", "IdentityN", "PlaceholderWithDefault"), _identity),
    **dict.fromkeys(("PreventGradient", "Snapshot", "StopGradient"), _marker),
    **dict.fromkeys(("Rank", "Shape", "ShapeN", "Size"), _measured),
    **dict.fromkeys(("MirrorPad", "Pad", "PadV2"), _pad),
    **dict.fromkeys(("Concat", "ConcatV2"), _concat),
    **dict.fromkeys(("Gather", "GatherV2"), _gather),
    **dict.fromkeys(("Select", "SelectV2"), _select),
    **{f"TensorScatter{name}": partial(_scatter, how) for name, how in _SCATTERS.items()},
    "BroadcastGradientArgs": _broadcast_gradient_args,
    "ConcatOffset": lambda node, ge: _as_it_is(node, ge, N=len(node.outputs)),
    "DynamicStitch": _dynamic_stitch,
    "ListDiff": _list_diff,
    "MatrixBandPart": _band,
    "OneHot": _one_hot,
    "OnesLike": partial(_filled, 1),
    "Pack": lambda node, ge: _as_it_is(node, ge, axis=integer(node, "axis"), N=len(node.inputs)),
    "Range": _range,
    "Reshape": _reshape,
    "Split": _split,
    "Squeeze": lambda node, ge: _as_it_is(node, ge, axis=integers(node, "squeeze_dims")),
    "StridedSlice": lambda node, ge: _as_it_is(node, ge, **{m: integer(node, m) for m in MASKS}),
    "Transpose": _transpose,
    "Unpack": lambda node, ge: _as_it_is(
        node, ge, axis=integer(node, "axis"), num=len(node.outputs)
    ),
    "ZerosLike": partial(_filled, 0),
}
