"""Legalization: keeps out of the output the ops that the target lacks.

All else runs first, since it may remove such an op for nothing. Those that are left are then
expanded. An expansion stands even if the target lacks some of its nodes, for a fusion or a
neighbour may still remove them. So only the finished output is judged.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from gekernel_core._errors import ListingError, NotChanged
from gekernel_core._plugins.definition import Definition
from gekernel_core._plugins.opset import RuleInfo
from gekernel_core._plugins.rulebook import OpRules
from gekernel_core.folding._context import FoldContext
from gekernel_core.folding._ir.graph import Graph, Node, Value
from gekernel_core.folding._ir.liveness import Liveness
from gekernel_core.folding._target import Unsupported

_MOST_REASONS = 20
_MOST_NODES = 5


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

    def require_no_new_ops(self, old: Node, added: Sequence[Node], outputs: list[Value]) -> None:
        """Decline a replacement that, now that it is folded, brings in an op that must go."""
        target = self._target
        if not target.is_restricted:
            return
        # To merge or move such a node does no harm, and may be a step towards its removal.
        near = [] if self.expands else [old, *(x.producer for x in old.operands if not x.constant)]
        within = (node for body in old.bodies for node in body.all_nodes())
        tolerated = {target.name(node) for node in (*near, *within) if node}
        for node in self._needed(old, added, outputs):
            if target.lacks(node) and (op := target.name(node)) not in tolerated:
                raise NotChanged(f"a rewrite would need {op}, which the target lacks")

    def _needed(self, old: Node, added: Sequence[Node], outputs: list[Value]) -> list[Node]:
        """Those of the added nodes that may have to run."""
        # A later reader may take any item of a sequence, and any result of an unrolled iteration.
        roots = [value for node in added for value in node.results] if old.bodies else outputs
        items = [item for y in roots if y.contents for item in y.contents.items or ()]
        new = set(added)
        liveness = Liveness(self._context.visited, lambda v: not v.constant and v.producer in new)
        return [each for each in liveness.mark([*roots, *items]) if isinstance(each, Node)]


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
    lines = []
    for (op, reason), nodes in labels.items():
        more = f" and {len(nodes) - _MOST_NODES:,} more" if nodes[_MOST_NODES:] else ""
        lines.append(f"{op} at {', '.join(nodes[:_MOST_NODES])}{more}: {reason}")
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
            reason = f"it stands in for a {target.name(origin)}, and {reason}"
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
