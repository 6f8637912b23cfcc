"""`assume_finite`."""

import numpy as np
import pytest

from gekernel_core import FoldError
from support.folded import noise, parse

GUARDED = "g (float[n, 4] x) => (float[m, 4] y) <float zero = {0}> { p = Softmax(x) %s }"


@pytest.mark.parametrize(
    "guard",
    [
        "c = IsNaN(p)  y = Where(c, zero, p)",
        "c = IsNaN(p)  d = Not(c)  y = Where(d, p, zero)",
        "c = Equal(p, p)  y = Where(c, p, zero)",
        "c = Equal(p, p)  d = Not(c)  y = Where(d, zero, p)",
        "c = IsNaN(p)  s = Shape(p)  zeros = ConstantOfShape(s)  y = Where(c, zeros, p)",
    ],
)
def test_a_guard_goes_only_on_request(fold, guard):
    plain = fold(GUARDED % guard)
    assert "Where" in plain.ops
    assert any(note.startswith("--assume-finite would remove") for note in plain.report.notes)
    masked = np.array([[0, 1, -np.inf, -np.inf]], np.float32)
    folded = fold(GUARDED % guard, assume_finite=True).agrees({"x": noise(3, 4)}, {"x": masked})
    assert folded.ops == {"Softmax": 1}


@pytest.mark.parametrize(
    "other",
    [
        "c = IsNaN(p)  y = Where(c, rows, p)",
        "c = IsNaN(p)  y = Where(c, p, zero)",
        "c = Equal(p, x)  y = Where(c, p, zero)",
        "c = IsInf(x)  y = Where(c, zero, x)",
    ],
)
def test_a_where_that_does_more_stays(fold, other):
    folded = fold(parse(GUARDED % other, rows=noise(3, 4)), assume_finite=True)
    assert "Where" in folded.agrees({"x": np.array([[0, 1, 2, -np.inf]], np.float32)}).ops


def test_a_check_on_a_fully_masked_row_blames_the_assumption(fold):
    feeds = {"x": np.full((1, 4), -np.inf, np.float32)}
    with pytest.raises(FoldError, match="leave out --assume-finite"):
        fold(GUARDED % "c = IsNaN(p)  y = Where(c, zero, p)", assume_finite=True, feeds=feeds)
