"""A cast on which runtimes disagree does not stop a fold, if a Where discards those elements."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx_frontend.bitwise import fold_and_compare

from support.floors import assert_floor

# T5's buckets: a small distance is its own, and larger ones share theirs by a logarithm.
BUCKETS = """f = Cast<to = 1>(distance) l = Log(f) m = Mul(l, scale) i = Cast<to = 7>(m)
    a = Add(i, near) far = Min(a, most) small = Less(distance, near) large = Not(small)"""


def run(registry, rows, columns, near, choice, **options):
    distance = abs(np.arange(rows)[:, None] - np.arange(columns))
    constants = {"distance": distance, "scale": np.float32(2.5), "near": near, "most": 15}
    nodes = [BUCKETS, f"bucket = Where({choice}) y = Add(x, bucket)"]
    feeds = [{"x": np.array([3])}]
    return fold_and_compare(registry, ["int64[1] x"], nodes, feeds, constants, **options)


def test_buckets_fold_unless_the_logarithm_of_zero_is_chosen(registry):
    seen = Counter()

    @given(st.integers(0, 9), st.integers(0, 9), st.integers(0, 3), st.booleans())
    def check(rows, columns, near, is_swapped):
        choice = "large, far, distance" if is_swapped else "small, distance, far"
        left, compared = run(registry, rows, columns, near, choice)
        is_chosen = near == 0 and rows * columns > 0
        assert left["Cast"] == is_chosen and (is_chosen or set(left) <= {"Add"})
        seen.update(drawn=1, compared=compared, folded=not is_chosen)

    check()
    assert seen["compared"] == seen["drawn"]
    assert_floor(seen["folded"], seen["drawn"], 0.4)


@pytest.mark.parametrize("length", [100, 300])
def test_buckets_fold_at_any_length(registry, length):
    assert run(registry, length, length, 8, "small, distance, far") == ({"Add": 1}, 1)
