"""A Loop or Scan that reads only constants is evaluated."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx_frontend.loops import FEWER, counting, loops, model, reason, scans

from support.folded import noise, parse, ramp


@FEWER
@given(loops() | scans(), st.integers(1, 4), st.integers(1, 3))
def test_a_random_loop_has_the_runtimes_value(fold, nodes, trips, rows):
    folded = fold(model(nodes, trips=trips, rows=rows), valid=False).agrees()
    if "(trips, no," in nodes:
        assert "never iterates" in reason(folded)
    else:
        assert not folded.ops


def test_the_value_is_the_worked_one(fold):
    assert fold(counting()).argument("Mul") == [4, 8]


@pytest.mark.parametrize("n", [0, -2])
def test_no_iterations_leave_the_carried_value(fold, n):
    assert fold(counting(n=n)).agrees({"x": ramp(2)}).argument("Mul") == [1, 2]


def test_a_body_that_reads_only_the_shape_of_an_input_is_constant(fold):
    update = "size = Size(x) f = Cast<to = 1>(size) next = Mul(v, f)"
    assert fold(counting(update=update)).argument("Mul") == [8, 16]


def test_a_body_that_reads_an_input_stays_without_a_reason(fold):
    folded = fold(counting(update="next = Add(v, x)", n=10**9))
    assert (folded.ops["Loop"], folded.causes) == (1, {})


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"n": 10**9}, "more than 10,000 steps"),
        ({"trips": '""'}, "nothing ends it"),
        ({"condition": '""', "ending": "on = Not(go)"}, "runtimes disagree"),
        ({"update": "r = RandomUniformLike(v) next = Add(v, r)"}, "it is random"),
        ({"update": "next = acme.Step(v)"}, "kernel for acme::Step"),
        ({"update": "nothing = Sub(v, v) next = Div(nothing, nothing)"}, "the Div node 'next'"),
        (
            {
                "update": "many = Constant<value_ints = [50000000, 2]>() big = Expand(v, many) "
                "next = ReduceMax<keepdims = 0, axes = [0]>(big)"
            },
            "bytes written",
        ),
    ],
)
def test_a_loop_that_cannot_be_evaluated_stays_with_a_reason(fold, changes, expected):
    folded = fold(parse(counting(**changes), opset=17, domains=["acme"]))
    assert folded.ops["Loop"] == 1
    assert expected in reason(folded)


@pytest.mark.slow
def test_a_loop_that_never_meets_its_condition_is_given_up(fold):
    ending = "least = Neg(n) on = Greater(i, least)"
    assert "10,000 steps" in reason(fold(counting(trips='""', ending=ending)))


@pytest.mark.slow
def test_nested_loops_share_one_bound(fold):
    update = """most = Constant<value_int = 4999>()
        next = Loop(most, yes, v) <body = c (int64 j, bool c, float[2] u) => (bool d, float[2] t) {
            d = Identity(c) t = Neg(u) }>"""
    assert fold(counting(update=update.replace("4999", "3"))).argument("Mul") == [-1, -2]
    assert "10,000 steps" in reason(fold(counting(update=update)))


@pytest.mark.parametrize("skipped", ["Loop", "Add"])
def test_skip_op_protects_the_loop_and_the_nodes_in_it(fold, skipped):
    folded = fold(counting(), skip_ops=[skipped])
    assert folded.ops["Loop"] == 1
    assert "--skip-op" in reason(folded)


STACKING = """
    g (float[2] x) => (float[?, ?] y, float[2] z) <int64 n = {3}, int64[1] size = {30000},
                                                  float[2] w = {1, 2}> {
        OUTSIDE
        y = Loop(n, "") <body = b (int64 i, bool go) => (bool on, float[?] step) {
            on = Identity(go) INSIDE f = Cast<to = 1>(i) step = Add(zeros, f)
        }>
        minus = Neg(w)
        z = Mul(x, minus)
    }"""


@pytest.mark.parametrize("where", ["OUTSIDE", "INSIDE"])
def test_a_result_over_the_size_limit_leaves_the_loop_and_what_it_reads(fold, where):
    text = STACKING.replace(where, "zeros = ConstantOfShape(size)")
    text = text.replace("OUTSIDE", "").replace("INSIDE", "")
    folded = fold(text).agrees({"x": ramp(2)})
    assert (folded.causes["Loop"], folded.ops["Neg"]) == ("over_budget", 0)
    assert fold(text, max_growth=10**6).agrees({"x": ramp(2)}).ops == {"Mul": 1}


def test_a_scan_of_a_weight_replaces_the_weight(fold):
    text = """g () => (float[4, 20000] y) {
        y = Scan(w) <num_scan_inputs = 1,
                     body = b (float[20000] r) => (float[20000] s) { s = Neg(r) }>
    }"""
    assert not fold(parse(text, w=noise(4, 20000))).agrees().ops


@pytest.mark.parametrize(("size", "loops_left"), [(10, 0), (30000, 1)])
def test_the_items_of_a_sequence_count_towards_the_size_limit(fold, size, loops_left):
    folded = fold(f"""
        g () => (float[?] y) <int64 n = {{3}}, int64[1] size = {{{size}}}> {{
            none = SequenceEmpty()
            all = Loop(n, "", none) <
                body = b (int64 i, bool go, seq(float[?]) s) => (bool on, seq(float[?]) more) {{
                    on = Identity(go) f = Cast<to = 1>(i) item = Expand(f, size)
                    more = SequenceInsert(s, item)
                }}>
            y = ConcatFromSequence<axis = 0>(all)
        }}""").agrees()
    assert folded.ops["Loop"] == loops_left


def test_a_counter_that_is_declared_as_a_vector_is_one(fold):
    folded = fold("""
        g () => (int64[?, ?] y) <int64 n = {2}> {
            y = Loop(n, "") <body = b (int64[1] i, bool[1] go) => (bool[1] on, int64[1] step) {
                on = Identity(go) step = Neg(i)
            }>
        }""").agrees()
    np.testing.assert_array_equal(folded.constant("y"), [[0], [-1]])
