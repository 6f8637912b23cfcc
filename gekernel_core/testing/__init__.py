"""A conformance kit for kernel authors: give it a few cases, and it holds a kernel to the rules.

>>> check_kernel(Scale(), [Case(op, inputs, expected)])

Under pytest, `kernel_checks` makes a test of each rule.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

from gekernel_core._kernel import Kernel
from gekernel_core.testing import _checks, _promises  # noqa: F401  # They fill CHECKS.
from gekernel_core.testing._case import Case
from gekernel_core.testing._trial import CHECKS, Check, Trial, Violation

__all__ = ["Case", "check_kernel", "kernel_checks"]


def check_kernel(kernel: Kernel, cases: Iterable[Case], *, variadic: bool = False) -> None:
    """Run every check on every case. Raises an `AssertionError` that states each broken rule.

    A number of inputs that no case computes with must be declined, unless the op is `variadic`.
    """
    __tracebackhide__ = True
    trials = _trials(kernel, cases, variadic)
    broken = [message for check in CHECKS if (message := _broken_rule(check, trials))]
    if broken:
        raise AssertionError("\n".join(broken))


def kernel_checks(kernel: Kernel, cases: Iterable[Case], *, variadic: bool = False) -> list[Any]:
    """The checks of `check_kernel` as pytest parameters, each a function to call.

    >>> @pytest.mark.parametrize("check", kernel_checks(Scale(), CASES))
    ... def test_conformance(check):
    ...     check()
    """
    import pytest

    trials = _trials(kernel, cases, variadic)
    op_type = trials[0].op.type
    return [
        pytest.param(partial(_require, check, trials), id=f"{op_type}-{check.__name__}")
        for check in CHECKS
    ]


def _trials(kernel: Kernel, cases: Iterable[Case], variadic: bool) -> list[Trial]:
    cases = list(cases)
    arities = {len(case.inputs) for case in cases if isinstance(case.expected, tuple)}
    if not arities:
        raise ValueError("give at least one Case with expected outputs")
    return [Trial(kernel, case, None if variadic else arities) for case in cases]


def _require(check: Check, trials: list[Trial]) -> None:
    __tracebackhide__ = True
    if message := _broken_rule(check, trials):
        raise AssertionError(message)


def _broken_rule(check: Check, trials: list[Trial]) -> str:
    for number, trial in enumerate(trials):
        try:
            check(trial)
        except Violation as violation:
            return (
                f"{check.__name__}: {CHECKS[check]}.\n  {trial.op.type}, case {number}: {violation}"
            )
    return ""
