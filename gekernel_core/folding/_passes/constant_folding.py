"""Folds one node: to constants, to partly known values, or to the input that it leaves as it is."""

from collections.abc import Sequence

from gekernel_core._plugins.rulebook import OpRules
from gekernel_core.folding._context import FoldContext
from gekernel_core.folding._evaluation.budget import OverBudget
from gekernel_core.folding._evaluation.evaluator import Bypass
from gekernel_core.folding._evaluation.lazy import Materializer, lazy_bytes
from gekernel_core.folding._ir.graph import Contents, Graph, Node, Value
from gekernel_core.folding._passes.control import inherited
from gekernel_core.folding._passes.interpreter import Interpreter, is_constant
from gekernel_core.folding._report import Cause
from gekernel_core.folding._rewriting.driver import Rewriter


class ConstantFolder:
    """Records what is known of a node's outputs. What is written is left to the size planner."""

    def __init__(self, context: FoldContext, rewriter: Rewriter) -> None:
        self._context = context
        self._materializer = Materializer(context.dispatcher, context.scratch, context.budget)
        self._interpreter = Interpreter(context, rewriter)

    def evaluate(self, node: Node, rules: OpRules, graph: Graph) -> bool:
        """Whether the node has become unnecessary."""
        if is_gone := self.compute(node, rules):
            self.retire(node, graph)
        return is_gone

    def compute(self, node: Node, rules: OpRules) -> bool:
        """Set what is known of the outputs. Whether all are constant, or all are bypassed."""
        if not self._context.may_step("evaluate", node, rules.lower):
            return False
        nbytes = 0
        if node.has_only_constants:
            nbytes = sum((v.desc and v.desc.nbytes) or 0 for v in node.results)
            if (needed := lazy_bytes(node.operands)) > self._context.budget.operand_bytes:
                reason = f"its inputs would take {needed:,} bytes, far more than the model holds"
                self._context.diagnostics.add(node, Cause.OVER_BUDGET, reason)
                return False
        large = nbytes > self._context.budget.eager_bytes and all(
            v.desc and v.desc.nbytes is not None for v in node.results
        )
        results = self._context.dispatcher.evaluate(node, rules, computes=not large)
        if results is not None and self._bypass(node, results):
            return True
        if large:
            is_declined = node in self._context.diagnostics.by_node
            return not is_declined and self._defer(node, rules, nbytes)
        return results is not None and self._record(node, results)

    def interpret(self, node: Node, rules: OpRules, graph: Graph) -> bool:
        """Evaluate a node with bodies that reads only constants. Whether all outputs are known."""
        if not self._context.may_step("evaluate", node, rules.lower):
            return False
        frame = self._interpreter.frame(node) if rules.lower else None
        results = self._context.dispatcher.evaluate(node, rules, frame=frame) if frame else None
        if results is None:
            return False
        pairs = [(v, r) for v, r in zip(node.outputs, results, strict=True) if v is not None]
        if not (all(is_constant(result) for _, result in pairs) and self._can_hold(node, pairs)):
            return False
        try:
            sequences = {v: self._stored(v, r.contents) for v, r in pairs if r.contents}
            if items := [item for each in sequences.values() for item in each.items or ()]:
                # No node makes an item, so the size planner could not take one back.
                self._context.growth.admit(
                    sum(map(self._context.model.size_of, items)), "evaluating it"
                )
        except OverBudget as refusal:
            self._context.diagnostics.add(node, Cause.OVER_BUDGET, str(refusal))
            return False
        for item in items:
            self.add_constant(item, graph)
        for value, result in pairs:
            if value in sequences:
                value.contents = sequences[value]
                self._context.diagnostics.add(
                    node, Cause.DECLINED, "no constant can hold a sequence"
                )
            else:
                value.constant = self._context.scratch.keep(result.array)
                value.dtype, value.shape = result.dtype, result.shape
        self.retire(node, graph)
        return True

    def _stored(self, sequence: Value, contents: Contents) -> Contents:
        arrays = (item.resolved().array for item in contents.items or ())
        items = tuple(Value.of(self._context.scratch.keep(each), sequence.name) for each in arrays)
        return Contents(contents.dtype, items)

    def _bypass(self, node: Node, results: Sequence[Value]) -> bool:
        """Replace the outputs of a no-op by its inputs."""
        pairs = [(v, r) for v, r in zip(node.outputs, results, strict=True) if v is not None]
        originals = {v: x for v, result in pairs if (x := _original(node, v, result)) is not None}
        if len(originals) < len(pairs) or not self._context.control.allows_bypass(node, originals):
            return False
        for value, original in originals.items():
            value.replacement = original
        return True

    def _defer(self, node: Node, rules: OpRules, nbytes: int) -> bool:
        if nbytes > self._context.budget.result_bytes:
            reason = f"its result would take {nbytes:,} bytes, far more than the model may grow"
            self._context.diagnostics.add(node, Cause.OVER_BUDGET, reason)
            return False
        self._materializer.defer(node, rules)
        return True

    def _record(self, node: Node, results: Sequence[Value]) -> bool:
        pairs = [(v, r) for v, r in zip(node.outputs, results, strict=True) if v is not None]
        folded = all(result.constant is not None for _, result in pairs)
        if folded and not self._can_hold(node, pairs):
            return False
        for value, result in pairs:
            if isinstance(result, Bypass):
                continue
            if folded:
                value.constant = self._context.scratch.keep(result.array)
            elif result.elements is not None:
                value.elements = result.elements
            elif result.constant is not None and result.constant.nbytes <= 1024:
                value.elements = result.array.astype(object)
            else:
                continue
            value.dtype, value.shape = result.dtype, result.shape
        return folded

    def _can_hold(self, node: Node, pairs: Sequence[tuple[Value, Value]]) -> bool:
        try:
            self._context.budget.count_eager(
                sum([r.constant.nbytes for _, r in pairs if r.constant])
            )
        except OverBudget as refusal:
            self._context.diagnostics.add(node, Cause.OVER_BUDGET, str(refusal))
            return False
        return True

    def retire(self, node: Node, graph: Graph) -> None:
        """Let a node go that has become unnecessary, and bring its constants into scope."""
        node.essential = False
        waits = inherited(node.after, node.operands)
        for value in node.results:
            if value.constant is not None:
                value.after = waits
                self.add_constant(value, graph)

    def add_constant(self, value: Value, graph: Graph) -> None:
        """Bring a constant into a graph's scope, unless an equal one is there."""
        value.after = value.after and self._context.control.forwarded(inherited(value.after, ()))
        self._context.table.intern_constant(value, graph)
        if value.replacement is None:
            self._context.visited.constant_scope[value] = graph


def _original(node: Node, output: Value, result: Value) -> Value | None:
    """The input that an output is, if it is one."""
    x = result.original if isinstance(result, Bypass) else result
    if x is None or x not in node.inputs or output.device not in ("", x.device):
        return None
    if not isinstance(result, Bypass):
        return x
    has_its_shape = output.shape == x.shape and (x.shape is not None or result.keeps_shape)
    return x if has_its_shape and output.dtype is not None and output.dtype == x.dtype else None
