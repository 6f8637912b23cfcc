"""The output stays within its size limit, which the `fold` fixture asserts of every fold."""

from itertools import combinations, pairwise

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


def masks(count):
    """Each is a small table, whose differences make a mask of 600 KB."""
    chains = " ".join(
        f"""z{i} = ConstantOfShape<value = float[1] {{{i}}}>(shape)  t{i} = Add(z{i}, row)
            a{i} = Unsqueeze(t{i}, one)  b{i} = Unsqueeze(t{i}, two)
            d{i} = Sub(a{i}, b{i})  x{i + 1} = Add(x{i}, d{i})"""
        for i in range(count)
    )
    constants = {"shape": np.int64([64, 49]), "one": np.int64([1]), "two": np.int64([2])}
    text = f"g (float[1] x0) => (float[64, 49, 49] x{count}) {{ {chains} }}"
    return parse(text, row=noise(49), **constants)


@pytest.mark.parametrize("count", [1, 2])
def test_the_start_of_a_chain_folds_when_its_end_is_over_the_limit(fold, count):
    folded = fold(masks(count)).agrees({"x0": ramp(1)})
    assert folded.ops == {"Sub": count, "Add": count}
    assert folded.causes == {"Sub": "over_budget"}


def test_the_starts_of_chains_fold_all_or_none(fold):
    assert fold(masks(3)).agrees({"x0": ramp(1)}).ops["Unsqueeze"] == 6


def test_the_start_of_a_chain_is_credited_with_the_weight_that_it_frees(fold):
    text = """
        g () => (float[4, 310, 400] y) <int64[4] pads = {0, 0, 10, 0}, int64[3] s = {4, 1, 1}> {
            p = Pad(w, pads)
            y = Expand(p, s)
        }"""
    assert fold(parse(text, w=noise(300, 400))).agrees().ops == {"Expand": 1}


@pytest.mark.parametrize("sizes", list(combinations([1, 20, 40, 60, 80, 100, 130, 900], 3)))
def test_a_second_fold_gets_no_further_along_a_chain(fold, sizes):
    """The fixture folds twice. The sizes are in KB."""
    pads = {f"p{i}": np.int64([0, 250 * (b - a)]) for i, (a, b) in enumerate(pairwise((0, *sizes)))}
    steps = " ".join(f"n{i} = Neg(v{i}) v{i + 1} = Pad(n{i}, p{i})" for i in range(3))
    folded = fold(parse(f"g () => (float[?] v3) {{ {steps} }}", v0=noise(2), **pads)).agrees()
    if sizes[0] <= 60 and sizes[2] >= 130:
        assert folded.ops["Pad"] == sum(size > 60 for size in sizes)
