"""The one forward pass: infer each node, then fold, bypass, merge or rewrite it."""

from collections.abc import Hashable, Sequence
from contextlib import suppress

from gekernel_core._registry import Registry
from gekernel_core.folding._diagnostics import Diagnostics
from gekernel_core.folding._evaluation.dispatch import Dispatcher
from gekernel_core.folding._evaluation.evaluator import Bypass
from gekernel_core.folding._evaluation.lazy import LazyConstant, Materializer
from gekernel_core.folding._evaluation.partial import name_elements
from gekernel_core.folding._evaluation.scratch import Scratch
from gekernel_core.folding._ir.constants import LARGE
from gekernel_core.folding._ir.graph import Graph, Node, NotConstant, Value
from gekernel_core.folding._model import Model
from gekernel_core.folding._options import Options
from gekernel_core.folding._passes.control import ControlForwarding, inherited, not_implied_by
from gekernel_core.folding._passes.fingerprint import fingerprint
from gekernel_core.folding._report import Cause

_PROGRESS_STEP = 512
_SHAPE_ARGUMENT_BYTES = 128


class ForwardPass:
    """Learns what it can of every value. It removes nothing: that is left to the budget.

    A result of more than `largest` bytes is not built even as an intermediate.
    """

    def __init__(
        self, model: Model, registry: Registry, options: Options, scratch: Scratch, largest: int
    ) -> None:
        self.diagnostics = Diagnostics(options.strict)
        self.nodes: dict[Graph, list[Node]] = {}
        self.homes: dict[Value, Graph] = {}
        """Every constant, with the outermost graph in which it can be used."""
        self._model = model
        self._options = options
        self._scratch = scratch
        self._largest = largest
        self._dispatcher = Dispatcher(model, registry, self.diagnostics)
        self._builder = Materializer(self._dispatcher, scratch)
        self._detours = ControlForwarding()
        # The first node, constant or partly known value of each kind that is in scope.
        self._seen: dict[Hashable, Node | Value] = {}

    def run(self, graph: Graph) -> None:
        outer = len(self._seen)
        for value in graph.inputs:
            self._settle_unknown(value)
        for value in graph.constants:
            self._adopt(value, graph)
        visited = self.nodes[graph] = []
        pending = graph.nodes[::-1]
        while pending:
            node = pending.pop()
            simpler = self._visit(node, graph)
            if simpler is None:
                visited.append(node)
            else:
                self._splice(node, simpler, graph)
                pending.extend(reversed(simpler.nodes))
            if len(pending) % _PROGRESS_STEP == 0 and graph is self._model.graph:
                self._options.progress("folding", len(visited), len(visited) + len(pending))
        while len(self._seen) > outer:
            self._seen.popitem()

    def _visit(self, node: Node, graph: Graph) -> Graph | None:
        node.inputs = [value and value.resolved() for value in node.inputs]
        free = self._is_free(node)
        if node.ordered or node.after or any(value.after for value in node.operands):
            self._follow_control(node)
        if node.bodies:
            if free and (simpler := self._model.rewrite(node)):
                return simpler
            self._model.enter(node)
            for body in node.bodies:
                self.run(body)
        elif free and self._merge(node):
            return None
        self._dispatcher.infer(node)
        if free and not node.bodies:
            if self._evaluate(node, graph):
                node.essential = False
                return None
            if simpler := self._model.rewrite(node):
                return simpler
        for value in node.results:
            self._settle_unknown(value)
        return None

    def _follow_control(self, node: Node) -> None:
        node.after = inherited(node.after, ())
        if not node.eager:
            self._detours.take(node)
        waits = inherited(node.after, node.operands)
        for value in node.results:
            value.after = (value,) if node.ordered else waits

    def _is_free(self, node: Node) -> bool:
        skipped = node.type in self._options.skip_ops
        if not (skipped or node.pinned):
            return True
        if all(value.constant is not None for value in node.operands):
            cause = Cause.SKIPPED if skipped else Cause.PINNED
            self.diagnostics.add(node, cause, "named by --skip-op" if skipped else node.pinned)
        return False

    def _merge(self, node: Node) -> bool:
        if node.key is None:
            return False
        first = self._seen.setdefault((node.key, frozenset(node.after), *node.inputs), node)
        if first is node or not isinstance(first, Node):
            return False
        if any(value.unique for value in node.results) and first.results[0].constant is not None:
            return False
        for value, twin in zip(node.results, first.results, strict=True):
            value.replacement = twin.resolved()
        node.essential = False
        return True

    def _splice(self, node: Node, simpler: Graph, graph: Graph) -> None:
        for value in simpler.constants:
            self._adopt(value, graph)
        if not node.bodies:
            for new in simpler.nodes:
                new.origin = node.origin or node
        for output, replacement in zip(node.outputs, simpler.outputs, strict=True):
            if output is not None:
                output.replacement = replacement

    def _evaluate(self, node: Node, graph: Graph) -> bool:
        """Whether the node has become unnecessary."""
        nbytes = 0
        if all(value.constant is not None for value in node.operands):
            nbytes = sum((v.desc and v.desc.nbytes) or 0 for v in node.results)
        large = nbytes > LARGE and all(v.desc and v.desc.nbytes is not None for v in node.results)
        results = self._dispatcher.evaluate(node, computes=not large)
        if results is not None and self._bypass(node, results):
            return True
        if large:
            return node not in self.diagnostics.by_node and self._defer(node, nbytes, graph)
        return results is not None and self._record(node, results, graph)

    def _bypass(self, node: Node, results: Sequence[Value]) -> bool:
        """Replace the outputs by inputs, if that changes neither a value nor when it exists."""
        pairs = [(v, r) for v, r in zip(node.outputs, results, strict=True) if v is not None]
        originals = {v: x for v, result in pairs if (x := _original(node, v, result)) is not None}
        if len(originals) < len(pairs):
            return False
        if not any(
            not_implied_by(value.after, [original]) for value, original in originals.items()
        ):
            for value, original in originals.items():
                value.replacement = original
            return True
        if not node.ordered and any(original.constant is None for original in originals.values()):
            for value, original in originals.items():
                self._detours.add(value, original)
        return False

    def _defer(self, node: Node, nbytes: int, graph: Graph) -> bool:
        if nbytes > self._largest:
            reason = f"its result would take {nbytes:,} bytes, far more than the model may grow"
            self.diagnostics.add(node, Cause.OVER_BUDGET, reason)
            return False
        self._builder.defer(node)
        self._adopt_results(node, graph)
        return True

    def _record(self, node: Node, results: Sequence[Value], graph: Graph) -> bool:
        pairs = [(v, r) for v, r in zip(node.outputs, results, strict=True) if v is not None]
        folded = all(result.constant is not None for _, result in pairs)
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
            self._adopt_results(node, graph)
        return folded

    def _adopt_results(self, node: Node, graph: Graph) -> None:
        waits = inherited(node.after, node.operands)
        for value in node.results:
            value.after = waits
            self._adopt(value, graph)

    def _adopt(self, value: Value, graph: Graph) -> None:
        """Give a constant its home, or replace it by an equal one that is in scope."""
        assert value.constant is not None
        value.after = value.after and inherited(value.after, ())
        if not (value.unique or isinstance(value.constant, LazyConstant)):
            with suppress(NotConstant):
                # Shape inference does not read the constants of the graphs around a body.
                scope = graph if value.constant.nbytes <= _SHAPE_ARGUMENT_BYTES else None
                self._number(value, (fingerprint(value.constant), scope))
        if value.replacement is None:
            self.homes[value] = graph

    def _settle_unknown(self, value: Value) -> None:
        """Have a dim read once: values with the same symbolic elements are one value."""
        if value.elements is None:
            name_elements(value)
        if value.elements is not None:
            # Floats by their text, because 0.0 equals -0.0.
            elements = tuple(repr(e) if isinstance(e, float) else e for e in value.elements.flat)
            self._number(value, (value.dtype, value.shape, elements))

    def _number(self, value: Value, key: Hashable) -> None:
        first = self._seen.setdefault((key, value.device, frozenset(value.after)), value)
        if first is not value and isinstance(first, Value):
            value.replacement = first


def _original(node: Node, output: Value, result: Value) -> Value | None:
    """The input that an output is, if it is one."""
    x = result.original if isinstance(result, Bypass) else result
    if x is None or x not in node.inputs or output.device not in ("", x.device):
        return None
    described = output.dtype is not None and output.shape is not None
    fits = x is result or (described and (output.dtype, output.shape) == (x.dtype, x.shape))
    return x if fits else None
