"""Reads a definition forwards: for an op's shapes, its constant value and its expansion."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from gekernel_core._errors import NotChanged
from gekernel_core._plugins.definition import Call, Definition, Input, Output
from gekernel_core._plugins.registry import Registry
from gekernel_core._plugins.rulebook import OpRules
from gekernel_core.folding._diagnostics import Diagnostics, Failure
from gekernel_core.folding._evaluation.budget import OverBudget, WorkBudget
from gekernel_core.folding._evaluation.dispatch import Dispatcher
from gekernel_core.folding._evaluation.evaluator import Evaluator
from gekernel_core.folding._evaluation.inference import Inference
from gekernel_core.folding._ir.graph import MAX_ELEMENTS, Graph, Node, NotConstant, Value
from gekernel_core.folding._model import Model
from gekernel_core.folding._report import Cause

_SHAPE_BYTES = 8 * MAX_ELEMENTS


class ExpandingInference(Inference):
    """Gives a defined op the shape rule and the lowering that it lacks."""

    def __init__(
        self, model: Model, registry: Registry, diagnostics: Diagnostics, budget: WorkBudget
    ) -> None:
        super().__init__(model, registry, diagnostics)
        self._budget = budget

    def _look_up(self, op_type: str, domain: str, version: int | None) -> OpRules:
        rules = super()._look_up(op_type, domain, version)
        if (rule := rules.expand) is None:
            return rules
        kernel = self._registry.find(op_type, domain=domain, version=version)
        methods = kernel.overloads if kernel else frozenset()
        if not (rules.infer or "infer" in methods):
            shapes = _reading(self._shapes, rule.function)
            rules = rules._replace(infer=rule._replace(kind="infer", function=shapes))
        if not (rules.lower or "compute" in methods):
            value = _reading(self._value, rule.function)
            rules = rules._replace(lower=rule._replace(kind="lower", function=value))
        return rules

    def expansion(self, definition: Definition, node: Node, *, computes: bool = False) -> Graph:
        """The definition on the node's inputs, as nodes of the model's format that are inferred.

        Unless it `computes`, only values as small as a shape are worked out.
        """
        model, notation = self._model, self._model.notation
        if notation is None:
            raise NotChanged("ops cannot be defined in this format")
        graph, inputs = Graph(), [Input(x.name) if x else None for x in node.inputs]
        given = dict(zip(inputs, node.inputs, strict=True))

        def argument(term: Any) -> Any:
            if isinstance(term, Call):
                return results(term)[0]
            if isinstance(term, Output):
                return results(term.call)[term.position]
            return given[term] if isinstance(term, Input) else term

        @cache
        def results(call: Call) -> list[Value]:
            op_type = notation.operators.get(call.op, call.op)
            attrs = {name: argument(each) for name, each in call.attrs.items()}
            operands, attrs = notation.write(op_type, list(map(argument, call.inputs)), attrs)
            outputs = [Value(f"{node.results[0].name}/{op_type}") for _ in range(call.output_count)]
            inner = Node(op_type, notation.domain, operands, [*outputs], attrs=attrs)
            model.spell(node, Graph([inner]))
            self._evaluate(inner, computes)
            graph.nodes.append(inner)
            return outputs

        graph.outputs = list(map(argument, definition.trace(inputs, node.attrs)))
        if len(graph.outputs) < len(node.outputs):
            raise NotChanged(f"its definition has only {len(graph.outputs)} output(s)")
        del graph.outputs[len(node.outputs) :]
        return graph

    def _shapes(self, definition: Definition, node: Node) -> list[Any]:
        return [(y.dtype, y.shape) for y in self.expansion(definition, node).outputs]

    def _value(self, definition: Definition, node: Node, ge: Evaluator) -> list[Value]:
        if not ge._computes or any(value.constant is None for value in node.operands):
            raise NotConstant
        return self.expansion(definition, node, computes=True).outputs

    def _evaluate(self, node: Node, computes: bool) -> None:
        # The node is no part of the model, so what is said of it stays out of the report.
        diagnostics, output = Diagnostics(strict=False), node.results[0]
        rules = self.rules(node)
        Inference(self._model, self._registry, diagnostics).infer(node, rules)
        nbytes = output.desc.nbytes if output.desc else None
        if computes and (nbytes or 0) > self._budget.result_bytes:
            raise OverBudget(f"the {node.type} of its definition would take {nbytes:,} bytes")
        if not node.pinned and (computes or (nbytes is not None and nbytes <= _SHAPE_BYTES)):
            dispatcher = Dispatcher(self._model, self._registry, diagnostics, self._budget)
            results = dispatcher.evaluate(node, rules) or ()
            for value, known in zip(node.results, results, strict=False):
                if known.constant is not None or known.elements is not None:
                    value.dtype, value.shape = known.dtype, known.shape
                    value.constant, value.elements = known.constant, known.elements
        kept = diagnostics.by_node.get(node)
        if kept and kept.cause is Cause.FAILED:
            raise Failure(kept.reason, kept.traceback)
        if computes and output.constant is None:
            reason = kept.reason if kept else node.pinned or "it gives no constant"
            raise NotChanged(f"the {node.type} of its definition cannot be computed: {reason}")


def _reading(method: Callable[..., Any], definition: Any) -> Callable[..., Any]:
    """A rule's function that goes by the definition's name."""
    function = partial(method, definition)
    vars(function).update(__name__=definition.__name__, __module__=definition.__module__)
    return function
