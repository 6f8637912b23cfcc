"""Runs checks on trials, at once or as tests of pytest."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from gekernel_core.testing._case import Case

_REASONS_SHOWN = 8


class Violation(Exception):
    """What a kernel or a rule did against a requirement."""


class _OnCase(Protocol):
    case: Case


_Trial = TypeVar("_Trial", bound=_OnCase)


class Check(NamedTuple, Generic[_Trial]):
    """`run` raises a `Violation` of the requirement, or yields the rules that it put to the test.

    `judged` gives a trial's rules of the kind that is checked. Some trial must test each, or
    else `reasons` says why the rule declined a trial.
    """

    run: Callable[[_Trial], Iterable[object] | None]
    requirement: str
    judged: Callable[[_Trial], Sequence[object]] | None = None
    reasons: Callable[[_Trial, Any], Iterable[str]] = lambda trial, rule: ()

    def failure(self, trials: Sequence[_Trial]) -> str | None:
        """The message for the first violation, or for a rule that declined every case."""
        heading = f"{self.run.__name__}: {self.requirement}.\n  "
        untested = dict.fromkeys(chain(*map(self.judged, trials)) if self.judged else ())
        for number, trial in enumerate(trials):
            if self.judged and not self.judged(trial):
                continue
            try:
                for rule in self.run(trial) or ():
                    untested.pop(rule, None)
            except Violation as violation:
                return f"{heading}{trial.case.op.type}, case {number}: {violation}"
        for rule in untested:
            tried = (trial for trial in trials if self.judged and rule in self.judged(trial))
            said = dict.fromkeys(reason for trial in tried for reason in self.reasons(trial, rule))
            listed = "".join(f"\n    {reason}" for reason in list(said)[:_REASONS_SHOWN])
            return f"{heading}{rule} declined every case; add one that it serves{listed}"
        return None


def run_checks(checks: Iterable[Check[_Trial]], trials: Sequence[_Trial]) -> None:
    """Raises one `AssertionError` that states each broken requirement."""
    __tracebackhide__ = True
    if failures := [message for check in checks if (message := check.failure(trials))]:
        raise AssertionError("\n".join(failures))


def as_parameters(
    checks: Iterable[Check[_Trial]], trials: Sequence[_Trial], prefix: str = ""
) -> list[Any]:
    import pytest

    return [
        pytest.param(partial(run_checks, [check], trials), id=prefix + check.run.__name__)
        for check in checks
    ]
