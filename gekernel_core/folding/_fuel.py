"""Optimisation fuel: a fold stops after so many steps, so that a bisection can find a wrong one."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

from gekernel_core._plugins.opset import RuleInfo
from gekernel_core.folding._ir.graph import Node

Action: TypeAlias = Literal["infer", "evaluate", "rewrite"]


class Step(NamedTuple):
    """One try at a node. Without a `rule`, the front end or a kernel does the work."""

    action: Action
    node: Node
    rule: RuleInfo | None


class Fuel:
    """Without a limit it never runs out, and keeps no record."""

    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self.is_limited = limit is not None
        self.steps: list[Step] = []
        self._authors: dict[tuple[str, str], list[object]] = {}

    def spend(self, action: Action, node: Node, rule: RuleInfo | None) -> bool:
        """Whether the step may be taken."""
        if self._limit is None:
            return True
        if len(self.steps) == self._limit:
            return False
        self.steps.append(Step(action, node, rule))
        return True

    def credit(self, node: Node, authors: Iterable[object]) -> None:
        """Record the lowering and the kernels that evaluated a node, or a copy of it."""
        if self._limit is not None:
            self._authors[node.type, node.label] = list(authors)

    def credited(self, nodes: Iterable[Node]) -> list[object]:
        """Those that evaluated these nodes, each once."""
        lists = (self._authors.get((node.type, node.label), ()) for node in nodes)
        return list({str(author): author for authors in lists for author in authors}.values())
