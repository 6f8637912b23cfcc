"""Runs the original and the folded model in onnxruntime, and compares their outputs."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from onnx import ModelProto

from gekernel_core import FoldError
from gekernel_core.folding import Check, Options
from gekernel_onnx._check._comparison import Comparison, Mismatch, tolerance_for
from gekernel_onnx._check._feeds import Feed, fitted, read_feeds
from gekernel_onnx._check._runtime import CannotRun, Session, onnxruntime
from gekernel_onnx._check._samples import samples
from gekernel_onnx._functions import all_nodes

__all__ = ["compare", "require_runtime"]

_RUNS = 2
_RANDOM = ("Bernoulli", "Multinomial", "Random")


class _Trial(NamedTuple):
    feed: Feed
    outputs: dict[str, Any]


def require_runtime(options: Options) -> None:
    """Raise `FoldError` now, before any work, if the check that was asked for cannot be made."""
    if options.check:
        onnxruntime()
    if options.feeds is not None:
        read_feeds(options.feeds)


def compare(
    original_path: Path,
    folded_path: Path,
    original: ModelProto,
    folded: ModelProto,
    options: Options,
) -> Check:
    """Raises `FoldError` on a mismatch. The messages need not hold their weights."""
    given = None if options.feeds is None else fitted(options.feeds, folded.graph)
    if op_type := _random_op(original):
        return Check(False, f"the original is random: it has a {op_type} node")
    candidates = samples(original.graph, folded.graph) if given is None else [[given]]
    outputs = list(folded.graph.output)
    try:
        # One session at a time, so that the weights are in memory once.
        trials = _trials(Session(original_path, outputs), candidates, options)
    except CannotRun as error:
        return Check(False, f"the original gives nothing to compare with: {error}")

    comparison = Comparison(tolerance_for(original))
    try:
        session = Session(folded_path, outputs)
        for feed, expected in trials:
            comparison.add(session.run(feed), expected)
    except (CannotRun, Mismatch) as error:
        fault = f"the folded model fails: {error}" if isinstance(error, CannotRun) else error
        raise FoldError(
            f"the check failed, so nothing was written: {fault}. Find the op at fault with "
            "--skip-op, and report it"
        ) from None
    if comparison.nans and not comparison.values:
        return Check(False, "every output is NaN on these inputs; give real ones with --feeds")
    sizes = len({_shapes(trial.feed) for trial in trials})
    inputs = f"seeded inputs at {'two sizes' if sizes > 1 else 'one size'}"
    detail = f"the outputs agree on {inputs if given is None else 'the given inputs'}"
    return Check(True, detail, comparison.largest)


def _random_op(model: ModelProto) -> str | None:
    bodies = [model.graph.node, *(function.node for function in model.functions)]
    nodes = (node for body in bodies for node in all_nodes(body) if node.domain in ("", "ai.onnx"))
    return next((node.op_type for node in nodes if node.op_type.startswith(_RANDOM)), None)


def _trials(
    original: Session, candidates: Iterable[Iterable[Feed]], options: Options
) -> list[_Trial]:
    """The first inputs that the original accepts, with its outputs."""
    errors: list[CannotRun] = []
    accepted = filter(None, (_best(original, feeds, errors) for feeds in candidates))
    trials = []
    for trial in islice(accepted, _RUNS):
        trials.append(trial)
        options.progress("checking", len(trials), _RUNS)
    if not trials:
        remedy = " on made-up inputs; give real ones with --feeds" if options.feeds is None else ""
        raise CannotRun(f"it does not run{remedy} ({errors[0]})")
    for feed, outputs in trials:
        try:
            Comparison(0).add(original.run(feed), outputs)
        except Mismatch:
            raise CannotRun("it is random, as two runs on one input differ") from None
    return trials


def _best(original: Session, feeds: Iterable[Feed], errors: list[CannotRun]) -> _Trial | None:
    """Of inputs of one size, the first that runs without NaN, which would hide differences."""
    fallback = None
    for trial in _accepted(original, feeds, errors):
        census = Comparison(0)
        census.add(trial.outputs, trial.outputs)
        if not census.nans:
            return trial
        fallback = fallback or trial
    return fallback


def _accepted(session: Session, feeds: Iterable[Feed], errors: list[CannotRun]) -> Iterator[_Trial]:
    for feed in feeds:
        try:
            yield _Trial(feed, session.run(feed))
        except CannotRun as error:
            errors.append(error)


def _shapes(value: Any) -> object:
    if isinstance(value, dict | list):
        return tuple(map(_shapes, value.values() if isinstance(value, dict) else value))
    return value.shape
