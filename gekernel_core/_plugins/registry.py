"""Looks kernels up and calls them, so that none can take its caller down."""

from collections.abc import Callable, Collection, Iterable, Sequence
from copy import copy
from threading import Lock
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from gekernel_core._errors import NotChanged
from gekernel_core._plugins import contract
from gekernel_core._plugins.cost import steps_of
from gekernel_core._plugins.entries import KernelInfo, PluginInfo, Problem, kernel_info
from gekernel_core._plugins.frontend import Frontend
from gekernel_core._plugins.kernel import Kernel
from gekernel_core._plugins.opset import RuleInfo
from gekernel_core._plugins.ranking import Ranking
from gekernel_core._plugins.result import Result, Status
from gekernel_core._plugins.rulebook import Offer, OpRules, OpSets, Rulebook, offers
from gekernel_core._types.op import OpDesc
from gekernel_core._types.tensor import Tensor, TensorDesc

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_Inputs: TypeAlias = "Sequence[ArrayLike | None]"

# Kernels judge overflow by looking at their results, so numpy's warnings are only noise.
_without_numpy_warnings = np.errstate(all="ignore")


class Registry:
    """The kernels, op rules and front ends in use. `discover()` gives the installed ones.

    A result of more than `max_result_bytes` is declined, before it is allocated if the kernel has
    `infer`. A registry may be used from several threads.
    """

    def __init__(self, *, max_result_bytes: int = 2**31) -> None:
        self.max_result_bytes = max_result_bytes
        self._plugins: list[PluginInfo] = []
        self._problems: list[Problem] = []
        self._frontends: list[Frontend] = []
        self._kernels = Ranking[KernelInfo](lambda kernel: "kernel", self._problems.append)
        self._rulebook = Rulebook(self._problems.append)
        self._lock = Lock()

    @property
    def kernels(self) -> tuple[KernelInfo, ...]:
        """Every registered kernel, by domain and op type; of rivals, the winner comes first."""
        with self._lock:
            return tuple(self._kernels)

    @property
    def rules(self) -> tuple[RuleInfo, ...]:
        """Every registered op rule, by domain and op type. Asking loads those of all domains."""
        return self._rulebook.all()

    @property
    def plugins(self) -> tuple[PluginInfo, ...]:
        """The plugins that loaded."""
        return tuple(self._plugins)

    @property
    def problems(self) -> tuple[Problem, ...]:
        """The plugins that did not load, and the conflicts between kernels or between rules."""
        return tuple(self._problems)

    @property
    def frontends(self) -> tuple[Frontend, ...]:
        """The model formats, in the order in which they are asked about a file."""
        return tuple(self._frontends)

    def register(
        self,
        type: str,
        kernel: Kernel,
        *,
        domain: str = "ge",
        versions: Iterable[int] | int | None = None,
        override: bool = False,
    ) -> None:
        """Add a kernel without packaging it. Replacing one takes `override=True`."""
        entry = kernel_info(type, kernel, domain, versions, override, None)
        with self._lock:
            self._kernels.add([entry])

    def register_ops(self, ops: OpSets, *, domain: str | None = None) -> None:
        """Add op rules without packaging them.

        Args:
            ops: As for the hook `gekernel_register_ops`.
            domain: Likewise.

        Raises:
            GekernelError: A shape rule or a lowering has a rival, and lacks `override=True`.
        """
        for offer in offers(ops, domain):
            self._rulebook.add(offer)

    def groups(self, domain: str | None = None) -> list[str]:
        """The names of the optional groups of rewrites, in one domain or in all."""
        return sorted({rule.group for rule in self._rulebook.all(domain) if rule.group})

    def find_rules(self, type: str, *, domain: str, version: int | None = None) -> OpRules:
        """The rules that serve an op: `pure`, `infer`, `enter`, `lower`, `rewrites`, `expand`."""
        return self._rulebook.find(type, domain, version)

    def find(
        self, type: str, *, domain: str = "ge", version: int | None = None
    ) -> KernelInfo | None:
        """The kernel that serves an op. Without a version, any version's will do."""
        return next(self._kernels.serving(domain, type, version), None)

    @_without_numpy_warnings
    def compute(
        self, op: OpDesc | str, inputs: _Inputs, *, admit: Callable[[int], None] | None = None
    ) -> Result:
        """Compute an op's outputs from the values of its inputs. An omitted input is `None`.

        `admit` is first told the call's estimated steps (see `Kernel.estimate_cost`), and may raise
        `NotChanged` to decline it.
        """
        op, tensors = contract.as_op(op), contract.as_tensors(inputs)
        if (entry := self.find(op.type, domain=op.domain, version=op.version)) is None:
            return _no_kernel(op)
        try:
            op = contract.described(op, tensors, all_known=True)
            inferred = self._admitted(entry, op, tensors)
            if admit is not None:
                admit(steps_of(entry, op, tensors, inferred or op.outputs or ()))
            return self._success(entry, op, entry.kernel.compute(op, tensors), inferred)
        except BaseException as error:
            return contract.refusal(entry, error)

    @_without_numpy_warnings
    def compute_from_descs(self, op: OpDesc) -> Result:
        """Compute an op's outputs from `op.inputs` alone, as for a shape or a rank."""
        if (entry := self.find(op.type, domain=op.domain, version=op.version)) is None:
            return _no_kernel(op)
        try:
            unknown = [None] * len(op.inputs or ())
            op = contract.described(op, unknown)
            inferred = self._admitted(entry, op, unknown)
            return self._success(entry, op, entry.kernel.compute_from_descs(op), inferred)
        except BaseException as error:
            return contract.refusal(entry, error)

    @_without_numpy_warnings
    def can_bypass(self, op: OpDesc | str, inputs: _Inputs) -> Result:
        """Succeeds if the op's output is input 0 whenever their descriptions are equal."""
        op, tensors = contract.as_op(op), contract.as_tensors(inputs)
        if (entry := self.find(op.type, domain=op.domain, version=op.version)) is None:
            return _no_kernel(op)
        try:
            answer = entry.kernel.can_bypass(contract.described(op, tensors), tensors)
            contract.require_bool(answer)
            if not answer:
                raise NotChanged("the op may change its input")
        except BaseException as error:
            return contract.refusal(entry, error)
        return Result(Status.SUCCESS)

    @_without_numpy_warnings
    def infer(self, op: OpDesc | str, inputs: _Inputs) -> Result:
        """Describe an op's outputs, in the result's `descs`."""
        op, tensors = contract.as_op(op), contract.as_tensors(inputs)
        if (entry := self.find(op.type, domain=op.domain, version=op.version)) is None:
            return _no_kernel(op)
        try:
            descs = entry.kernel.infer(contract.described(op, tensors), tensors)
            return Result(Status.SUCCESS, descs=contract.checked_descs(op, descs))
        except BaseException as error:
            return contract.refusal(entry, error)

    def _admitted(
        self, entry: KernelInfo, op: OpDesc, inputs: Sequence[Tensor | None]
    ) -> Sequence[TensorDesc]:
        """What the kernel says it will return, if that is within the size limit."""
        if "infer" not in entry.overloads:
            return ()
        try:
            descs = contract.checked_descs(op, entry.kernel.infer(op, inputs))
        except NotChanged:
            return ()
        self._require_room(sum([desc.nbytes or 0 for desc in descs]))
        return descs

    def _success(
        self,
        entry: KernelInfo,
        op: OpDesc,
        answer: Sequence[Tensor],
        inferred: Sequence[TensorDesc],
    ) -> Result:
        outputs = contract.checked_outputs(entry.kernel, op, answer, inferred)
        self._require_room(sum([tensor.array.nbytes for tensor in outputs]))
        return Result(Status.SUCCESS, outputs)

    def _require_room(self, nbytes: int) -> None:
        if nbytes > (limit := self.max_result_bytes):
            raise NotChanged(f"the result would take {nbytes:,} bytes, over the limit of {limit:,}")

    def _without_rules(self, names: Collection[str]) -> "Registry":
        view = copy(self)
        view._rulebook = self._rulebook.without(names)
        return view

    def _add_plugin(
        self,
        plugin: PluginInfo,
        kernels: Iterable[KernelInfo],
        ops: Iterable[Offer],
        frontends: Iterable[Frontend],
    ) -> None:
        for offer in ops:
            self._rulebook.offer(offer._replace(plugin=plugin))
        self._plugins.append(plugin)
        self._frontends.extend(frontends)
        for entry in kernels:
            self._kernels.offer(entry)

    def __repr__(self) -> str:
        return (
            f"<Registry: {len(self.kernels)} kernels, {len(self._plugins)} plugins, "
            f"{len(self._problems)} problems>"
        )


def _no_kernel(op: OpDesc) -> Result:
    version = "" if op.version is None else f" version {op.version}"
    reason = f"no installed plugin has a kernel for {op.domain}::{op.type}{version}"
    return Result(Status.NOT_CHANGED, reason=reason)
