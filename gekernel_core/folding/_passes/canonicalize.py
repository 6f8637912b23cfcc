"""Rounds over the live nodes, for the rewrites that need use counts."""

from gekernel_core.folding._context import FoldContext
from gekernel_core.folding._ir.graph import Graph, Node
from gekernel_core.folding._ir.uses import Uses
from gekernel_core.folding._passes.dce import eliminate_dead_code
from gekernel_core.folding._passes.forward import ForwardPass

_MOST_ROUNDS = 12


def simplify(context: FoldContext) -> None:
    """Visit every node once. Then, while rewrites wait for use counts, revisit the live ones.

    The ops that the target lacks are expanded last, and further rounds simplify the expansions.
    """
    main, target, forward = context.model.graph, context.model.target, ForwardPass(context)
    forward.visit_graph(main)
    _run_rounds(context, forward)
    if target.is_restricted:
        eliminate_dead_code(main, context.visited)
        if unsupported := set(filter(target.lacks, main.all_nodes())):
            forward.rewriter.legalizer.expands = True
            forward.rewriter.waiting |= unsupported
            _run_rounds(context, forward)


def _run_rounds(context: FoldContext, forward: ForwardPass) -> None:
    main = context.model.graph
    for _ in range(_MOST_ROUNDS):
        if not forward.rewriter.waiting:
            return
        eliminate_dead_code(main, context.visited)
        uses, applied = Uses(main), len(context.applied)
        live = len(uses.graph_of)
        undecided = set(context.claims.undecided)
        with context.using(uses):
            _Round(context, forward, uses).revisit_graph(main)
        context.claims.settle(undecided, uses.graph_of)
        if len(context.applied) == applied and not undecided:
            return
    # Rules that still shrink the graph are only slow.
    if len(uses.graph_of) >= live:
        forward.rewriter.report_nontermination(context.applied[applied:])


class _Round:
    def __init__(self, context: FoldContext, forward: ForwardPass, uses: Uses) -> None:
        self._context = context
        self._forward = forward
        self._uses = uses
        self._changed: set[Node | None] = set()
        """The nodes at or after which this round has changed something."""

    def revisit_graph(self, graph: Graph) -> None:
        table, visited = self._context.table, self._context.visited.nodes
        stored = set(graph.constants)
        folded, live = {value.producer for value in stored}, self._uses.graph_of
        with table.scope(graph):
            for value in graph.constants:
                if value.producer is None:
                    table.intern_constant(value, graph)
            nodes, visited[graph] = visited[graph], []
            for node in nodes:
                if node in live:
                    if self._revisit(node, graph):
                        continue
                elif node in folded:
                    for value in stored.intersection(node.results):
                        table.intern_constant(value, graph)
                table.define(node)
                visited[graph].append(node)

    def _revisit(self, node: Node, graph: Graph) -> bool:
        """Whether other nodes have taken this one's place."""
        forward, changed = self._forward, self._changed
        has_news = is_known_better = False
        for x in node.inputs:
            if x and (x.replacement or x.producer in changed):
                has_news = True
                # A change further up may complete a pattern, but gives a kernel nothing new.
                is_known_better |= bool(x.replacement or x.constant or x.elements is not None)
        if has_news:
            changed.add(node)
            node.resolve_inputs()
            self._context.control.follow(node)
        for body in node.bodies:
            self.revisit_graph(body)
        is_replaced = False
        if not node.bodies and forward.is_free(node):
            if self._context.table.merge(node, ()):
                node.essential = False
            elif has_news or node in forward.rewriter.waiting:
                rules = self._context.inference.rules(node)
                if not (is_known_better and forward.folder.evaluate(node, rules, graph)):
                    is_replaced = forward.rewrite(node, rules, graph)
        is_gone = False
        for value in node.results:
            if value.replacement is None and value.constant is None:
                self._context.table.number(value)
            is_gone |= not (value.replacement is None and value.constant is None)
        if is_gone:
            changed.add(node)
            self._uses.replace(node, graph)
        return is_replaced
