"""A conformance kit for plugin authors: give it a few cases, and it checks kernels and op rules.

>>> check_kernel(Scale(), [Case(op, inputs, expected)])
>>> check_rules(ops, [Case(op, inputs, expected)])

Under pytest, `kernel_checks` and `rule_checks` make a test of each check.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from gekernel_core._plugins.kernel import Kernel
from gekernel_core._plugins.opset import OpSet
from gekernel_core._plugins.registry import Registry
from gekernel_core.testing import _checks, _promises  # noqa: F401  # They fill CHECKS.
from gekernel_core.testing._case import Case
from gekernel_core.testing._rule_checks import RULE_CHECKS, RuleCheck, broken_rule
from gekernel_core.testing._rule_trial import Bench, RuleTrial
from gekernel_core.testing._trial import CHECKS, Check, Trial, Violation

__all__ = ["Case", "check_kernel", "check_rules", "kernel_checks", "rule_checks"]


def check_kernel(kernel: Kernel, cases: Iterable[Case], *, variadic: bool = False) -> None:
    """Run every check of a kernel on every case.

    Args:
        kernel: The kernel. It need not be registered.
        cases: Examples of its op, at least one with expected outputs.
        variadic: Whether the op takes any number of inputs. Otherwise it must decline a number
            that no case computes with.

    Raises:
        AssertionError: A check failed. The message states each broken requirement.
        ValueError: No case has expected outputs.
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


def check_rules(
    ops: OpSet | Sequence[OpSet],
    cases: Iterable[Case],
    *,
    registry: Registry | None = None,
    opsets: Mapping[str, int] | None = None,
) -> None:
    """Check the shape rules, lowerings and rewrites of the ops that the cases name.

    Each case is folded many times, with its inputs constant, symbolic or of unknown rank. If the op
    has a kernel, the case is also tried at other sizes, against the kernel's outputs.

    Args:
        ops: The rules. They need not be registered.
        cases: Examples of the ops, at least one with expected outputs.
        registry: The kernels and other rules that compute what a lowering runs or a rewrite
            builds; by default `discover()`.
        opsets: The version of each domain, for nodes that have none; by default the newest that
            an op's rules serve.

    Raises:
        AssertionError: A check failed, or a rule declined every case of its op.
        ValueError: No case has expected outputs, or `ops` has no rule for any case.
    """
    __tracebackhide__ = True
    checks, trials = _rule_trials(ops, cases, registry, opsets)
    broken = [message for check in checks if (message := broken_rule(check, trials))]
    if broken:
        raise AssertionError("\n".join(broken))


def rule_checks(
    ops: OpSet | Sequence[OpSet],
    cases: Iterable[Case],
    *,
    registry: Registry | None = None,
    opsets: Mapping[str, int] | None = None,
) -> list[Any]:
    """The checks of `check_rules` as pytest parameters, to use as those of `kernel_checks`."""
    import pytest

    checks, trials = _rule_trials(ops, cases, registry, opsets)
    return [
        pytest.param(partial(_require_of_rules, check, trials), id=check.run.__name__)
        for check in checks
    ]


def _rule_trials(
    ops: OpSet | Sequence[OpSet],
    cases: Iterable[Case],
    registry: Registry | None,
    opsets: Mapping[str, int] | None,
) -> tuple[list[RuleCheck], list[RuleTrial]]:
    bench = Bench(ops, registry, opsets or {})
    trials = [RuleTrial(bench, case) for case in cases]
    if not any(isinstance(trial.case.expected, tuple) for trial in trials):
        raise ValueError("give at least one Case with expected outputs")
    checks = [each for each in RULE_CHECKS if any(each.judged(trial.rules) for trial in trials)]
    if not checks:
        op = trials[0].op
        raise ValueError(
            f"there is no shape rule, lowering or rewrite for {op.domain}::{op.type}; give the "
            "OpDesc the type, the domain and a version that the OpSet serves"
        )
    return checks, trials


def _require_of_rules(check: RuleCheck, trials: list[RuleTrial]) -> None:
    __tracebackhide__ = True
    if message := broken_rule(check, trials):
        raise AssertionError(message)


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
