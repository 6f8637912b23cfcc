import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gekernel_core import Dim, Format, OpDesc, Status, Tensor, TensorDesc

INTS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (2, 4, 8, 16, 32, 64)]
FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
SMALL_FLOATS = ["float16", "bfloat16", *FLOAT8, "float8_e3m4", "float6_e2m3fn", "float4_e2m1fn"]
REALS = ["bool", *INTS, *SMALL_FLOATS, "float32", "float64"]


@pytest.fixture(scope="module")
def cast(kernel):
    return kernel("Cast")


def nearest(value, dtype):
    """`value` rounded to the dtype's precision, ties to even, in exact arithmetic."""
    info = ml_dtypes.finfo(np.dtype(dtype))
    exponent = max(math.frexp(value)[1] - 1, info.minexp)
    spacing = Fraction(2) ** (exponent - info.nmant)
    return round(Fraction(value) / spacing) * spacing


@pytest.mark.parametrize("source", REALS)
def test_every_pair_keeps_zero_and_one(cast, source):
    x = np.array([0, 1, 1, 0]).astype(source)
    for target in [*REALS, "complex64"]:
        for view in (x, x[::-2], x[1, ...], x[:0]):
            y = cast(view, dst_type=target, saturate=True)
            assert (y.dtype, y.tolist()) == (np.dtype(target), view.tolist()), target


@given(st.sampled_from(INTS), st.sampled_from(INTS), st.data())
def test_integers_wrap(cast, source, target, data):
    had, has = ml_dtypes.iinfo(np.dtype(source)), ml_dtypes.iinfo(np.dtype(target))
    values = [had.min, had.max, *data.draw(st.lists(st.integers(had.min, had.max), max_size=5))]
    wanted = [(value - has.min) % 2**has.bits + has.min for value in values]
    assert cast(np.array(values, source), dst_type=target).tolist() == wanted


@given(st.floats() | st.floats(-300, 300), st.sampled_from(["int8", "uint8", "int64", "uint64"]))
def test_floats_truncate_or_decline(cast, value, target):
    fits = math.isfinite(value) and np.iinfo(target).min <= int(value) <= np.iinfo(target).max
    for count in (1, 40):
        x = np.array([0] * count + [value])
        if fits:
            assert cast(x, dst_type=target)[-1] == int(value)
        else:
            assert cast.declines(x, dst_type=target)


def test_the_edge_of_the_integer_range(cast):
    assert cast.declines(np.float32(2**31), dst_type="int32")
    assert cast.declines(np.float64(2**63), dst_type="int64")
    assert cast(np.float64(-(2**63)), dst_type="int64") == -(2**63)
    assert cast(np.float32(-0.9), dst_type="uint8") == 0


@pytest.mark.parametrize("target", SMALL_FLOATS)
def test_float64_beside_a_tie_rounds_once(cast, target):
    size = np.dtype(target).itemsize
    codes = np.arange(2 ** (ml_dtypes.finfo(np.dtype(target)).bits - 1)).astype(f"u{size}")
    with np.errstate(invalid="ignore"):
        grid = codes.view(target).astype(np.float64)
    grid = grid[np.isfinite(grid)]
    ties = (grid[:-1] + grid[1:]) / 2
    even = np.where(np.arange(len(ties)) % 2, grid[1:], grid[:-1])
    below, above = np.nextafter(ties, 0), np.nextafter(ties, np.inf)
    for x, wanted in [(below, grid[:-1]), (ties, even), (above, grid[1:])]:
        for sign in (1, -1):
            np.testing.assert_array_equal(cast(sign * x, dst_type=target), sign * wanted)


@given(st.integers(128, 255), st.integers(1, 54), st.integers(-1, 1), st.sampled_from([1, -1]))
def test_integers_beside_a_tie_round_once(cast, mantissa, shift, nudge, sign):
    value = sign * (((2 * mantissa + 1) << shift) + nudge)
    for source in ("int32", "int64", "uint64"):
        if np.iinfo(source).min <= value <= np.iinfo(source).max:
            y = cast(np.array(value, source), dst_type="bfloat16")
            assert int(float(y)) == nearest(value, "bfloat16")


@given(st.floats(-1e5, 1e5) | st.floats(-1, 1), st.sampled_from(FLOAT8))
def test_saturation_rounds_to_nearest_within_the_finite_range(cast, value, target):
    largest = float(ml_dtypes.finfo(np.dtype(target)).max)
    wanted = max(-largest, min(largest, nearest(value, target)))
    assert float(cast(np.float64(value), dst_type=target, saturate=True)) == wanted


@pytest.mark.parametrize(
    ("target", "saturate", "wanted"),
    [
        ("float8_e4m3fn", True, [448, -448, np.nan]),
        ("float8_e4m3fn", False, [np.nan, np.nan, np.nan]),
        ("float8_e5m2", True, [57344, -57344, np.nan]),
        ("float8_e5m2", False, [np.inf, -np.inf, np.nan]),
        ("float16", True, [np.inf, -np.inf, np.nan]),
    ],
)
def test_overflow(cast, target, saturate, wanted):
    y = cast(np.array([1e300, -np.inf, np.nan]), dst_type=target, saturate=saturate)
    np.testing.assert_array_equal(y.astype(float), wanted)


def test_anything_but_zero_is_true(cast):
    x = np.array([0.0, -0.0, 0.25, np.nan], "bfloat16")
    assert cast(x, dst_type="bool").tolist() == [False, False, True, True]


def test_exact_powers_of_two_reach_e8m0(cast):
    x = np.array([2.0**-127, 1, 2.0**127])
    assert cast(cast(x, dst_type="float8_e8m0fnu"), dst_type="float64").tolist() == x.tolist()


@pytest.mark.parametrize(
    ("x", "target"),
    [
        (np.array(["1"]), "int32"),
        (np.int32(1), "string"),
        (np.complex64(1j), "float32"),
        (np.float32(1.5), "int4"),
        (np.float32(8), "int4"),
        (np.float32("nan"), "float4_e2m1fn"),
        (np.float32(3), "float8_e8m0fnu"),
        (np.float32(1), "datetime64[s]"),
        (np.float32(1), "no such dtype"),
    ],
)
def test_declines_without_an_agreed_answer(cast, x, target):
    assert cast.declines(x, dst_type=target)


def test_descriptions(cast, registry):
    x = Tensor(np.ones((2, 3), np.int32), Format.NCHW)
    y = TensorDesc("float16", (None, 3), Format.NCHW)
    assert cast(x, outputs=[y], dst_type="int8").dtype == np.float16
    assert cast.declines(x, outputs=[TensorDesc("float16", (3, 2), Format.NCHW)])
    assert cast.declines(x, outputs=[TensorDesc("float16", (2, 3), Format.NHWC)])
    assert cast.rejects(x, x, dst_type="int8")
    assert cast.inferred(y, dst_type="int8") == [TensorDesc("int8", (None, 3), Format.NCHW)]
    assert cast.bypasses(y, dst_type="float16")
    huge = Tensor(np.broadcast_to(np.int8(1), (2**40,)))
    op = OpDesc("Cast", attrs={"dst_type": "float32"})
    assert registry.compute(op, [huge]).status is Status.NOT_CHANGED


def test_symbolic_dims(registry):
    def follow(x, source, target):
        op = OpDesc("Cast", attrs={"dst_type": target}, inputs=[TensorDesc(source)])
        return registry.find("Cast").kernel.compute_dim(op, [x])

    size, anything = Dim.size(), Dim.unknown()
    assert follow(anything, "int32", "int64") == anything
    assert follow(size, "int64", "uint64") == size
    assert follow(size % 100, "int64", "int8") == size % 100
    assert follow(size, "int64", "bool") == 1 - Dim.equal(size, 0)
    assert follow(size + 1, "int64", "bool") == 1
    assert follow(size, "int64", "int32") == size
    assert follow(size + 2**31, "int64", "int32") is None
    assert follow(anything, "int64", "int32") is None
    assert follow(size, "int64", "int16") is None
    assert follow(anything, "int32", "uint64") is None
    assert follow(size, "int64", "float32") is None
