"""Where shapes stop, and which plugin would help."""

import json
from pathlib import Path

import onnx
import pytest

import gekernel_core as core
import gekernel_onnx
from gekernel_onnx._schema._plugin_hints import GE_OPS
from support.folded import parse


def model(body, inputs="float[B, S, 3] x"):
    text = f"g ({inputs}) => (float[B, S, 3] y) <float[1, 1] c = {{2}}> {{ {body} }}"
    return parse(text, domains=["com.acme", "com.microsoft"])


@pytest.fixture
def explain(gekernel):
    def run(body, *options):
        onnx.save(model(body), "in.onnx")
        return gekernel("fold", "in.onnx", "-o", "out.onnx", "-q", "--explain", *options).out

    return run


@pytest.fixture
def stops(registry):
    def run(*arguments):
        _, report = gekernel_onnx.fold_with_report(model(*arguments), registry=registry)
        return [(stop.node, stop.waiting) for stop in report.shape_stops]

    return run


def test_it_names_the_op_and_counts_what_waits(explain):
    out = explain("[mine] a = com.acme.Op(x)  b = Relu(a)  y = Neg(b)", "--report", "r.json")
    reason = "no installed plugin has a shape rule for com.acme::Op"
    assert f"Shapes stop here (1 node)\n  Op: {reason}\n    mine, with 2 nodes waiting\n" in out
    assert "gekernel new my-kernels --op Op --domain com.acme" in out
    where = {"node": "mine", "op": "Op", "domain": "com.acme", "waiting": 2}
    assert json.loads(Path("r.json").read_text())["shape_stops"] == [
        {**where, "reason": reason, "has_rule": False, "install": ""}
    ]


def test_it_says_why_a_rule_declined(explain):
    out = explain("a = Squeeze(x)  y = Relu(a)")
    assert "  Squeeze: the rank depends on a size\n    a, with 1 node waiting\n" in out
    assert "Install" not in out


def test_the_costliest_stop_is_first_and_no_node_counts_twice(stops):
    body = "a = com.acme.A(x)  b = com.acme.B(x)  r = Relu(b)  n = Neg(r)  y = Add(a, n)"
    assert stops(body) == [("b", 2), ("a", 1)]


def test_a_reshape_to_a_lost_shape_waits_and_is_no_stop(stops):
    assert stops("a = com.acme.A(x)  s = Shape(a)  r = Reshape(x, s)  y = Relu(r)") == [("a", 3)]


def test_nothing_waits_once_the_shape_is_known_again(stops):
    assert stops("a = com.acme.A(x)  s = Shape(x)  r = Reshape(a, s)  y = Relu(r)") == [("a", 1)]


def test_a_stop_inside_a_body(stops):
    body = """r = If(p) <
        then_branch = t () => (float[B, S, 3] u) { a = com.acme.A(x)  u = Neg(a) },
        else_branch = e () => (float[B, S, 3] v) { v = Abs(x) }>
        y = Relu(r)"""
    assert stops(body, "float[B, S, 3] x, bool p") == [("a", 3)]


def test_no_op_is_blamed_for_an_input_of_unknown_rank(stops):
    assert stops("a = Neg(x)  y = Relu(a)", "float[] x") == []


@pytest.mark.parametrize(
    ("node", "plugin"),
    [
        ("com.microsoft.Gelu(x)", "gekernel-onnx-microsoft"),
        ("Det(c)", "gekernel-onnx-reference"),
        ("Neg(c)", "gekernel-math"),
        ("Concat<axis = 0>(c, c)", "gekernel-array"),
    ],
)
def test_it_names_the_plugin_of_ours_that_would_help(explain, node, plugin):
    body = f"a = {node}  y = Add(x, a)"
    out = explain(body, "--only", "onnx")
    assert f"Install {plugin}, which is not loaded" in out
    assert "gekernel new" not in out


def test_it_does_not_advise_a_plugin_that_is_loaded(explain):
    out = explain('a = Constant<value_string = "a">()  b = RegexFullMatch(a)  y = Where(b, x, x)')
    assert "No kernel" in out
    assert "which is not loaded" not in out


def test_the_advice_on_kernel_plugins_is_true(registry):
    for distribution, ops in GE_OPS.items():
        assert {registry.find(op).plugin.distribution for op in ops.split()} == {distribution}


def test_no_message_points_at_a_file_of_the_repository():
    root = Path(core.__file__).parents[1]
    sources = [*root.glob("gekernel_core/**/*.py"), *root.glob("plugins/*/gekernel_*/**/*.py")]
    texts = {path.name: path.read_text("utf-8") for path in sources}
    assert not [name for name, text in texts.items() if "the README" in text or "docs/" in text]
