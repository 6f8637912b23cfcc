"""Ops that pick elements, or put them in places."""

from functools import partial

import numpy as np

from gekernel_core import Dim, NotChanged, guards
from gekernel_core.folding import Evaluator, Node, NotConstant, Value, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_tensorflow._ops.common import (
    Family,
    as_it_is,
    from_input,
    is_float,
    is_known,
    one,
    require_normal,
    same,
    vectors,
)

ops = Family()

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
_SCATTERS = {
    "TensorScatterAdd": "add",
    "TensorScatterMax": "max",
    "TensorScatterMin": "min",
    "TensorScatterUpdate": "none",
}

ops.declare("ReverseV2", "T Tidx")(same)
ops.declare("ReverseSequence", "T Tlen", attrs="seq_dim batch_dim")(same)
ops.declare("Roll", "T Tshift Taxis")(same)
ops.declare("ScatterNd", "Tindices T Tindices", attrs="bad_indices_policy")(
    partial(from_input, position=2)
)
ops.declare("Where", "T", "=INT64")(lambda node: (Dim.size(), len(node.input(0).known_shape)))
ops.declare("InvertPermutation", "T", "T=INT32")(same)
ops.declare("StridedSliceGrad", "Index Index Index Index T", attrs=" ".join(_MASKS))(from_input)
ops.lower("GatherNd", "InvertPermutation", "ReverseV2", "Slice", "StridedSlice")(as_it_is)


def _require_within(*margins: int | Dim) -> None:
    if any(Dim.bounds(margin)[1] < 0 for margin in margins):
        raise NotChanged("the slice reaches beyond the input")


@ops.declare("Slice", "T Index Index")
def _sliced(node: Node) -> Shape:
    shape, begin, size = node.input(0).known_shape, node.input(1).dims, node.input(2).dims
    if not len(shape) == len(begin) == len(size):
        raise NotChanged("the slice does not fit the rank")
    rows = list(zip(shape, begin, size, strict=True))
    for dim, start, length in rows:
        _require_within(start, length + 1, dim - start - Dim.maximum(length, 0))
    return shapes.sizes(
        dim - start if length == -1 else length if Dim.bounds(length)[0] >= 0 else Dim.size()
        for dim, start, length in rows
    )


@ops.declare("StridedSlice", "T Index Index Index", attrs=" ".join(_MASKS))
def _strided(node: Node) -> Shape:
    shape = node.input(0).known_shape
    begin, end, strides = node.input(1).dims, node.input(2).dims, node.input(3).ints
    open_begin, open_end, ellipsis, new_axis, shrink = (
        {i for i in range(len(strides)) if node.get_int(mask, 0) >> i & 1} for mask in _MASKS
    )
    unnamed = len(shape) - len(strides) + len(ellipsis | new_axis)
    if unnamed < 0 or len(ellipsis) > 1 or not len(begin) == len(end) == len(strides):
        raise NotChanged("the slice does not fit the input")
    rest = iter(shape)
    dims: list[int | Dim] = []
    for i, stride in enumerate(strides):
        if i in ellipsis:
            dims += [next(rest) for _ in range(unnamed)]
        elif i in new_axis:
            dims.append(1)
        elif i in shrink:
            dim = next(rest)
            if i not in open_begin:
                _require_within(dim + begin[i], dim - begin[i] - 1)
        else:
            start, stop = None if i in open_begin else begin[i], None if i in open_end else end[i]
            dims.append(shapes.slice_length(next(rest), start, stop, stride))
    return (*dims, *rest)


@ops.declare("Gather", "Tparams Tindices", "Tparams", "validate_indices")
@ops.declare("GatherV2", "Tparams Tindices Taxis", "Tparams", "batch_dims")
def _gathered(node: Node) -> Shape:
    shape, indices = node.input(0).known_shape, node.input(1).known_shape
    batch = node.get_int("batch_dims", 0)
    axis = one(node.input(2)) if node.type == "GatherV2" else 0
    if batch and (batch < 0 or guards.axis(axis, len(shape)) < batch):
        raise NotChanged("versions of TensorFlow differ on these batch dims")
    return shapes.gather(shape, indices[batch:], axis)


@ops.lower("Gather", "GatherV2")
def _gather(node: Node, ge: Evaluator) -> Value:
    x, indices, *axis = node.operands
    if x.constant and indices.constant and node.results[0].shape is None:
        raise NotChanged("its axis and batch_dims do not fit, or versions differ on them")
    batch = node.get_int("batch_dims", 0)
    return ge.run("GatherV2", x, indices, axis[0] if axis else 0, batch_dims=batch)


@ops.declare("GatherNd", "Tparams Tindices", "Tparams", "bad_indices_policy")
def _gathered_nd(node: Node) -> Shape:
    indices = node.input(1).known_shape
    if not indices or not isinstance(depth := indices[-1], int):
        raise NotChanged("the length of an index is unknown")
    return (*indices[:-1], *node.input(0).known_shape[depth:])


@ops.declare("OneHot", "TI =INT32 T T", attrs="axis")
def _with_classes(node: Node) -> Shape:
    shape = node.input(0).known_shape
    axis = guards.axis(node.get_int("axis", -1), len(shape) + 1)
    return (*shape[:axis], *from_input(node, 1), *shape[axis:])


@ops.lower("OneHot")
def _one_hot(node: Node, ge: Evaluator) -> Value:
    indices, depth, on, off = node.operands
    if not node.has_only_constants:
        raise NotConstant
    rank = len(node.results[0].static_shape)
    axis = guards.axis(node.get_int("axis", -1), rank)
    classes = ge.run("Range", 0, one(depth), 1)
    classes = ge.run("Reshape", classes, [*classes.static_shape, *[1] * (rank - 1 - axis)])
    labels = ge.run("ExpandDims", ge.run("Cast", indices, dst_type=classes.known_dtype), axis)
    return ge.run("SelectV2", ge.run("Equal", labels, classes), on, off)


ops.declare("MatrixBandPart", "T Tindex Tindex")(same)


@ops.lower("MatrixBandPart")
def _band(node: Node, ge: Evaluator) -> Value:
    x, lower, upper = node.input(0), one(node.input(1)), one(node.input(2))
    ge.require("Trilu")
    if lower >= 0:
        x = ge.run("Trilu", x, upper=True, diagonal=-lower)
    return x if upper < 0 else ge.run("Trilu", x, upper=False, diagonal=upper)


ops.declare(" ".join(_SCATTERS), "T Tindices T", attrs="bad_indices_policy")(same)


@ops.lower(*_SCATTERS)
def _scatter(node: Node, ge: Evaluator) -> Value:
    reduction = _SCATTERS[node.type]
    if reduction != "none" and is_float(node.input(0)):
        raise NotChanged("the order of float updates depends on the device")
    return ge.run("TensorScatter", *node.operands, reduction=reduction)


@ops.declare("DynamicStitch", "=INT32*N T*N")
def _stitched(node: Node) -> Shape:
    first = node.input(len(node.inputs) // 2)
    return (Dim.size(), *first.known_shape[len(node.input(0).known_shape) :])


@ops.lower("DynamicStitch")
def _dynamic_stitch(node: Node, ge: Evaluator) -> Value:
    """Gradients stitch a shape together with ones. Follow it even if it is only partly known."""
    count = len(node.inputs) // 2
    indices, data = node.operands[:count], node.operands[count:]
    if len(indices) != len(data) or any(value.constant is None for value in indices):
        raise NotConstant
    if all(value.constant is not None for value in data):
        return ge.run("DynamicStitch", *node.operands, N=count)
    if not all(is_known(x) and x.shape == at.shape for at, x in zip(indices, data, strict=True)):
        raise NotConstant
    pool = ge.run("ConcatV2", *(ge.run("Reshape", value, [-1]) for value in data), 0)
    places = [index for value in indices for index in value.ints]
    return ge.run("GatherV2", pool, ge.run("DynamicStitch", places, np.arange(len(places)), N=1), 0)


ops.declare("ListDiff", "T T", "T out_idx=INT32")(vectors)


@ops.lower("ListDiff")
def _list_diff(node: Node, ge: Evaluator) -> list[Value]:
    require_normal(node)
    return as_it_is(node, ge, out_idx=node.results[1].known_dtype)
