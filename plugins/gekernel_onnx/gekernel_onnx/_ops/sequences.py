"""Sequences, whose items are followed one by one where that is possible, and optionals."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TypeAlias

from gekernel_core import Dim, NotChanged, guards
from gekernel_core.folding import Builder, Contents, Node, Value, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._ops.common import flag, standard_ops
from gekernel_onnx._schema._dtypes import INT64, DType, to_numpy

ops = standard_ops()

Pattern: TypeAlias = tuple[int | Dim | None, ...]
"""The shape of several tensors, with `None` where they may differ."""

_MOST_PARTS = 1024


def common_shape(patterns: Sequence[Pattern | None]) -> Pattern | None:
    known = [pattern for pattern in patterns if pattern is not None]
    if len(known) < len(patterns) or len(set(map(len, known))) != 1:
        return None
    return tuple(dims[0] if len(set(dims)) == 1 else None for dims in zip(*known, strict=True))


def with_symbols(pattern: Pattern | None) -> Shape | None:
    """The shape of one of the tensors."""
    return None if pattern is None else tuple(Dim.size() if d is None else d for d in pattern)


def _item_shapes(sequence: Contents) -> list[Pattern | None]:
    if sequence.items is None:
        return [sequence.shape]
    return [item.resolved().shape for item in sequence.items]


def either_sequence(first: Contents, second: Contents) -> Contents:
    """What holds of both. It names no item, since an item may be out of scope."""
    dtype = second.dtype if first.dtype is None else first.dtype
    patterns = _item_shapes(first) + _item_shapes(second)
    return Contents(dtype, shape=common_shape(patterns)) if patterns else Contents(dtype, ())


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
    old = contents(node.input(0))
    added = (node.input(1),) if node.type == "SequenceInsert" else ()
    new = Contents(added[0].dtype if added and old.dtype is None else old.dtype, added)
    if (known := old.items) is not None:
        with suppress(NotChanged):
            index = node.optional(1 + len(added)) or Value.of(len(known) if added else -1)
            at = position(index, len(known), or_end=bool(added))
            return [Contents(new.dtype, known[:at] + added + known[at + (not added) :])]
    patterns = _item_shapes(old) + _item_shapes(new)
    return [Contents(new.dtype, shape=common_shape(patterns))]


def _item_dtype(node: Node) -> DType | None:
    return contents(node.input(0)).dtype


@ops.shape("SequenceAt", dtype=_item_dtype)
def _any_item(node: Node) -> Shape | None:
    sequence = contents(node.input(0))
    if sequence.items is not None and node.input(1).constant is not None:
        return sequence.items[position(node.input(1), len(sequence.items))].resolved().shape
    return with_symbols(common_shape(_item_shapes(sequence)))


@ops.shape("ConcatFromSequence", dtype=_item_dtype)
def _joined(node: Node) -> Shape | None:
    sequence, axis = contents(node.input(0)), node.attrs["axis"]
    shape = with_symbols(common_shape(_item_shapes(sequence)))
    if shape is None:
        return None
    if not flag(node, "new_axis"):
        return shapes.replaced(shape, guards.axis(axis, len(shape)), Dim.size())
    count = Dim.size() if sequence.items is None else len(sequence.items)
    return shapes.replaced(shapes.unsqueezed(shape, [axis]), axis, count)


@ops.rewrite("SequenceAt")
def _take_item(node: Node, build: Builder) -> Value:
    """Replace a SequenceAt of a known sequence by the item."""
    known = contents(node.input(0)).items or ()
    return known[position(node.input(1), len(known))].resolved()


ops.infer("SequenceLength")(lambda node: [(INT64, ())])


@ops.rewrite("SequenceLength")
def _count_items(node: Node, build: Builder) -> Value:
    """Replace the SequenceLength of a known sequence by a constant."""
    return build.constant(len(items(node.input(0))))


@ops.rewrite("ConcatFromSequence")
def _concat_items(node: Node, build: Builder) -> Value | None:
    """Replace a ConcatFromSequence of a known sequence by a Concat of the items."""
    parts, axis = items(node.input(0)), node.attrs["axis"]
    if not parts:
        return None
    if not flag(node, "new_axis"):
        return build.node("Concat", *parts, axis=axis)
    # Each part that is not constant costs a node, and two nodes go.
    return stack(build, parts, axis) if sum(part.constant is None for part in parts) < 2 else None


@ops.rewrite("ConcatFromSequence", group="unroll")
def _stack_items(node: Node, build: Builder) -> Value | None:
    """Replace a ConcatFromSequence that stacks known items by Unsqueezes and a Concat.

    That may add nodes, but a compiler that has no Loop has no sequences either.
    """
    parts = items(node.input(0))
    return stack(build, parts, node.attrs["axis"]) if parts and flag(node, "new_axis") else None


def stack(build: Builder, parts: Sequence[Value], axis: int) -> Value:
    axes = build.constant([axis], "axes")
    return build.node("Concat", *(build.node("Unsqueeze", x, axes) for x in parts), axis=axis)


@ops.infer("SplitToSequence")
def _parts(node: Node) -> list[Contents]:
    x, is_split_given = node.input(0), node.optional(1) is not None
    if (known := node.results[0].contents) is not None and known.items is not None:
        return [known]
    keeps_axis = node.attrs.get("keepdims", 1)
    # Runtimes disagree on whether keepdims counts when a split is given.
    if x.shape is None or keeps_axis not in ((1,) if is_split_given else (0, 1)):
        return [Contents(x.dtype)]
    axis = guards.axis(node.attrs.get("axis", 0), len(x.shape))
    along = [None if is_split_given else 1] * keeps_axis
    return [Contents(x.dtype, shape=(*x.shape[:axis], *along, *x.shape[axis + 1 :]))]


@ops.rewrite("SplitToSequence")
def _split_into_items(node: Node, build: Builder) -> Value | None:
    """Put a Split beside a SplitToSequence, so that readers of the sequence can take its parts."""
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
    """Replace an OptionalHasElement whose answer is known by a constant."""
    return build.constant(_content(node, build) is not None)


@ops.rewrite("OptionalGetElement")
def _unwrap_optional(node: Node, build: Builder) -> Value | None:
    """Replace an OptionalGetElement of a known content by that content."""
    return _content(node, build)


def _content(node: Node, build: Builder) -> Value | None:
    """What the node's input holds. Only a tensor has a shape, and it stands for itself."""
    x = node.optional(0)
    if x is None or x.shape is not None:
        return x
    if wrapper := build.match(x, "Optional"):
        return wrapper.optional(0)
    raise NotChanged(f"whether {x.name!r} has an element is unknown")
