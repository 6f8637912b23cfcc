"""Corners in which a shape must fold, and corners in which it must not."""

from functools import partial

import numpy as np
import pytest

from support.folded import ramp

THREE = np.ones((1, 1, 3), np.float32)


def floats(*values):
    return np.array(values, np.float32)


def shape_of(fold, size, node, opset=21, **weights):
    """What the Shape of a node on a row of this size folds to, or `None`."""
    text = f"g (float[1,1,{size}] x) => (int64[3] shape) {{ y = {node} shape = Shape(y) }}"
    result = fold(text, opset, **weights).agrees({"x": ramp(1, 1, size)})
    return None if "Shape" in result.ops else result.constant("shape").tolist()[2]


@pytest.mark.parametrize(
    ("size", "attributes", "length"),
    [
        (7, "kernel_shape=[3], strides=[2]", 3),
        (8, "kernel_shape=[3], strides=[2], ceil_mode=1", 4),
        (7, "kernel_shape=[3], strides=[2], pads=[1,1]", 4),
        (7, "kernel_shape=[2], dilations=[3]", 4),
        (7, 'kernel_shape=[3], strides=[2], auto_pad="SAME_UPPER"', 4),
        (4, "kernel_shape=[1], strides=[2], ceil_mode=1", 2),
        (8, 'kernel_shape=[3], strides=[2], ceil_mode=1, auto_pad="VALID"', None),
        (7, 'kernel_shape=[2], dilations=[2], auto_pad="SAME_UPPER"', None),
        (2, "kernel_shape=[3], strides=[2]", None),
    ],
)
def test_pooling(fold, size, attributes, length):
    assert shape_of(fold, size, f"MaxPool<{attributes}>(x)") == length


@pytest.mark.parametrize(
    ("attributes", "length"),
    [
        ("strides=[2]", 11),
        ("strides=[2], pads=[1,1], output_padding=[1]", 10),
        ('strides=[2], auto_pad="SAME_UPPER"', 10),
        ("strides=[2], output_shape=[10]", 10),
        ('strides=[2], auto_pad="SAME_UPPER", output_padding=[1]', None),
        ('strides=[5], auto_pad="SAME_LOWER"', None),
    ],
)
def test_transposed_convolution(fold, attributes, length):
    assert shape_of(fold, 5, f"ConvTranspose<{attributes}>(x, w)", w=THREE) == length


@pytest.mark.parametrize(
    ("size", "scale", "length"), [(5, 2, 10), (5, 0.5, 2), (7, 0.7, 4), (10, 0.7, None)]
)
def test_resize_by_a_scale(fold, size, scale, length):
    assert shape_of(fold, size, "Resize(x, , s)", s=floats(1, 1, scale)) == length


def test_upsample_by_a_scale_that_float32_rounds_up(fold):
    assert shape_of(fold, 10, "Upsample(x, s)", 9, s=floats(1, 1, 1.3)) is None


def dim_of(fold, inputs, nodes, axis, *feeds, opset=21, **weights):
    """What one dim of `y` folds to, or `None`. The model agrees on the shapes in `feeds`."""
    text = f"g ({inputs}) => (int64 dim) {{ {nodes} shape = Shape(y) dim = Gather(shape, axis) }}"
    result = fold(text, opset, axis=np.array(axis), **weights)
    result.agrees(*({k: ramp(*v) if type(v) is tuple else v for k, v in f.items()} for f in feeds))
    return None if result.ops else result.constant("dim").item()


def test_resize_to_sizes_that_are_partly_known(fold):
    nodes = "b = Shape<end=2>(x) s = Concat<axis=0>(b, six) y = Resize(x, , , s)"
    assert dim_of(fold, "float[n,1,w] x", nodes, 2, {"x": (2, 1, 3)}, six=np.array([6])) == 6


def test_resize_that_keeps_the_aspect_ratio_of_an_unknown_dim(fold):
    nodes = 'y = Resize<axes=[1,2], keep_aspect_ratio_policy="not_larger">(x, , , s)'
    assert dim_of(fold, "float[1,h,4] x", nodes, 2, {"x": (1, 8, 4)}, s=np.array([4, 4])) is None


def test_dft_of_a_length_that_is_an_input(fold):
    feed = {"x": (1, 4, 1), "n": np.array(6)}
    assert dim_of(fold, "float[1,4,1] x, int64 n", "y = DFT(x, n)", 1, feed, opset=17) is None


def test_prelu_whose_slope_broadcasts_its_input(fold):
    assert dim_of(fold, "float[n] x", "y = PRelu(x, s)", 0, {"x": (1,)}, s=floats(1, 2, 3)) == 3


def test_einsum_whose_first_use_of_a_label_broadcasts(fold):
    nodes = 'y = Einsum<equation="i,i->i">(x, w)'
    assert dim_of(fold, "float[1] x, float[n] w", nodes, 0, {"x": (1,), "w": (3,)}) is None


def test_squeeze_without_axes_of_an_unknown_dim(fold):
    feeds = {"x": (1, 3)}, {"x": (2, 3)}
    assert dim_of(fold, "float[n,3] x", "y = Squeeze(x)", -1, *feeds) is None


def test_split_of_an_unknown_dim_keeps_the_others(fold):
    nodes = "z, y = Split<num_outputs=2>(x)"
    assert dim_of(fold, "float[n,3] x", nodes, 1, {"x": (5, 3)}, {"x": (2, 3)}) == 3


JOIN = "y = Concat<axis=1>(past, x)"


def test_concat_takes_no_dim_from_a_part_that_may_be_empty(fold):
    feeds = {"past": (1, 0), "x": (3, 2)}, {"past": (1, 2), "x": (1, 2)}
    assert dim_of(fold, "float[1,p] past, float[b,s] x", JOIN, 0, *feeds) is None
    assert dim_of(fold, "float[b,s] x", JOIN, 0, {"x": (3, 2)}, past=ramp(1, 0)) is None


def test_concat_takes_its_dims_from_a_part_that_is_never_empty(fold):
    feed = {"past": (1, 0), "x": (3, 2)}
    assert dim_of(fold, "float[b,p] past, float[3,2] x", JOIN, 0, feed) == 3


def test_concat_takes_its_dims_from_a_first_part_that_is_empty_only_with_the_rest(fold):
    feeds = {"past": (2, 1, 8), "x": (2, 0, 5)}, {"past": (0, 1, 8), "x": (0, 2, 5)}
    ports = "float[b,1,8] past, float[b,s,d] x"
    assert dim_of(partial(fold, options={"trust_shapes": True}), ports, JOIN, 2, *feeds) == 8


def test_concat_keeps_the_dims_that_a_cache_shares_with_its_update(fold):
    feed = {"past": (2, 0, 8), "x": (2, 1, 8)}
    assert dim_of(fold, "float[b,p,8] past, float[b,s,8] x", JOIN, 2, feed) == 8


def loop(step):
    return f"""y = Loop(n, , x) <body = body (int64 i, bool go, float[?,?] v)
        => (bool on, float[?,?] w) {{ on = Identity(go) {step} }}>"""


@pytest.mark.parametrize(
    ("step", "rows"),
    [
        ("w = Neg(v)", 2),
        ("w = Concat<axis=0>(v, x)", None),
        ("w = Transpose(v)", None),
        ("w = ReduceMax(v)", None),
    ],
)
def test_value_carried_through_a_loop(fold, step, rows):
    feeds = ({"x": (2, 3), "n": np.array(n)} for n in range(3))
    assert dim_of(fold, "float[2,3] x, int64 n", loop(step), 0, *feeds) == rows


def test_carried_value_that_changes_only_after_another_has(fold):
    nodes = """y, z = Loop(n, , x, x) <body = body (int64 i, bool go, float[?] a, float[?] b)
        => (bool on, float[?] c, float[?] d)
        { on = Identity(go) c = Neg(b) d = Concat<axis=0>(b, b) }>"""
    feeds = ({"x": (2,), "n": np.array(n)} for n in range(4))
    assert dim_of(fold, "float[2] x, int64 n", nodes, 0, *feeds) is None


def test_state_of_a_scan(fold):
    nodes = """y, all = Scan(s, x) <num_scan_inputs=1, scan_input_axes=[1], body = body
        (float[?] a, float[?] b) => (float[?] c, float[?] d) { c = Add(a, b) d = Neg(c) }>"""
    assert dim_of(fold, "float[2] s, float[2,t] x", nodes, 0, {"s": (2,), "x": (2, 5)}) == 2


@pytest.mark.parametrize(("axis", "size"), [(0, None), (1, 3)])
def test_branches_of_an_if(fold, axis, size):
    nodes = """y = If(c) <then_branch = a () => (float[?,?] p) { p = Neg(x) },
        else_branch = b () => (float[?,?] q) { q = Concat<axis=0>(x, x) }>"""
    feeds = ({"x": (2, 3), "c": np.array(c)} for c in (True, False))
    assert dim_of(fold, "float[2,3] x, bool c", nodes, axis, *feeds) == size
