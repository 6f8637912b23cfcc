"""Partly known shapes. Every model is run at several sizes, 0 and 1 among them."""

from itertools import product

import pytest
from onnx import helper

from support.folded import parse, ramp

NUMBERS = """
    int64 i0 = {0}, int64 i1 = {1}, int64 i2 = {2}, int64[1] v0 = {0}, int64[1] v1 = {1},
    int64[1] v2 = {2}, int64[1] v3 = {3}, int64[1] v4 = {4}, int64[1] rest = {-1}"""


def graph(signature, nodes):
    return parse(f"g {signature} <{NUMBERS}> {{ {nodes} }}")


def batches(*dims):
    return [{"x": ramp(n, *dims)} for n in (0, 1, 5)]


def grids(*dims):
    return [{"x": ramp(n, m, *dims)} for n, m in product((0, 1, 3), repeat=2)]


def test_the_static_part_of_a_dynamic_shape_folds(fold):
    nodes = "tail = Shape<start = 1>(x) head = Shape<end = -2>(x) s = Shape(x) d = Gather(s, i2)"
    model = graph("(float[N, 3, 4] x) => (int64[2] tail, int64[1] head, int64 d)", nodes)
    folded = fold(model).agrees(*batches(3, 4))
    assert folded.ops == {"Shape": 1}
    assert (folded.constant("tail").tolist(), folded.constant("d")) == ([3, 4], 4)


def test_a_computed_reshape_target_becomes_a_constant(fold):
    nodes = """
        s = Shape(x)
        n = Gather(s, i0)
        wrapped = Unsqueeze(n, v0)
        m = Slice(s, v1, v2)
        target = Concat<axis = 0>(wrapped, m, v3, v4)
        y = Reshape(x, target)"""
    folded = fold(graph("(float[N, M, 12] x) => (float[N, M, 3, 4] y)", nodes)).agrees(*grids(12))
    assert folded.ops == {"Reshape": 1}
    assert folded.argument("Reshape") == [0, 0, 3, 4]


def test_a_product_of_dims_becomes_minus_one(fold):
    nodes = """
        n = Shape<end = 1>(x)
        m = Shape<start = 1, end = 2>(x)
        rows = Mul(n, m)
        target = Concat<axis = 0>(rows, v4)
        y = Reshape(x, target)"""
    folded = fold(graph("(float[N, M, 4] x) => (float[?, 4] y)", nodes))
    assert folded.agrees(*batches(2, 4), {"x": ramp(0, 0, 4)}).argument("Reshape") == [-1, 4]


def test_minus_one_is_not_put_beside_a_dim_that_may_be_empty(fold):
    nodes = """
        n = Shape<end = 1>(x)
        m = Shape<start = 1, end = 2>(x)
        width = Mul(m, v4)
        target = Concat<axis = 0>(n, width)
        y = Reshape<allowzero = 1>(x, target)"""
    folded = fold(graph("(float[N, M, 4] x) => (float[N, ?] y)", nodes)).agrees(*grids(4))
    assert "Concat" in folded.ops


def test_an_empty_cache_is_an_ordinary_input(fold):
    nodes = """
        all = Concat<axis = 1>(past, x)
        s = Shape(all)
        before = Shape<start = 1, end = 2>(past)
        total = Slice(s, v1, v2)
        added = Sub(total, before)
        target = Concat<axis = 0>(v1, added, v2, v2)
        y = Reshape(x, target)"""
    model = graph("(float[1, P, 4] past, float[1, S, 4] x) => (float[1, S, 2, 2] y)", nodes)
    feeds = [{"past": ramp(1, p, 4), "x": ramp(1, s, 4)} for p in (0, 2) for s in (0, 1, 3)]
    assert fold(model).agrees(*feeds).ops == {"Reshape": 1}


def test_the_expand_idiom_of_pytorch_resolves(fold):
    nodes = """
        n = Shape<end = 1>(x)
        asked = Concat<axis = 0>(n, rest)
        rank = Shape(asked)
        ones = ConstantOfShape<value = int64[1] {1}>(rank)
        minus = Mul(ones, rest)
        unset = Equal(asked, minus)
        target = Where(unset, ones, asked)
        same = Expand(x, target)
        y = Abs(same)"""
    folded = fold(graph("(float[N, 3] x) => (float[N, 3] y)", nodes)).agrees(*batches(3))
    assert folded.ops == {"Abs": 1}


@pytest.mark.parametrize(
    "made", ["made = ConstantOfShape(n)", "made = Expand(i1, n)", "made = Range(i0, count, i1)"]
)
def test_symbols_flow_through_ops_that_take_a_shape(fold, made):
    nodes = f"""
        n = Shape<end = 1>(x)
        count = Squeeze(n)
        {made}
        length = Shape(made)
        y = Equal(length, n)"""
    folded = fold(graph("(float[N, 3] x) => (bool[1] y)", nodes)).agrees(*batches(3))
    assert not folded.ops


def test_a_dim_is_read_once(fold):
    nodes = """
        h = Relu(x)
        k = Sin(h)
        a = Shape<end = 1>(h)
        b = Shape<end = 1>(k)
        p = ConstantOfShape(a)
        q = Expand(i1, b)"""
    model = graph("(float[N, 3] x) => (float[N, 3] k, float[N] p, int64[N] q)", nodes)
    assert fold(model).agrees(*batches(3)).ops["Shape"] == 1


def test_a_dim_cast_to_a_narrow_type_may_wrap(fold):
    nodes = "s = Shape(x) small = Cast<to = 3>(s) back = Cast<to = 7>(small) y = Equal(back, s)"
    folded = fold(graph("(float[N] x) => (bool[1] y)", nodes)).agrees({"x": ramp(300)})
    assert "Equal" in folded.ops


EXPANDS = "s = Shape(b) e = Expand(a, s) y = Abs(e)"


def test_dims_of_one_name_are_equal_only_on_trust(fold):
    model = graph("(float[N] a, float[N] b) => (float[N] y)", EXPANDS)
    wary = fold(model).agrees({"a": ramp(1), "b": ramp(4)})
    assert "--trust-shapes" in wary.report.notes[0]
    trusting = fold(model, trust_shapes=True)
    assert trusting.ops == {"Abs": 1} and not trusting.report.notes


def test_dims_that_were_broadcast_together_are_equal_from_then_on(fold):
    nodes = "c = Add(a, b) d = Add(b, c) e = Mul(a, d) s = Shape(e) y = Expand(c, s)"
    folded = fold(graph("(float[N] a, float[M] b) => (float[?] y)", nodes))
    assert folded.agrees({"a": ramp(1), "b": ramp(4)}).ops == {"Add": 1}


@pytest.mark.parametrize(
    "spelling", [{}, {"dim_param": "?"}, {"dim_param": ""}, {"dim_value": -1}, {"dim_param": "-1"}]
)
def test_an_unnamed_dim_is_equal_to_no_other(fold, spelling):
    model = graph("(float[N] a, float[N] b) => (float[?] y)", EXPANDS)
    for port in model.graph.input:
        dims = port.type.tensor_type.shape.dim
        dims.pop()
        dims.add(**spelling)
    folded = fold(model, valid=False).agrees({"a": ramp(1), "b": ramp(4)})
    assert folded.ops == {"Shape": 1, "Expand": 1, "Abs": 1}


def test_recorded_shapes_decide_nothing(fold):
    model = graph("(float[N, 3] x) => (int64[2] y)", "h = NonZero(x) y = Shape(h)")
    model.graph.value_info.append(helper.make_tensor_value_info("h", 7, [2, 3]))
    assert fold(model).agrees(*batches(3)).ops == {"NonZero": 1, "Shape": 1}


def test_a_recorded_shape_is_handed_on_only_as_far_as_it_is_proved(fold):
    model = graph("(float[N, 2] x) => (float[N, 2] y)", "a = Abs(x) y = Neg(a)")
    model.graph.value_info.append(helper.make_tensor_value_info("a", 1, [1, 7]))
    (record,) = fold(model).model.graph.value_info
    assert [dim.dim_value for dim in record.type.tensor_type.shape.dim] == [0, 2]
