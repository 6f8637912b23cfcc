"""Bounded dims: what they fold, what the output states, and what is refused."""

from random import Random

import numpy as np
import pytest
from hypothesis import given, note
from hypothesis import strategies as st
from onnx import helper, printer
from onnx_frontend.records import assert_records_hold
from onnx_frontend.shape_graphs import GraphBuilder
from onnx_frontend.test_random_graphs import assert_agrees, valid_runs

import gekernel_onnx
from gekernel_core import FoldError
from support.floors import floor
from support.folded import noise, parse

HEADS = """g (float[s, b, 16] x) => (float[s, h, 8] y) <int64 two = {2}, int64[1] width = {8}> {
    length = Shape <end = 1> (x)  batch = Shape <start = 1, end = 2> (x)  heads = Mul(batch, two)
    target = Concat <axis = 0> (length, heads, width)  y = Reshape(x, target) }"""
LONG = """g (float[s] x) => (float[s] y) <int64[1] limit = {8}> {
    length = Shape(x)  is_long = Greater(length, limit)
    y = If(is_long) <then_branch = t () => (float[s] p) { p = Sin(x) },
                     else_branch = e () => (float[s] q) { q = Cos(x) }> }"""
PAIR = "g (float[b, s] x, float[b, s] past) => (float[b, t] y) { y = Concat <axis = 1> (past, x) }"


def stated(model):
    return {entry.key.removeprefix("gekernel.dim."): entry.value for entry in model.metadata_props}


def shapes(model):
    return [
        [d.dim_param or d.dim_value for d in p.type.tensor_type.shape.dim]
        for p in model.graph.input
    ]


def test_a_target_becomes_constant_once_no_dim_can_be_0(fold):
    assert fold(HEADS).ops.total() > 1
    folded = fold(HEADS, dims={"s": (1, 512), "b": (1, None)})
    assert folded.argument("Reshape") == [0, -1, 8]
    assert stated(folded.model) == {"b": "1..", "s": "1..512"}
    assert "s=1..512 b=1.." in " ".join(folded.report.notes)
    folded.agrees({"x": noise(1, 1, 16)}, {"x": noise(512, 3, 16)})


@pytest.mark.parametrize(
    ("sizes", "left"), [((0, 8), "Cos"), ((9, None), "Sin"), ((8, None), "If"), ((1, 9), "If")]
)
def test_an_if_on_a_size_goes_when_the_range_decides_it(fold, sizes, left):
    folded = fold(LONG, dims={"s": sizes})
    assert left in folded.ops
    assert ("If" in folded.ops) == (left == "If")
    folded.agrees(*({"x": noise(end)} for end in sizes if end is not None))


@pytest.mark.parametrize(("most", "goes"), [(8, True), (9, False)])
def test_a_truncation_goes_when_nothing_is_that_long(fold, most, goes):
    text = """g (float[s] x) => (float[t] y) <int64[1] start = {0}, int64[1] end = {8}> {
        head = Slice(x, start, end)  y = Sin(head) }"""
    folded = fold(text, dims={"s": (0, most)}).agrees({"x": noise(most)}, {"x": noise(0)})
    assert ("Slice" not in folded.ops) == goes


def test_a_target_that_only_adds_an_axis_goes(fold):
    text = """g (float[b, h, w] x) => (float[1, b, h, w] y) <int64[1] one = {1}> {
        dims = Shape(x)  target = Concat <axis = 0> (one, dims)  y = Reshape(x, target) }"""
    assert "Reshape" in fold(text).ops
    folded = fold(text, dims=dict.fromkeys("bhw", (1, None))).agrees({"x": noise(2, 1, 3)})
    assert folded.ops == {"Unsqueeze": 1}


def test_the_length_of_a_position_table_needs_no_clamping(fold):
    text = """g (float[s] x) => (float[t] y) <int64[1] start = {0}, int64[1] limit = {8}> {
        length = Shape(x)  end = Min(length, limit)  y = Slice(table, start, end) }"""
    folded = fold(parse(text, table=noise(8)), dims={"s": (1, 8)})
    assert folded.agrees({"x": noise(1)}, {"x": noise(8)}).ops == {"Shape": 1, "Slice": 1}


@pytest.mark.parametrize("given", [[1, 8], (np.int64(1), 8), np.array([1, 8]), "1..8"])
def test_any_pair_will_do(fold, given):
    assert stated(fold(LONG, dims={"s": given}).model) == {"s": "1..8"}


@pytest.mark.parametrize(
    "given", [range(1, 9), slice(1, 9), {1, 8}, (1,), (1, 4, 8), (1, -1), (1.5, 8), "1-8", None]
)
def test_what_is_no_pair_is_refused(fold, given):
    with pytest.raises(FoldError, match=r"such as \(1, 512\)"):
        fold(LONG, dims={"s": given})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"s": (9, 2)}}, "s=9..2 is empty"),
        ({"dims": {"seq": (1, 8)}}, "no input has a dim named 'seq'"),
        ({"dims": {"s": (1, 8)}, "input_shapes": {"x": [9]}}, "outside 1..8"),
        ({"dims": {"s": (1, 8)}, "feeds": {"x": noise(9)}}, "'x' has s=9, which is outside 1..8"),
    ],
)
def test_contradictions_are_refused(fold, options, message):
    with pytest.raises(FoldError, match=message):
        fold(LONG, **options)


def test_a_default_value_must_be_in_the_range(fold):
    with pytest.raises(FoldError, match="default value of 'past' has s=0"):
        fold(parse(PAIR, past=noise(1, 0)), dims={"s": (1, None)})


def test_a_range_of_one_size_is_a_pin(fold):
    model = fold(LONG, dims={"s": (4, 4)}).model
    assert (shapes(model), stated(model)) == ([[4]], {})


def test_a_typed_shape_leaves_the_other_dims_of_its_name_in_the_range(fold):
    model = fold(PAIR, dims={"s": (1, 8)}, input_shapes={"past": [1, 0]}).model
    assert (shapes(model), stated(model)) == ([[1, "s"], [1, 0]], {"s": "1..8"})


def test_a_range_does_not_make_dims_of_one_name_equal(fold):
    text = """g (float[s] x, float[s] z) => (int64[1] y) {
        first = Shape(x)  second = Shape(z)  y = Sub(first, second) }"""
    fold(text, dims={"s": (1, 8)}).agrees({"x": noise(8), "z": noise(1)})
    assert not fold(text, dims={"s": (1, 8)}, trust_shapes=True).ops


def test_a_range_holds_across_a_cut(registry):
    text = HEADS.replace("{\n", "{ x = Sin(first) ").replace("16] x)", "16] first)")
    dims = {"s": (1, 4), "b": (1, None)}
    model = gekernel_onnx.fold(parse(text), registry=registry, inputs=["x"], dims=dims)
    assert [node.op_type for node in model.graph.node] == ["Reshape"]
    assert stated(model) == {"b": "1..", "s": "1..4"}


@pytest.mark.parametrize(
    ("dims", "now"),
    [({}, "2..8"), ({"s": (4, None)}, "4..8"), ({"s": (None, 6)}, "2..6"), ({"s": 8}, None)],
)
def test_a_second_fold_keeps_or_narrows_the_range(fold, dims, now):
    once = fold(LONG, dims={"s": (2, 8)}).model
    helper.set_model_props(once, {"gekernel.dim.s": stated(once)["s"], "author": "me"})
    assert stated(fold(once, dims=dims).model) == {"author": "me"} | ({"s": now} if now else {})


@pytest.mark.parametrize(
    "options",
    [
        *({"dims": {"s": sizes}} for sizes in (9, (1, 8), (2, 9), (9, None), (None, 1))),
        {"input_shapes": {"x": [1]}},
        {"values": {"x": noise(9)}},
    ],
)
def test_a_second_fold_does_not_leave_the_range(fold, options):
    once = fold(LONG, dims={"s": (2, 8)}).model
    with pytest.raises(FoldError, match=r"was folded for s=2\.\.8"):
        fold(once, **options)


def test_the_check_keeps_to_the_range_and_tries_its_ends(registry):
    _, report = gekernel_onnx.fold_with_report(
        parse(LONG), registry=registry, dims={"s": (9, 300)}, check=True
    )
    assert report.check.passed
    assert "s=9, s=300" in report.check.detail


RANGES = st.tuples(st.integers(0, 3), st.sampled_from([4, 5, 7, None]))


@floor(0.8)
@given(seed=st.integers(0, 2**32), steps=st.integers(2, 20), a=RANGES, b=RANGES, c=RANGES)
def test_random_graphs_agree_within_their_ranges(registry, seed, steps, a, b, c):
    random, dims = Random(seed), {"a": a, "b": b, "c": c}
    model = GraphBuilder(random).build(steps)
    note(printer.to_text(model))
    choices = {name: [least, least + 1, 4, most or 9] for name, (least, most) in dims.items()}
    sizes = [{name: each[at] for name, each in choices.items()} for at in range(4)]
    sizes += [{name: random.choice(each) for name, each in choices.items()} for _ in range(12)]
    sizes = [each | {None: random.choice([0, 1, 2, 6])} for each in sizes]
    runs = valid_runs(model, sizes, ("Concat", "Reshape"))
    folded = gekernel_onnx.fold(model, registry=registry, dims=dims, strict=True)
    assert_agrees(folded, runs)
    assert_records_hold(folded, [feed for feed, _ in runs])
