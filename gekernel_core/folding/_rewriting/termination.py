"""Tells rewrites that make progress from those that never end."""

from collections import Counter
from collections.abc import Sequence

from gekernel_core._plugins.opset import RuleInfo
from gekernel_core.folding._diagnostics import NeedsUses
from gekernel_core.folding._ir.graph import Node

_DEEPEST = 24
"""How often in a row a node's replacement may be replaced again."""
_MOST_REWRITES = 64
_REWRITES_PER_NEW_NODE = 4
_MOST_NESTED_NODES = 4096
"""How many nodes the rewrites of a replacement may make, besides four for each of its own."""
_SUSPICIOUS_REPEATS = 4


class Chain:
    """All the rewrites that follow from one node of the input. The first made `count` nodes."""

    def __init__(self, root: Node, count: int) -> None:
        share = _REWRITES_PER_NEW_NODE * count
        self.depth = 0
        """How many are under way."""
        self.rounds = 0
        """How many have begun at depth 0, which is one for each round and node."""
        self._rewrites_left = _MOST_REWRITES + share
        self._nodes_left = _MOST_NESTED_NODES + share
        self._rules: list[RuleInfo | None] = []
        self._known = set(root.operands)

    def admit(self, rule: RuleInfo | None, new: Sequence[Node]) -> None:
        """Count one more rewrite, or raise `Nontermination`.

        One that reaches further back into the graph than any before it is free, since that ends.
        """
        self._known.update([value for node in new for value in node.results])
        read = {value for node in new for value in node.operands if value.constant is None}
        makes_progress = not read <= self._known
        if makes_progress and self.depth == _DEEPEST:
            raise NeedsUses  # The next round goes on, with an empty stack.
        self._known |= read
        self._rules.append(rule)
        if rule is None:  # The front end may inline a large function into a small one.
            self._rewrites_left += _REWRITES_PER_NEW_NODE * len(new)
            self._nodes_left += _REWRITES_PER_NEW_NODE * len(new)
        self._rewrites_left -= not makes_progress
        self._nodes_left -= len(new)
        self.rounds += not self.depth
        if min(self._rewrites_left, self._nodes_left) < 0 or self.depth == _DEEPEST:
            raise Nontermination(self)

    @property
    def is_suspicious(self) -> bool:
        return self.rounds >= _SUSPICIOUS_REPEATS

    def repeated(self) -> list[RuleInfo | None]:
        """The rules that apply over and over."""
        times = Counter(map(id, self._rules))
        often = min(_SUSPICIOUS_REPEATS, max(times.values()))
        return list({id(rule): rule for rule in self._rules if times[id(rule)] >= often}.values())


class Nontermination(Exception):
    """Rewrites that do not end. It unwinds to the node at which they began."""

    def __init__(self, chain: Chain) -> None:
        authors = [str(rule or "the front end") for rule in chain.repeated()]
        whose = "each other's results" if authors[1:] else "its own result"
        super().__init__(f"{' and '.join(authors)} kept rewriting {whose}")
        self.chain = chain
