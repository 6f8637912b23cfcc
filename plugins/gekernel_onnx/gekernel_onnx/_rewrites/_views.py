"""Simplifies the ops that only relabel or repeat elements."""

from gekernel_core import Dim
from gekernel_core.folding import Graph, Node, Value
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._rewrites._builder import Builder

VIEWS = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")

_LONGEST_CHAIN = 6


def view(node: Node, build: Builder) -> Graph | None:
    """Skip the views before this one, and replace a computed target by a constant."""
    chain = [node.input(0)]
    while len(chain) < _LONGEST_CHAIN and (earlier := build.producer(chain[-1], *VIEWS)):
        chain.append(earlier.input(0))
    shape = node.results[0].known_shape
    if same := next((x for x in reversed(chain) if x.shape == shape), None):
        return build.giving(same)
    is_computed = node.type == "Reshape" and node.input(1).constant is None
    sources = chain[::-1] if is_computed else chain[:0:-1]
    for x in sources:
        if x is not chain[0] and x.shape is not None:
            if axes := _extra_ones(shape, x.shape):
                return build.giving(*build.node("Unsqueeze", x, axes))
            if axes := _extra_ones(x.shape, shape):
                return build.giving(*build.node("Squeeze", x, axes))
        if (target := _constant_target(node, x.shape)) is not None:
            return build.giving(*build.node("Reshape", x, target))
    for x in chain[:0:-1] if node.type == "Reshape" else ():
        if _means_the_same_for(node, x):
            return build.giving(*build.node("Reshape", x, node.input(1), **node.attrs))
    return None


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


def expand(node: Node, build: Builder) -> Graph | None:
    """Replace a computed target by a constant, with 1 for each dim that the input already has."""
    x, target = node.operands
    if target.constant is not None:
        return None
    shape = node.results[0].known_shape
    old = (1,) * (len(shape) - len(x.known_shape)) + x.known_shape
    dims = [1 if dim == was else dim for dim, was in zip(shape, old, strict=True)]
    static = [dim for dim in dims if isinstance(dim, int)]
    if len(static) < len(dims):
        return None
    return build.giving(*build.node("Expand", x, static))
