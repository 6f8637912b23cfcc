"""Sizes keep their meaning through the casts, slices and pads that exporters write."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx_frontend.rewriting import ops_left

from support.floors import rewrites
from support.folded import parse, ramp

NUMBERS = {"zero": [0], "one": [1], "last": [-1], "end": [2**63 - 1], "four": [4]}
SIZES = [{"N": n} for n in (0, 1, 4, 7)]


def left(registry, nodes):
    return ops_left(registry, {"x": ["N"]}, nodes, sizes=SIZES, constants=NUMBERS)


def test_a_shape_passes_through_int32(registry):
    nodes = """s = Shape(x) narrow = Cast<to = 6>(s) wide = Cast<to = 7>(narrow)
        target = Concat<axis = 0>(wide, one) y = Reshape(x, target)"""
    assert left(registry, nodes) == {"Reshape": 1}


@pytest.mark.parametrize(
    "number", ["n = Mul(s, large)", "n = Add(s, large)", "n = Cast<to = 7>(x)"]
)
def test_what_may_wrap_in_int32_keeps_its_casts(fold, number):
    text = f"""g (float[N] x) => (int64[M] y) <int64[1] large = {{2147483647}}> {{
        s = Shape(x) {number} narrow = Cast<to = 6>(n) y = Cast<to = 7>(narrow) }}"""
    assert fold(parse(text)).agrees({"x": ramp(3) * np.float32(2**30)}).ops["Cast"] >= 2


def test_slices_that_are_shifted_have_one_size(registry):
    nodes = """a = Slice(x, one, end) b = Slice(x, zero, last) s = Shape(b)
        e = Expand(a, s) y = Concat<axis = 0>(e, b)"""
    assert left(registry, nodes) == {"Slice": 2, "Concat": 1}


def test_a_multiple_is_not_padded_again(registry):
    pad = """{0}s = Shape({0}) {0}m = Mod({0}s, four) {0}d = Sub(four, {0}m) {0}n = Mod({0}d, four)
        {0}p = Concat<axis = 0>(zero, {0}n) {1} = Pad({0}, {0}p)"""
    assert left(registry, f"{pad.format('x', 'a')} b = Cos(a) {pad.format('b', 'y')}")["Pad"] == 1


def resized(random, x, y):
    """Nodes that cut `x` at one end, or pad it to a multiple."""
    k = f"k{random.randint(1, 4)}"
    pad = f"""{y}s = Shape({x}) {y}m = Mod({y}s, {k}) {y}d = Sub({k}, {y}m) {y}n = Mod({y}d, {k})
        {y}p = Concat<axis = 0>(zero, {y}n) {y} = Pad({x}, {y}p)"""
    bounds = random.choice([f"{k}, end", f"zero, {k}", f"{y}k, end", f"zero, {y}k"])
    return random.choice([pad, *[f"{y}k = Neg({k}) {y} = Slice({x}, {bounds})"] * 2])


@rewrites(0.1, 0.9)
@given(st.randoms(use_true_random=True))
def test_what_is_concluded_of_two_sizes_holds_at_every_size(registry, random):
    steps = [("x", "a"), ("a", "b"), (random.choice("xab"), "c")]
    first, second = random.sample("xabc", 2)
    question = random.choice(["Equal(p, q)", "Less(p, q)", "Less(d, zero)", "Equal(m, zero)"])
    nodes = " ".join(resized(random, *step) for step in steps)
    nodes += f" p = Shape({first}) q = Shape({second}) d = Sub(p, q) m = Mod(p, k2) y = {question}"
    constants = NUMBERS | {f"k{k}": [k] for k in range(1, 5)}
    sizes = [{"N": size} for size in range(14)]
    return "Shape" not in ops_left(registry, {"x": ["N"]}, nodes, sizes=sizes, constants=constants)
