"""The shared shape rules agree with numpy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from gekernel_core import Dim, NotChanged
from gekernel_core.folding import shapes

BOUND = st.none() | st.integers(-8, 8) | st.sampled_from([-(2**63), 2**63 - 1])
STEP = st.integers(-3, 3).filter(bool)


@given(st.integers(0, 6), BOUND, BOUND, STEP)
def test_slice_length(size, start, stop, step):
    expected = len(range(size)[start:stop:step])
    assert shapes.slice_length(size, start, stop, step) == expected
    low, high = Dim.bounds(shapes.slice_length(Dim.size(), start, stop, step))
    assert low <= expected <= high


@given(st.integers(-9, 9), st.integers(-9, 9), STEP)
def test_range_length(start, limit, step):
    assert shapes.range_length(start, limit, step) == len(range(start, limit, step))


@given(arrays.mutually_broadcastable_shapes(num_shapes=3, min_side=0))
def test_broadcast(drawn):
    assert shapes.broadcast(*drawn.input_shapes) == drawn.result_shape


@given(arrays.mutually_broadcastable_shapes(signature=np.matmul.signature))
def test_matmul(drawn):
    assert shapes.matmul(*drawn.input_shapes) == drawn.result_shape


def test_a_symbol_gives_way_only_to_a_dim_that_is_not_1():
    n, m = Dim.size(), Dim.size()
    assert shapes.broadcast((n, 1, n), (3, n, n)) == (3, n, n)
    assert shapes.broadcast((n,), (m,))[0] not in (n, m)


def test_a_whole_slice_keeps_its_symbol():
    n = Dim.size()
    assert shapes.slice_length(n, 0, 2**63 - 1, 1) == n
    assert shapes.slice_length(n, 0, n, 1) == n
    assert shapes.slice_length(n, 0, 512, 1) != n


def test_squeezing_every_1_declines_beside_a_symbol():
    with pytest.raises(NotChanged, match="rank"):
        shapes.squeezed((1, Dim.size()), None)
