"""Values worked out by hand, and those on which runtimes disagree."""

import ml_dtypes as ml
import numpy as np
import pytest
from numpy import inf, nan
from onnx_ops.cases import INT64_MAX, NEWEST_OPSET, Case, element_type, ints
from onnx_ops.oracle import constant_outputs

import gekernel_core as core
from support import folded


@pytest.fixture
def outcome(tmp_path, registry):
    """The output of a case, or the reason for which its node stays."""

    def run(case, registry=registry):
        if case.opset > NEWEST_OPSET:
            pytest.skip("the installed onnx lacks the op set")
        result = folded.fold(case.model(), tmp_path, registry, valid=False, strict=True)
        outputs = constant_outputs(result.model)
        return result.report.kept[0].reason if outputs is None else outputs[0]

    return run


def array(values, dtype=np.float32):
    return np.array(values, dtype)


def cast(op, x, target, opset=24, **attrs):
    if op == "Cast":
        return Case(op, opset, [x], {"to": element_type(target), **attrs})
    return Case(op, opset, [x, np.empty(0, target)], attrs)


def assert_exactly(got, values, dtype):
    assert got.dtype == dtype
    wide = got.astype(float) if core.guards.kind(got.dtype) == "float" else got.astype(np.int64)
    assert repr(wide.tolist()) == repr(np.array(values, wide.dtype).tolist())


both_casts = pytest.mark.parametrize("op", ["Cast", "CastLike"])


@both_casts
@pytest.mark.parametrize(
    ("x", "target", "values"),
    [
        # bfloat16 has 8 significant bits, and a tie goes to the even neighbour.
        (array([257, 259, 1.00390625, -0.0, inf]), ml.bfloat16, [256, 260, 1, -0.0, inf]),
        (array([3.4e38, nan]), ml.bfloat16, [inf, nan]),
        (ints([257, -259]), ml.bfloat16, [256, -260]),
        (array([1.5, -2.75], ml.bfloat16), np.int32, [1, -2]),
        (array([2**20, 1.5], ml.bfloat16), np.float16, [inf, 1.5]),
        (array([17, 19, 2**-10, -0.0]), ml.float8_e4m3fn, [16, 20, 0, -0.0]),
        (array([-0.0, 9, 11]), ml.float8_e5m2fnuz, [0, 8, 12]),
        (array([448, -(2**-9)], ml.float8_e4m3fn), np.float32, [448, -(2**-9)]),
        (array([0.25, 0.75, 2.5, 5, 100, -inf]), ml.float4_e2m1fn, [0, 1, 2, 4, 6, -6]),
        (array([-8, 7, 3]), ml.int4, [-8, 7, 3]),
        (ints([8, -9, 17]), ml.int4, [-8, 7, 1]),
        (array([-8, -1, 7], ml.int4), ml.uint4, [8, 15, 7]),
        (array([15, 0, 9], ml.uint4), np.float16, [15, 0, 9]),
        (ints([200, -129]), np.int8, [-56, 127]),
        (array([-0.0, nan, 0.1]), np.bool_, [0, 1, 1]),
    ],
)
def test_cast(outcome, op, x, target, values):
    assert_exactly(outcome(cast(op, x, target)), values, target)


@both_casts
@pytest.mark.parametrize(
    ("target", "largest", "beyond"),
    [
        (ml.float8_e4m3fn, 448, nan),
        (ml.float8_e4m3fnuz, 240, nan),
        (ml.float8_e5m2, 57344, inf),
        (ml.float8_e5m2fnuz, 57344, nan),
    ],
)
def test_float8_saturates_unless_told_not_to(outcome, op, target, largest, beyond):
    x = array([1e6, -1e6, inf, nan, largest])
    assert_exactly(outcome(cast(op, x, target)), [largest, -largest, largest, nan, largest], target)
    unsaturated = outcome(cast(op, x, target, saturate=0))
    assert_exactly(unsaturated, [beyond, -beyond, beyond, nan, largest], target)


@both_casts
def test_strings_cast_only_to_strings(outcome, op):
    words = array(["1.50", "é"], object)
    assert outcome(cast(op, words, object)).tolist() == ["1.50", "é"]
    assert "strings" in outcome(cast(op, words[:1], np.float32))
    assert "strings" in outcome(cast(op, array([1.5]), object))


@both_casts
def test_no_cast_folds_without_the_cast_plugin(outcome, op):
    others = core.discover(exclude=["cast"])
    for target in (np.int64, np.float32):
        assert "ge::Cast" in outcome(cast(op, array([1.5]), target), others)


def range_(dtype, *bounds):
    opset = 27 if dtype in (np.float16, ml.bfloat16) else 24
    return Case("Range", opset, [array(bound, dtype) for bound in bounds])


@pytest.mark.parametrize(
    ("dtype", "bounds", "values"),
    [
        (np.int64, (3, 9, 3), [3, 6]),
        (np.int16, (10, 4, -2), [10, 8, 6]),
        (np.int32, (5, 5, 1), []),
        (np.int32, (5, 0, 1), []),
        (np.float32, (0, 5, -1), []),
        (np.int64, (2**53, 2**53 + 3, 1), [2**53, 2**53 + 1, 2**53 + 2]),
        (np.int32, (-(2**31), 2**31 - 1, 2**31 - 1), [-(2**31), -1, 2**31 - 2]),
        (np.float32, (1, 2, 0.25), [1, 1.25, 1.5, 1.75]),
        (np.float64, (0.5, -1, -0.5), [0.5, 0, -0.5]),
        (np.float16, (1, 6, 2), [1, 3, 5]),
        (ml.bfloat16, (1, 6, 2), [1, 3, 5]),
    ],
)
def test_range(outcome, dtype, bounds, values):
    assert_exactly(outcome(range_(dtype, *bounds)), values, dtype)


@pytest.mark.parametrize(
    ("op", "attrs", "values"),
    [
        ("Div", {}, [-3, -3, 3, 2**53 + 1]),
        ("Mod", {}, [1, -1, -1, 1]),
        ("Mod", {"fmod": 1}, [-1, 1, -1, 1]),
    ],
)
def test_integer_division(outcome, op, attrs, values):
    inputs = [ints([-7, 7, -7, 2**54 + 3]), ints([2, -2, -2, 2])]
    assert_exactly(outcome(Case(op, 21, inputs, attrs)), values, np.int64)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (Case("Sign", 21, [array([nan], np.float16)]), "a NaN"),
        (Case("ReduceMax", 21, [array([1, nan])]), "a NaN"),
        (Case("LogSoftmax", 21, [array([1, inf], float)]), "a NaN"),
        (Case("ScatterND", 21, [array([nan]), ints([0]), array(4)], {"reduction": "min"}), "a NaN"),
        (Case("Range", 27, [array([n], np.float16) for n in (0, 4, 1)]), "not a scalar"),
        (Case("ReduceSum", 21, [ints([2**53, 1, -(2**53)])]), "above 2**53"),
        (Case("Pow", 21, [ints(2**31 - 1), ints(2)]), "above 2**53"),
        (Case("Clip", 21, [array([inf], np.float16), array(0, np.float16)]), "an infinity"),
        (Case("Gather", 21, [array([["a", "b"]], object), ints(0)]), "rows of strings"),
        (Case("ReduceMax", 21, [array([1])], {"keepdims": 2}), "0 or 1"),
        (Case("Split", 21, [array([1, 2])], {"num_outputs": 2}), "number of parts"),
        (Case("Slice", 21, [array([1, 2]), *ints([[1], [INT64_MAX], [0], [-1]])]), "backward"),
        (cast("Cast", array([65520]), ml.float8_e5m2, saturate=0), "float8"),
        (cast("Cast", array([inf]), ml.float8_e4m3fnuz, opset=21), "float8"),
        (cast("Cast", array([-0.0], ml.float8_e4m3fn), np.bool_), "float8"),
        (cast("Cast", array([2.5]), ml.int4), "rounds or truncates"),
        (cast("Cast", array([nan]), np.int32), "platform"),
        (range_(np.float32, 0, 999.95, 0.1), "rounding errors"),
        (range_(np.float16, 2040, 2060, 1), "rounding errors"),
        (range_(np.float32, 0, inf, 1), "no finite length"),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_disputed_value_stays(outcome, case, reason):
    assert reason in outcome(case)


@pytest.mark.parametrize(
    ("x", "values"),
    [([0, -30], [-np.exp(-30), -30]), ([5, 5, -1e4], [-np.log(2), -np.log(2), -10005.693])],
)
def test_log_softmax_keeps_small_log_probabilities(outcome, x, values):
    np.testing.assert_allclose(outcome(Case("LogSoftmax", 21, [array(x)])), values, rtol=1e-6)
