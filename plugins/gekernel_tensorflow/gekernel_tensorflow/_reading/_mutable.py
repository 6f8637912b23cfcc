"""Finds the tensors that change in place. Around those, even a copy such as `x * 1` matters."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from gekernel_core.folding import Node, reachable
from gekernel_tensorflow._schema._signatures import Signature

IN_PLACE = ("InplaceAdd", "InplaceSub", "InplaceUpdate", "_ParallelConcatUpdate")


def pin_mutable(
    nodes: Sequence[Node], known: Mapping[Node, Signature], functions: Collection[str]
) -> None:
    """Pin each node that reads such a tensor, or one that may share its memory."""

    def may_share(node: Node) -> bool:
        return node not in known or not known[node].allocates

    def sources(node: Node, count: int | None = None) -> list[Node]:
        return [value.producer for value in node.operands[:count] if value.producer]

    unknown = [node for node in nodes if node.ordered and node not in known]
    targets = [source for node in unknown if node.type in IN_PLACE for source in sources(node, 1)]
    updated = reachable(targets, lambda node: sources(node) if may_share(node) else ())
    # A reference variable has no inputs, and any unknown op without them may be one.
    mutable = [*updated, *(n for n in unknown if not n.inputs and n.type not in functions)]
    readers: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in nodes if mutable else ():
        for source in sources(node):
            readers[source].append(node)
    sharing = reachable(mutable, lambda node: filter(may_share, readers[node]))
    for node in (*updated, *(reader for each in sharing for reader in readers[each])):
        node.pinned, node.ordered = "it touches a tensor that is updated in place", True
