"""A failed check names the first tensor that differs, and whose it is."""

import re

import numpy as np
import pytest

import gekernel_core as core
import gekernel_onnx
from gekernel_core.folding import Value, _bisection
from support.folded import parse, ramp

CHAIN = "g (float[2,4] x) => (float[2,4] y) { s = Sin(x) e = Erf(s) i = Identity(e) y = Exp(i) }"
CONSTANTS = """g (float[4] x) => (float[4] y) <float[4] w = {1, -2, 3, 4}> {
    a = Abs(w) n = Neg(a) e = Exp(n) y = Mul(x, e) }"""
SIZED = "r = Relu(x) n = Size(r) f = Cast<to = 1>(n) {} = Mul(x, f)"


class Same(core.Kernel):
    def compute(self, op, inputs):
        return [inputs[0]]


def erf_as_cos(node, build):
    return build.node("Cos", node.input(0))


def too_wide(node):
    return (2, 5)


def as_sine(node, ge):
    return ge.run("Sin", node.input(0))


@pytest.fixture
def careless():
    """A registry with one more rule, or with a kernel for Neg that does nothing."""

    def make(kind, op_type="Neg", function=None, domain="ge"):
        registry, ops = core.discover(), core.OpSet("ai.onnx", override=True)
        if kind == "kernel":
            registry.register(op_type, Same(), domain=domain, override=True)
        else:
            getattr(ops, kind)(op_type)(function)
            registry.register_ops(ops)
        return registry

    return make


@pytest.fixture
def failure(check, tmp_path):
    """The message of a failed check, after seeing that its first remedy works."""

    def run(model, registry, **options):
        with pytest.raises(core.FoldError) as caught:
            check(model, registry, **options)
        assert [path.name for path in tmp_path.iterdir()] == ["in.onnx"]
        kind, name = re.search(r"Fold with --skip-(rule|op) ([\w.]+)", str(caught.value)).groups()
        assert check(model, registry, **options, **{f"skip_{kind}s": [name]}).passed
        return str(caught.value)

    return run


def test_a_rewrite(failure, careless):
    message = failure(CHAIN, careless("rewrite", "Erf", erf_as_cos))
    assert "differs is 'e'" in message
    assert "comes from the ai.onnx::Erf rewrite 'erf_as_cos'" in message


def test_a_lowering(failure, careless):
    message = failure(CONSTANTS, careless("lower", "Neg", as_sine))
    assert "differs is 'n'" in message
    assert "--skip-rule as_sine" in message


@pytest.mark.parametrize("domain", ["ge", "ai.onnx"])
def test_a_kernel_and_not_those_that_feed_it(failure, careless, domain):
    message = failure(CONSTANTS, careless("kernel", domain=domain))
    assert "differs is 'n'" in message
    assert f"the {domain}::Neg kernel of Same" in message
    assert "Abs" not in message


def test_a_kernel_whose_large_result_is_computed_late(failure, careless):
    text = "g (float[600,1000] x) => (float[600,1000] y) { n = Neg(w) y = Mul(x, n) }"
    message = failure(parse(text, w=ramp(600, 1000)), careless("kernel"), external_data=True)
    assert "the ge::Neg kernel of Same" in message


def test_a_kernel_in_a_loop_on_constants(failure, careless):
    text = """g (float[1] x) => (float[1] y) <int64 n = {3}, float[1] w = {2}> {
        l = Loop(n, "", w) <body = b (int64 i, bool c, float[1] a) => (bool d, float[1] z) {
            d = Identity(c) z = Neg(a) }> y = Mul(x, l) }"""
    assert "the ge::Neg kernel of Same" in failure(text, careless("kernel"))


@pytest.mark.parametrize("write_shapes", [True, False])
def test_a_shape_rule_and_not_the_fold_that_believes_it(failure, careless, write_shapes):
    text = f"g (float[2,4] x) => (float[2,4] y) {{ {SIZED.format('y')} }}"
    message = failure(text, careless("shape", "Relu", too_wide), write_shapes=write_shapes)
    assert "differs is 'r'" in message
    assert "Its shape comes from the ai.onnx::Relu shape rule" in message


def test_a_shape_rule_in_a_body(failure, careless):
    branch = f"b () => (float[2,4] z) {{ {SIZED.format('z')} }}"
    text = f"""g (float[2,4] x, bool c) => (float[2,4] y) {{
        y = If(c) <then_branch = {branch},
            else_branch = e () => (float[2,4] z) {{ z = Sin(x) }}> }}"""
    feeds = {"x": ramp(2, 4), "c": np.array(True)}
    message = failure(text, careless("shape", "Relu", too_wide), feeds=feeds)
    assert "relied on the ai.onnx::Relu shape rule" in message


def test_a_rewrite_that_needs_its_constants_folded(failure, careless):
    def as_sum(node, build):
        return build.node("Add", node.input(0), build.compute("Abs", node.input(1)))

    text = "g (float[2] x) => (float[2] y) <float[2] w = {1, -2}> { y = Sub(x, w) }"
    assert "comes from the ai.onnx::Sub rewrite" in failure(
        text, careless("rewrite", "Sub", as_sum)
    )


def test_a_lowering_whose_result_is_only_partly_known(failure, careless):
    def backwards(node, ge):
        return Value.of_dims(node.input(0).known_shape[::-1], np.dtype("i8"))

    text = """g (float[n,1] x, float[1,1] w) => (float[?,?] y) {
        s = Shape(x) e = Expand(w, s) y = Sin(e) }"""
    message = failure(text, careless("lower", "Shape", backwards))
    assert "relied on the ai.onnx::Shape lowering" in message


def test_a_shape_rule_with_a_wrong_dtype(careless):
    registry = careless("infer", "Erf", lambda node: [(np.float64, node.input(0).shape)])
    with pytest.raises(core.FoldError, match=r"differs is 'e'.*Erf shape rule"):
        gekernel_onnx.fold(parse(CHAIN), registry=registry, check=True)


def test_a_model_in_memory(careless):
    with pytest.raises(core.FoldError, match="--skip-rule erf_as_cos"):
        gekernel_onnx.fold(
            parse(CHAIN), registry=careless("rewrite", "Erf", erf_as_cos), check=True
        )


def test_the_search_has_a_time_limit(check, careless, monkeypatch):
    monkeypatch.setattr(_bisection, "monotonic", iter([0, 121]).__next__)
    with pytest.raises(core.FoldError, match=r"'y' differs .* ran out of time"):
        check(CHAIN, careless("rewrite", "Erf", erf_as_cos))
