"""Calls a kernel on one case, as the folder would, and compares its answers."""

from collections.abc import Callable, Collection, Iterable, Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np

from gekernel_core._plugins.kernel import Kernel
from gekernel_core._plugins.registry import Registry
from gekernel_core._plugins.result import Result, Status
from gekernel_core._types.dtypes import Array, kind
from gekernel_core._types.op import OpDesc
from gekernel_core._types.tensor import Tensor, TensorDesc
from gekernel_core.testing._case import Case
from gekernel_core.testing._runner import Check, Violation

Inputs = Sequence[Tensor | None]


class Trial:
    """A kernel and a case. `arities` are the valid numbers of inputs, or `None` for any."""

    def __init__(self, kernel: Kernel, case: Case, arities: Collection[int] | None) -> None:
        self.kernel = kernel
        self.case = case
        self.arities = arities
        # A varied input may turn into a shape, and no check is worth a large allocation.
        self.registry = Registry(max_result_bytes=2**28)
        self.registry.register(case.op.type, kernel, domain=case.op.domain)
        self.overloads = self.registry.kernels[0].overloads

    @property
    def op(self) -> OpDesc:
        """A copy of the case's op, so that what one call does to it reaches no other."""
        return deepcopy(self.case.op)

    def inputs(self, lay_out: Callable[[Array], Array] = np.ndarray.copy) -> list[Tensor | None]:
        """Copies of the case's inputs."""
        return [x and Tensor(lay_out(x.array), x.format) for x in self.case.inputs]

    def compute(self, inputs: Inputs, op: OpDesc | None = None) -> Result:
        """The outputs, by whichever method the kernel has."""
        op = op or self.op
        if "compute" not in self.overloads and "compute_from_descs" in self.overloads:
            return self.registry.compute_from_descs(replace(op, inputs=descs_of(inputs)))
        return self.registry.compute(op, inputs, admit=lambda steps: None)

    def survive(self, inputs: Inputs, given: str) -> Result:
        """Call every method on other inputs than the case's. It may decline but not fail."""
        op = self.op
        # What the case says of its outputs need not hold for other inputs.
        op = replace(op, inputs=descs_of(inputs), outputs=op.outputs and (None,) * len(op.outputs))
        unknown = [None] * len(inputs)
        for result in (
            self.registry.compute_from_descs(op),
            *(self.registry.infer(op, known) for known in (inputs, unknown)),
            *(self.registry.can_bypass(op, known) for known in (inputs, unknown)),
            computed := self.compute(inputs, op),
        ):
            require_no_failure(result, given)
        return computed

    def require_expected(self, result: Result, given: str = "the case's inputs") -> None:
        """Hold a result to the case."""
        require_no_failure(result, given)
        expected = self.case.expected
        status = expected if isinstance(expected, Status) else Status.SUCCESS
        if result.status is not status:
            raise Violation(f"given {given}, it answered {result!r}, not {status.name}")
        if not isinstance(expected, Status):
            require_equal(result.outputs, expected, given, self.case.rtol, self.case.atol)


CHECKS: list[Check[Trial]] = []


def requirement(text: str) -> Callable[[Callable[[Trial], None]], None]:
    """Add a check of kernels, with the requirement that its messages state."""
    return lambda run: CHECKS.append(Check(run, text))


def listed(descs: Iterable[TensorDesc | None]) -> str:
    return f"({', '.join(map(str, descs))})"


def descs_of(inputs: Inputs) -> tuple[TensorDesc | None, ...]:
    return tuple(None if x is None else x.desc for x in inputs)


def require_no_failure(result: Result, given: str) -> None:
    if result.status is Status.FAILED:
        raise Violation(f"given {given}, {result.reason}\n{result.traceback}".rstrip())


def require_equal(
    actual: Sequence[Tensor], wanted: Sequence[Tensor], given: str, rtol: float = 0, atol: float = 0
) -> None:
    if len(actual) != len(wanted):
        raise Violation(f"given {given}, it returned {len(actual)} outputs, not {len(wanted)}")
    for position, (a, b) in enumerate(zip(actual, wanted, strict=True)):
        if not equal(a.array, b.array, rtol, atol):
            raise Violation(f"given {given}, output {position} is {a!r}, not {b!r}")


def equal(a: Array, b: Array, rtol: float = 0, atol: float = 0) -> bool:
    """Whether dtypes, shapes and values agree. NaN equals NaN."""
    if a.dtype != b.dtype or a.shape != b.shape:
        return False
    if kind(a.dtype) not in ("float", "complex"):
        return bool(np.array_equal(a, b))
    wide = np.complex128 if kind(a.dtype) == "complex" else np.float64
    with np.errstate(all="ignore"):
        return bool(np.allclose(a.astype(wide), b.astype(wide), rtol, atol, equal_nan=True))
