"""The control flow and the data-dependent dims that the report names, and its remedies."""

import numpy as np
import pytest

from support.folded import parse

BRANCHES = """<then_branch = t () => (float[n, k] p) { p = Sin(x) },
               else_branch = e () => (float[n, k] q) { q = Cos(x) }>"""
PORTS = "(float[n, k] x, int64 rate, float[?] tail)"
CONSTANTS = "<int64 one = {1}, int64 zero = {0}, float half = {0.5}, bool yes = {1}>"
COUNTER = """y, last = Loop("", yes, x, zero) <body = b (int64 i, bool go, float[n, k] v, int64 at)
    => (bool on, float[n, k] w, int64 next) {
    w = Sin(v)  next = Add(at, one)  on = Less(next, rate) }>"""


def blockers(fold, nodes, result="float[n, k] y"):
    report = fold(f"g {PORTS} => ({result}) {CONSTANTS} {{ {nodes} }}").report
    return [(each.op, each.inputs, each.dims, each.remedy) for each in report.blockers]


@pytest.mark.parametrize(
    ("condition", "inputs", "dims", "remedy"),
    [
        ("c = Equal(rate, one)", ("rate",), (), "--set rate=VALUE"),
        ("s = Shape(x)  d = Gather(s, one)  c = Equal(d, one)", (), ("k",), "--dim k=SIZE"),
        ("d = Size(tail)  c = Equal(d, one)", ("tail",), (), "--input-shape tail=SHAPE"),
        (
            "d = Size(x)  c = Less(d, rate)",
            ("rate",),
            ("k", "n"),
            "--set rate=VALUE --dim k=SIZE n=SIZE",
        ),
        ("m = ReduceMax <keepdims = 0> (x)  c = Less(m, half)", ("x",), (), ""),
        ("r = RandomUniform <shape = [1]> ()  c = Less(r, half)", (), (), ""),
    ],
)
def test_what_decides_an_if(fold, condition, inputs, dims, remedy):
    assert blockers(fold, f"{condition} y = If(c) {BRANCHES}") == [("If", inputs, dims, remedy)]


def test_a_loop_is_decided_by_its_counter_and_not_by_what_it_carries(fold):
    assert blockers(fold, COUNTER) == [("Loop", ("rate",), (), "--set rate=VALUE --unroll-loops")]


def test_a_scan_is_decided_by_its_length(fold):
    scan = "y = Scan(x) <num_scan_inputs = 1, body = b (float[k] v) => (float[k] w) {w = Sin(v)}>"
    assert blockers(fold, scan) == [("Scan", (), ("n",), "--dim n=SIZE --unroll-loops")]


@pytest.mark.parametrize(
    ("start", "found"),
    [
        ("a = NonZero(tail)", [("NonZero", ("tail",), (), "")]),
        ("a = Range(zero, rate, one)", [("Range", ("rate",), (), "--set rate=VALUE")]),
        (
            "d = ArgMax <keepdims = 0> (tail)  a = Range(zero, d, one)",
            [("Range", ("tail",), (), "")],
        ),
        ("d = Size(tail)  a = Range(zero, d, one)", []),
    ],
)
def test_only_the_node_at_which_a_dim_starts_is_named(fold, start, found):
    later = "count = Size(a)  y = Range(one, count, one)"
    assert blockers(fold, f"{start} {later}", "int64[m] y") == found


def test_the_sizes_behind_an_unknown_op_are_not_data(fold):
    text = """g (float[n, 4] x) => (float[m] y) {
        a = acme.Op(x)  count = Size(a)
        target = Unsqueeze(count, axes)  y = Reshape(x, target) }"""
    model = parse(text, domains=["acme"], axes=np.array([0]))
    assert fold(model).report.blockers == ()
