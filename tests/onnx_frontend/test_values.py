"""Ops whose meaning folders get wrong. Each value is worked by hand, and onnxruntime agrees."""

import numpy as np
import pytest
from onnx import TensorProto

from support.folded import parse, ramp
from support.rare_calls import skip_unless_served

MIN, MAX = -(2**63), 2**63 - 1


def values(folded):
    assert not folded.agrees().ops
    return [folded.constant(port.name).tolist() for port in folded.model.graph.output]


def test_reshape_copies_a_zero_and_resolves_minus_one(fold):
    text = "g () => (float[2, 6] y) <int64[2] s = {0, -1}> { y = Reshape(w, s) }"
    assert values(fold(parse(text, w=ramp(2, 3, 2)))) == [ramp(2, 6).tolist()]


def test_slice_clamps_its_bounds(fold):
    folded = fold(f"""
        g () => (int64[3] reversed, int64[2] tail, int64[1] first)
        <int64[3] w = {{1, 2, 3}}, int64[1] min = {{{MIN}}}, int64[1] max = {{{MAX}}},
         int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] back = {{-1}}> {{
            reversed = Slice(w, max, min, zero, back)
            tail = Slice(w, one, max)
            first = Slice(w, min, min, zero, back)
        }}""")
    assert values(folded) == [[3, 2, 1], [2, 3], [1]]


def test_a_reversal_is_no_no_op(fold):
    folded = fold(f"""
        g (float[3] x) => (float[3] y)
        <int64[1] back = {{-1}}, int64[1] min = {{{MIN}}}, int64[1] zero = {{0}}> {{
            y = Slice(x, back, min, zero, back)
        }}""").agrees({"x": ramp(3)})
    assert folded.ops == {"Slice": 1}


def test_integer_division_truncates_and_is_exact(fold):
    folded = fold(f"""
        g () => (int64[3] quotient, int64[3] floored)
        <int64[3] a = {{-7, 7, {2**53 + 1}}}, int64[3] b = {{2, -2, 1}}> {{
            quotient = Div(a, b)
            floored = Mod(a, b)
        }}""")
    assert values(folded) == [[-3, -3, 2**53 + 1], [1, -1, 0]]


def test_fmod_takes_the_sign_of_the_dividend(fold):
    text = """g () => (int64[2] y) <int64[2] a = {-7, 7}, int64[2] b = {2, -2}> {
        y = Mod<fmod = 1>(a, b) }"""
    assert values(fold(text)) == [[-1, 1]]


def test_cast_truncates_to_int_and_tests_for_zero_to_bool(fold):
    folded = fold("""
        g () => (int32[4] whole, bool[4] truth) <float[4] w = {-1.9, 0.5, 2.5, 0}> {
            whole = Cast<to = 6>(w)
            truth = Cast<to = 9>(w)
        }""")
    assert values(folded) == [[-1, 0, 2, 0], [True, True, True, False]]


@pytest.mark.parametrize(
    ("narrow", "given", "expected"),
    [
        (TensorProto.FLOAT8E4M3FN, [1000, -1000, 0.3], [448, -448, 0.3125]),
        (TensorProto.BFLOAT16, [1.00390625, 1.01171875, 257], [1, 1.015625, 256]),
        (TensorProto.FLOAT16, [2049, 2051, 0.1], [2048, 2052, 0.0999755859375]),
    ],
)
def test_cast_to_a_narrow_float_rounds_and_saturates(fold, narrow, given, expected):
    text = f"g () => (float[3] y) {{ n = Cast<to = {narrow}>(w) y = Cast<to = 1>(n) }}"
    folded = fold(parse(text, w=np.float32(given)))
    assert folded.constant("y").tolist() == expected


def test_packed_int4_of_odd_length_keeps_its_sign(fold):
    model = parse("g () => (float[3] y) { y = Cast<to = 1>(w) }")
    model.graph.initializer.add(
        name="w", data_type=TensorProto.INT4, dims=[3], raw_data=b"\x78\x0f"
    )
    assert values(fold(model)) == [[-8, 7, -1]]


def test_float16_arithmetic_stays_float16(fold):
    text = "g () => (float16[2] y) { y = Mul(w, w) }"
    product = fold(parse(text, w=np.float16([1.5, 0.25]))).agrees().constant("y")
    np.testing.assert_array_equal(product, np.float16([2.25, 0.0625]), strict=True)


def test_tensors_without_elements(fold):
    text = """
        g () => (float[1, 2] joined, float[0, 2] taken, int64 size, float[1, 2] total)
        <int64[1] axes = {0}> {
            joined = Concat<axis = 0>(none, row)
            taken = Gather(row, nowhere)
            size = Size(none)
            total = ReduceSum(none, axes)
        }"""
    model = parse(text, none=ramp(0, 2), row=ramp(1, 2), nowhere=np.int64([]))
    assert values(fold(model)) == [[[-7, -6]], [], 0, [[0, 0]]]


def test_constant_nodes_keep_the_types_of_their_attributes(fold):
    folded = fold("""
        g () => (float a, float[2] b, int64 c, int64[1] d, string[1] e) {
            a = Constant<value_float = 0.5>()
            b = Constant<value_floats = [1.0, 2.0]>()
            c = Constant<value_int = 3>()
            d = Constant<value_ints = [4]>()
            e = Constant<value_strings = ["five"]>()
        }""")
    assert values(folded) == [0.5, [1, 2], 3, [4], ["five"]]


def test_the_attribute_forms_of_opset_9(fold):
    text = """
        g () => (float[3] y) <float[2, 2] w = {1, 2, 6, 8}> {
            row = Slice<starts = [1], ends = [9], axes = [0]>(w)
            mean = ReduceMean<axes = [1]>(row)
            one = Squeeze<axes = [0]>(mean)
            clipped = Clip<max = 5.0>(one)
            y = Pad<pads = [1, 1], value = -1.0>(clipped)
        }"""
    assert values(fold(parse(text, opset=9, ir=4))) == [[-1, 5, -1]]


@pytest.mark.parametrize(("opset", "share"), [(11, 0.25), (13, 0.5)])
def test_softmax_takes_in_the_later_axes_before_opset_13(fold, opset, share):
    text = "g () => (float[1, 2, 2] y) { y = Softmax<axis = 1>(w) }"
    model = parse(text, opset=opset, w=np.ones((1, 2, 2), np.float32))
    assert values(fold(model)) == [[[[share] * 2] * 2]]


def test_an_omitted_input_does_not_stop_a_fold(fold):
    skip_unless_served("Resize")
    folded = fold("""
        g () => (float[2] clipped, float[4] resized)
        <float[2] w = {1, 9}, float top = {5}, int64[1] sizes = {4}> {
            clipped = Clip(w, "", top)
            resized = Resize<mode = "nearest">(w, "", "", sizes)
        }""")
    assert values(folded) == [[1, 5], [1, 1, 9, 9]]


def test_strings(fold):
    text = """
        g () => (string[2] taken, bool[2] same) <int64[2] at = {2, 0}> {
            all = Concat<axis = 0>(a, b)
            taken = Gather(all, at)
            same = Equal(taken, b)
        }"""
    model = parse(text, a=np.array(["", "x"], object), b=np.array(["größe"], object))
    assert values(fold(model)) == [["größe", ""], [True, False]]


def test_constants_merge_by_their_bits_and_types(fold):
    text = """
        g (float[1] x) => (float[1] a, float[1] b, float[1] c) {
            a = Div(x, zero)
            b = Div(x, negative_zero)
            c = Div(x, zero_again)
        }"""
    zero = np.float32([0])
    folded = fold(parse(text, zero=zero, negative_zero=-zero, zero_again=zero))
    assert folded.agrees({"x": ramp(1)}).ops == {"Div": 2, "Identity": 1}


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("node", ["Log(w)", "Reciprocal(w)", "Div(minus, w)", "Pow(w, minus)"])
def test_an_exact_infinity_folds(fold, node, dtype):
    kind = {np.float16: "float16", np.float32: "float", np.float64: "double"}[dtype]
    weights = {"w": np.array([0.0, -0.0, 1.0] * 11, dtype), "minus": np.array(-3, dtype)}
    folded = fold(parse(f"g () => ({kind}[33] y) {{ y = {node} }}", **weights)).agrees()
    assert not folded.ops
    assert np.isinf(folded.constant("y")).sum() == 22
