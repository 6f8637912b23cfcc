"""Optimisation fuel: a fold stops after so many steps, so that a bisection can find a wrong one."""

from typing import Literal, NamedTuple, TypeAlias

from gekernel_core._plugins.opset import RuleInfo
from gekernel_core.folding._ir.graph import Node

_Action: TypeAlias = Literal["infer", "evaluate", "rewrite"]


class Step(NamedTuple):
    """One try at a node. Without a `rule`, the front end or a kernel does the work."""

    action: _Action
    node: Node
    rule: RuleInfo | None


class Fuel:
    """Without a limit it never runs out, and keeps no record."""

    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self.steps: list[Step] = []

    def spend(self, action: _Action, node: Node, rule: RuleInfo | None) -> bool:
        """Whether the step may be taken."""
        if self._limit is None:
            return True
        if len(self.steps) == self._limit:
            return False
        self.steps.append(Step(action, node, rule))
        return True
