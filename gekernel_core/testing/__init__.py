"""A conformance kit for plugin authors: give it a few cases, and it checks kernels and op rules.

>>> check_kernel(Scale(), [Case(op, inputs, expected)])
>>> check_rules(ops, [Case(op, inputs, expected)])

Under pytest, `kernel_checks` and `rule_checks` make a test of each check.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gekernel_core._plugins.kernel import Kernel
from gekernel_core._plugins.opset import OpSet
from gekernel_core._plugins.registry import Registry
from gekernel_core.testing import _checks, _promises  # noqa: F401  # They fill CHECKS.
from gekernel_core.testing._case import Case
from gekernel_core.testing._definition_checks import DEFINITION_CHECKS
from gekernel_core.testing._rule_checks import RULE_CHECKS
from gekernel_core.testing._rule_trial import Bench, RuleTrial
from gekernel_core.testing._runner import Check, as_parameters, run_checks
from gekernel_core.testing._trial import CHECKS, Trial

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
    run_checks(CHECKS, _trials(kernel, cases, variadic))


def kernel_checks(kernel: Kernel, cases: Iterable[Case], *, variadic: bool = False) -> list[Any]:
    """The checks of `check_kernel` as pytest parameters, each a function to call.

    >>> @pytest.mark.parametrize("check", kernel_checks(Scale(), CASES))
    ... def test_conformance(check):
    ...     check()
    """
    trials = _trials(kernel, cases, variadic)
    return as_parameters(CHECKS, trials, f"{trials[0].op.type}-")


def check_rules(
    ops: OpSet | Sequence[OpSet],
    cases: Iterable[Case],
    *,
    registry: Registry | None = None,
    opsets: Mapping[str, int] | None = None,
) -> None:
    """Check the shape rules, lowerings, rewrites and definitions of the ops that the cases name.

    Each case is folded many times, with its inputs constant, symbolic or of unknown rank. If the op
    has a kernel, the case is also tried at other sizes, against the kernel's outputs.

    Args:
        ops: The rules. They need not be registered.
        cases: Examples of the ops, at least one with expected outputs or of a defined op.
        registry: The kernels and other rules that compute what a lowering runs or a rewrite
            builds; by default `discover()`.
        opsets: The version of each domain, for nodes that have none; by default the newest that
            an op's rules serve.

    Raises:
        AssertionError: A check failed, or a rule declined every case of its op.
        ValueError: No case has expected outputs, or `ops` has no rule for any case.
    """
    __tracebackhide__ = True
    run_checks(*_rule_trials(ops, cases, registry, opsets))


def rule_checks(
    ops: OpSet | Sequence[OpSet],
    cases: Iterable[Case],
    *,
    registry: Registry | None = None,
    opsets: Mapping[str, int] | None = None,
) -> list[Any]:
    """The checks of `check_rules` as pytest parameters, to use as those of `kernel_checks`."""
    return as_parameters(*_rule_trials(ops, cases, registry, opsets))


def _rule_trials(
    ops: OpSet | Sequence[OpSet],
    cases: Iterable[Case],
    registry: Registry | None,
    opsets: Mapping[str, int] | None,
) -> tuple[list[Check[RuleTrial]], list[RuleTrial]]:
    bench = Bench(ops, registry, opsets or {})
    trials = [RuleTrial(bench, case) for case in _usable(cases)]
    known = (*RULE_CHECKS, *DEFINITION_CHECKS)
    checks = [check for check in known if check.judged and any(map(check.judged, trials))]
    if not checks:
        op = trials[0].case.op
        raise ValueError(
            f"there is no shape rule, lowering or rewrite for {op.domain}::{op.type}; give the "
            "OpDesc the type, the domain and a version that the OpSet serves"
        )
    return checks, trials


def _trials(kernel: Kernel, cases: Iterable[Case], variadic: bool) -> list[Trial]:
    cases = _usable(cases)
    if any(case.expected == () for case in cases):
        raise ValueError("give each Case of a kernel its expected outputs, or a Status")
    arities = {len(case.inputs) for case in cases if isinstance(case.expected, tuple)}
    return [Trial(kernel, case, None if variadic else arities) for case in cases]


def _usable(cases: Iterable[Case]) -> list[Case]:
    cases = list(cases)
    if not any(isinstance(case.expected, tuple) for case in cases):
        raise ValueError("give at least one Case with expected outputs")
    return cases
