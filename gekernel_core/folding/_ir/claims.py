"""Keeps other rewrites from breaking up a pattern that a fusion has matched."""

from collections.abc import Collection, Container

from gekernel_core.folding._ir.graph import Node


class Claims:
    """The pattern that each node is part of, by its root. A pattern wins over one within it.

    A fusion needs use counts, so the inner nodes wait until the root has been tried with them.
    If the model then cannot take the op, the claim stands, and the pattern stays whole.
    """

    def __init__(self) -> None:
        self.undecided: set[Node] = set()
        """The roots that have not been tried with use counts."""
        self._roots: dict[Node, Node] = {}
        self._members: dict[Node, set[Node]] = {}

    def add(self, root: Node, nodes: Collection[Node]) -> None:
        self._roots.update(dict.fromkeys(nodes, root))
        self._members.setdefault(root, set()).update(nodes)

    def release(self, root: Node) -> None:
        for node in self._members.pop(root, ()):
            if self._roots.get(node) is root:
                del self._roots[node]

    def enclosing(self, node: Node) -> Node | None:
        """The root of the pattern that the node is an inner one of."""
        root = self._roots.get(node)
        return None if root is node else root

    def separate(self, first: Node, second: Node) -> bool:
        """Whether the border of a pattern runs between the two."""
        return self._roots.get(first) is not self._roots.get(second)

    def settle(self, tried: Collection[Node], live: Container[Node]) -> None:
        """Close a round, in which those of these roots that are live have been tried."""
        self.undecided.difference_update(tried)
        for root in [root for root in self._members if root not in live]:
            self.release(root)
