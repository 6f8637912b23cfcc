import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gekernel_core import TensorDesc


@pytest.fixture(scope="module")
def arange(kernel):
    return kernel("Range")


@given(st.sampled_from([np.int16, np.int32, np.int64]), st.integers(1, 20), st.data())
def test_integers_match_python(arange, dtype, parts, data):
    info = np.iinfo(dtype)
    ends = st.integers(info.min, info.max) | st.sampled_from([info.min, info.max])
    start, limit = data.draw(ends), data.draw(ends)
    delta = min(max(abs(limit - start) // parts, 1), info.max) * (1 if limit >= start else -1)
    y = arange(dtype(start), dtype(limit), dtype(delta))
    assert (y.dtype, y.tolist()) == (dtype, list(range(start, limit, delta)))


@given(
    st.sampled_from([np.float16, ml_dtypes.bfloat16, np.float32, np.float64]),
    st.integers(-200, 200),
    st.integers(-200, 200),
    st.floats(0.1, 9),
)
def test_floats_match_a_scalar_loop(arange, dtype, first, end, step):
    start, limit, delta = dtype(first / 10), dtype(end / 10), dtype(step if end > first else -step)
    wanted = [start + dtype(i) * delta for i in range(math.ceil(float((limit - start) / delta)))]
    y = arange(start, limit, delta)
    assert (y.dtype, y.tolist()) == (dtype, list(map(float, wanted)))


def test_floats_do_not_drift(arange):
    assert arange(*np.float32([0, 10000, 0.1]))[-1] == np.float32(9999.9)


def test_more_elements_than_the_dtype_counts(arange):
    assert arange(*np.int16([-32768, 32767, 1])).tolist() == list(range(-32768, 32767))


@pytest.mark.parametrize("values", [(0, 5, 0), (2, 2, 0), (0, 5, -1), (5, 0, 1), (0, np.inf, 1)])
def test_malformed(arange, values):
    assert arange.rejects(*np.array(values))


def test_declines(arange):
    assert "limit" in arange.result(np.int32(0), np.int32([1]), np.int32(1)).reason
    assert "over the limit" in arange.result(*np.int64([0, 2**62, 1])).reason
    assert arange.declines(*np.float64([0, 1e300, 1]))
    assert arange.declines(*np.float16([-60000, 60000, 1000]))
    assert arange.declines(*np.int8([0, 3, 1]))
    assert arange.declines(*np.int32([0, 3]))
    assert arange.declines(np.int32(0), np.int64(3), np.int32(1))


def test_infers_a_vector_from_an_unknown_limit(arange):
    unknown = TensorDesc("int64", ())
    assert arange.inferred(np.int64(0), unknown, np.int64(1)) == [TensorDesc("int64", (None,))]


def test_a_stale_output_description_is_overwritten(arange):
    y = arange(*np.int32([5, 1, -2]), outputs=[TensorDesc("float32", ())])
    np.testing.assert_array_equal(y, np.int32([5, 3]), strict=True)
