"""An op that is defined once: its shapes, value, expansion and fusion."""

import numpy as np
import pytest

import gekernel_core as core
from support.folded import assert_same, noise, parse, session

X = noise(2, 4)


def swish(op, x, *, beta):
    return x * op.Sigmoid(x * beta)


def add_and_centre(op, x, skip):
    total = x + skip
    return total - op.ReduceMean(total, axes=[-1]), total


@pytest.fixture
def ops():
    ops = core.OpSet("com.acme", versions=3)
    ops.define("Swish", fuse="acme")(swish)
    ops.define("AddCentre", fuse="acme")(add_and_centre)
    return ops


@pytest.fixture
def run(fold, ops):
    def run(nodes, outputs="float[N,4] y", opset=18, imports=None, more=(), **options):
        weights = {"w": X, "half": np.float32(0.5), "last": np.int64([-1])}
        model = parse(
            f"g (float[N,4] x, float[N,4] z) => ({outputs}) {{ {nodes} }}", opset, **weights
        )
        if imports or "com.acme" in nodes:
            model.opset_import.add(domain="com.acme", version=imports or 3)
        registry = core.discover()
        registry.register_ops([ops, *more])
        return fold(model, registry, strict=True, **options)

    return run


def expanding(registry_ops):
    """The definitions, as rewrites that always run."""
    ops = core.OpSet("com.acme")
    for rule in registry_ops.rules:
        if rule.kind == "expand":
            ops.rewrite(rule.type)(rule.function)
    return ops


def assert_expands_to_the_original(folded, ops, fold):
    registry = core.discover()
    registry.register_ops([ops, expanding(ops)])
    expanded, feed = fold(folded.model, registry).model, {"x": X, "z": noise(2, 4, seed=1)}
    assert_same(session(expanded).run(None, feed), session(folded.original).run(None, feed))


SWISH = "b = Mul(half, x) s = Sigmoid(b) y = Mul(s, x)"


def test_a_definition_gives_purity_and_symbolic_shapes(run):
    call = "com.acme.Swish<beta = 2.0>(x)"
    folded = run(f"a = {call} b = {call} s = Shape(x) e = Expand(b, s) y = Add(a, e)")
    assert folded.ops == {"Swish": 1, "Add": 1}


def test_a_definition_gives_the_value(run):
    folded = run("y = com.acme.Swish<beta = 2.0>(w)", "float[2,4] y")
    np.testing.assert_allclose(folded.constant("y"), X / (1 + np.exp(-2 * X)), rtol=1e-6)


@pytest.mark.parametrize("attrs", ["", "<beta = 2.0, mode = 1>"])
def test_a_node_with_other_attrs_stays(run, attrs):
    (kept,) = run(f"y = com.acme.Swish{attrs}(w)", "float[2,4] y").report.kept
    assert "does not fit the definition swish" in kept.reason


def test_an_explicit_lowering_wins(run, ops):
    ops.lower("Swish")(lambda node, ge: ge.run("Neg", node.input(0)))
    assert (run("y = com.acme.Swish<beta = 2.0>(w)", "float[2,4] y").constant("y") == -X).all()


def test_a_definition_may_compute_with_shapes(run, ops):
    ops.define("Like")(lambda op, x, like: op.Expand(x, op.Shape(like)))
    folded = run("a = com.acme.Like(half, x) s = Shape(x) y = Expand(a, s)")
    assert folded.ops == {"Like": 1}


def test_a_fusion_captures_the_attr_and_imports_its_domain(run, ops, fold):
    folded = run(SWISH, groups=["acme"])
    (node,) = folded.model.graph.node
    assert (node.domain, node.op_type, node.attribute[0].f) == ("com.acme", "Swish", 0.5)
    assert {o.domain: o.version for o in folded.model.opset_import} == {"": 18, "com.acme": 3}
    assert not folded.report.notes[1:]
    assert_expands_to_the_original(folded, ops, fold)


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [
        (SWISH.replace("Sigmoid", "Tanh"), "expected Sigmoid, found Tanh at s"),
        (SWISH.replace("s, x", "s, z"), "expected 'x' again, found 'z'"),
        (SWISH.replace("half", "z"), "expected a constant for beta"),
        (f"{SWISH} u = Neg(s)", "the Sigmoid node 's' has other readers"),
    ],
)
def test_a_near_miss_is_explained_and_imports_nothing(run, nodes, reason):
    outputs = "float[N,4] y" + ", float[N,4] u" * ("u =" in nodes)
    folded = run(nodes, outputs, groups=["acme"], trace=["Swish"])
    assert reason in next(each.outcome for each in folded.report.trace if each.node == "y")
    assert len(folded.model.opset_import) == 1


@pytest.mark.parametrize(
    "options", [{"skip_rules": ["Swish"]}, {"skip_rules": ["swish"]}, {"skip_ops": ["Sigmoid"]}]
)
def test_the_user_may_keep_a_pattern(run, options):
    assert "Swish" not in run(SWISH, groups=["acme"], **options).ops


def test_a_match_that_the_model_cannot_take_is_in_the_summary(run):
    folded = run(SWISH, imports=1, groups=["acme"])
    assert any("version 1 of com.acme has no Swish" in note for note in folded.report.notes)


CENTRE = "t = Add(x, z) {early} m = ReduceMean(t, last) c = Sub(t, m) {late} y = Mul(c, r)"


def test_an_inner_output_may_have_later_readers(run, ops, fold):
    nodes = CENTRE.format(early="", late="r = Relu(t)")
    folded = run(nodes, "float[N,4] y, float[N,4] t", groups=["acme"])
    assert folded.ops == {"AddCentre": 1, "Relu": 1, "Mul": 1}
    assert_expands_to_the_original(folded, ops, fold)


def test_an_inner_output_with_an_earlier_reader_is_declined(run):
    folded = run(CENTRE.format(early="r = Relu(t)", late=""), groups=["acme"])
    assert "AddCentre" not in folded.ops


def test_an_inner_output_that_an_earlier_body_returns_is_declined(run):
    early = """s = ReduceSum<keepdims = 0>(x) b = Less(s, half) r = If(b) <
        then_branch = a () => (float[N,4] u) { u = Identity(t) },
        else_branch = e () => (float[N,4] v) { v = Neg(x) }>"""
    assert "AddCentre" not in run(CENTRE.format(early=early, late=""), groups=["acme"]).ops


def test_an_output_that_the_model_does_not_compute_is_declined(run, ops):
    ops.define("MayAdd", fuse="other")(lambda op, x, skip=0: add_and_centre(op, x, skip))
    folded = run("t = Relu(x) m = ReduceMean(t, last) y = Sub(t, m)", groups=["other"])
    assert "MayAdd" not in folded.ops


def test_a_rewrite_may_make_a_plugins_op_of_the_default_domain(run):
    ops = core.OpSet("ai.onnx")
    ops.define("SwishPlugin", fuse="engine")(swish)
    folded = run(SWISH, more=[ops], groups=["engine"], valid=False)
    assert folded.ops == {"SwishPlugin": 1}


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda op, x, y: op.Neg(x), "no match could tell 'y'"),
        (lambda op, x: (op.Sin(x), op.Cos(x)), "one output must be computed from the others"),
        (lambda op, x, *, k: op.Sin(x) if k else x, "cannot branch"),
        (lambda op, x, *, k: x * k if k == 2 else x / k, "cannot branch"),
        (lambda op, x: op.Where(x != 0, x, 1), "or compare one"),
        (lambda op, x: None, "must return"),
        (lambda op, x, **attrs: op.Elu(x, **attrs), "must name each input and attr"),
        (lambda op, x: x / op.Sqrt(2.0), "op.Sqrt reads no input"),
        (lambda op, x: op.Mul(*op.Split(x).outputs(2)), "only ops of one output"),
    ],
)
def test_a_definition_that_cannot_be_fused_is_refused(function, message):
    with pytest.raises(TypeError, match=message):
        core.OpSet("com.acme").define("Odd", fuse="acme")(function)
