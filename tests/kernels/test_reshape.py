import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernels.kernel_calls import MOVED_DTYPES, ints, numbered

from gekernel_core import Format, TensorDesc


@pytest.fixture(scope="module")
def reshape(kernel):
    return kernel("Reshape")


@given(st.lists(st.integers(1, 4), max_size=4), st.sampled_from(MOVED_DTYPES), st.data())
def test_reshape_keeps_row_major_order(reshape, shape, dtype, data):
    x = numbered(shape, dtype).T
    target = data.draw(st.permutations([*shape, 1]))
    hidden = data.draw(st.integers(0, len(target)))
    y = reshape(x, ints(*(-1 if axis == hidden else dim for axis, dim in enumerate(target))))
    assert (y.dtype, list(y.shape)) == (x.dtype, target)
    assert [y[i] for i in np.ndindex(y.shape)] == [x[i] for i in np.ndindex(x.shape)]


@pytest.mark.parametrize(
    ("source", "shape", "wanted"),
    [
        ([1, 1], [], ()),
        ([0, 3], [0, -1], (0, 3)),
        ([0, 3], [-1, 2], (0, 2)),
        ([], [-1], (1,)),
        ([1, 0], [3, -1, 0], (3, 0, 0)),
    ],
)
def test_scalars_and_empty_tensors(reshape, source, shape, wanted):
    assert reshape(numbered(source), ints(*shape)).shape == wanted


@pytest.mark.parametrize("shape", [[4], [-1, -1], [-1, 4], [-2, -3], [0, 3], [0, -1], []])
def test_a_shape_that_does_not_fit_is_malformed(reshape, shape):
    assert reshape.rejects(numbered([2, 3]), ints(*shape))


def test_a_shape_beyond_numpy_declines(reshape):
    assert reshape.declines(numbered([1]), ints(*[1] * 70))
    assert reshape.declines(numbered([0]), ints(0, 2**62, 2**62))


def test_a_fully_known_output_description_wins(reshape):
    x = numbered([2, 3])
    y = reshape(x, ints(6), outputs=[TensorDesc("int32", (3, 2))])
    assert y.shape == (3, 2)
    assert np.shares_memory(x, y)
    assert reshape(x, ints(6, 1), outputs=[TensorDesc("int32", (None, 1))]).shape == (6, 1)
    assert reshape.declines(x, ints(6), outputs=[TensorDesc("float32", (6,))])


def test_bypass(reshape, kernel):
    x = TensorDesc("float32", (None, 3))
    assert reshape.bypasses(x, ints(-1, 3))
    assert reshape.bypasses(TensorDesc("float32", ()), ints())
    assert not reshape.bypasses(x, TensorDesc("int64", (2,)))
    assert kernel("Squeeze").bypasses(x)
    for packed in (Format.NC1HWC0, Format.FRACTAL_Z):
        assert not reshape.bypasses(TensorDesc("float32", None, packed), ints(-1))
        assert not kernel("Squeeze").bypasses(TensorDesc("float32", None, packed))


@given(st.lists(st.integers(0, 3), max_size=3), st.integers(1, 3), st.data())
def test_dims_of_one_match_numpy(kernel, shape, count, data):
    x, rank = numbered(shape), len(shape) + count
    axes = data.draw(st.permutations(range(rank)))[:count]
    axes = [axis - rank * data.draw(st.booleans()) for axis in axes]
    wide = kernel("Unsqueeze")(x, axes=axes)
    assert wide.shape == np.expand_dims(x, axes).shape
    assert kernel("Squeeze")(wide, axis=axes).shape == x.shape
    assert kernel("Squeeze")(wide).shape == wide.squeeze().shape
    axis = data.draw(st.integers(-x.ndim - 1, x.ndim))
    assert kernel("ExpandDims")(x, np.int32(axis)).shape == np.expand_dims(x, axis).shape


def test_bad_axes_decline(kernel):
    x = numbered([2, 1])
    assert kernel("Squeeze").declines(x, axis=[0])
    assert kernel("Squeeze").declines(x, axis=[2])
    assert kernel("Unsqueeze").declines(x, axes=[0, -4])
    assert kernel("ExpandDims").declines(x, np.int32(3))


def test_inference_with_unknown_dims(reshape, kernel):
    x = TensorDesc("float32", (None, 1, 3))
    assert reshape.shapes(x, ints(-1, 3)) == [(None, 3)]
    assert kernel("Unsqueeze").shapes(x, axes=[-1]) == [(None, 1, 3, 1)]
    assert kernel("Squeeze").shapes(x, axis=[0]) == [(1, 3)]
    assert kernel("Squeeze").inferred(x) == []
