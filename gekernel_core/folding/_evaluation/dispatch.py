"""Takes one node to its kernel, directly or through the front end's lowering."""

from collections.abc import Sequence
from typing import Any

from gekernel_core._dims import Dim
from gekernel_core._entries import KernelInfo
from gekernel_core._errors import NotChanged, ParamInvalid
from gekernel_core._op import OpDesc
from gekernel_core._registry import Registry
from gekernel_core._result import Status
from gekernel_core._tensor import admits
from gekernel_core.folding._diagnostics import Diagnostics, Failure
from gekernel_core.folding._evaluation.evaluator import Evaluator, NoKernel, descs_of, small_tensors
from gekernel_core.folding._ir.constants import LARGE
from gekernel_core.folding._ir.graph import Node, NotConstant, Value
from gekernel_core.folding._model import Model
from gekernel_core.folding._report import Cause


class Dispatcher:
    """Infers and evaluates nodes, and records the diagnostics."""

    def __init__(self, model: Model, registry: Registry, diagnostics: Diagnostics) -> None:
        self._model = model
        self._registry = registry
        self._diagnostics = diagnostics

    def infer(self, node: Node) -> None:
        """Describe the outputs: by the front end's rules or, for an op it lacks, the kernel's."""
        self._model.infer(node)
        entry = self._own_kernel(node)
        if entry is None or "infer" not in entry.overloads:
            return
        if any(v.dtype is None for v in node.operands) or all(v.shape for v in node.results):
            return
        op = OpDesc(
            node.type,
            domain=node.domain,
            inputs=descs_of(node.inputs),
            **_fields(node),
        )
        result = self._registry.infer(op, small_tensors(node.inputs, LARGE))
        if result.status is Status.FAILED:
            self._diagnostics.add_fault(node, Failure(result.reason, result.traceback))
        for value, desc in zip(node.outputs, result.descs, strict=False):
            if value is not None and value.shape is None and self._model.can_store(desc.dtype):
                value.dtype = desc.dtype
                if desc.shape is not None:
                    value.shape = tuple(Dim.size() if dim is None else dim for dim in desc.shape)

    def evaluate(self, node: Node, *, computes: bool = True) -> Sequence[Value] | None:
        """A value for each output, or `None`. Unless it `computes`, it only looks for a no-op."""
        ge = Evaluator(self._registry, computes=computes)
        try:
            results = self._results(node, ge)
            self._verify(node, results, ge._last)
        except NotConstant:
            return None
        except NotChanged as error:
            if all(value.constant is not None for value in node.operands):
                cause = Cause.NO_KERNEL if isinstance(error, NoKernel) else Cause.DECLINED
                self._diagnostics.add(node, cause, str(error))
            return None
        except (Failure, ParamInvalid) as error:
            self._diagnostics.add_fault(node, error)
            return None
        return results

    def _own_kernel(self, node: Node) -> KernelInfo | None:
        return self._registry.find(node.type, domain=node.domain, version=node.version)

    def _results(self, node: Node, ge: Evaluator) -> Sequence[Value]:
        entry = self._own_kernel(node)
        if entry is None:
            return self._model.lower(node, ge)
        try:
            return ge._apply(entry, node.inputs, **_fields(node))
        except NotChanged as refusal:
            try:
                return self._model.lower(node, ge)
            except NoKernel:
                raise refusal from None

    def _verify(self, node: Node, results: Sequence[Value], entry: KernelInfo | None) -> None:
        """Inference is a second opinion on every result."""
        if len(results) != len(node.outputs):
            raise NotChanged(f"has {len(node.outputs)} outputs, but {len(results)} were computed")
        for output, result in zip(node.outputs, results, strict=True):
            if output is None or result.constant is None or result in node.inputs:
                continue
            if not self._model.can_store(result.constant.dtype):
                raise Failure(f"{entry} gave {result.dtype}, which the model cannot store")
            expected = output.desc
            if expected is not None and not admits(expected, result.array):
                raise Failure(f"{entry or 'the lowering'} gave {result.desc}, not {expected}")
            if output.declared is not None and output.declared != result.dtype:
                raise Failure(
                    f"{entry} gave {result.dtype}, but the model declares {output.declared}"
                )


def _fields(node: Node) -> dict[str, Any]:
    outputs = descs_of(node.outputs)
    return {"name": node.name, "attrs": node.attrs, "version": node.version, "outputs": outputs}
