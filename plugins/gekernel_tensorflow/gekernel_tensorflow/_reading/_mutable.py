"""Finds the tensors that change in place. Around those, even a copy such as `x * 1` matters."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from gekernel_core.folding import Node
from gekernel_tensorflow._schema._signatures import Signature

IN_PLACE = ("InplaceAdd", "InplaceSub", "InplaceUpdate", "_ParallelConcatUpdate")


def pin_mutable(
    nodes: Sequence[Node], known: Mapping[Node, Signature], functions: Collection[str]
) -> None:
    """Pin each node that reads such a tensor, or one that may share its memory."""

    def may_share(node: Node) -> bool:
        return node not in known or not known[node].allocates

    # A reference variable has no inputs, and any unknown op without them may be one.
    unknown = [node for node in nodes if node.ordered and node not in known]
    pending = [node for node in unknown if not node.inputs and node.type not in functions]
    updated = [value for node in unknown if node.type in IN_PLACE for value in node.operands[:1]]
    seen = set()
    while updated:
        if (source := updated.pop().producer) is not None and source not in seen:
            seen.add(source)
            pending.append(source)
            _pin(source)
            updated += source.operands if may_share(source) else ()
    readers: defaultdict[Node | None, list[Node]] = defaultdict(list)
    for node in nodes if pending else ():
        for value in node.operands:
            readers[value.producer].append(node)
    while pending:
        for node in readers.pop(pending.pop(), ()):
            _pin(node)
            if may_share(node):
                pending.append(node)


def _pin(node: Node) -> None:
    node.pinned, node.ordered = "it touches a tensor that is updated in place", True
