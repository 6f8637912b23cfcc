"""A check from start to finish."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial

from gekernel_core._types.dtypes import DType
from gekernel_core.checking._comparison import (
    BeyondTolerance,
    Comparison,
    Mismatch,
    Tolerance,
    agree,
    noise_in,
)
from gekernel_core.checking._feeds import fitted, read_feeds, require_in_range
from gekernel_core.checking._runnable import CannotRun, Died, Input, Mode, Outputs, Runnable
from gekernel_core.checking._samples import Sampler
from gekernel_core.checking._shapes import require_shapes
from gekernel_core.checking._trials import Search, Trial
from gekernel_core.checking._worker import Worker
from gekernel_core.folding import Check, DimRange, Options
from gekernel_core.folding._bisection import CheckFailed, Retest

_PERTURBED_RUNS = 8
_STEPS = 5


def compare(
    original: Runnable,
    folded: Runnable,
    options: Options,
    *,
    inputs: Sequence[Input],
    original_inputs: Sequence[Input] = (),
    ranges: Mapping[str, DimRange] | None = None,
    dtypes: Collection[DType] = (),
    obstacle: str | None = None,
) -> Check:
    """Run both models on the same inputs in a child process, and compare their outputs.

    Args:
        original: The reference. It must take the feeds and give the outputs that `folded` does.
        folded: The model to judge.
        options: Read for `feeds`, `rtol`, `atol`, `check_timeout`, `trust_shapes` and `progress`.
        inputs: The folded model's.
        original_inputs: The inputs before any dim was pinned, so that other sizes suit the pins.
        ranges: The sizes to which the dims of these names must keep.
        dtypes: Those in which the original computes. The narrowest float sets the default `rtol`.
        obstacle: Why the models cannot be compared, if that is known. Only the feeds are checked.

    Returns:
        A pass, or why the original gave nothing to compare with.

    Raises:
        FoldError: The outputs differ, a recorded shape is untrue, the folded model fails where
            the original ran, or the user's feeds do not fit `inputs`.
    """
    given = None if options.feeds is None else fitted(read_feeds(options.feeds), inputs)
    require_in_range(given or {}, inputs, ranges or {})
    if obstacle:
        return Check(False, obstacle)
    with closing(Worker()) as worker:
        options.progress("checking", 0, _STEPS)
        try:
            worker.load(original, Mode.PLAIN, options.check_timeout)
            search = Search(worker.run)
            if given is None:
                sampler = Sampler(inputs, original_inputs, ranges or {})
                trials = search.made_up(sampler, unequal=not options.trust_shapes)
            else:
                trials = search.given(given)
        except CannotRun as error:
            return Check(False, f"the original gives nothing to compare with: {error}")
        judge = _Judge(worker, original, inputs, options, Tolerance.of(options, dtypes))
        return judge.of(folded, trials)


class _Judge:
    """Holds a folded model to the trials."""

    def __init__(
        self,
        worker: Worker,
        original: Runnable,
        inputs: Sequence[Input],
        options: Options,
        tolerance: Tolerance,
    ) -> None:
        self._worker = worker
        self._original = original
        self._inputs = inputs
        self._options = options
        self._comparison = Comparison(tolerance)
        self._errors: dict[Mode, CannotRun] = {}
        """Why the original could not be run in a mode."""

    def of(self, folded: Runnable, trials: Sequence[Trial]) -> Check:
        progress, comparison = self._options.progress, self._comparison
        progress("checking", 1, _STEPS)
        has_true_shapes = self._require_shapes(folded, trials)
        progress("checking", 2, _STEPS)
        self._require_agreement(folded, trials, Mode.PLAIN)
        progress("checking", 3, _STEPS)
        optimisable = self._optimisable(trials)
        progress("checking", 4, _STEPS)
        if optimisable:
            self._require_agreement(folded, optimisable, Mode.OPTIMISED)
        progress("checking", _STEPS, _STEPS)
        if comparison.nans and not comparison.values:
            return Check(False, "every output is NaN on these inputs; give real ones with --feeds")
        if comparison.drowned:
            return Check(
                False,
                f"rounding alone changes {comparison.drowned} beyond recognition on these inputs; "
                "give others with --feeds, or set --atol",
            )
        levels = "off and on"
        if not optimisable:
            cause = self._errors.get(Mode.OPTIMISED)
            effect = f"fails: {cause}" if cause else "gives other results"
            levels = f"off (with them on, the original itself {effect})"
        shapes = ", and so do the recorded shapes" if has_true_shapes else ""
        return Check(True, _summary(trials, levels) + shapes, comparison.largest)

    def _optimisable(self, trials: Sequence[Trial]) -> list[Trial]:
        """The trials on which the runtime's optimisations leave the original's outputs alone."""
        runs, tolerance = self._rerun(trials, Mode.OPTIMISED), self._comparison.tolerance
        return [trial for trial, got in runs if agree(got, trial.expected, tolerance)]

    def _rerun(self, trials: Sequence[Trial], mode: Mode) -> Iterator[tuple[Trial, Outputs]]:
        """The original's outputs in another mode, for the trials on which it runs."""
        try:
            self._worker.load(self._original, mode, self._options.check_timeout)
        except CannotRun as error:
            self._errors[mode] = error
            return
        for trial in trials:
            try:
                yield trial, self._worker.run(trial.feed)
            except CannotRun as error:
                self._errors[mode] = error
                if isinstance(error, Died):
                    return

    def _load(self, folded: Runnable, mode: Mode) -> None:
        # With time to spare, so that a model near the limit does not fail by chance.
        self._worker.load(folded, mode, 2 * self._options.check_timeout)

    def _require_shapes(self, folded: Runnable, trials: Sequence[Trial]) -> bool:
        """Whether the model records shapes, and a run could show them."""
        if not (written := folded.written_shapes()):
            return False
        trusting = self._options.trust_shapes
        try:
            self._load(folded, Mode.SHAPES)
            for trial in trials:
                run = self._worker.run(trial.feed)
                require_shapes(written, run, self._inputs, trial.feed, trusting=trusting)
        except CannotRun:
            return False  # If the model itself fails, its plain run will tell.
        except Mismatch as error:
            raise self._failure(error, trial, Mode.SHAPES) from None
        return True

    def _require_agreement(self, folded: Runnable, trials: Sequence[Trial], mode: Mode) -> None:
        trial = None
        try:
            self._load(folded, mode)
            doubts = []
            for trial in trials:
                got = self._worker.run(trial.feed)
                try:
                    self._comparison.add(got, trial.expected, trial.noise)
                except BeyondTolerance:
                    doubts.append((trial, got))
            for trial, got in doubts:
                self._measure_noise(trial)
                self._comparison.add(got, trial.expected, trial.noise)
        except (CannotRun, Mismatch) as error:
            raise self._failure(error, trial or trials[0], mode) from None

    def _failure(self, error: Exception, trial: Trial, mode: Mode) -> CheckFailed:
        fault = _fault(error, trial, mode, self._errors.get(Mode.PERTURBED))
        hint = "; if the difference is harmless, allow it with --rtol or --atol"
        retesting = partial(self._retesting, trial, mode, crashed=isinstance(error, CannotRun))
        return CheckFailed(fault, hint if isinstance(error, BeyondTolerance) else "", retesting)

    @contextmanager
    def _retesting(self, trial: Trial, mode: Mode, *, crashed: bool) -> Iterator[Retest]:
        def fails(folded: Runnable) -> bool:
            try:
                self._require_shapes(folded, [trial])
                if mode is not Mode.SHAPES:
                    self._require_agreement(folded, [trial], mode)
            except CheckFailed as failure:
                # A fold that stops halfway may not load, which explains no wrong value.
                return crashed or not isinstance(failure.__context__, CannotRun)
            return False

        with closing(Worker()) as self._worker:
            yield fails

    def _measure_noise(self, trial: Trial) -> None:
        """Monte Carlo arithmetic: an ulp in a frequency, say, is thousands of ulps in a sine."""
        if trial.noise is None and self._comparison.tolerance.atol is None:
            runs = self._rerun([trial] * _PERTURBED_RUNS, Mode.PERTURBED)
            trial.noise = noise_in((got for _, got in runs), trial.expected)


def _fault(error: Exception, trial: Trial, mode: Mode, unmeasured: CannotRun | None) -> str:
    fault = f"the folded model fails: {error}" if isinstance(error, CannotRun) else str(error)
    if trial.has_unequal_dims:
        fault = f"where input dims of one name differ in size, {fault}"
    if mode is Mode.OPTIMISED:
        fault = f"with the runtime's optimisations on, {fault}"
    if unmeasured and isinstance(error, BeyondTolerance):
        fault += f". How far rounding alone moves the original could not be measured: {unmeasured}"
    return fault


def _summary(trials: Sequence[Trial], levels: str) -> str:
    samples = [each.sample for each in trials if each.sample and not each.has_unequal_dims]
    sizes = {each.shapes for each in samples if not each.end}
    inputs = f"seeded inputs at {'two sizes' if len(sizes) > 1 else 'one size'}"
    if ends := [each.end for each in samples if each.end]:
        inputs += f" and at {', '.join(ends)}"
    if any(trial.has_unequal_dims for trial in trials):
        inputs += " and with unequal dims of one name"
    noisy = any(trial.noise is not None for trial in trials)
    return (
        f"the outputs agree{', up to rounding that the model amplifies,' if noisy else ''} on "
        f"{inputs if sizes else 'the given inputs'}, with the runtime's optimisations {levels}"
    )
