"""The output stays within its size limit, which the `fold` fixture asserts of every fold."""

import numpy as np
import pytest

import gekernel_core as core
from support.folded import noise, parse, ramp


def test_a_transposed_single_use_weight_is_free(fold):
    text = "g (float[1, 400] x) => (float[1, 300] y) { t = Transpose(w) y = MatMul(x, t) }"
    folded = fold(parse(text, w=noise(300, 400))).agrees({"x": noise(1, 400)})
    assert folded.ops == {"MatMul": 1}
    assert len(folded.model.graph.initializer) == 1


def test_a_tied_weight_is_not_stored_twice(fold):
    text = """
        g (int64[2] ids) => (float[2, 300] y) {
            x = Gather(w, ids)
            t = Transpose(w)
            y = MatMul(x, t)
        }"""
    model = parse(text, w=noise(300, 400))
    folded = fold(model).agrees({"ids": np.int64([0, 7])})
    assert folded.causes == {"Transpose": "over_budget"}
    assert "over the budget" in folded.report.kept[0].reason
    assert "Transpose" not in fold(model, max_growth=500_000).ops


def test_an_up_cast_stays_while_the_work_before_it_folds(fold):
    text = "g () => (float[400, 300] y) { t = Transpose(w) y = Cast<to = 1>(t) }"
    folded = fold(parse(text, w=noise(300, 400, dtype=np.float16))).agrees()
    assert folded.ops == {"Cast": 1}


def test_a_down_cast_shrinks_the_model(fold):
    text = "g () => (float16[300, 400] y) { y = Cast<to = 10>(w) }"
    report = fold(parse(text, w=noise(300, 400))).agrees().report
    assert report.bytes_after < 0.51 * report.bytes_before


@pytest.mark.parametrize(
    "call", ["ConstantOfShape(shape)", "Expand(one, shape)", "Range(one, limit, one)"]
)
def test_a_small_recipe_is_not_replaced_by_its_large_result(fold, call):
    folded = fold(f"""
        g () => (float[?] y)
        <int64[1] half = {{500000}}, float one = {{1}}, float limit = {{1e6}}> {{
            shape = Add(half, half)
            y = {call}
        }}""")
    assert list(folded.causes.values()) == ["over_budget"]
    assert folded.ops.total() == 1


def test_a_large_intermediate_does_not_stop_a_small_result(fold):
    folded = fold("""
        g () => (float y) <int64[2] shape = {1000, 1000}, float one = {1}> {
            ones = Expand(one, shape)
            y = ReduceSum<keepdims = 0>(ones)
        }""")
    assert folded.constant("y") == 1e6


def test_a_huge_result_is_never_built_but_its_shape_is_known(fold):
    folded = fold("""
        g () => (float[?, ?] y, int64 size) <int64[2] shape = {33554432, 33554432}> {
            y = ConstantOfShape(shape)
            size = Size(y)
        }""")
    assert folded.causes == {"ConstantOfShape": "over_budget"}
    assert folded.constant("size") == 2**50


def test_small_constants_are_not_starved_by_large_ones(fold):
    tables = " ".join(f"big{i} = Range(n{i}, limit, one)" for i in range(8))
    starts = {f"n{i}": np.int64(i) for i in range(8)}
    text = f"""
        g (float[2, 3] x) => (int64[?] all, float[6] y)
        <int64 limit = {{4000}}, int64 one = {{1}}> {{
            {tables}
            size = Size(x)
            flat = Reshape(size, minus)
            y = Reshape(x, flat)
            at = Cast<to = 7>(y)
            all = Concat<axis = 0>(at, {", ".join(f"big{i}" for i in range(8))})
        }}"""
    folded = fold(parse(text, minus=np.int64([-1]), **starts)).agrees({"x": ramp(2, 3)})
    assert folded.argument("Reshape") == [6]
    assert folded.ops["Range"] == 8


def test_no_growth_at_all_can_be_asked_for(fold):
    text = """
        g () => (int64[100] y) <int64 a = {0}, int64 b = {100}, int64 c = {1}> {
            y = Range(a, b, c)
        }"""
    assert not fold(text).ops
    assert fold(text, max_growth=0).ops == {"Range": 1}


def test_equal_large_weights_are_stored_once(fold):
    text = (
        "g (float[300, 400] x) => (float[300, 400] y) { a = Add(x, v) b = Mul(a, w) y = Sub(b, u) }"
    )
    weight, almost = noise(300, 400), noise(300, 400)
    almost[-1, -1] += 1
    folded = fold(parse(text, v=weight, w=weight, u=almost)).agrees({"x": weight})
    assert len(folded.model.graph.initializer) == 2


def test_a_large_result_whose_kernel_declines_late_stays(fold):
    text = "g () => (int32[400, 300] y) { t = Transpose(w) y = Cast<to = 6>(t) }"
    weight = noise(300, 400)
    weight[5, 5] = np.nan
    folded = fold(parse(text, w=weight))
    assert folded.ops == {"Cast": 1}
    assert folded.causes == {"Cast": "declined"}


def test_a_negative_limit_is_refused(fold):
    with pytest.raises(core.FoldError, match="growth limit"):
        fold("g (float x) => (float y) { y = Neg(x) }", max_growth=-1)
