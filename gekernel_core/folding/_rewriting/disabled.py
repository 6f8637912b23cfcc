"""Keeps a rewrite off the nodes at which an earlier attempt at the fold showed it to do harm."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from gekernel_core._plugins.opset import RuleInfo
from gekernel_core.folding._ir.graph import Node, Value
from gekernel_core.folding._model import Model
from gekernel_core.folding._report import Cause

if TYPE_CHECKING:
    from gekernel_core.folding._rewriting.driver import Rewrite


class Verdict(NamedTuple):
    cause: Cause
    reason: str


class Suspensions(dict[tuple[str, str], Verdict]):
    """Verdicts by rule and by the input's node. They go by name, and so outlast a reopening."""

    def find(self, rule: RuleInfo | None, node: Node) -> Verdict | None:
        return self.get(_key(rule, node))

    def add(self, rule: RuleInfo | None, node: Node, verdict: Verdict) -> None:
        self.setdefault(_key(rule, node), verdict)

    def recover(self, excess: int, applied: Sequence["Rewrite"], model: Model) -> None:
        """Suspend the rules that added most, if that would save `excess` bytes."""
        growth: defaultdict[str, int] = defaultdict(int)
        counted: set[Value] = set()
        culprits = []
        for rewrite in applied:
            if not rewrite.old.bodies and (added := _growth(rewrite, model, counted)) > 0:
                growth[str(rewrite.rule)] += added
                culprits.append(rewrite)
        if sum(growth.values()) < excess:
            return
        verdicts = {}
        for name in sorted(growth, key=growth.__getitem__, reverse=True):
            if excess > 0:
                reason = f"{name} would add about {growth[name]:,} bytes to the model"
                verdicts[name] = Verdict(Cause.OVER_BUDGET, reason)
            excess -= growth[name]
        for rule, old, _ in culprits:
            if verdict := verdicts.get(str(rule)):
                self.add(rule, old, verdict)


def _key(rule: RuleInfo | None, node: Node) -> tuple[str, str]:
    return str(rule), (node.origin or node).label


def _growth(rewrite: "Rewrite", model: Model, counted: set[Value]) -> int:
    """The bytes of the new nodes and constants, less those of the old node."""
    _, old, new = rewrite
    read: Iterable[Value] = (*old.results, *(value for node in new for value in node.operands))
    constants = {value.resolved() for value in read} - counted
    counted |= constants
    made = [v for v in constants if v.constant and v.producer is None and v.source is None]
    return sum(map(model.size_of, made)) + sum(map(model.size_of, new)) - model.size_of(old)
