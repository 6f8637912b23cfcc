"""Ops that only relabel or repeat elements: Identity, the reshapes and Expand."""

from contextlib import suppress
from math import prod

from gekernel_core import Dim, NotChanged
from gekernel_core.folding import Builder, Evaluator, Node, Value, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._ops.common import (
    VIEWS,
    flag,
    is_known,
    operand,
    output_shape,
    permutation,
    same_shape,
    spelled,
    standard_ops,
)
from gekernel_onnx._schema._dtypes import INT64

ops = standard_ops()

_LONGEST_CHAIN = 6

ops.shape("Identity")(same_shape)


@ops.lower("Identity")
def _identity(node: Node, ge: Evaluator) -> Value:
    return ge.bypass("Identity", node.input(0))


@ops.shape("Reshape")
def _reshaped(node: Node) -> shapes.Shape:
    """The shape that a Reshape gives."""
    old, target = node.input(0).shape, node.input(1).dims
    literal_zero = flag(node, "allowzero")
    if target.count(-1) > 1 or any(Dim.bounds(dim)[1] < -1 for dim in target):
        raise NotChanged("the shape may have one -1 and no other negative dim")
    dims: list[int | Dim | None] = []
    for position, dim in enumerate(target):
        if Dim.bounds(dim)[0] < 0:
            dims.append(None)
        elif literal_zero or Dim.bounds(dim)[0] > 0:
            dims.append(dim)
        elif old is None:
            dims.append(Dim.usually(dim, unless_empty=True))
        elif position < len(old):
            dims.append(Dim.nonzero_or(dim, old[position]))
        elif dim == 0:
            raise NotChanged("a 0 in the shape has no dim to copy")
        else:
            dims.append(dim)
    others = tuple(dim for dim in dims if dim is not None)
    rest: int | Dim = Dim.size()
    if old is not None and -1 in target and len(others) == len(dims) - 1:
        # With allowzero, onnxruntime resolves a -1 beside a 0 by leaving out the zero dims.
        may_vanish = [
            d for part in shapes.cancel(old, others) for d in part if Dim.bounds(d)[0] < 1
        ]
        if not (literal_zero and may_vanish and any(Dim.bounds(d)[0] < 1 for d in others)):
            rest = shapes.remaining(old, others)
        else:
            with suppress(NotChanged):
                rest = Dim.usually(shapes.remaining(old, others), unless_empty=True)
        return shapes.sizes(rest if dim is None else dim for dim in dims)
    return shapes.sizes(Dim.size() if dim is None else dim for dim in dims)


@ops.shape("Flatten")
def _flattened(node: Node) -> Shape:
    shape, axis = node.input(0).shape, node.attrs.get("axis", 1)
    if shape is None:
        return Dim.size(), Dim.size()
    if abs(axis) > len(shape):
        raise NotChanged(f"the axis is {axis}, out of range for rank {len(shape)}")
    return prod(shape[:axis]), prod(shape[axis:])


@ops.lower("Flatten", "Reshape")
def _reshape(node: Node, ge: Evaluator) -> Value:
    x = node.input(0)
    # An unknown input can only be bypassed, which the descriptions decide and not the target.
    return ge.run("Reshape", x, output_shape(node) if is_known(x) else [-1])


def squeezed_axes(node: Node) -> list[int] | None:
    """A Squeeze's axes, or `None` for every dim of 1."""
    axes = operand(node, 1, "axes")
    if axes == []:
        raise NotChanged("runtimes disagree on an empty list of axes")
    return axes


@ops.shape("Squeeze")
def _squeezed(node: Node) -> Shape:
    return shapes.squeezed(node.input(0).known_shape, squeezed_axes(node))


@ops.lower("Squeeze")
def _squeeze(node: Node, ge: Evaluator) -> Value:
    return ge.run("Squeeze", node.input(0), axis=squeezed_axes(node) or [])


@ops.shape("Unsqueeze")
def _unsqueezed(node: Node) -> Shape:
    return shapes.unsqueezed(node.input(0).known_shape, operand(node, 1, "axes") or [])


@ops.lower("Unsqueeze")
def _unsqueeze(node: Node, ge: Evaluator) -> Value:
    return ge.run("Unsqueeze", node.input(0), axes=operand(node, 1, "axes"))


@ops.rewrite(*VIEWS)
def _simplify_views(node: Node, build: Builder) -> Value | None:
    """Merge a chain of views into one, and give a Reshape a constant target where one will do."""
    chain = [node.input(0)]
    while len(chain) < _LONGEST_CHAIN and (earlier := build.match(chain[-1], *VIEWS)):
        chain.append(earlier.input(0))
    return _shortest_view(node, chain, build)


@ops.rewrite("Transpose", *VIEWS)
def _merge_unit_transpose(node: Node, build: Builder) -> Value | None:
    """Merge a Transpose that moves only axes of size 1 into the view beside it."""
    is_transpose = node.type == "Transpose"
    earlier = build.match(node.input(0), *(VIEWS if is_transpose else ["Transpose"]))
    if earlier is None:
        return None
    transpose = node if is_transpose else earlier
    shape = transpose.input(0).known_shape
    order = permutation(transpose, len(shape))
    pairs = zip(order, shapes.transposed(shape, order), strict=True)
    moved = [axis for axis, size in pairs if size != 1]
    if moved != sorted(moved) or _leads_to_repeat(transpose, build):
        return None
    return _shortest_view(node, [node.input(0), earlier.input(0)], build)


def _leads_to_repeat(transpose: Node, build: Builder) -> bool:
    """Runtimes recognise how attention repeats its heads by the Unsqueeze before the Expand."""
    views = (each for each in build.readers(transpose.results[0]) if each.type == "Unsqueeze")
    return any(each.type == "Expand" for view in views for each in build.readers(view.results[0]))


def _shortest_view(node: Node, chain: list[Value], build: Builder) -> Value | None:
    """The node's result, from the farthest value that can give it. `chain` starts at its input."""
    shape = node.results[0].known_shape
    if same := next((x for x in reversed(chain) if x.shape == shape), None):
        return same
    sources = chain[::-1] if _has_indirect_target(node) else chain[:0:-1]
    for x in sources:
        target = _constant_target(node, x.shape)
        if (x is not chain[0] or target is None) and x.shape is not None:
            if axes := _extra_ones(shape, x.shape):
                return build.node("Unsqueeze", x, axes)
            if axes := _extra_ones(x.shape, shape):
                return build.node("Squeeze", x, axes)
        if target is not None:
            # A view that cannot run, as in a branch that is never taken, has no equal.
            fits = x.shape is None or Dim.equal(prod(x.shape), prod(shape)) != 0
            return build.node("Reshape", x, target) if fits else None
    for x in chain[:0:-1] if node.type == "Reshape" else ():
        if _means_the_same_for(node, x):
            return build.node("Reshape", x, node.input(1), **node.attrs)
    return None


def _has_indirect_target(node: Node) -> bool:
    """Whether it is a Reshape whose target is computed, or has a 0 or -1 for a known size.

    Some runtimes fail to work those out.
    """
    if node.type != "Reshape":
        return False
    target, shape = node.input(1), node.results[0].known_shape
    has_sizes = all(isinstance(dim, int) and 0 < dim < 2**63 for dim in shape)
    return target.constant is None or (has_sizes and tuple(target.dims) != shape)


def _extra_ones(longer: Shape, shorter: Shape) -> list[int]:
    """The axes of the dims of 1 without which `longer` is `shorter`, if there are such."""
    axes: list[int] = []
    for axis, dim in enumerate(longer):
        position = axis - len(axes)
        if position == len(shorter) or shorter[position] != dim:
            if dim != 1:
                return []
            axes.append(axis)
    return axes if len(longer) - len(axes) == len(shorter) else []


def _constant_target(node: Node, old: Shape | None) -> list[int] | None:
    """A target that gives the node's shape from `old` at every size, with 0 and -1."""
    shape = node.results[0].known_shape
    target = []
    for axis, dim in enumerate(shape):
        if isinstance(dim, int) and 0 < dim < 2**63:
            target.append(dim)
        else:
            target.append(0 if old is not None and old[axis : axis + 1] == (dim,) else -1)
    # A -1 cannot be resolved beside an empty dim.
    empty = {axis for axis, dim in enumerate(shape) if target[axis] == 0 and Dim.bounds(dim)[0] < 1}
    if -1 not in target or (target.count(-1) == 1 and not empty - _surely_filled(node)):
        return target
    return None


def _surely_filled(node: Node) -> set[int]:
    """The axes that cannot be empty because the node already has a -1 beside them."""
    if node.type != "Reshape" or node.attrs.get("allowzero"):
        return set()
    target = node.input(1).dims
    return {axis for axis, dim in enumerate(target) if dim != -1} if -1 in target else set()


def _means_the_same_for(node: Node, x: Value) -> bool:
    """Whether a Reshape's target would copy, from `x`, the same dims as it does now."""
    target, now = node.input(1).dims, node.input(0).shape
    may_be_zero = [axis for axis, dim in enumerate(target) if Dim.equal(dim, 0) != 0]
    if node.attrs.get("allowzero"):
        return not may_be_zero or all(Dim.bounds(dim)[0] >= 0 for dim in target)
    return all(
        now is not None and x.shape is not None and now[axis : axis + 1] == x.shape[axis : axis + 1]
        for axis in may_be_zero
    )


@ops.shape("Expand")
def _expanded(node: Node) -> Shape:
    return shapes.broadcast(node.input(0).known_shape, spelled(node, 1))


@ops.lower("Expand")
def _expand(node: Node, ge: Evaluator) -> Value:
    x, target = node.operands
    if is_known(x) and all(isinstance(dim, int) for dim in target.dims):
        return ge.run("BroadcastTo", x, output_shape(node))
    return ge.run("BroadcastTo", x, Value(dtype=INT64))


@ops.rewrite("Expand")
def _slice_to_nothing(node: Node, build: Builder) -> Value | None:
    """Replace an Expand that only empties axes by a Slice.

    onnxruntime would take the Expand for a no-op.
    """
    x = node.input(0)
    old, shape = x.known_shape, node.results[0].known_shape
    if len(old) != len(shape):
        return None
    axes = [axis for axis, dim in enumerate(shape) if dim != old[axis]]
    if not axes or any(shape[axis] != 0 for axis in axes):
        return None
    zeros = [0] * len(axes)
    if (node.version or 0) < 10:
        return build.node("Slice", x, starts=zeros, ends=zeros, axes=axes)
    return build.node("Slice", x, zeros, zeros, axes)


@ops.rewrite("Expand")
def _fix_expand_target(node: Node, build: Builder) -> Value | None:
    """Replace an Expand's computed target by a constant, with 1 for each dim that stays."""
    x, target = node.operands
    if target.constant is not None:
        return None
    shape = node.results[0].known_shape
    old = (1,) * (len(shape) - len(x.known_shape)) + x.known_shape
    dims = [1 if dim == was else dim for dim, was in zip(shape, old, strict=True)]
    static = [dim for dim in dims if isinstance(dim, int)]
    if len(static) < len(dims):
        return None
    return build.node("Expand", x, static)
