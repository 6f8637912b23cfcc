"""Takes one node to its kernel, directly or through a lowering."""

from collections.abc import Sequence

from gekernel_core._errors import GekernelError, NotChanged, ParamInvalid
from gekernel_core._plugins.registry import Registry
from gekernel_core._plugins.rulebook import OpRules
from gekernel_core._types.dims import Dim, is_arbitrary
from gekernel_core._types.tensor import admits
from gekernel_core.folding._diagnostics import Diagnostics, Failure, call, unless_loaded
from gekernel_core.folding._evaluation.budget import OverBudget, WorkBudget
from gekernel_core.folding._evaluation.evaluator import BodyRunner, Evaluator, NoKernel, op_fields
from gekernel_core.folding._evaluation.inference import extend_outputs
from gekernel_core.folding._evaluation.partial import IndexMaps
from gekernel_core.folding._fuel import Fuel
from gekernel_core.folding._ir.graph import Node, NotConstant, Value
from gekernel_core.folding._model import Model
from gekernel_core.folding._report import Cause


class Dispatcher:
    """Evaluates nodes, and records the refusals."""

    def __init__(
        self,
        model: Model,
        registry: Registry,
        diagnostics: Diagnostics,
        budget: WorkBudget,
        fuel: Fuel | None = None,
    ) -> None:
        self._model = model
        self._registry = registry
        self._diagnostics = diagnostics
        self._budget = budget
        self._fuel = fuel or Fuel(None)
        self._index_maps: IndexMaps = {}

    def evaluate(
        self, node: Node, rules: OpRules, *, computes: bool = True, frame: BodyRunner | None = None
    ) -> Sequence[Value] | None:
        """A value for each output, or `None`. Unless it `computes`, it only looks for a no-op.

        `frame` runs the node's bodies, and is given only if all that the node reads is constant.
        """
        ge = Evaluator(
            self._registry,
            computes=computes,
            frame=frame,
            budget=self._budget,
            outputs=node.results,
            index_maps=self._index_maps,
        )
        try:
            results, authors = self._results(node, rules, ge)
            extend_outputs(self._model, node, len(results))
            self._verify(node, results, authors[0] if authors else "the lowering")
            self._fuel.credit(node, authors)
        except NotConstant:
            return None
        except NotChanged as error:
            if frame or node.has_only_constants:
                self._add_refusal(node, error)
            if isinstance(error, NoKernel) and (
                frame or error.is_answered or all(map(_is_foldable, node.operands))
            ):
                self._diagnostics.wanted_plugins[node] = self._plugin_for(error)
            return None
        except (Failure, ParamInvalid) as error:
            self._diagnostics.add_fault(node, error)
            return None
        return results

    def _add_refusal(self, node: Node, error: NotChanged) -> None:
        if isinstance(error, NoKernel):
            install = self._plugin_for(error)
            self._diagnostics.add(node, Cause.NO_KERNEL, str(error), install=install)
        else:
            cause = Cause.OVER_BUDGET if isinstance(error, OverBudget) else Cause.DECLINED
            self._diagnostics.add(node, cause, str(error))

    def _plugin_for(self, error: NoKernel) -> str:
        known = self._model.plugin_for("kernel", error.domain, error.op_type)
        return unless_loaded(known, self._registry)

    def _results(
        self, node: Node, rules: OpRules, ge: Evaluator
    ) -> tuple[Sequence[Value], Sequence[object]]:
        """The outputs, and who answers for them: a kernel, or a lowering and those that it ran."""
        refusal = None
        if entry := self._registry.find(node.type, domain=node.domain, version=node.version):
            try:
                return ge._apply(entry, node.inputs, **op_fields(node)), [entry]
            except NotChanged as error:
                refusal = error
                ge._used.clear()
        try:
            return self._lowered(node, rules, ge), [*filter(None, [rules.lower]), *ge._used[::-1]]
        except NoKernel as error:
            raise refusal or error from None

    def _lowered(self, node: Node, rules: OpRules, ge: Evaluator) -> Sequence[Value]:
        if rules.lower is None:
            return self._model.lower(node, ge)
        try:
            results = call(rules.lower, rules.lower.function, node, ge)
        except GekernelError as error:
            self._diagnostics.trace(rules.lower, node, error)
            raise
        self._diagnostics.trace(rules.lower, node)
        if isinstance(results, Value):
            return [results]
        if isinstance(results, list | tuple) and all(isinstance(each, Value) for each in results):
            return results
        raise Failure(f"{rules.lower} gave {results!r:.80}, not the results of ge.run")

    def _verify(self, node: Node, results: Sequence[Value], author: object) -> None:
        """Inference is a second opinion on every result."""
        if len(results) != len(node.outputs):
            raise NotChanged(f"has {len(node.outputs)} outputs, but {author} gave {len(results)}")
        for output, result in zip(node.outputs, results, strict=True):
            if output is None:
                continue
            if result.constant is None or result in node.inputs:
                if output.contradicts(result):
                    raise Failure(f"{author} gave {result.desc}, not {output.desc}")
                continue
            if not self._model.can_store(result.constant.dtype):
                raise Failure(f"{author} gave {result.dtype}, which the model cannot store")
            expected = output.desc
            if expected is not None and not admits(expected, result.array):
                raise Failure(f"{author} gave {result.desc}, not {expected}")
            if output.declared is not None and output.declared != result.dtype:
                raise Failure(
                    f"{author} gave {result.dtype}, but the model declares {output.declared}"
                )


def _is_foldable(value: Value) -> bool:
    """Whether a kernel can work on it: it is a constant, or made of sizes, as a shape is."""
    if value.elements is None:
        return value.constant is not None
    return not any(is_arbitrary(each) for each in value.elements.flat if isinstance(each, Dim))
