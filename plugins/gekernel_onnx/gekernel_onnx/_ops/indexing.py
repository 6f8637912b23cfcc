"""Ops that pick and place elements. ONNX counts a negative index from the end."""

from collections.abc import Sequence

import numpy as np

from gekernel_core import Dim, NotChanged, guards
from gekernel_core.folding import Builder, Evaluator, Node, NotConstant, Value, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._ops.common import (
    constant_operands,
    declining,
    flag,
    has_nan,
    is_known,
    operand,
    scalar,
    size_in,
    standard_ops,
)
from gekernel_onnx._schema._dtypes import INT64, Array

ops = standard_ops()

_UNBOUNDED = (2**31 - 1, 2**63 - 1)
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


@ops.shape("Gather")
def _gathered(node: Node) -> Shape:
    x, indices = (value.known_shape for value in node.operands)
    return shapes.gather(x, indices, node.attrs.get("axis", 0))


@ops.lower("GatherElements")
def _gather(node: Node, ge: Evaluator) -> Value:
    x, indices = node.operands
    if not is_known(x):
        raise NotConstant
    axis = guards.axis(node.attrs.get("axis", 0), len(x.static_shape))
    wrapped = _from_the_front(indices, x.static_shape[axis])
    if node.type == "Gather":
        return ge.run("GatherV2", x, wrapped, axis)
    return ge.run("GatherElements", x, wrapped, axis=axis)


def _rows_of_strings(node: Node, result: Array) -> bool:
    """onnxruntime copies only the first string of each row."""
    return result.dtype.hasobject and len(node.input(0).known_shape) > 1


ops.lower("Gather")(declining(_rows_of_strings, "rows of strings")(_gather))


@ops.lower("GatherND")
def _gather_nd(node: Node, ge: Evaluator) -> Value:
    x, indices = constant_operands(node)
    if node.attrs.keys() - {"batch_dims"}:
        raise NotChanged("it has an attribute that is not understood")
    batch_dims = node.attrs.get("batch_dims", 0)
    return ge.run("GatherNd", x, _index_tuples(x, indices, batch_dims), batch_dims=batch_dims)


def _compared_nan(node: Node, result: Array) -> bool:
    return node.attrs.get("reduction") in ("max", "min") and has_nan(node, result)


@ops.lower("ScatterND")
@declining(_compared_nan, "the larger or smaller of a number and a NaN")
def _scatter_nd(node: Node, ge: Evaluator) -> Value:
    x, indices, updates = constant_operands(node)
    if node.attrs.keys() - {"reduction"}:
        raise NotChanged("it has an attribute that is not understood")
    return ge.run("TensorScatter", x, _index_tuples(x, indices), updates, **node.attrs)


@ops.shape("OneHot", dtype=lambda node: node.input(2).dtype)
def _one_hot(node: Node) -> Shape:
    axis, depth = node.attrs.get("axis", -1), node.input(1)
    shape = shapes.unsqueezed(node.input(0).known_shape, [axis])
    if depth.constant is not None and depth.array.size == 1 and depth.array.dtype.kind == "f":
        whole = float(depth.array.item())
        depth = Value.of(int(whole)) if whole.is_integer() and abs(whole) < 2**63 else depth
    return shapes.replaced(shape, axis, size_in(depth))


@ops.lower("Trilu")
def _trilu(node: Node, ge: Evaluator) -> Value:
    x, *offset = constant_operands(node)
    (diagonal,) = scalar(offset[0], ge).ints if offset else (0,)
    return ge.run("Trilu", x, upper=flag(node, "upper", True), diagonal=diagonal)


def slice_bounds(node: Node) -> dict[int, tuple[int | Dim, int | Dim, int]]:
    """A Slice's start, stop and step for each axis that it names, with Python's meaning."""
    shape = node.input(0).known_shape
    starts, stops = (
        node.attrs[name] if name in node.attrs else node.input(position).dims
        for position, name in ((1, "starts"), (2, "ends"))
    )
    axes = operand(node, 3, "axes")
    steps = operand(node, 4, "steps")
    axes = list(range(len(starts))) if axes is None else axes
    steps = [1] * len(starts) if steps is None else steps
    if 0 in steps or not len(starts) == len(stops) == len(axes) == len(steps):
        raise NotChanged("needs one start, end and nonzero step for each axis")
    found = {}
    for axis, start, stop, step in zip(
        guards.axes(axes, len(shape)), starts, stops, steps, strict=True
    ):
        if step < 0 and stop in _UNBOUNDED:
            raise NotChanged(
                "runtimes disagree on a backward slice that ends at the largest integer"
            )
        if step < 0 and Dim.bounds(start)[0] < -1:
            # Backwards, a start before the first element is the first element, not nothing.
            start = Dim.maximum(start, -shape[axis])
        found[axis] = start, stop, step
    return found


@ops.shape("Slice")
def _sliced(node: Node) -> Shape:
    shape = node.input(0).known_shape
    try:
        slices = slice_bounds(node)
    except NotChanged:
        return shapes.unknown(len(shape))
    return tuple(
        shapes.slice_length(dim, *slices[axis]) if axis in slices else dim
        for axis, dim in enumerate(shape)
    )


@ops.lower("Slice")
def _slice(node: Node, ge: Evaluator) -> Value:
    x = node.input(0)
    slices = slice_bounds(node)
    if x.shape == ():
        raise NotChanged("a scalar cannot be sliced")
    begin, end, strides = zip(
        *(slices.get(axis, (0, size, 1)) for axis, size in enumerate(x.known_shape)), strict=True
    )
    if not is_known(x) or any(isinstance(bound, Dim) for bound in begin + end):
        unknown = Value(dtype=INT64, shape=(len(strides),))
        return ge.run("StridedSlice", x, unknown, unknown, strides, **_NO_MASKS)
    return ge.run("StridedSlice", x, begin, end, strides, **_NO_MASKS)


@ops.rewrite("Slice")
def _merge_slices(node: Node, build: Builder) -> Value | None:
    """Merge two Slices in a row that cut different axes."""
    earlier = build.match(node.input(0), "Slice")
    if earlier is None or "starts" in node.attrs:
        return None
    first, second = _slice_arguments(earlier), _slice_arguments(node)
    if first is None or second is None or set(first[2]) & set(second[2]):
        return None
    joined = [a + b for a, b in zip(first, second, strict=True)]
    return build.node("Slice", earlier.input(0), *joined)


def _slice_arguments(node: Node) -> list[list[int]] | None:
    starts, ends = node.input(1).ints, node.input(2).ints
    axes = operand(node, 3, "axes") or range(len(starts))
    steps = operand(node, 4, "steps") or [1] * len(starts)
    arguments = [starts, ends, list(guards.axes(axes, len(node.input(0).known_shape))), steps]
    return arguments if len(set(map(len, arguments))) == 1 else None
