"""Pairs of reshapes that undo each other, around elementwise ops or around a Transpose."""

from math import prod

from gekernel_core import Dim
from gekernel_core.folding import Builder, Node, Value
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._ops.common import VIEWS, permutation, standard_ops
from gekernel_onnx._ops.regions import follows_elementwise, is_single, region_before

ops = standard_ops()


@ops.rewrite(*VIEWS)
def _cancel_reshapes(node: Node, build: Builder) -> Value | None:
    """Remove the reshapes around elementwise ops, where the second undoes the first."""
    if not follows_elementwise(node):
        return None
    outer, inner = node.results[0].known_shape, node.input(0).known_shape

    def is_undone(value: Value) -> bool:
        view = value.constant is None and value.shape == inner and build.match(value, *VIEWS)
        return bool(view and _must_be_equal(view.input(0).shape, outer))

    region = region_before(node, build, is_undone)
    if region is None:
        return None
    new = {x: build.producer(x, *VIEWS).input(0) for x in region.leaves if is_undone(x)}
    if not new:
        return None
    for leaf in region.leaves:
        if leaf not in new and not is_single(leaf, len(outer)):
            shape = _broadcast_alike(leaf.known_shape, inner, outer)
            if shape is None:
                return None
            if (1,) * (len(outer) - len(leaf.known_shape)) + leaf.known_shape != shape:
                if not region.may_rearrange(leaf, build):
                    return None
                new[leaf] = build.compute("Reshape", leaf, shape)
    return region.copy(build, new)


def _must_be_equal(first: Shape | None, second: Shape) -> bool:
    """Whether two shapes with one number of elements are equal. That settles one dim."""
    if first is None or len(first) != len(second):
        return False
    same = [a for a, b in zip(first, second, strict=True) if a == b]
    return first == second or (len(same) == len(first) - 1 and Dim.bounds(prod(same))[0] > 0)


def _broadcast_alike(operand: Shape, old: Shape, new: Shape) -> tuple[int, ...] | None:
    """The shape in which an operand broadcasts to `new` as it does to `old`, if there is one."""
    operand = (1,) * (len(old) - len(operand)) + operand
    if len(operand) != len(old) or any(d not in (1, o) for d, o in zip(operand, old, strict=True)):
        return None
    shape = [1] * len(new)
    for old_axes, new_axes in _groups(old, new):
        dims = [operand[axis] for axis in old_axes]
        if set(dims) <= {1}:
            continue
        sizes = [dim for axis in new_axes if isinstance(dim := new[axis], int) and dim > 0]
        if 1 in dims or len(sizes) != len(new_axes) or prod(sizes) != prod(dims):
            return None
        for axis, size in zip(new_axes, sizes, strict=True):
            shape[axis] = size
    return tuple(shape)


def _groups(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """The runs of axes that a reshape of a filled tensor turns into each other, without the 1s."""
    old_axes, new_axes = ([a for a, dim in enumerate(shape) if dim != 1] for shape in (old, new))
    new_tails = {prod(new[axis:]): at for at, axis in enumerate(new_axes) if at}
    cuts = [(0, 0)]
    for at, axis in enumerate(old_axes):
        if at and (cut := new_tails.get(prod(old[axis:]), 0)) > cuts[-1][1]:
            cuts.append((at, cut))
    ends = [*cuts[1:], (len(old_axes), len(new_axes))]
    return [(old_axes[a:c], new_axes[b:d]) for (a, b), (c, d) in zip(cuts, ends, strict=True)]


@ops.rewrite(*VIEWS)
def _transpose_without_reshapes(node: Node, build: Builder) -> Value | None:
    """Replace a Transpose between a merge of axes and their split by one Transpose."""
    transpose = build.match(node.input(0), "Transpose")
    merge = transpose and build.match(transpose.input(0), *VIEWS)
    if transpose is None or merge is None:
        return None
    x, shape = merge.input(0), node.results[0].known_shape
    if len(x.known_shape) != len(shape):
        return None
    merged = _shape_if_filled(merge)
    groups = _groups(x.known_shape, merged)
    if any(len(new) != 1 for _, new in groups):
        return None
    parts = {new[0]: old for old, new in groups}
    moved = [axis for at in permutation(transpose, len(merged)) for axis in parts.get(at, ())]
    if [x.known_shape[axis] for axis in moved] != [dim for dim in shape if dim != 1]:
        return None
    ones, others = (axis for axis, dim in enumerate(x.known_shape) if dim == 1), iter(moved)
    return build.node("Transpose", x, perm=[next(ones if dim == 1 else others) for dim in shape])


def _shape_if_filled(view: Node) -> Shape:
    """A view's shape where its input has elements, so that a dim of that is no 0 in its target."""
    shape, old = view.results[0].known_shape, view.input(0).known_shape
    if view.type != "Reshape" or view.input(1).elements is None:
        return shape
    pairs = zip(view.input(1).dims, shape, strict=True)
    return tuple(asked if asked in old else dim for asked, dim in pairs)
