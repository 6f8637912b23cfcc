"""`unroll_loops=True`."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx_frontend.loops import FEWER, counting, loops, model, reason, scans

from support.folded import noise, parse, ramp

X = {"x": ramp(2)}
RUNNING = {"update": "t = Add(v, x) next = Sin(t)"}


@pytest.fixture
def unroll(fold):
    return partial(fold, unroll_loops=True)


@FEWER
@given(loops() | scans(), st.integers(1, 4), st.sampled_from([14, 21]))
def test_a_random_loop_agrees_with_the_runtime_once_unrolled(unroll, nodes, trips, opset):
    folded = unroll(model(nodes, trips=trips, opset=opset), valid=False)
    folded.agrees({"x": ramp(1, 3)}, {"x": ramp(4, 3)}, optimised=True, plans_memory=True)
    if "(trips, no," in nodes:
        assert "never iterates" in reason(folded)
    else:
        assert not [op for op in folded.ops if op in ("Loop", "Scan", "If") or "Sequence" in op]


def test_a_loop_stays_unless_it_is_asked_for(fold, unroll):
    assert fold(counting(**RUNNING)).ops["Loop"] == 1
    assert unroll(counting(**RUNNING)).agrees(X).ops == {"Add": 3, "Sin": 3, "Mul": 1}
    assert unroll(counting(**RUNNING), skip_ops=["Loop"]).ops["Loop"] == 1


def test_a_pinned_dim_makes_the_trip_count_known(unroll):
    text = """
        g (float[T, 2] x) => (float[T, 2] y, float[T, 2] z) <int64 zero = {0}> {
            shape = Shape(x)
            n = Gather(shape, zero)
            y = Loop(n, "") <body = b (int64 i, bool go) => (bool on, float[2] step) {
                on = Identity(go) row = Gather(x, i) step = Sin(row)
            }>
            z = Scan(y) <num_scan_inputs = 1, body = c (float[2] r) => (float[2] s) { s = Cos(r) }>
        }"""
    assert unroll(text).causes == {"Loop": "declined", "Scan": "declined"}
    pinned = unroll(text, dims={"T": 3}).agrees({"x": ramp(3, 2)})
    assert (pinned.ops["Sin"], pinned.ops["Cos"]) == (3, 3)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"n": 10**9}, "--max-growth"),
        ({"n": 2000}, "--max-growth"),
        ({"trips": '""'}, "nothing ends it"),
        ({"condition": '""', "ending": "on = Not(go)"}, "runtimes disagree"),
        ({"ending": "s = ReduceSum<keepdims = 0>(x) on = Cast<to = 9>(s)"}, "not known before"),
        ({"update": "r = RandomUniformLike<seed = 1.0>(x) next = Add(v, r)"}, "same numbers"),
        ({"update": "next = acme.Step(v, x)"}, "may keep a state"),
    ],
)
def test_a_loop_that_cannot_be_unrolled_stays_with_a_reason(unroll, changes, expected):
    folded = unroll(parse(counting(**RUNNING | changes), domains=["acme"]), max_growth=2000)
    assert folded.ops["Loop"] == 1
    assert expected in reason(folded)


def test_copies_of_a_random_node_are_not_merged(unroll):
    folded = unroll(counting(update="r = RandomUniformLike(x) next = Add(v, r)"))
    assert (folded.ops["Loop"], folded.ops["RandomUniformLike"]) == (0, 3)


def several(*counts):
    nodes = [
        f"""n{k} = Constant<value_int = {count}>()
            y{k + 1} = Loop(n{k}, "", y{k}) <
                body = b (int64 i, bool go, float[2] v) => (bool on, float[2] next) {{
                    on = Identity(go) next = Sin(v) }}>"""
        for k, count in enumerate(counts)
    ]
    return f"""g (float[2] y0) => (float[2] y) <float[2] w = {{1, 2}}> {{
        {" ".join(nodes)} minus = Neg(w) y = Mul(y{len(counts)}, minus) }}"""


@pytest.mark.parametrize("counts", [(3, 1000), (3, 110, 110)])
def test_loops_that_do_not_fit_stay_while_the_rest_folds(unroll, counts):
    folded = unroll(several(*counts), max_growth=4000).agrees({"y0": ramp(2)})
    assert [folded.ops[op] for op in ("Loop", "Sin", "Neg")] == [
        len(counts) - 1,
        2 + len(counts),
        0,
    ]
    assert (folded.causes, "--max-growth" in reason(folded)) == ({"Loop": "over_budget"}, True)
    assert unroll(several(3, 110), max_growth=4000).ops["Sin"] == 113


@pytest.mark.parametrize("is_in_branch", [False, True])
def test_the_weights_of_a_body_are_stored_once(unroll, is_in_branch):
    step = "turned = Transpose(w) r = MatMul(v, turned)"
    if is_in_branch:
        step = """r = If(c) <then_branch = a () => (float[200] p) {
                                 turned = Transpose(w) p = MatMul(v, turned) },
                              else_branch = b () => (float[200] q) { q = Neg(v) }>"""
    text = f"""
        g (float[200] x, bool c) => (float[200] y) <int64 n = {{5}}> {{
            y = Loop(n, "", x) <
                body = b (int64 i, bool go, float[200] v) => (bool on, float[200] t) {{
                    on = Identity(go) {step} t = Tanh(r)
                }}>
        }}"""
    original = parse(text, w=noise(200, 200) / 20)
    graph = original.graph.node[0].attribute[0].g
    graph = graph.node[1].attribute[0].g if is_in_branch else graph
    graph.initializer.append(original.graph.initializer.pop())
    folded = unroll(original).agrees({"x": noise(200), "c": np.array(True)})
    assert folded.ops["MatMul"] == 5
    assert is_in_branch or not folded.ops["Transpose"]
    assert folded.model.ByteSize() < original.ByteSize() + 2000


def test_names_stay_unique(unroll):
    original = parse(counting(update="t = Add(v, x) t_1 = Cos(t) next = Sin(t_1)"))
    for node in original.graph.node[0].attribute[0].g.node:
        node.name = node.op_type
    nodes = unroll(original).agrees(X).model.graph.node
    for names in ([n.name for n in nodes if n.name], [n.output[0] for n in nodes]):
        assert len(set(names)) == len(names) >= 9


def test_a_scan_of_opset_9_is_spelled_for_it(unroll):
    text = """g (float[3, 2] x) => (float[2, 3] y) {
        y = Scan(x) <num_scan_inputs = 1, scan_output_axes = [1],
                     body = b (float[2] r) => (float[2] s) { s = Sin(r) }> }"""
    assert unroll(parse(text, opset=9)).agrees({"x": ramp(3, 2)}).ops["Sin"] == 3


def test_rows_of_strings_are_not_gathered(unroll):
    text = """g (string[2, 2] x) => (string[2, 2] y) {
        y = Scan(x) <num_scan_inputs = 1,
                     body = b (string[2] r) => (string[2] s) { s = Identity(r) }> }"""
    assert unroll(text).ops["Scan"] == 1


def test_a_sequence_gets_no_identity_in_opset_13(unroll):
    text = """g (seq(float[2]) x) => (seq(float[2]) y) <int64 n = {0}> {
        y = Loop(n, "", x) <
            body = b (int64 i, bool go, seq(float[2]) s) => (bool on, seq(float[2]) t) {
            on = Identity(go) t = SequenceErase(s) }> }"""
    unroll(parse(text, opset=13)).agrees({"x": [ramp(2)]})


def test_a_branch_that_misfits_in_one_iteration_stays_for_the_others(unroll):
    text = """g (float[n] x, float[4] z, bool[2] c) => (float[?] y) <int64 two = {2}> {
        y = Loop(two, "", x) <body = b (int64 i, bool go, float[?] v) => (bool on, float[?] next) {
            on = Identity(go)
            now = Gather(c, i)
            r = If(now) <then_branch = a () => (float[?] p) { p = Add(v, z) },
                         else_branch = e () => (float[?] q) { q = Neg(v) }>
            both = Concat<axis = 0>(v, v)
            total = ReduceSum(r)
            next = Add(both, total)
        }> }"""
    feed = {"x": ramp(2), "z": ramp(4), "c": np.array([False, True])}
    unroll(text, dims={"n": 2}).agrees(feed)
