"""Ops that pick, join and place elements. ONNX counts a negative index from the end."""

from collections.abc import Sequence

import numpy as np

from gekernel_core import Dim, NotChanged, guards
from gekernel_core.folding import Evaluator, Node, NotConstant, Value, shapes
from gekernel_onnx import _meaning
from gekernel_onnx._dtypes import INT64, Array
from gekernel_onnx._lowering._common import (
    Lowering,
    constant_operands,
    dtype_of,
    is_known,
    scalar,
    unchanged,
)

_NO_MASKS = {f"{name}_mask": 0 for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")}


def _from_the_front(indices: Value, sizes: int | Sequence[int]) -> Array:
    array = indices.array
    if array.dtype.kind != "i":
        raise NotChanged(f"the indices must be signed integers, got {array.dtype}")
    return np.where(array < 0, array + np.array(sizes, INT64), array)


def _index_tuples(x: Value, indices: Value, first_axis: int = 0) -> Array:
    depth = indices.static_shape[-1] if indices.shape else 0
    sizes = x.static_shape[first_axis : first_axis + depth]
    if not 0 < depth == len(sizes):
        raise NotChanged("the indices do not fit the rank of the data")
    return _from_the_front(indices, sizes)


def _gather(node: Node, ge: Evaluator) -> Value:
    x, indices = node.operands
    if not is_known(x):
        raise NotConstant
    axis = guards.axis(node.attrs.get("axis", 0), len(x.static_shape))
    wrapped = _from_the_front(indices, x.static_shape[axis])
    if node.type == "Gather":
        return ge.run("GatherV2", x, wrapped, axis)
    return ge.run("GatherElements", x, wrapped, axis=axis)


def _gather_nd(node: Node, ge: Evaluator) -> Value:
    x, indices = constant_operands(node)
    if node.attrs.keys() - {"batch_dims"}:
        raise NotChanged("it has an attribute that is not understood")
    batch_dims = node.attrs.get("batch_dims", 0)
    return ge.run("GatherNd", x, _index_tuples(x, indices, batch_dims), batch_dims=batch_dims)


def _scatter_nd(node: Node, ge: Evaluator) -> Value:
    x, indices, updates = constant_operands(node)
    if node.attrs.keys() - {"reduction"}:
        raise NotChanged("it has an attribute that is not understood")
    return ge.run("TensorScatter", x, _index_tuples(x, indices), updates, **node.attrs)


def _slice(node: Node, ge: Evaluator) -> Value:
    x = node.input(0)
    slices = _meaning.slices(node)
    if x.shape == ():
        raise NotChanged("a scalar cannot be sliced")
    begin, end, strides = zip(
        *(slices.get(axis, (0, size, 1)) for axis, size in enumerate(x.known_shape)), strict=True
    )
    if not is_known(x) or any(isinstance(bound, Dim) for bound in begin + end):
        unknown = Value(dtype=INT64, shape=(len(strides),))
        return ge.run("StridedSlice", x, unknown, unknown, strides, **_NO_MASKS)
    return ge.run("StridedSlice", x, begin, end, strides, **_NO_MASKS)


def _concat(node: Node, ge: Evaluator) -> Value:
    parts, axis, shape = node.operands, node.attrs["axis"], node.results[0].shape
    if shape is not None:
        parts = [part for part in parts if part.known_shape[axis] != 0] or parts[:1]
    if len(parts) == 1 and (len(node.inputs) == 1 or parts[0].shape == shape):
        return unchanged(parts[0], ge, "ConcatV2")
    if not all(map(is_known, parts)):
        raise NotConstant
    # The kernel might pass over an empty part that onnxruntime takes the other dims from.
    if shape is None or shapes.concat([part.known_shape for part in parts], axis) != shape:
        raise NotChanged("the shapes of its inputs do not fit together")
    return ge.run("ConcatV2", *parts, axis, N=len(parts))


def _split(node: Node, ge: Evaluator) -> Sequence[Value]:
    x = node.input(0)
    if len(node.outputs) == 1 == node.attrs.get("num_outputs", 1):
        return [unchanged(x, ge, "SplitV")]
    if not is_known(x):
        raise NotConstant
    axis = guards.axis(node.attrs.get("axis", 0), len(x.static_shape))
    sizes = Value.of_dims(_meaning.split_sizes(node, x.static_shape[axis]), INT64)
    return ge.run_all("SplitV", x, sizes, axis)


def _pad(node: Node, ge: Evaluator) -> Value:
    x = node.input(0)
    pads = Value.of_dims(np.array(_meaning.paddings(node), object).reshape(-1, 2), INT64)
    if pads.array.size and not pads.array.any():
        return unchanged(x, ge, "PadV3")
    constant_operands(node)
    mode = node.attrs.get("mode", "constant")
    if "value" in node.attrs:
        fill = [Value.of(np.array(node.attrs["value"]).astype(dtype_of(x)))]
    else:
        fill = [scalar(value, ge) for value in [node.optional(2)] if value is not None]
    return ge.run("PadV3", x, pads, *(fill if mode == "constant" else ()), mode=mode)


def _trilu(node: Node, ge: Evaluator) -> Value:
    x, *offset = constant_operands(node)
    (diagonal,) = scalar(offset[0], ge).ints if offset else (0,)
    return ge.run("Trilu", x, upper=_meaning.flag(node, "upper", True), diagonal=diagonal)


def _where(node: Node, ge: Evaluator) -> Value:
    condition, first, second = node.operands
    if condition.constant is not None and not (is_known(first) and is_known(second)):
        for branch, taken in ((first, condition.array.all()), (second, not condition.array.any())):
            if taken and branch.shape is not None and branch.shape == node.results[0].shape:
                return unchanged(branch, ge, "SelectV2")
    return ge.run("SelectV2", condition, first, second)


TABLE: dict[str, Lowering] = {
    "Concat": _concat,
    "Gather": _gather,
    "GatherElements": _gather,
    "GatherND": _gather_nd,
    "Pad": _pad,
    "ScatterND": _scatter_nd,
    "Slice": _slice,
    "Split": _split,
    "Tile": lambda node, ge: ge.run("Tile", *node.operands),
    "Trilu": _trilu,
    "Where": _where,
}
