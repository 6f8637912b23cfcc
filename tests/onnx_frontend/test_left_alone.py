"""Nodes that must stay, and the reasons that the report gives."""

import json

import numpy as np
import pytest

import gekernel_core as core
from support.folded import parse, ramp


@pytest.mark.parametrize(
    "call",
    [
        "RandomUniform<shape = [2], seed = 1.0>()",
        "RandomNormal<shape = [2]>()",
        "RandomNormalLike(w)",
        "RandomUniformLike(w)",
        "Bernoulli(w)",
        "Dropout(w, ratio, training)",
    ],
)
def test_random_ops_are_neither_folded_nor_merged(fold, call):
    folded = fold(f"""
        g () => (float[2] y)
        <float[2] w = {{0.5, 0.5}}, float ratio = {{0.5}}, bool training = {{1}}> {{
            a = {call}
            b = {call}
            y = Sub(a, b)
        }}""")
    assert folded.ops.total() == 3
    assert len(folded.report.kept) == 2


def test_nodes_with_a_random_body_are_not_merged(fold):
    noise = "b () => (float[2] r) { r = RandomUniform<shape = [2]>() }"
    choice = f"If<then_branch = {noise}, else_branch = {noise}>(c)"
    folded = fold(f"g (bool c) => (float[2] y) {{ p = {choice} q = {choice} y = Sub(p, q) }}")
    assert folded.ops["RandomUniform"] == 4


def test_unknown_ops_stay_even_if_named_like_a_standard_one_or_unused(fold):
    text = """
        g () => (float[2] y) <float[2] w = {1, 2}> {
            n = Neg(w)
            a = com.acme.Neg(n)
            b = com.acme.Neg(n)
            unused = com.acme.Log(a)
            y = Add(a, b)
        }"""
    folded = fold(parse(text, domains=["com.acme"]))
    assert folded.ops == {"com.acme::Neg": 2, "Log": 1, "Add": 1}
    assert folded.constant("n").tolist() == [-1, -2]
    assert folded.causes == {"Neg": "no_kernel"}
    assert "com.acme::Neg" in folded.report.kept[0].reason


def test_the_graphs_of_an_unknown_op_are_not_touched(fold):
    text = """
        g () => (float y) <float w = {1}> {
            n = Neg(w)
            y = com.acme.Run<body = b () => (float r) { twice = Add(n, n) r = Identity(twice) }>()
        }"""
    folded = fold(parse(text, domains=["com.acme"]))
    assert list(folded.model.graph.node) == [folded.original.graph.node[1]]
    assert folded.constant("n") == -1


def test_a_model_of_a_future_opset_is_not_guessed_at(fold):
    model = parse("g () => (float y) <float w = {1}> { y = Neg(w) }", opset=999)
    assert fold(model, valid=False).ops == {"Neg": 1}


def test_an_old_opset_is_named_as_the_reason(fold):
    folded = fold(parse("g () => (float[2] y) { y = Add(w, w) }", opset=6, w=ramp(2)))
    assert "op set 6 is not understood" in folded.report.kept[0].reason


def test_quantization_ops_stay_and_their_scales_fold(fold):
    folded = fold("""
        g () => (float[2] y) <float[2] w = {1, 2}, float one = {1}, float four = {4}> {
            scale = Div(one, four)
            q = QuantizeLinear(w, scale)
            y = DequantizeLinear(q, scale)
        }""").agrees()
    assert folded.ops == {"QuantizeLinear": 1, "DequantizeLinear": 1}
    assert folded.causes == {"QuantizeLinear": "pinned"}
    assert folded.argument("DequantizeLinear") == 0.25


def test_a_kernel_that_declines_gives_its_reason(fold):
    folded = fold("g () => (int64 y) <int64 a = {1}, int64 b = {0}> { [ratio] y = Div(a, b) }")
    (kept,) = folded.report.kept
    assert (kept.node, kept.op, kept.cause) == ("ratio", "Div", "declined")
    assert "zero" in kept.reason
    assert json.loads(json.dumps(folded.report.to_dict()))["kept"][0]["reason"] == kept.reason


def test_without_its_plugin_an_op_stays(fold):
    text = "g () => (float y) <int64 a = {1}> { y = Cast<to = 1>(a) }"
    folded = fold(text, registry=core.discover(exclude=["cast"]))
    assert folded.causes == {"Cast": "no_kernel"}


def test_a_skipped_op_is_not_folded_bypassed_or_passed_over(fold):
    text = """
        g (float[2, 3] x) => (float[2, 3] y, float[3, 2] z) {
            t = Transpose(x)
            y = Transpose(t)
            z = Transpose(w)
        }"""
    folded = fold(parse(text, w=ramp(2, 3)), skip_ops=["Transpose", "Gathre"])
    assert folded.ops == {"Transpose": 3}
    assert folded.causes == {"Transpose": "skipped"}
    assert "no 'Gathre' node" in folded.report.notes[0]


def test_a_malformed_node_stays_unless_strict_stops_the_fold(fold):
    text = "g () => (float[?] y) <int64[1] s = {5}> { [bad] y = Reshape(w, s) }"
    model = parse(text, w=np.float32([1, 2]))
    assert fold(model, valid=False).causes == {"Reshape": "invalid"}
    with pytest.raises(core.FoldError, match="Reshape node 'bad'"):
        fold(model, strict=True)
