"""Forward propagation: infer each node, then merge, fold, bypass or rewrite it."""

from gekernel_core._plugins.rulebook import OpRules
from gekernel_core.folding._context import FoldContext
from gekernel_core.folding._ir.cloning import clone
from gekernel_core.folding._ir.graph import Graph, Node, Value
from gekernel_core.folding._passes.constant_folding import ConstantFolder
from gekernel_core.folding._passes.memo import Memo
from gekernel_core.folding._report import Cause
from gekernel_core.folding._rewriting.driver import Rewriter

_PROGRESS_STEP = 512
# Each level of nested trials multiplies the visits.
_DEEPEST_TRIAL = 3


class ForwardPass:
    """Visits each node once, so that inference, folding and rewriting feed each other."""

    def __init__(self, context: FoldContext) -> None:
        self._context = context
        self.rewriter = Rewriter(context)
        self.folder = ConstantFolder(context, self.rewriter)
        self._memo = Memo(context)

    def visit_graph(self, graph: Graph) -> None:
        context = self._context
        with context.table.scope(graph):
            for value in graph.constants:
                self.folder.add_constant(value, graph)
            context.visited.nodes[graph] = []
            for done, node in enumerate(graph.nodes, 1):
                self._visit(node, graph)
                if (len(graph.nodes) - done) % _PROGRESS_STEP == 0 and graph is context.model.graph:
                    context.options.progress("folding", done, len(graph.nodes))

    def is_free(self, node: Node) -> bool:
        """Whether the user and the front end let the node change."""
        skipped = (
            node.type in self._context.options.skip_ops and node not in self._context.must_fold
        )
        if not (skipped or node.pinned):
            return True
        if node.has_only_constants:
            cause = Cause.SKIPPED if skipped else Cause.PINNED
            self._context.diagnostics.add(
                node, cause, "named by --skip-op" if skipped else node.pinned
            )
        return False

    def rewrite(self, node: Node, rules: OpRules, graph: Graph) -> bool:
        """Whether a rewrite has replaced the node. The new nodes are visited in its place."""
        return self.rewriter.rewrite(node, rules, graph, self._splice)

    def _splice(self, node: Node, graph: Graph, replacement: Graph) -> list[Node]:
        nodes = self._context.visited.nodes[graph]
        before = len(nodes)
        read = {value for each in replacement.all_nodes() for value in each.inputs}
        read.update(replacement.outputs)
        for value in replacement.constants:
            if value in read or node.bodies:
                self.folder.add_constant(value, graph)
        for each in replacement.nodes:
            self._visit(each, graph)
        return nodes[before:]

    def _visit(self, node: Node, graph: Graph) -> None:
        context = self._context
        node.resolve_inputs()
        free = self.is_free(node)
        context.control.follow(node)
        if free and not node.bodies and context.table.merge(node, self.rewriter.under_way):
            node.essential = False
        elif self._simplify(node, graph, free):
            return
        context.table.define(node)
        context.visited.nodes[graph].append(node)

    def _simplify(self, node: Node, graph: Graph, free: bool) -> bool:
        """Whether other nodes have taken this one's place."""
        self._context.model.visit(node)
        rules = self._context.inference.rules(node)
        if node.bodies:
            if free and self.rewrite(node, rules, graph):
                return True
            if self._context.may_step("infer", node, rules.enter):
                self._context.inference.enter(node, rules, self._trial)
            for body in node.bodies:
                self.visit_graph(body)
        if free and not node.bodies:
            if self._memo.fold(node, rules, self._infer_and_evaluate):
                self.folder.retire(node, graph)
                return False
            if self.rewrite(node, rules, graph):
                return True
        else:
            self._infer(node, rules)
            if free and not self._context.trial_depth and self.folder.interpret(node, rules, graph):
                return False
        for value in node.results:
            self._context.table.number(value)
        return False

    def _infer_and_evaluate(self, node: Node, rules: OpRules) -> bool:
        self._infer(node, rules)
        return self.folder.compute(node, rules)

    def _infer(self, node: Node, rules: OpRules) -> None:
        if self._context.may_step("infer", node, rules.infer):
            self._context.inference.infer(node, rules)
            return
        # The writer may need the dtypes.
        self._context.model.infer(node)
        for value in node.results:
            value.shape = None

    def _trial(self, body: Graph) -> list[Value]:
        """The outputs of a copy of a body, folded by a pass of its own that leaves no trace."""
        depth = self._context.trial_depth
        if depth >= _DEEPEST_TRIAL or (depth and not self._context.budget.admits_trial(body)):
            return [Value() for _ in body.outputs]
        copy = clone(body, {}, {})
        ForwardPass(self._context.for_trial()).visit_graph(copy)
        return [value.resolved() for value in copy.outputs]
