"""Finds inputs that the original accepts, and records what it gives for them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from gekernel_core.checking._comparison import EXACT, Noise, agree, has_nan
from gekernel_core.checking._runnable import CannotRun, Died, Feed, Outputs
from gekernel_core.checking._samples import Sample, Sampler

_SIZES = 2
_UNSTEADY_SIZES = 2
_UNEQUAL_GUESSES = 32
_UNEQUAL_TRIALS = 6
_RANDOM = "it is random, as two runs on one input differ"


@dataclass
class Trial:
    """A feed, and the plain original's outputs."""

    feed: Feed
    expected: Outputs
    sample: Sample | None = None
    has_unequal_dims: bool = False
    noise: Noise | None = None
    """Measured only if a comparison needs it."""


class Search:
    """`run` runs the original. The methods raise `CannotRun` if it gives nothing to go by."""

    def __init__(self, run: Callable[[Feed], Outputs]) -> None:
        self._run = run
        self._first_error: CannotRun | None = None

    def given(self, feed: Feed) -> list[Trial]:
        try:
            trial = Trial(feed, self._run(feed))
        except CannotRun as error:
            raise CannotRun(f"it does not run ({error})") from None
        if not self._repeats(trial):
            raise CannotRun(_RANDOM)
        return [trial]

    def made_up(self, sampler: Sampler, *, unequal: bool) -> list[Trial]:
        """The first sizes that run, the ranges' ends and, if asked, unequal dims of one name."""
        trials: list[Trial] = []
        # Each further hang would take the whole time limit, so the search ends at the first.
        try:
            for trial in islice(self._accepted(sampler.samples()), _SIZES):
                trials.append(trial)
        except Died as error:
            self._first_error = error
        if not trials:
            raise CannotRun(
                "it does not run on made-up inputs; give real ones with --feeds "
                f"({self._first_error})"
            )
        if isinstance(self._first_error, Died) or (base := trials[0].sample) is None:
            return trials
        with suppress(CannotRun):
            guesses = islice(sampler.unequal(base), _UNEQUAL_GUESSES if unequal else 0)
            for trial in islice(self._accepted(guesses), _UNEQUAL_TRIALS):
                trial.has_unequal_dims = True
                trials.append(trial)
            for trial in self._accepted(sampler.ends(base)):
                trials.append(trial)
        return trials

    def _accepted(self, choices: Iterable[Iterable[Sample]]) -> Iterator[Trial]:
        # At a size that a model was not made for, a runtime may read memory that it never set.
        unsteady = 0
        for trial in filter(None, map(self._best, choices)):
            if self._repeats(trial):
                yield trial
            elif (unsteady := unsteady + 1) > _UNSTEADY_SIZES:
                break
        if unsteady:
            raise CannotRun(_RANDOM)

    def _best(self, samples: Iterable[Sample]) -> Trial | None:
        """The first that runs without NaN, which would hide differences."""
        fallback = None
        for sample in samples:
            feed = sample.feed()
            try:
                trial = Trial(feed, self._run(feed), sample)
            except Died:
                raise
            except CannotRun as error:
                self._first_error = self._first_error or error
                continue
            if not has_nan(trial.expected):
                return trial
            fallback = fallback or trial
        return fallback

    def _repeats(self, trial: Trial) -> bool:
        return agree(self._run(trial.feed), trial.expected, EXACT)
