"""Describes a node's outputs: by its shape rule or the front end, and then by its kernel."""

from collections.abc import Callable
from operator import index
from typing import Any

from gekernel_core._errors import NotChanged, ParamInvalid
from gekernel_core._plugins.opset import RuleInfo
from gekernel_core._plugins.registry import Registry
from gekernel_core._plugins.result import Status
from gekernel_core._plugins.rulebook import OpRules
from gekernel_core._types.dims import Dim
from gekernel_core._types.dtypes import as_dtype, kind
from gekernel_core._types.op import OpDesc
from gekernel_core.folding._diagnostics import Diagnostics, Failure, call
from gekernel_core.folding._evaluation.evaluator import descs_of, op_fields, small_tensors
from gekernel_core.folding._ir.constants import LARGE
from gekernel_core.folding._ir.graph import Contents, Graph, Node, Shape, Value
from gekernel_core.folding._model import Model

_NO_RULES = OpRules()


class Inference:
    """Shape inference, one node at a time. A rule that fails leaves its node's outputs unknown."""

    def __init__(self, model: Model, registry: Registry, diagnostics: Diagnostics) -> None:
        self._model = model
        self._registry = registry
        self._diagnostics = diagnostics
        self._rules: dict[tuple[str, str, int | None], OpRules] = {}

    def rules(self, node: Node) -> OpRules:
        """The op rules that apply to the node."""
        op = node.type, node.domain, node.version
        if (found := self._rules.get(op)) is None:
            found = self._rules[op] = self._look_up(*op)
        return found if any(found) and self._model.accepts(node) else _NO_RULES

    def _look_up(self, op_type: str, domain: str, version: int | None) -> OpRules:
        return self._registry.find_rules(op_type, domain=domain, version=version)

    def enter(self, node: Node, rules: OpRules, trial: Callable[[Graph], list[Value]]) -> None:
        """Describe the inputs of the node's bodies."""
        if rules.enter is None:
            self._model.enter(node)
            return
        try:
            call(rules.enter, rules.enter.function, node, trial)
            self._diagnostics.trace(rules.enter, node)
            return
        except NotChanged as refusal:
            self._diagnostics.trace(rules.enter, node, refusal)
            self._diagnostics.declined_shapes[node] = str(refusal)
        except (Failure, ParamInvalid) as error:
            self._diagnostics.trace(rules.enter, node, error)
            self._diagnostics.add_fault(node, error)
        # What a rule has set before it gave up may be a guess.
        for value in (value for body in node.bodies for value in body.inputs):
            value.dtype = value.shape = value.contents = None

    def infer(self, node: Node, rules: OpRules) -> None:
        """Set the dtypes and shapes of the node's outputs, as far as they are certain."""
        if rules.infer is None:
            self._model.infer(node)
        else:
            try:
                self._apply(rules.infer, node)
                self._diagnostics.trace(rules.infer, node)
            except (NotChanged, Failure, ParamInvalid) as error:
                self._diagnostics.trace(rules.infer, node, error)
                self._diagnostics.declined_shapes[node] = str(error)
                if not isinstance(error, NotChanged):
                    self._diagnostics.add_fault(node, error)
        if node.open_ended or not all(value.shape for value in node.results):
            self._ask_kernel(node)

    def _apply(self, rule: RuleInfo, node: Node) -> None:
        if rule.dtype is None:
            self._describe(rule, node, call(rule, rule.function, node))
            return
        dtypes = call(rule, rule.dtype, node)
        shapes = None
        try:
            shapes = call(rule, rule.function, node)
        finally:
            listed = [each for each in (dtypes, shapes) if isinstance(each, list)]
            count = max(map(len, listed)) if listed else len(node.outputs)
            self._describe(
                rule, node, list(zip(_each(dtypes, count), _each(shapes, count), strict=True))
            )

    def _describe(self, rule: RuleInfo, node: Node, answer: Any) -> None:
        try:
            if not isinstance(answer, list | tuple):
                raise TypeError
            entries = [each if isinstance(each, Contents) else _entry(*each) for each in answer]
        except NotChanged:
            raise
        except Exception:
            wanted = "a dtype and a shape" if rule.dtype else "a list of (dtype, shape) pairs"
            raise Failure(f"{rule} gave {answer!r:.80}, not {wanted}") from None
        for entry in entries:
            dtype = entry.dtype if isinstance(entry, Contents) else entry[0]
            if dtype is not None and kind(dtype) is None:
                raise Failure(f"{rule} gave the dtype {dtype}, which no tensor has")
        extend_outputs(self._model, node, len(entries))
        for value, entry in zip(node.outputs, entries, strict=False):
            if value is None:
                continue
            if isinstance(entry, Contents):
                value.contents = entry
            else:
                value.dtype = value.dtype if entry[0] is None else entry[0]
                value.shape = entry[1]

    def _ask_kernel(self, node: Node) -> None:
        entry = self._registry.find(node.type, domain=node.domain, version=node.version)
        if entry is None or "infer" not in entry.overloads:
            return
        if any(value.dtype is None for value in node.operands):
            return
        op = OpDesc(node.type, domain=node.domain, inputs=descs_of(node.inputs), **op_fields(node))
        result = self._registry.infer(op, small_tensors(node.inputs, LARGE))
        if result.status is Status.FAILED:
            self._diagnostics.add_fault(node, Failure(result.reason, result.traceback))
        if result.reason:
            self._diagnostics.declined_shapes.setdefault(node, result.reason)
        extend_outputs(self._model, node, len(result.descs))
        for value, desc in zip(node.outputs, result.descs, strict=False):
            if value is not None and value.shape is None and self._model.can_store(desc.dtype):
                value.dtype, value.shape = desc.dtype, _shape(desc.shape)


def extend_outputs(model: Model, node: Node, count: int) -> None:
    """Give an open-ended node the outputs that its rule or kernel turns out to have."""
    while node.open_ended and len(node.outputs) < count:
        model.add_output(node)


def _each(given: Any, count: int) -> list[Any]:
    return [*given, *[None] * (count - len(given))] if isinstance(given, list) else [given] * count


def _entry(dtype: Any, shape: Any) -> tuple[Any, Shape | None]:
    return None if dtype is None else as_dtype(dtype), _shape(shape)


def _shape(dims: Any) -> Shape | None:
    if dims is None:
        return None
    shape = []
    for dim in dims:
        if dim is None:
            dim = Dim.size()
        elif type(dim) is not Dim and not 0 <= (dim := index(dim)) < 2**63:
            raise ValueError
        shape.append(dim)
    return tuple(shape)
