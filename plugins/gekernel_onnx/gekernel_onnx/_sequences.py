"""What is known of sequences: their dtype and, where the length is known, their tensors."""

from collections.abc import Callable
from dataclasses import dataclass

from gekernel_core import NotChanged
from gekernel_core.folding import Node, Value
from gekernel_onnx._dtypes import INT64, DType, to_numpy


@dataclass(frozen=True)
class Contents:
    """The `source` of a value that is a sequence."""

    dtype: DType | None = None
    items: tuple[Value, ...] | None = None


def contents(sequence: Value) -> Contents:
    return sequence.source if isinstance(sequence.source, Contents) else Contents()


def items(sequence: Value) -> list[Value]:
    """The tensors of a sequence. Declines unless they are known."""
    known = contents(sequence).items
    if known is None:
        raise NotChanged
    return [item.resolved() for item in known]


def position(index: Value, length: int, *, or_end: bool = False) -> int:
    """A constant position in a sequence, counted from the front."""
    found = index.ints
    if len(found) != 1 or not -length <= found[0] < length + or_end:
        raise NotChanged
    return found[0] + length if found[0] < 0 else found[0]


def _construct(node: Node) -> None:
    node.results[0].source = Contents(node.input(0).dtype, tuple(node.operands))


def _empty(node: Node) -> None:
    node.results[0].source = Contents(to_numpy(node.attrs.get("dtype", 1)), ())


def _split(node: Node) -> None:
    if node.results[0].source is None:
        node.results[0].source = Contents(node.input(0).dtype)


def _edit(node: Node) -> None:
    dtype = contents(node.input(0)).dtype
    node.results[0].source = Contents(dtype)
    known = items(node.input(0))
    if node.type == "SequenceInsert":
        index = node.optional(2)
        known.insert(
            position(index, len(known), or_end=True) if index else len(known), node.input(1)
        )
    else:
        del known[position(node.optional(1) or Value.of(-1), len(known))]
    node.results[0].source = Contents(dtype, tuple(known))


def _read(node: Node) -> None:
    node.results[0].dtype = contents(node.input(0)).dtype


def _length(node: Node) -> None:
    node.results[0].dtype, node.results[0].shape = INT64, ()


RULES: dict[str, Callable[[Node], None]] = {
    "ConcatFromSequence": _read,
    "SequenceAt": _read,
    "SequenceConstruct": _construct,
    "SequenceEmpty": _empty,
    "SequenceErase": _edit,
    "SequenceInsert": _edit,
    "SequenceLength": _length,
    "SplitToSequence": _split,
}
