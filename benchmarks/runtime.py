"""Runs a model and its fold: python -m benchmarks.runtime COMMAND ORIGINAL FOLDED [ROUNDS]

The inputs are those of the `.npz` file beside the original.
"""

import json
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from timeit import timeit

import numpy as np
import onnxruntime

_RUNS_PER_ROUND = 20


def agree(original: str, folded: str) -> bool:
    feeds = feeds_of(original)
    return are_close(*(session(path).run(None, feeds) for path in (folded, original)))


def are_close(got: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> bool:
    """Whether outputs agree, within what a fusion may change."""
    return all(
        new.shape == old.shape and np.allclose(new, old, *[_tolerance(old)] * 2, equal_nan=True)
        for new, old in zip(got, expected, strict=True)
    )


def times(original: str, folded: str, rounds: str) -> list[list[float]]:
    """The seconds to load each model, and to run each."""
    paths, feeds = (original, folded), feeds_of(original)
    loads = _medians([partial(session, path) for path in paths], int(rounds))
    runs = [partial(session(path).run, None, feeds) for path in paths]
    return [loads, _medians(runs, _RUNS_PER_ROUND * int(rounds))]


def _medians(jobs: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """The jobs take turns, after a warm-up."""
    turns = [[timeit(job, number=1) for job in jobs] for _ in range(rounds + 1)]
    return [median(each) for each in zip(*turns[1:], strict=True)]


def session(path: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # The idle threads of one session would spin while the other runs.
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def feeds_of(model: str) -> dict[str, np.ndarray]:
    return dict(np.load(Path(model).with_suffix(".npz")))


def _tolerance(output: np.ndarray) -> float:
    return 1e-2 if output.dtype == np.float16 else 1e-3


if __name__ == "__main__":
    command, *arguments = sys.argv[1:]
    print(json.dumps(globals()[command](*arguments)))
