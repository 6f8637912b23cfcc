"""Legalization: keeps out of the output the ops that the target lacks.

The fold first runs as usual, since a rewrite may need such an op on the way to removing others.
Those that are left are then expanded. Only the finished output is judged: if it has such an op that
a rewrite brought in, the next attempt does without that rewrite at that node.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from gekernel_core._errors import ListingError, NotChanged, listing
from gekernel_core._plugins.definition import Definition
from gekernel_core._plugins.opset import RuleInfo
from gekernel_core._plugins.rulebook import OpRules
from gekernel_core.folding._context import FoldContext
from gekernel_core.folding._ir.graph import Graph, Node, Value
from gekernel_core.folding._ir.liveness import Liveness
from gekernel_core.folding._report import Cause
from gekernel_core.folding._restrictions import RewriteSite, Verdict
from gekernel_core.folding._target import Unsupported

_MOST_REFITS = 4
"""After so many attempts, a rewrite is refused as soon as it brings in an op that must go."""
_MOST_REASONS = 20


class Legalizer:
    """Tells the rewrite driver when to expand a node, and which replacements to refuse."""

    def __init__(self, context: FoldContext) -> None:
        self.expands = False
        """Whether the time for expansions has come."""
        self._context = context
        self._target = context.model.target
        self._tried: set[Node] = set()

    def expansions(self, node: Node, rules: OpRules, under_way: Collection[Node]) -> list[RuleInfo]:
        """The rule that expands the node, if it must go now. `under_way` are being replaced."""
        target = self._target
        if (
            not self.expands
            or node in self._tried
            or not all(map(target.lacks, (node, *under_way)))
        ):
            return []
        self._tried.add(node)
        try:
            if target.name(node) in map(target.name, under_way):
                raise NotChanged("its expansion leads back to it")
            if rules.expand:
                return [rules.expand]
            definition = Definition(self._context.model.definition(node))
        except NotChanged as refusal:
            self._context.unexpanded[node] = str(refusal)
            return []
        return [RuleInfo("expand", node.type, node.domain, None, definition)]

    def require_admissible(
        self, rule: RuleInfo | None, old: Node, added: Sequence[Node], outputs: list[Value]
    ) -> None:
        """Decline a folded replacement that has an op which must go, unless that may yet happen."""
        target, kind = self._target, rule.kind if rule else "rewrite"
        is_late = self.expands or self._context.restrictions.refits >= _MOST_REFITS
        if not target.is_restricted or kind == "expand" or not (is_late or kind == "fuse"):
            return
        copied = {target.name(node) for body in old.bodies for node in body.all_nodes()}
        for node in self._needed(old, added, outputs):
            if target.lacks(node) and target.name(node) not in copied:
                raise NotChanged(_would_need(rule, target.name(node)))

    def _needed(self, old: Node, added: Sequence[Node], outputs: list[Value]) -> list[Node]:
        """Those of the added nodes that may have to run."""
        # A later reader may take any item of a sequence, and any result of an unrolled iteration.
        roots = [value for node in added for value in node.results] if old.bodies else outputs
        items = [item for y in roots if y.contents for item in y.contents.items or ()]
        new = set(added)
        liveness = Liveness(self._context.visited, lambda v: not v.constant and v.producer in new)
        return [each for each in liveness.mark([*roots, *items]) if isinstance(each, Node)]


def harmful_rewrites(context: FoldContext) -> dict[RewriteSite, Verdict]:
    """Those that brought in an op which the target lacks, and which the output still has."""
    target, harmful = context.model.target, {}
    if not target.is_restricted or context.restrictions.refits >= _MOST_REFITS:
        return {}
    makers = {node: each for each in context.applied for node in each.new if node.origin}
    for node in filter(target.lacks, context.model.graph.all_nodes()):
        op = target.name(node)
        while maker := makers.get(node):
            rule, old, _ = maker
            if old.type != node.type and not (rule and rule.kind == "expand"):
                harmful[RewriteSite.of(rule, old)] = Verdict(Cause.DECLINED, _would_need(rule, op))
                break
            node = old
    return harmful


def _would_need(rule: RuleInfo | None, op: str) -> str:
    return f"the rewrite {rule.name if rule else 'of the front end'} would need {op}"


def require_legal(context: FoldContext, unfolded: Mapping[Node, str], notes: Sequence[str]) -> None:
    """Raise a `FoldError` that lists each node of the output whose op the target lacks.

    `unfolded` are the nodes that the size limit keeps, and `notes` may explain the failure.
    """
    model = context.model
    if not model.target.is_restricted:
        return
    found = [*_unsupported(context, model.graph, unfolded), *model.unsupported_extras()]
    labels: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for op, label, reason in dict.fromkeys(found):
        labels[op, reason].append(repr(label))
    if not labels:
        return
    lines = [f"{op} at {listing(nodes, 5)}: {reason}" for (op, reason), nodes in labels.items()]
    if lines[_MOST_REASONS:]:
        lines[_MOST_REASONS:] = [f"and {len(lines) - _MOST_REASONS:,} more kinds"]
    ops = ", ".join(sorted({op for op, _ in labels}))
    remedy = (
        "Pin shapes or set inputs so that these fold, cut them off, or define them in a plugin."
    )
    heading = f"nothing was written, since the output would have ops that the target lacks: {ops}"
    raise ListingError(heading, *lines, *notes, remedy)


def _unsupported(
    context: FoldContext, graph: Graph, unfolded: Mapping[Node, str]
) -> Iterator[Unsupported]:
    target = context.model.target
    for node in filter(target.lacks, graph.all_nodes()):
        origin, reason = node.origin or node, _reason(context, node, unfolded)
        if origin.type != node.type:
            reason = f"it comes from the input's {target.name(origin)}, and {reason}"
        yield Unsupported(target.name(node), origin.label, reason)


def _reason(context: FoldContext, node: Node, unfolded: Mapping[Node, str]) -> str:
    if node in unfolded:
        return "its result is constant, but too large to store; raise --max-growth"
    if node.type in context.options.skip_ops:
        return "--skip-op names it too"
    kept = context.diagnostics.by_node.get(node)
    reasons = [node.pinned or context.unexpanded.get(node), kept.reason if kept else ""]
    groups = {rule.group for rule in context.inference.rules(node).rewrites}
    if "unroll" in groups.difference(context.options.groups):
        reasons.append("--unroll-loops may remove it")
    return "; ".join(dict.fromkeys(filter(None, reasons))) or "it has no expansion that applies"
