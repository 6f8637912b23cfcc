"""Whatever is pinned, the output imports, or else TensorFlow refuses those shapes too."""

from contextlib import suppress
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorflow_differential.runs import assert_same, count_barriers, fold, run, tf

from gekernel_core import FoldError

v1, raw = tf.compat.v1, tf.raw_ops
FEWER = settings(max_examples=settings().max_examples // 2)
WINDOW = {"strides": [1, 1, 1, 1], "padding": "VALID"}

# The usual rank of each operand, and the op. `n` is a small integer of either sign.
OPS = {
    "AddN": ((2, 2), lambda n, a, b: raw.AddN(inputs=[a, b])),
    "ArgMax": ((2,), lambda n, a: raw.ArgMax(input=a, dimension=n)),
    "BatchMatMul": ((3, 3), lambda n, a, b: raw.BatchMatMul(x=a, y=b, adj_x=n > 0)),
    "BatchMatMulV2": ((3, 2), lambda n, a, b: raw.BatchMatMulV2(x=a, y=b, adj_y=n > 0)),
    "BiasAdd": ((2, 1), lambda n, a, b: raw.BiasAdd(value=a, bias=b)),
    "ConcatV2": ((2, 2), lambda n, a, b: raw.ConcatV2(values=[a, b], axis=n)),
    "Conv2D": ((4, 4), lambda n, a, b: raw.Conv2D(input=a, filter=b, **WINDOW)),
    "Depthwise": ((4, 4), lambda n, a, b: raw.DepthwiseConv2dNative(input=a, filter=b, **WINDOW)),
    "EnsureShape": ((2,), lambda n, a: raw.EnsureShape(input=a, shape=[None, 2])),
    "ExpandDims": ((1,), lambda n, a: raw.ExpandDims(input=a, axis=n)),
    "FusedBatchNorm": (
        (4, 1, 1),
        lambda n, a, b, c: raw.FusedBatchNormV3(
            x=a, scale=b, offset=b, mean=c, variance=c, is_training=n > 0
        )[0],
    ),
    "GatherV2": ((2,), lambda n, a: raw.GatherV2(params=a, indices=[0], axis=n)),
    "MatMul": ((2, 2), lambda n, a, b: raw.MatMul(a=a, b=b, transpose_a=n > 0)),
    "MaxPool": ((4,), lambda n, a: raw.MaxPool(input=a, ksize=[1, 3, 2, 1], **WINDOW)),
    "Mul": ((2, 1), lambda n, a, b: a * b),
    "Pack": ((1, 1), lambda n, a, b: raw.Pack(values=[a, b], axis=n)),
    "Pad": ((2,), lambda n, a: raw.Pad(input=a, paddings=[[1, 0], [0, 1]])),
    "ReluGrad": ((2, 2), lambda n, a, b: raw.ReluGrad(gradients=a, features=b)),
    "Reshape": ((2,), lambda n, a: raw.Reshape(tensor=a, shape=[max(n, -1), 2])),
    "Resize": ((4,), lambda n, a: raw.ResizeBilinear(images=a, size=[2, 2])),
    "Slice": ((2,), lambda n, a: raw.Slice(input=a, begin=[0, 1], size=[max(n, -1), 1])),
    "Softmax": ((1,), lambda n, a: raw.Softmax(logits=a)),
    "Split": ((2,), lambda n, a: raw.Split(axis=n, value=a, num_split=2)[0]),
    "Squeeze": ((2,), lambda n, a: raw.Squeeze(input=a, axis=[n])),
    "StridedSlice": ((2,), lambda n, a: a[1:, n]),
    "StridedSlice with an ellipsis": ((2,), lambda n, a: a[None, ..., n]),
    "Sum": ((2,), lambda n, a: raw.Sum(input=a, axis=[n])),
    "Tile": ((2,), lambda n, a: raw.Tile(input=a, multiples=[1, 2])),
    "TopKV2": ((2,), lambda n, a: raw.TopKV2(input=a, k=2)[0]),
    "Transpose": ((2,), lambda n, a: raw.Transpose(x=a, perm=[1, 0])),
    "Unpack": ((2,), lambda n, a: raw.Unpack(value=a, num=2, axis=n)[0]),
}


def build(op, n, shapes, *, in_branch):
    with tf.Graph().as_default() as graph:
        inputs = [v1.placeholder(tf.float32, shape, f"x{at}") for at, shape in enumerate(shapes)]
        if in_branch:
            flag = v1.placeholder(tf.bool, [], "flag")
            inputs = [raw.Switch(data=x, pred=flag)[1] for x in inputs]
        tf.identity(OPS[op][1](n, *inputs), "y")
    return graph.as_graph_def()


def draw(op, seed):
    random = Random(seed)
    # Further batch dims of a convolution are not understood.
    offsets = [0] * 8 + [-1] + [1] * (op != "Conv2D")
    ranks = [rank + random.choice(offsets) for rank in OPS[op][0]]
    return random.randint(-3, 3), [
        random.choices([0, 1, 2, 3, 4], [1, 4, 12, 2, 3], k=r) for r in ranks
    ]


def feeds(shapes):
    return {f"x{at}:0": np.ones(shape) for at, shape in enumerate(shapes)}


def pinned(op, n, shapes, registry, *, in_branch):
    original = build(op, n, [None] * len(shapes), in_branch=in_branch)
    pins = {f"x{at}": shape for at, shape in enumerate(shapes)}
    return fold(original, registry, outputs=["y"], input_shapes=pins)


def imports(graph_def):
    try:
        with tf.Graph().as_default():
            tf.import_graph_def(graph_def)
    except ValueError:
        return False
    return True


@pytest.mark.parametrize("op", OPS)
@FEWER
@given(seed=st.integers(0, 2**32))
def test_a_branch_imports_whatever_is_pinned(registry, op, seed):
    assert imports(pinned(op, *draw(op, seed), registry, in_branch=True))


@pytest.mark.parametrize("op", sorted(OPS.keys() - {"TopKV2"}))
def test_a_branch_that_fits_its_pins_has_no_barrier(registry, op):
    compared = 0
    for seed in range(400):
        n, shapes = draw(op, seed)
        if compared < 3 and all(map(all, shapes)) and list(map(len, shapes)) == [*OPS[op][0]]:
            with suppress(ValueError):
                build(op, n, shapes, in_branch=True)
                assert not count_barriers(pinned(op, n, shapes, registry, in_branch=True))
                compared += 1
    assert compared == 3


@pytest.mark.parametrize("op", sorted(OPS.keys() - {"TopKV2"}))
@FEWER
@given(seed=st.integers(0, 2**32))
def test_pins_are_refused_just_if_tensorflow_refuses_them(registry, op, seed):
    n, shapes = draw(op, seed)
    try:
        assert imports(pinned(op, n, shapes, registry, in_branch=False))
    except FoldError:
        with pytest.raises((ValueError, tf.errors.InvalidArgumentError)):
            run(build(op, n, shapes, in_branch=False), "y:0", feeds(shapes))


@pytest.mark.parametrize(
    "op",
    [
        lambda x, ones: raw.ConcatV2(values=[x, x], axis=ones(1)),
        lambda x, ones: raw.GatherV2(params=x, indices=[0], axis=ones(1)),
        lambda x, ones: raw.Pad(input=x, paddings=ones(1, 4)),
        lambda x, ones: raw.StridedSlice(input=x, begin=ones(1, 1), end=[2], strides=[1]),
        lambda x, ones: raw.Sum(input=x, axis=ones(1, 1)),
    ],
)
def test_a_branch_imports_although_an_index_has_the_wrong_shape(registry, op):
    with tf.Graph().as_default() as graph:
        x, flag = v1.placeholder(tf.float32, [None, 2], "x"), v1.placeholder(tf.bool, [], "flag")
        rank = raw.Rank(input=v1.placeholder(tf.float32, None, "loose"))

        def ones(*shape):
            return tf.fill(tf.constant(shape)[: rank * len(shape)], 1)

        tf.identity(op(raw.Switch(data=x, pred=flag)[1], ones), "y")
    assert imports(fold(graph.as_graph_def(), registry, input_shapes={"loose": [1]}))


@pytest.mark.parametrize("is_inside", [False, True])
def test_a_call_is_not_shown_a_pin_that_the_importer_refuses(registry, is_inside):
    def pool(x):
        return OPS["MaxPool"][1](0, x)

    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, None, "x0")
        called = tf.function(pool if is_inside else lambda x: -x, autograph=False)(x)
        tf.identity(called if is_inside else pool(called), "y")
    folded = fold(graph.as_graph_def(), registry, input_shapes={"x0": [1, 2, 4, 1]})
    assert run(folded, "y:0", feeds([[1, 2, 4, 1]])).shape == (1, 0, 3, 1)


def test_a_pin_may_give_an_empty_result(registry):
    """The importer refuses a window that is larger than the image, but the kernel does not."""
    shapes = [[1, 2, 4, 1]]
    folded = pinned("MaxPool", 0, shapes, registry, in_branch=False)
    assert run(folded, "y:0", feeds(shapes)).shape == (1, 0, 3, 1)
    with pytest.raises(FoldError, match="can never be computed"):
        pinned("MaxPool", 0, [[1, 1, 4, 1]], registry, in_branch=False)


def test_a_pin_does_not_fix_the_shape_of_a_node_that_is_fed(registry):
    with tf.Graph().as_default() as graph:
        tf.negative(tf.nn.relu(v1.placeholder(tf.float32, [None, 6], "x"), "fed"), "y")
    folded = fold(graph.as_graph_def(), registry, inputs=["fed"], input_shapes={"x": [2, 6]})
    assert_same([run(folded, "y:0", {"fed:0": np.ones((5, 6))})], [-np.ones((5, 6), np.float32)])
