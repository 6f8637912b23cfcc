import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from kernels.kernel_calls import ints

from gekernel_core import TensorDesc

SHAPES = st.lists(st.sampled_from([1, 1, 0, 2, 3]), max_size=4)


@given(SHAPES, SHAPES)
def test_broadcast_args_match_numpy(kernel, first, second):
    broadcast, operands = kernel("BroadcastArgs"), (ints(*first), ints(*second))
    try:
        wanted = np.broadcast_shapes(first, second)
    except ValueError:
        assert broadcast.rejects(*operands)
        assert kernel("BroadcastGradientArgs").rejects(*operands)
    else:
        assert tuple(broadcast(*operands)) == wanted


@given(mutually_broadcastable_shapes(num_shapes=2, max_dims=4))
def test_summing_over_the_gradient_axes_undoes_the_broadcast(kernel, shapes):
    result = kernel("BroadcastGradientArgs").result(
        *(ints(*shape) for shape in shapes.input_shapes)
    )
    for shape, axes in zip(shapes.input_shapes, result.unwrap(), strict=True):
        summed = np.ones(shapes.result_shape).sum(tuple(axes.array))
        assert summed.shape == tuple(dim for dim in shape if dim != 1)
        assert axes.array.tolist() == sorted(axes.array)


def test_dtypes(kernel):
    broadcast = kernel("BroadcastArgs")
    assert broadcast(np.int32([2]), ints(1)).dtype == np.int32
    assert broadcast(np.int32([2]), ints(1), outputs=[TensorDesc("int64")]).dtype == np.int64
    assert broadcast.rejects(np.int32([1]), ints(2**31))
    assert broadcast.rejects(ints(1), ints(1), outputs=[TensorDesc("float32")])
    assert broadcast.rejects(np.int16([1]), ints(1))


def test_malformed_shapes(kernel):
    gradient = kernel("BroadcastGradientArgs")
    assert gradient.rejects(ints(-1), ints(1))
    assert gradient.rejects(np.int64([[1]]), ints(1))
    assert gradient.declines(ints(1))
    assert gradient.declines(ints(1), ints(1), outputs=[TensorDesc("int64")])
