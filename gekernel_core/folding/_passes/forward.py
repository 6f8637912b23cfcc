"""Forward propagation: infer each node, then merge, fold, bypass or rewrite it."""

from collections.abc import Sequence
from dataclasses import replace

from gekernel_core._plugins.registry import Registry
from gekernel_core._plugins.rulebook import OpRules
from gekernel_core.folding._diagnostics import Diagnostics
from gekernel_core.folding._evaluation.budget import OverBudget, WorkBudget
from gekernel_core.folding._evaluation.dispatch import Dispatcher
from gekernel_core.folding._evaluation.evaluator import Bypass
from gekernel_core.folding._evaluation.inference import Inference
from gekernel_core.folding._evaluation.lazy import Materializer, lazy_bytes
from gekernel_core.folding._evaluation.scratch import Scratch
from gekernel_core.folding._ir.cloning import clone
from gekernel_core.folding._ir.graph import Contents, Graph, Node, Value
from gekernel_core.folding._ir.uses import Uses
from gekernel_core.folding._model import Model
from gekernel_core.folding._options import Options
from gekernel_core.folding._passes.control import ControlForwarding, inherited
from gekernel_core.folding._passes.cse import ValueTable
from gekernel_core.folding._passes.dce import Visited, eliminate_dead_code
from gekernel_core.folding._passes.interpreter import Interpreter, is_constant
from gekernel_core.folding._report import Cause
from gekernel_core.folding._rewriting.builder import Surroundings
from gekernel_core.folding._rewriting.driver import Rewriter
from gekernel_core.folding._sizing.growth import GrowthLimit

_PROGRESS_STEP = 512
_MOST_ROUNDS = 12
# Each level of nested trials multiplies the visits.
_DEEPEST_TRIAL = 3


class ForwardPass:
    """Learns what it can of every value. What is written is left to the size planner."""

    def __init__(
        self,
        model: Model,
        registry: Registry,
        options: Options,
        scratch: Scratch,
        budget: WorkBudget,
        limit: GrowthLimit,
    ) -> None:
        self.diagnostics = Diagnostics(options.strict)
        self.visited = Visited()
        self._model = model
        self._options = options
        self._scratch = scratch
        self._budget = budget
        self._registry = registry
        self._limit = limit
        self._trial_depth = 0
        self._inference = Inference(model, registry, self.diagnostics)
        self._dispatcher = Dispatcher(model, registry, self.diagnostics, budget)
        self._materializer = Materializer(self._dispatcher, scratch, budget)
        self._control = ControlForwarding()
        self._table = ValueTable()
        self._surroundings = Surroundings(model, options.skip_ops, self._table, limit)
        self.rewriter = Rewriter(
            self._surroundings, options.groups, self.diagnostics, self.visited, limit
        )
        self._interpreter = Interpreter(
            model, registry, options.skip_ops, self.visited, self.rewriter, budget
        )

    def run(self) -> None:
        """Visit every node once. Then, while rewrites need use counts, revisit the live ones."""
        main, applied = self._model.graph, self.rewriter.applied
        self._visit_graph(main)
        for _ in range(_MOST_ROUNDS):
            if not self.rewriter.waiting:
                return
            eliminate_dead_code(main, self.visited, set())
            before = len(applied)
            has_shrunk = self._round(main)
            if len(applied) == before:
                return
        # Rules that still shrink the graph are only slow.
        if not has_shrunk:
            self.rewriter.condemn_restless(applied[before:])

    def _round(self, main: Graph) -> bool:
        """Revisit the live nodes, with use counts. Whether fewer are left."""
        uses = self._surroundings.uses = Uses(main)
        live = len(uses.graph_of)
        self._revisit_graph(main, uses, set())
        self._surroundings.uses = None
        return len(uses.graph_of) < live

    def _visit_graph(self, graph: Graph) -> None:
        outer = self._table.mark()
        for value in graph.inputs:
            self._table.define(value)
            self._table.number(value)
        for value in graph.constants:
            self._add_constant(value, graph)
        self.visited.nodes[graph] = []
        for done, node in enumerate(graph.nodes, 1):
            self._visit(node, graph)
            if graph is self._model.graph and (len(graph.nodes) - done) % _PROGRESS_STEP == 0:
                self._options.progress("folding", done, len(graph.nodes))
        self._table.rewind(outer)

    def _visit(self, node: Node, graph: Graph) -> None:
        node.inputs = [value and value.resolved() for value in node.inputs]
        free = self._is_free(node)
        self._control.follow(node)
        if free and not node.bodies and self._table.merge(node, self.rewriter.under_way):
            node.essential = False
        elif self._simplify(node, graph, free):
            return
        self._table.define(node)
        self.visited.nodes[graph].append(node)

    def _simplify(self, node: Node, graph: Graph, free: bool) -> bool:
        """Whether other nodes have taken this one's place."""
        self._model.visit(node)
        rules = self._inference.rules(node)
        if node.bodies:
            if free and self._rewrite(node, rules, graph):
                return True
            self._inference.enter(node, rules, self._trial)
            for body in node.bodies:
                self._visit_graph(body)
        self._inference.infer(node, rules)
        if free and not node.bodies:
            if self._evaluate(node, rules, graph):
                return False
            if self._rewrite(node, rules, graph):
                return True
        elif free and not self._trial_depth and self._interpret(node, rules, graph):
            return False
        for value in node.results:
            self._table.number(value)
        return False

    def _trial(self, body: Graph) -> list[Value]:
        """The outputs of a copy of a body, folded by a pass of its own that leaves no trace."""
        depth = self._trial_depth
        if depth >= _DEEPEST_TRIAL or (depth and not self._budget.admits_trial(body)):
            return [Value() for _ in body.outputs]
        options = replace(self._options, strict=False, fuse=False, unroll_loops=False, groups=())
        trial = ForwardPass(
            self._model, self._registry, options, self._scratch, self._budget, GrowthLimit(0)
        )
        trial._trial_depth = depth + 1
        trial.rewriter.sees_all_scopes = False
        copy = clone(body, {}, {})
        trial._visit_graph(copy)
        return [value.resolved() for value in copy.outputs]

    def _revisit_graph(self, graph: Graph, uses: Uses, changed: set[Node | None]) -> None:
        """`changed` gathers the nodes at or after which this round has changed something."""
        outer = self._table.mark()
        stored = set(graph.constants)
        for value in graph.inputs:
            self._table.define(value)
            self._table.number(value)
        for value in graph.constants:
            if value.producer is None:
                self._table.intern_constant(value, graph)
        nodes, self.visited.nodes[graph] = self.visited.nodes[graph], []
        for node in nodes:
            if node not in uses.graph_of:
                for value in stored.intersection(node.results):
                    self._table.intern_constant(value, graph)
            elif self._revisit(node, graph, uses, changed):
                continue
            self._table.define(node)
            self.visited.nodes[graph].append(node)
        self._table.rewind(outer)

    def _revisit(self, node: Node, graph: Graph, uses: Uses, changed: set[Node | None]) -> bool:
        """Whether other nodes have taken this one's place."""
        news = [value for value in node.operands if value.producer in changed or value.replacement]
        # A change further up may complete a pattern, but gives a kernel nothing new.
        is_known_better = any(v.replacement or v.constant or v.elements is not None for v in news)
        if news:
            changed.add(node)
            node.inputs = [value and value.resolved() for value in node.inputs]
            self._control.follow(node)
        for body in node.bodies:
            self._revisit_graph(body, uses, changed)
        is_replaced = False
        if not node.bodies and self._is_free(node):
            if self._table.merge(node, ()):
                node.essential = False
            elif news or node in self.rewriter.waiting:
                rules = self._inference.rules(node)
                if not (is_known_better and self._evaluate(node, rules, graph)):
                    is_replaced = self._rewrite(node, rules, graph)
        is_gone = False
        for value in node.results:
            if value.replacement is None and value.constant is None:
                self._table.number(value)
            is_gone |= not (value.replacement is None and value.constant is None)
        if is_gone:
            changed.add(node)
            uses.replace(node, graph)
        return is_replaced

    def _is_free(self, node: Node) -> bool:
        skipped = node.type in self._options.skip_ops and not node.must_fold
        if not (skipped or node.pinned):
            return True
        if all(value.constant is not None for value in node.operands):
            cause = Cause.SKIPPED if skipped else Cause.PINNED
            self.diagnostics.add(node, cause, "named by --skip-op" if skipped else node.pinned)
        return False

    def _rewrite(self, node: Node, rules: OpRules, graph: Graph) -> bool:
        nodes = self.visited.nodes[graph]
        count, mark = len(nodes), self._table.mark()

        def visit(replacement: Graph) -> list[Node]:
            before = len(nodes)
            read = {value for each in replacement.all_nodes() for value in each.operands}
            read.update(replacement.outputs)
            for value in replacement.constants:
                if value in read or node.bodies:
                    self._add_constant(value, graph)
            for each in replacement.nodes:
                self._visit(each, graph)
            return nodes[before:]

        def undo() -> None:
            del nodes[count:]
            self._table.rewind(mark)

        return self.rewriter.rewrite(node, rules, visit, undo)

    def _evaluate(self, node: Node, rules: OpRules, graph: Graph) -> bool:
        """Whether the node has become unnecessary."""
        nbytes = 0
        if all(value.constant is not None for value in node.operands):
            nbytes = sum((v.desc and v.desc.nbytes) or 0 for v in node.results)
            if (needed := lazy_bytes(node.operands)) > self._budget.operand_bytes:
                reason = f"its inputs would take {needed:,} bytes, far more than the model holds"
                self.diagnostics.add(node, Cause.OVER_BUDGET, reason)
                return False
        large = nbytes > self._budget.eager_bytes and all(
            v.desc and v.desc.nbytes is not None for v in node.results
        )
        results = self._dispatcher.evaluate(node, rules, computes=not large)
        if results is not None and self._bypass(node, results):
            is_gone = True
        elif large:
            is_gone = node not in self.diagnostics.by_node and self._defer(
                node, rules, nbytes, graph
            )
        else:
            is_gone = results is not None and self._record(node, results, graph)
        node.essential &= not is_gone
        return is_gone

    def _interpret(self, node: Node, rules: OpRules, graph: Graph) -> bool:
        """Evaluate a node with bodies that reads only constants. Whether all outputs are known."""
        frame = self._interpreter.frame(node) if rules.lower else None
        results = self._dispatcher.evaluate(node, rules, frame=frame) if frame else None
        if results is None:
            return False
        pairs = [(v, r) for v, r in zip(node.outputs, results, strict=True) if v is not None]
        if not (all(is_constant(result) for _, result in pairs) and self._can_hold(node, pairs)):
            return False
        try:
            sequences = {v: self._stored(v, r.contents) for v, r in pairs if r.contents}
            if items := [item for each in sequences.values() for item in each.items or ()]:
                # No node makes an item, so the size planner could not take one back.
                self._limit.admit(sum(map(self._model.size_of, items)), "evaluating it")
        except OverBudget as refusal:
            self.diagnostics.add(node, Cause.OVER_BUDGET, str(refusal))
            return False
        for item in items:
            self._add_constant(item, graph)
        for value, result in pairs:
            if value in sequences:
                value.contents = sequences[value]
                self.diagnostics.add(node, Cause.DECLINED, "no constant can hold a sequence")
            else:
                value.constant = self._scratch.keep(result.array)
                value.dtype, value.shape = result.dtype, result.shape
        self._add_results(node, graph)
        node.essential = False
        return True

    def _stored(self, sequence: Value, contents: Contents) -> Contents:
        arrays = (item.resolved().array for item in contents.items or ())
        items = tuple(Value.of(self._scratch.keep(each), sequence.name) for each in arrays)
        return Contents(contents.dtype, items)

    def _bypass(self, node: Node, results: Sequence[Value]) -> bool:
        """Replace the outputs of a no-op by its inputs."""
        pairs = [(v, r) for v, r in zip(node.outputs, results, strict=True) if v is not None]
        originals = {v: x for v, result in pairs if (x := _original(node, v, result)) is not None}
        if len(originals) < len(pairs) or not self._control.allows_bypass(node, originals):
            return False
        for value, original in originals.items():
            value.replacement = original
        return True

    def _defer(self, node: Node, rules: OpRules, nbytes: int, graph: Graph) -> bool:
        if nbytes > self._budget.result_bytes:
            reason = f"its result would take {nbytes:,} bytes, far more than the model may grow"
            self.diagnostics.add(node, Cause.OVER_BUDGET, reason)
            return False
        self._materializer.defer(node, rules)
        self._add_results(node, graph)
        return True

    def _record(self, node: Node, results: Sequence[Value], graph: Graph) -> bool:
        pairs = [(v, r) for v, r in zip(node.outputs, results, strict=True) if v is not None]
        folded = all(result.constant is not None for _, result in pairs)
        if folded and not self._can_hold(node, pairs):
            return False
        for value, result in pairs:
            if isinstance(result, Bypass):
                continue
            if folded:
                value.constant = self._scratch.keep(result.array)
            elif result.elements is not None:
                value.elements = result.elements
            elif result.constant is not None and result.constant.nbytes <= 1024:
                value.elements = result.array.astype(object)
            else:
                continue
            value.dtype, value.shape = result.dtype, result.shape
        if folded:
            self._add_results(node, graph)
        return folded

    def _can_hold(self, node: Node, pairs: Sequence[tuple[Value, Value]]) -> bool:
        try:
            self._budget.count_eager(sum([r.constant.nbytes for _, r in pairs if r.constant]))
        except OverBudget as refusal:
            self.diagnostics.add(node, Cause.OVER_BUDGET, str(refusal))
            return False
        return True

    def _add_results(self, node: Node, graph: Graph) -> None:
        waits = inherited(node.after, node.operands)
        for value in node.results:
            if value.constant is not None:
                value.after = waits
                self._add_constant(value, graph)

    def _add_constant(self, value: Value, graph: Graph) -> None:
        value.after = value.after and self._control.forwarded(inherited(value.after, ()))
        self._table.intern_constant(value, graph)
        if value.replacement is None:
            self.visited.constant_scope[value] = graph


def _original(node: Node, output: Value, result: Value) -> Value | None:
    """The input that an output is, if it is one."""
    x = result.original if isinstance(result, Bypass) else result
    if x is None or x not in node.inputs or output.device not in ("", x.device):
        return None
    if not isinstance(result, Bypass):
        return x
    has_its_shape = output.shape == x.shape and (x.shape is not None or result.keeps_shape)
    return x if has_its_shape and output.dtype is not None and output.dtype == x.dtype else None
