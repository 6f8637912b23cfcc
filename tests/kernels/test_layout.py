from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernels.kernel_calls import MOVED_DTYPES, ints, numbered

from gekernel_core import Format, Tensor, TensorDesc

BOTH_WAYS = [
    *product(["NCHW", "NHWC"], ["NC1HWC0"]),
    *product(["NCHW", "NHWC", "HWCN"], ["FRACTAL_Z"]),
    *product(["ND", "NCHW", "NHWC"], ["FRACTAL_NZ", "FRACTAL_ZZ"]),
    ("HWCN", "C1HWNCoC0"),
]
ONE_WAY = [
    *permutations(["NCHW", "NHWC", "HWCN", "CHWN"], 2),
    ("DHWCN", "FRACTAL_Z_3D"),
    ("DHWNC", "FRACTAL_Z_3D_TRANSPOSE"),
    ("NCHW", "FRACTAL_Z_C04"),
]


@pytest.fixture(scope="module")
def transdata(kernel):
    return kernel("TransData")


def place(src, dst, index, shape, c0):
    """Where one element goes."""
    if dst in ("FRACTAL_NZ", "FRACTAL_ZZ"):
        *batch, h, w = index if len(index) > 1 else (0, *index)
        if dst == "FRACTAL_NZ":
            return (*batch, w // c0, h // 16, h % 16, w % c0)
        return (*batch, h // c0, w // c0, h % c0, w % c0)
    at, size = dict(zip(src, index, strict=True)), dict(zip(src, shape, strict=True))
    n, c, h, w = (at[letter] for letter in "NCHW")
    if dst == "NC1HWC0":
        return n, c // c0, h, w, c % c0
    if dst == "C1HWNCoC0":
        return c // c0, h, w, n, c % c0, c % c0
    if dst == "FRACTAL_Z_C04":
        k = (h * size["W"] + w) * 4 + c
        return k // c0, n // c0, n % c0, k % c0
    if dst.startswith("FRACTAL_Z"):
        channels = size["C"]
        if dst.endswith("TRANSPOSE"):
            n, c, channels = c, n, size["N"]
        block = at.get("D", 0) * -(-channels // c0) + c // c0
        return (block * size["H"] + h) * size["W"] + w, n // 16, n % 16, c % c0
    return tuple(at[letter] for letter in dst)


@pytest.mark.parametrize(("src", "dst"), BOTH_WAYS + ONE_WAY)
@settings(max_examples=settings().max_examples // 8)
@given(data=st.data())
def test_transdata_matches_index_arithmetic(transdata, src, dst, data):
    rank = data.draw(st.integers(1, 3)) if src == "ND" else len(src)
    large = [33, 17, *[2, 3, 2][: max(rank - 2, 0)]]
    shape = data.draw(st.permutations(large))[:rank]
    if dst == "FRACTAL_Z_C04":
        shape[1] = data.draw(st.integers(1, 4))
    dtype, c0 = data.draw(st.sampled_from([("float32", 16), ("int8", 32)]))
    x = numbered(shape, dtype)
    y = transdata(x, src_format=src, dst_format=dst)
    places = place(src, dst, tuple(np.indices(shape)), shape, c0)
    wanted = np.zeros_like(y)
    wanted[places] = x
    assert np.array_equal(y, wanted)
    assert y.shape[:-2] == tuple(np.max(axis) + 1 for axis in places[:-2])
    if (src, dst) in BOTH_WAYS:
        back = transdata(Tensor(y, Format[dst]), outputs=[TensorDesc(dtype, shape, Format[src])])
        assert np.array_equal(back, x)


def test_transdata_has_exactly_39_pairs(transdata):
    pairs = {*BOTH_WAYS, *(pair[::-1] for pair in BOTH_WAYS), *ONE_WAY}
    assert len(pairs) == 39
    for src, dst in product(Format, Format):
        x = Tensor(numbered([1, 1, 1, 1], "int8"), src)
        reason = transdata.result(x, outputs=[TensorDesc("int8", None, dst)]).reason
        assert ("no conversion" not in reason) == ((src.name, dst.name) in pairs)


def test_transdata_of_strings_and_of_nothing(transdata):
    formats = {"src_format": "NCHW", "dst_format": "NC1HWC0"}
    y = transdata(numbered([1, 2, 1, 1], "string"), **formats)
    assert y.ravel().tolist() == ["1", "2"] + [""] * 14
    assert transdata(numbered([2, 0, 3, 1]), **formats).shape == (2, 0, 3, 1, 16)


def test_transdata_declines(transdata):
    x = Tensor(numbered([1, 5, 2, 2]), Format.NCHW)
    packed = Tensor(numbered([1, 1, 2, 2, 16]), Format.NC1HWC0)
    assert transdata.declines(x, dst_format="FRACTAL_Z_C04")
    assert transdata.declines(x, dst_format="FRACTAL_Z", groups=2)
    assert transdata.declines(x, dst_format="sideways")
    assert transdata.declines(x, outputs=[TensorDesc("int32", (1, 1, 2, 2, 8), Format.NC1HWC0)])
    assert transdata.declines(x, outputs=[TensorDesc("float32", None, Format.NHWC)])
    assert transdata.declines(numbered([2, 2]), src_format="NCHW", dst_format="NHWC")
    assert transdata.declines(np.int32(1), dst_format="FRACTAL_NZ")
    assert transdata.declines(packed, dst_format="NCHW")
    assert "int8" in transdata.declines(x.array, src_format="HWCN", dst_format="C1HWNCoC0")
    assert transdata.declines(packed, outputs=[TensorDesc("int32", (1, 17, 2, 2), Format.NCHW)])


@given(st.lists(st.integers(0, 3), max_size=4), st.sampled_from(MOVED_DTYPES), st.data())
def test_transposes_match_a_loop(kernel, shape, dtype, data):
    x, order = numbered(shape, dtype), data.draw(st.permutations(range(len(shape))))
    for y in (
        kernel("Transpose")(x, ints(*order)),
        kernel("TransposeD")(x, perm=order),
        kernel("Permute")(x, order=order),
    ):
        assert y.shape == tuple(shape[axis] for axis in order)
        assert all(y[tuple(i[axis] for axis in order)] == x[i] for i in np.ndindex(x.shape))


def test_transposes_decline(kernel):
    transpose, x = kernel("Transpose"), numbered([2, 3])
    assert transpose.declines(x, ints(0, 0))
    assert transpose.declines(x, ints(0))
    assert transpose.declines(x, ints(1, 0), outputs=[TensorDesc("int32", (2, 3))])
    assert kernel("Permute").declines(x)
    assert kernel("Permute").rejects(order=[0])


@pytest.mark.parametrize(
    ("shape", "order", "wanted"),
    [
        (None, [0, 1], True),
        ((1, None, 1), [2, 1, 0], True),
        ((2, 2), [1, 0], False),
        ((None, None), [1, 0], False),
        ((2, 1, 2), [2, 1, 0], False),
    ],
)
def test_transpose_bypass(kernel, shape, order, wanted):
    assert kernel("Transpose").bypasses(TensorDesc("int32", shape), ints(*order)) is wanted


def test_reformat_changes_only_the_label(kernel):
    reformat, x = kernel("ReFormat"), numbered([1, 2, 2, 3])
    (y,) = reformat.result(x, outputs=[TensorDesc("int32", None, Format.NHWC)]).unwrap()
    assert y.format is Format.NHWC
    assert np.array_equal(y.array, x)
    assert reformat.declines(x)
    assert reformat.rejects(outputs=[y.desc])
    assert reformat.rejects(x, x, outputs=[y.desc])
    assert reformat.declines(x, outputs=[TensorDesc("int32", (1, 3, 2, 2), Format.NHWC)])
    assert reformat.declines(x, outputs=[TensorDesc("float32", None, Format.NHWC)])
