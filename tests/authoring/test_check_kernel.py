"""A sound kernel passes the kit, and for each check there is a faulty one that it catches."""

import re
import subprocess
import sys

import numpy as np
import pytest

from gekernel_core import Kernel, OpDesc, Status, Tensor, TensorDesc, guards
from gekernel_core.testing import Case, check_kernel, kernel_checks

OP = OpDesc("Double", attrs={"unused": [1]})
X = np.float32([[1, 2], [3, 4]])
CASES = [Case(OP, [X], [X * 2]), Case(OP, [np.int32([1])], Status.NOT_CHANGED)]


class Sound(Kernel):
    def compute(self, op, inputs):
        guards.arity(op, inputs, 1)
        guards.dtype(inputs[0], "float32")
        return [Tensor(self.double(inputs[0].array))]

    def double(self, x):
        return x * 2


class Triples(Sound):
    def double(self, x):
        return x * 3


class Widens(Sound):
    def double(self, x):
        return x.astype(np.float64) * 2


class WorksInPlace(Sound):
    def double(self, x):
        x.setflags(write=True)
        x *= 2
        return x


class ChangesAnAttr(Sound):
    def compute(self, op, inputs):
        op.attrs["unused"].append(2)
        return super().compute(op, inputs)


class Counts(Sound):
    calls = 0

    def double(self, x):
        self.calls += 1
        return x * self.calls


class ReusesABuffer(Sound):
    buffer = np.empty((2, 2), np.float32)

    def double(self, x):
        return np.multiply(x, 2, out=self.buffer) if x.shape == (2, 2) else x * 2


class NeedsWritableMemory(Sound):
    def double(self, x):
        x = x.view()
        x.setflags(write=True)
        return x * 2


class AssumesRowMajor(Sound):
    def double(self, x):
        return x.ravel("K").reshape(x.shape) * 2


class NeedsAnElement(Sound):
    def double(self, x):
        return x * 2 + 0 * x.max()


class NeedsADim(Sound):
    def double(self, x):
        return x[:] * 2


class TakesAnyDtype(Sound):
    def compute(self, op, inputs):
        guards.arity(op, inputs, 1)
        if inputs[0].array.dtype == np.int32:
            return super().compute(op, inputs)
        return [Tensor(inputs[0].array / 0.5)]


class CountsNoInputs(Sound):
    def compute(self, op, inputs):
        return super().compute(OP, [inputs[0]])


class IgnoresExtraInputs(Sound):
    def compute(self, op, inputs):
        return super().compute(OP, inputs[:1])


class GuessesUnknownDims(Sound):
    def infer(self, op, inputs):
        x = op.input_desc(0)
        return [TensorDesc(x.dtype, x.shape and [1 if dim is None else dim for dim in x.shape])]


class AnswersWithoutValues(Sound):
    def compute_from_descs(self, op):
        return [Tensor(np.zeros((2, 2), np.float32))]


class ClaimsToBeANoOp(Sound):
    def can_bypass(self, op, inputs):
        return True


class ClaimsToMove(Kernel):
    moved_inputs = slice(0, 1)

    def compute(self, op, inputs):
        guards.arity(op, inputs, 1)
        guards.rank(inputs[0], 1)
        guards.dtype(inputs[0], "int")
        return [Tensor(np.sort(inputs[0].array))]


class ClaimsToBeElementwise(Kernel):
    def compute(self, op, inputs):
        guards.arity(op, inputs, 1)
        guards.dtype(inputs[0], "int")
        return [Tensor(inputs[0].array * 2)]

    def compute_dim(self, op, elements):
        return elements[0] + 2


FAULTS = [
    ("expected_values", Triples, CASES),
    ("expected_values", Widens, CASES),
    ("expected_values", Sound, [*CASES, Case(OP, [X], Status.NOT_CHANGED)]),
    ("inputs_unchanged", WorksInPlace, CASES),
    ("inputs_unchanged", ChangesAnAttr, CASES),
    ("repeatable", Counts, CASES),
    ("repeatable", ReusesABuffer, CASES),
    ("read_only_inputs", NeedsWritableMemory, CASES),
    ("non_contiguous_inputs", AssumesRowMajor, CASES),
    ("empty_inputs", NeedsAnElement, CASES),
    ("scalar_inputs", NeedsADim, CASES),
    ("other_dtypes", TakesAnyDtype, CASES),
    ("wrong_arity", CountsNoInputs, CASES),
    ("wrong_arity", IgnoresExtraInputs, CASES),
    ("agrees_with_infer", GuessesUnknownDims, CASES),
    ("agrees_with_descs", AnswersWithoutValues, CASES),
    ("honest_bypass", ClaimsToBeANoOp, CASES),
    ("honest_moves", ClaimsToMove, [Case(OP, [[3, 1, 2]], [[1, 2, 3]])]),
    ("honest_dims", ClaimsToBeElementwise, [Case(OP, [[2, 3]], [[4, 6]])]),
]


@pytest.mark.parametrize("check", kernel_checks(Sound(), CASES))
def test_a_sound_kernel_passes(check):
    check()


@pytest.mark.parametrize(("name", "kernel", "cases"), FAULTS)
def test_a_faulty_kernel_is_caught_in_both_ways(name, kernel, cases):
    message = re.compile(rf"^{name}: .+\.\n  Double, case \d: .+", re.M)
    with pytest.raises(AssertionError, match=message):
        check_kernel(kernel(), cases)
    (check,) = (p.values[0] for p in kernel_checks(kernel(), cases) if p.id == f"Double-{name}")
    with pytest.raises(AssertionError, match=message):
        check()


def test_every_check_has_a_faulty_kernel():
    assert {p.id for p in kernel_checks(Sound(), CASES)} == {f"Double-{f[0]}" for f in FAULTS}


def test_the_cases_survive_a_kernel_that_writes_to_them():
    for kernel in (WorksInPlace(), ChangesAnAttr()):
        with pytest.raises(AssertionError):
            check_kernel(kernel, CASES)
    check_kernel(Sound(), CASES)
    assert OP.attrs == {"unused": [1]}


def test_tolerances_and_variadic_ops_are_asked_for():
    near = X * np.float32(2.0001)
    with pytest.raises(AssertionError, match="expected_values"):
        check_kernel(Sound(), [Case(OP, [X], [near])])
    check_kernel(Sound(), [Case(OP, [X], [near], rtol=1e-3)])
    check_kernel(IgnoresExtraInputs(), CASES, variadic=True)


def test_a_case_may_describe_its_ports():
    ports = [Tensor(X).desc]
    check_kernel(Sound(), [Case(OpDesc("Double", inputs=ports, outputs=ports), [X], [X * 2])])


def test_mistaken_cases():
    with pytest.raises(ValueError, match="at least one Case"):
        check_kernel(Sound(), CASES[1:])
    for args in (("Double", [X], [X]), (OP, X, [X]), (OP, [X], X), (OP, [X], Status.FAILED)):
        with pytest.raises(TypeError):
            Case(*args)


def test_the_kit_needs_no_pytest():
    code = "import sys, gekernel_core.testing; sys.exit('pytest' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
