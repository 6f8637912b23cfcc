"""Replaces nodes by simpler ones. No rewrite touches float arithmetic."""

from collections.abc import Callable

from gekernel_core import Dim
from gekernel_core.folding import Graph, Node, Value, shapes
from gekernel_tensorflow._attributes import flag
from gekernel_tensorflow._builder import Builder

_VIEWS = ("ExpandDims", "Reshape", "Squeeze")
_LONGEST_CHAIN = 6


def _view(node: Node, build: Builder) -> Graph | None:
    """Skip the views before this one, and replace a computed target by a constant."""
    chain = [node.input(0)]
    while len(chain) < _LONGEST_CHAIN and (earlier := build.producer(chain[-1], *_VIEWS)):
        chain.append(earlier.input(0))
    shape = node.results[0].known_shape
    if same := next((x for x in reversed(chain) if x.shape == shape), None):
        return build.giving(build.node("Identity", same))
    is_computed = node.type == "Reshape" and node.input(1).constant is None
    dims = [dim if isinstance(dim, int) else -1 for dim in shape]
    # A -1 cannot be resolved beside an empty dim.
    can_spell = -1 not in dims or (dims.count(-1) == 1 and 0 not in dims)
    if can_spell and max(dims, default=0) < 2**63 and (is_computed or len(chain) > 1):
        target = build.argument(dims, "shape")
        return build.giving(build.node("Reshape", chain[-1], target, Tshape=target))
    return None


def _transposes(node: Node, build: Builder) -> Graph | None:
    earlier = build.producer(node.input(0), "Transpose")
    if earlier is None:
        return None
    first, second = earlier.input(1).ints, node.input(1).ints
    if not sorted(first) == sorted(second) == list(range(len(first))):
        return None
    order = build.argument([first[axis] for axis in second], "perm")
    return build.giving(build.node("Transpose", earlier.input(0), order, Tperm=order))


def _unbroadcast(node: Node, build: Builder) -> Graph | None:
    """A gradient's `Reshape(Sum(g, axes), shape)`, with axes from BroadcastGradientArgs.

    The axes depend on whether a size such as the batch is 1. The result does not, because to sum
    over a dim of 1 changes nothing.
    """
    total = build.producer(node.input(0), "Sum")
    source = total and build.producer(total.input(1), "BroadcastGradientArgs")
    if total is None or source is None or flag(total, "keep_dims"):
        return None
    operands = [shapes.sizes(value.dims) for value in source.operands]
    gradient, own = total.input(0), operands[source.outputs.index(total.input(1))]
    shape = gradient.known_shape
    if shape != shapes.broadcast(*operands) or own != tuple(node.input(1).dims):
        return None
    padded = (1,) * (len(shape) - len(own)) + own
    axes = [axis for axis, dim in enumerate(padded) if dim != shape[axis]]
    if any(isinstance(padded[axis], Dim) for axis in axes):
        return None
    summed: Value = gradient
    if axes:
        listed = build.argument(axes, "axes")
        summed = build.node("Sum", gradient, listed, role="Sum", Tidx=listed)
    return build.giving(build.node("Reshape", summed, node.input(1), Tshape=node.input(1)))


REWRITES: dict[str, tuple[Callable[[Node, Builder], Graph | None], ...]] = {
    **dict.fromkeys(_VIEWS, (_view,)),
    "Reshape": (_unbroadcast, _view),
    "Transpose": (_transposes,),
}
