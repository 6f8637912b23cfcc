"""Sees through sequences of known length."""

from gekernel_core import guards
from gekernel_core.folding import Graph, Node
from gekernel_onnx._rewrites._builder import Builder
from gekernel_onnx._sequences import Contents, contents, items, position

_MOST_PARTS = 1024


def at(node: Node, build: Builder) -> Graph:
    known = items(node.input(0))
    return build.giving(known[position(node.input(1), len(known))])


def length(node: Node, build: Builder) -> Graph:
    return build.giving(build.constant(len(items(node.input(0)))))


def concat(node: Node, build: Builder) -> Graph | None:
    parts, axis = items(node.input(0)), node.attrs["axis"]
    if node.attrs.get("new_axis"):
        # Each part that is not constant costs a node, and two nodes go.
        if sum(part.constant is None for part in parts) > 1:
            return None
        parts = [build.node("Unsqueeze", part, [axis])[0] for part in parts]
    return build.giving(*build.node("Concat", *parts, axis=axis)) if parts else None


def split(node: Node, build: Builder) -> Graph | None:
    """Put a Split beside the node, so that readers of the sequence can take its parts."""
    x, argument = node.input(0), node.optional(1)
    if contents(node.results[0]).items is not None:
        return None
    axis = guards.axis(node.attrs.get("axis", 0), len(x.known_shape))
    size = x.known_shape[axis]
    if argument is not None and len(argument.known_shape) == 1:
        sizes = argument.ints
    else:
        step = argument.ints[0] if argument is not None and argument.shape == () else 1
        if not isinstance(size, int) or step < 1 or size // step > _MOST_PARTS:
            return None
        sizes = [min(step, size - start) for start in range(0, size, step)]
    drops_axis = not node.attrs.get("keepdims", 1)
    # Runtimes disagree on whether keepdims counts when a split is given.
    if not sizes or (drops_axis and argument is not None):
        return None
    parts = build.node("Split", x, sizes, outputs=len(sizes), axis=axis)
    if drops_axis:
        parts = [build.node("Squeeze", part, [axis])[0] for part in parts]
    (sequence,) = build.node("SplitToSequence", *node.operands, **node.attrs)
    sequence.source = Contents(x.dtype, tuple(parts))
    return build.giving(sequence)
