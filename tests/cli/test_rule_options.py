"""--trace and --skip-rule, and ops of one type in two domains."""

import json
from pathlib import Path

import onnx
import pytest

import gekernel_core as core
from support.folded import parse

TEXT = """g (float[2, 3] x) => (float[2, 3] y, int64[2] s) <float[3] c = {1, 2, 3}> {
    [first] a = Erf(x) [second] b = Erf(a) r = Relu(b) s = Shape(r) n = Neg(c) y = Mul(r, n) }"""
RULES = """
    ops = OpSet("ai.onnx", override=True)

    @ops.rewrite("Erf")
    def picky(node, build):
        if node.name == "first":
            raise NotChanged("the moon is full")
        return build.node("Cos", node.input(0))

    @ops.rewrite("Erf", group="moon")
    def optional(node, build):
        return None

    @ops.shape("Relu")
    def too_wide(node):
        return (2, 5)
    """


@pytest.fixture
def fold(gekernel, site):
    site.rules("careless", RULES, domain="ai.onnx")
    onnx.save(parse(TEXT), "in.onnx")
    return lambda *options: gekernel("fold", "in.onnx", "-o", "out.onnx", *options)


def op_types():
    return [node.op_type for node in onnx.load("out.onnx").graph.node]


def test_a_trace_has_each_node_that_a_rewrite_tried(fold):
    assert fold("-q", "--trace", "picky", "--report", "r.json").out.splitlines()[1:] == [
        "picky tried 2 nodes",
        "  Erf first: the moon is full",
        "  Erf second: applied",
    ]
    assert json.loads(Path("r.json").read_text())["trace"][0]["outcome"] == "the moon is full"


def test_shape_rules_and_lowerings_are_traced_too(fold):
    out = fold("-q", "--trace", "too_wide", "Erf.direct").out
    assert "  Relu r: applied" in out
    assert "  Erf first: an input is not constant" in out


def test_a_rule_that_tried_nothing_says_why(fold):
    assert "runs only with --group moon" in fold("--trace", "optional").out


def test_a_skipped_rewrite_does_nothing(fold):
    assert fold("--skip-rule", "picky").status == 0
    assert op_types().count("Erf") == 2


def test_the_rule_that_a_skipped_one_overrides_serves_again(fold):
    fold("--skip-rule", "too_wide")
    stored = {each.name: each for each in onnx.load("out.onnx").graph.initializer}
    assert onnx.numpy_helper.to_array(stored["s"]).tolist() == [2, 3]


def test_a_shared_function_is_skipped_for_one_op(fold):
    traced = fold("-q", "--skip-rule", "Neg.direct", "--trace", "direct").out
    assert "Erf first" in traced
    assert "Neg" not in traced


def test_skipping_leaves_the_registry_whole(registry, tmp_path):
    onnx.save(parse(TEXT), tmp_path / "in.onnx")
    core.fold(tmp_path / "in.onnx", dry_run=True, registry=registry, skip_rules="direct")
    assert registry.find_rules("Neg", domain="ai.onnx").lower.name == "direct"


@pytest.mark.parametrize("flag", ["--trace", "--skip-rule"])
@pytest.mark.parametrize(("name", "hint"), [("pickey", "'picky'?"), ("Erf", "Erf.picky")])
def test_an_unknown_name_gets_a_suggestion(fold, flag, name, hint):
    assert hint in fold(flag, name).refusal()


def test_one_type_in_two_domains_is_counted_apart_although_one_folds_away(registry, tmp_path):
    text = """g (float[1] x) => (float[1] y) <float[1] c = {1}> {
        r = Relu(c) a = com.acme.Relu(x, r) y = com.acme.Op(a) }"""
    onnx.save(parse(text, domains=["com.acme"]), path := tmp_path / "in.onnx")
    report = core.fold(path, dry_run=True, registry=registry)
    assert report.ops_before == core.inspect(path, registry=registry).ops
    assert report.ops_before == {"Relu": 1, "com.acme::Relu": 1, "Op": 1}
    assert report.ops_after == {"com.acme::Relu": 1, "Op": 1}
