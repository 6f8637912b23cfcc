"""A third party's shape rule, lowering and rewrite at work, each behind a real entry point."""

import numpy as np
import pytest
from onnx.helper import make_sparse_tensor
from onnx.numpy_helper import from_array

from gekernel_core import discover
from support.folded import parse, ramp, session

SHAPE_RULE = """
    @ops.infer("Append", pure=True)
    def append(node):
        past, new = node.operands
        batch, length = past.known_shape
        return [(past.dtype, (batch, length + new.known_shape[1]))]
    """
LOWERING = """
    @ops.lower("Twice")
    def twice(node, ge):
        return [ge.run("Add", node.input(0), node.input(0))]
    """
EXPANSION = """
    @ops.rewrite("Scale")
    def expand(node, build):
        x = node.input(0)
        return build.node("ai.onnx::Mul", x, np.array(node.attrs["factor"], x.dtype))
    """
FUSION = """
    ops.pure("Scale")

    @ops.rewrite("Scale", group="fuse")
    def merge_scales(node, build):
        first = build.producer(node.input(0), "Scale", single_use=True)
        factor = first.attrs["factor"] * node.attrs["factor"]
        return build.node("Scale", first.input(0), factor=factor)
    """


@pytest.fixture
def fold_with(site, fold):
    def run(source, text, **options):
        if not site.modules:
            site.rules("acme", source)
        folded = fold(parse(text, domains=["com.acme"]), discover(), **options)
        assert "failed" not in folded.causes.values()
        return folded

    return run


def test_dims_flow_through_a_shape_rule(fold_with):
    text = """g (float[B, 5] past, float[B, S] x) => (float[B, T] y) {
        a = com.acme.Append(past, x)  again = com.acme.Append(past, x)  dead = com.acme.Append(x, x)
        c = Concat<axis = 1>(past, x)  s = Shape<start = 1>(c)  e = Expand(a, s)
        y = Add(e, again) }"""
    assert fold_with(SHAPE_RULE, text).ops == {"Append": 1, "Add": 1}


def test_a_lowering_computes_constants_and_partly_known_shapes(fold_with):
    text = """g (float[B, 3] x) => (float[2] y, int64 n) <float[2] c = {1, 2}, int64 i = {1}> {
        y = com.acme.Twice(c)  s = Shape(x)  d = com.acme.Twice(s)  n = Gather(d, i) }"""
    folded = fold_with(LOWERING, text)
    assert not folded.ops
    assert (folded.constant("y").tolist(), folded.constant("n")) == ([2, 4], 6)


def test_a_rewrite_makes_the_model_run_anywhere(fold_with):
    text = "g (float[B, 3] x) => (float[B, 3] y) { y = com.acme.Scale<factor = 2.5>(x) }"
    folded = fold_with(EXPANSION, text)
    (y,) = session(folded.model).run(None, {"x": ramp(2, 3)})
    np.testing.assert_array_equal(y, ramp(2, 3) * 2.5)
    assert [(each.name, each.plugin) for each in folded.report.rewrites] == [("expand", "acme")]


def test_a_group_runs_on_request_and_respects_other_readers(fold_with):
    text = """g (float[3] x) => (float[3] b, float[3] y) {
        a = com.acme.Scale<factor = 2.0>(x)  b = com.acme.Scale<factor = 3.0>(a)
        y = com.acme.Scale<factor = 5.0>(b) }"""
    assert fold_with(FUSION, text).ops == {"Scale": 3}
    nodes = fold_with(FUSION, text, fuse=True).model.graph.node
    assert [(node.input[0], node.attribute[0].f) for node in nodes] == [("x", 6), ("b", 5)]


def test_rules_are_imported_when_their_domain_is_met(site, fold):
    (site.folder / "acme_rules.py").write_text("raise ImportError('loaded')")
    source = """
        @hookimpl
        def gekernel_register_ops(register):
            register("acme_rules:ops", domain="com.acme")
        """
    site.install("acme", source)
    registry = discover()
    assert not fold("g (float[3] x) => (float[3] y) { y = Relu(x) }", registry).report.problems
    model = parse("g (float[3] x) => (float[3] y) { y = com.acme.Op(x) }", domains=["com.acme"])
    (problem,) = fold(model, registry).report.problems
    assert "plugin 'acme' (acme-acme): its com.acme rules are not loaded" in problem


BODY = """
    @ops.enter("Call")
    def describe_inputs(node, trial):
        for inner, outer in zip(node.bodies[0].inputs, node.operands):
            inner.dtype, inner.shape = outer.dtype, outer.shape

    @ops.infer("Call")
    def as_the_body(node):
        return [(y.resolved().dtype, y.resolved().shape) for y in node.bodies[0].outputs]

    @ops.lower("Call")
    def run_the_body(node, ge):
        return ge.call(node.bodies[0], *node.operands)

    @ops.rewrite("Call", group="inline")
    def inline(node, build):
        return build.inline(node.bodies[0], *node.operands)
    """
CALL = """g (float[B, 3] x) => (float[B, 3] y) <float[1, 3] c = {1, 2, 3}> {
    a = com.acme.Call<body = f (float[N, 3] p) => (float[N, 3] q) {
        s = Shape(p)  n = Neg(p)  q = Expand(n, s) }>(%s)
    y = Add(a, x) }"""


def test_the_body_of_a_custom_op_is_folded_evaluated_and_inlined(fold_with):
    assert fold_with(BODY, CALL % "x").ops == {"Call": 1, "Neg": 1, "Add": 1}
    assert fold_with(BODY, CALL % "c").constant("a").tolist() == [[-1, -2, -3]]
    inlined = fold_with(BODY, CALL % "x", groups=["inline"])
    (y,) = session(inlined.model).run(None, {"x": ramp(2, 3)})
    assert not y.any()


def test_a_body_with_a_sparse_initializer_is_not_inlined(site, fold):
    site.rules("acme", BODY)
    model = parse(CALL.replace("Neg(p)", "Mul(p, w)") % "x", domains=["com.acme"])
    values, indices = from_array(np.float32([5]), "w"), from_array(np.int64([1]))
    body = model.graph.node[0].attribute[0].g
    body.sparse_initializer.append(make_sparse_tensor(values, indices, [3]))
    folded = fold(model, discover(), groups=["inline"], valid=False)
    assert folded.ops["Call"] == 1
    assert "sparse" in folded.report.kept[0].reason
