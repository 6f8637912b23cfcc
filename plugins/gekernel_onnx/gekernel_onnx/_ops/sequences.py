"""Sees through sequences of known length, and optionals that are known to be filled or empty."""

from gekernel_core import NotChanged, guards
from gekernel_core.folding import Builder, Contents, Node, Value
from gekernel_onnx._dtypes import INT64, DType, to_numpy
from gekernel_onnx._ops.common import standard_ops

ops = standard_ops()

_MOST_PARTS = 1024


def contents(sequence: Value) -> Contents:
    return sequence.contents or Contents()


def items(sequence: Value) -> list[Value]:
    """The tensors of a sequence. Declines unless they are known."""
    known = contents(sequence).items
    if known is None:
        raise NotChanged(f"the length of the sequence {sequence.name!r} is unknown")
    return [item.resolved() for item in known]


def position(index: Value, length: int, *, or_end: bool = False) -> int:
    """A constant position in a sequence, counted from the front."""
    found = index.ints
    if len(found) != 1 or not -length <= found[0] < length + or_end:
        raise NotChanged(f"{found} is no position in a sequence of {length}")
    return found[0] + length if found[0] < 0 else found[0]


@ops.infer("SequenceConstruct")
def _constructed(node: Node) -> list[Contents]:
    return [Contents(node.input(0).dtype, tuple(node.operands))]


@ops.infer("SequenceEmpty")
def _empty(node: Node) -> list[Contents]:
    return [Contents(to_numpy(node.attrs.get("dtype", 1)), ())]


@ops.infer("SequenceErase", "SequenceInsert")
def _edited(node: Node) -> list[Contents]:
    dtype = contents(node.input(0)).dtype
    try:
        known = items(node.input(0))
        if node.type == "SequenceErase":
            del known[position(node.optional(1) or Value.of(-1), len(known))]
        else:
            index = node.optional(2) or Value.of(len(known))
            known.insert(position(index, len(known), or_end=True), node.input(1))
    except NotChanged:
        return [Contents(dtype)]
    return [Contents(dtype, tuple(known))]


@ops.infer("ConcatFromSequence", "SequenceAt")
def _read(node: Node) -> list[tuple[DType | None, None]]:
    return [(contents(node.input(0)).dtype, None)]


@ops.rewrite("SequenceAt")
def _take_item(node: Node, build: Builder) -> Value:
    known = items(node.input(0))
    return known[position(node.input(1), len(known))]


ops.infer("SequenceLength")(lambda node: [(INT64, ())])


@ops.rewrite("SequenceLength")
def _count_items(node: Node, build: Builder) -> Value:
    return build.constant(len(items(node.input(0))))


@ops.rewrite("ConcatFromSequence")
def _concat_items(node: Node, build: Builder) -> Value | None:
    parts, axis = items(node.input(0)), node.attrs["axis"]
    if node.attrs.get("new_axis"):
        # Each part that is not constant costs a node, and two nodes go.
        if sum(part.constant is None for part in parts) > 1:
            return None
        parts = [build.node("Unsqueeze", part, [axis]) for part in parts]
    return build.node("Concat", *parts, axis=axis) if parts else None


@ops.infer("SplitToSequence")
def _parts(node: Node) -> list[Contents]:
    return [node.results[0].contents or Contents(node.input(0).dtype)]


@ops.rewrite("SplitToSequence")
def _split_into_items(node: Node, build: Builder) -> Value | None:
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
    parts = build.node_with_outputs("Split", len(sizes), x, sizes, axis=axis)
    if drops_axis:
        parts = [build.node("Squeeze", part, [axis]) for part in parts]
    sequence = build.node("SplitToSequence", *node.operands, **node.attrs)
    sequence.contents = Contents(x.dtype, tuple(parts))
    return sequence


@ops.rewrite("OptionalHasElement")
def _test_optional(node: Node, build: Builder) -> Value:
    return build.constant(_content(node, build) is not None)


@ops.rewrite("OptionalGetElement")
def _unwrap_optional(node: Node, build: Builder) -> Value | None:
    return _content(node, build)


def _content(node: Node, build: Builder) -> Value | None:
    """What the node's input holds. Only a tensor has a shape, and it stands for itself."""
    x = node.optional(0)
    if x is None or x.shape is not None:
        return x
    if wrapper := build.match(x, "Optional"):
        return wrapper.optional(0)
    raise NotChanged(f"whether {x.name!r} has an element is unknown")
