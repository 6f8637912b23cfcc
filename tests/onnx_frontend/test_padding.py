"""A Pad goes into the convolution or the pooling after it, where the meaning is the same."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx_frontend.rewriting import ops_left

from support.folded import noise

DTYPES = st.sampled_from([np.float32, np.float16])


def numbers(random, count, low, high):
    return [random.randint(low, high) for _ in range(count)]


def pad_text(random, opset, added, fill, dtype):
    """A Pad of the spatial axes of `x`, in one of the ways to write it, and its constants."""
    rank = len(added) // 2
    pads = [0, 0, *added[:rank], 0, 0, *added[rank:]]
    if opset < 11:
        return f"p = Pad<pads = {pads}, value = {fill}>(x)", {}
    value = "value" if fill or random.random() < 0.5 else '""'
    constants = {"pads": pads, "value": dtype(fill)}
    if opset >= 18 and random.random() < 0.5:
        constants |= {"pads": added, "axes": list(range(-rank, 0))}
        return f"p = Pad(x, pads, {value}, axes)", constants
    return f"p = Pad(x, pads, {value})", constants


@given(st.randoms(use_true_random=True), DTYPES, st.sampled_from([10, 13, 19]))
def test_a_zero_pad_goes_into_a_convolution(registry, random, dtype, opset):
    rank, group = random.randint(1, 3), random.randint(1, 3)
    kernel, dilations = numbers(random, rank, 1, 3), numbers(random, rank, 1, 2)
    added = [*numbers(random, 2 * rank - 1, 0, 4), 1]
    auto_pad = random.choice(["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
    is_same = auto_pad.startswith("SAME")
    attrs = f'auto_pad = "{auto_pad}", group = {group}, strides = {numbers(random, rank, 1, 3)}'
    attrs += "" if is_same else f", dilations = {dilations}"
    if auto_pad == "NOTSET" and random.random() < 0.6:
        attrs += f", pads = {numbers(random, 2 * rank, 0, 2)}"
    pad, constants = pad_text(random, opset, added, 0.0, dtype)
    depth = random.randint(1, 2)
    constants["w"] = noise(group * random.randint(1, 2), depth, *kernel, dtype=dtype)
    constants["b"] = noise(len(constants["w"]), dtype=dtype)
    # The least size at which a window fits, which is often 0.
    least = max((kernel[0] - 1) * dilations[0] + 1 - added[0] - added[rank], 0)
    left = ops_left(
        registry,
        {"x": ["N", group * depth, "H", *[5] * (rank - 1)]},
        f"{pad} y = Conv<{attrs}>(p, {random.choice(['w', 'w, b'])})",
        sizes=[{"N": 2, "H": 6}, {"N": 0, "H": 5}, {"N": 1, "H": least}],
        opset=opset,
        constants=constants,
        dtype=dtype,
    )
    assert left["Pad"] == is_same


@given(st.randoms(use_true_random=True), DTYPES, st.sampled_from(["Average", "Lp", "Max"]))
def test_a_pad_goes_into_a_pooling_that_would_fill_in_the_same(registry, random, dtype, kind):
    rank = random.randint(1, 3)
    kernel, added = numbers(random, rank, 2, 4), [*numbers(random, 2 * rank - 1, 0, 1), 1]
    own = numbers(random, 2 * rank, 0, random.randint(0, 1))
    counts, dilations = random.randint(0, 1), numbers(random, rank, 1, random.randint(1, 2))
    attrs = f"kernel_shape = {kernel}, pads = {own}, dilations = {dilations}"
    attrs += f", strides = {numbers(random, rank, 1, 2)}"
    attrs += f", count_include_pad = {counts}" * (kind == "Average")
    pad, constants = pad_text(random, 19, added, -np.inf if kind == "Max" else 0.0, dtype)
    left = ops_left(
        registry,
        {"x": ["N", 2, *[7] * rank]},
        f"{pad} y = {kind}Pool<{attrs}>(p)",
        sizes=[{"N": 2}, {"N": 0}],
        constants=constants,
        dtype=dtype,
    )
    is_wide = any(a + b >= size for a, b, size in zip(own, added, kernel * 2, strict=True))
    differs = {"Average": any(own) and not counts, "Lp": False, "Max": True}[kind]
    assert left["Pad"] == (is_wide or differs)


@pytest.mark.parametrize(
    "nodes",
    [
        "p = Pad(x, sides, one) y = Conv(p, w)",
        "p = Pad(x, sides, minus_zero) y = Conv(p, w)",
        "p = Pad(x, sides, fed) y = Conv(p, w)",
        'p = Pad<mode = "reflect">(x, sides) y = Conv(p, w)',
        "p = Pad(x, batch) y = Conv(p, w)",
        "p = Pad(x, crop) y = Conv(p, w)",
        "p = Pad(x, sides) y = ConvTranspose(p, w)",
        "p = Pad(x, sides) y = MaxPool<kernel_shape = [2]>(p)",
        "p = Pad(x, sides, least) y, y_at = MaxPool<kernel_shape = [2]>(p)",
        "p = Pad(x, sides) y = AveragePool<kernel_shape = [2], strides = [2], ceil_mode = 1>(p)",
        "p = Pad(may_be_empty, sides) y = AveragePool<kernel_shape = [2]>(p)",
    ],
)
def test_a_pad_that_means_something_else_stays(registry, nodes):
    constants = {
        "sides": [0, 0, 1, 0, 0, 1],
        "batch": [1, 0, 1, 0, 0, 1],
        "crop": [0, 0, -1, 0, 0, 1],
        "one": np.float32(1),
        "minus_zero": np.float32(-0.0),
        "least": np.float32(-np.inf),
        "w": noise(2, 2, 2),
    }
    inputs = {"x": [1, 2, 5], "fed": [], "may_be_empty": [1, 2, "H"]}
    assert ops_left(registry, inputs, nodes, sizes=[{"H": 0}], constants=constants)["Pad"] == 1


def test_a_pad_of_the_least_integer_goes_into_a_maximum(registry):
    nodes = "i = Cast<to = 3>(x) p = Pad(i, sides, least) y = MaxPool<kernel_shape = [2]>(p)"
    constants = {"sides": [0, 0, 1, 0, 0, 1], "least": np.int8(-128)}
    assert "Pad" not in ops_left(registry, {"x": [1, 2, 5]}, nodes, constants=constants)
