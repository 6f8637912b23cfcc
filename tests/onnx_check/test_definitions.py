"""The check runs a defined op through its expansion."""

import onnx
import pytest

import gekernel_core as core
import gekernel_onnx
from support.folded import parse, ramp

BRANCHES = """If(c) <then_branch = t () => (float[2,3] z) { z = com.acme.Swish<beta = 2.0>(x) },
    else_branch = e () => (float[2,3] z) { z = com.acme.Swish<beta = 3.0>(x) }>"""
FUNCTION = """<domain: "local", opset_import: ["": 21, "com.acme": 1]>
    f <b> (a) => (r) { r = com.acme.Swish<beta: float = @b>(a) }"""


def swish(op, x, *, beta):
    return x * op.Sigmoid(x * beta)


@pytest.fixture
def ops():
    ops = core.OpSet("com.acme")
    ops.define("Swish", fuse="acme")(swish)
    return ops


def loaded(ops):
    registry = core.discover()
    registry.register_ops(ops)
    return registry


def model(body, inputs="float[2,3] x", more="", **weights):
    text = f"g ({inputs}) => (float[2,3] y) {{ {body} }}\n{more}"
    return parse(text, domains=["com.acme", "local"], **weights)


@pytest.mark.parametrize(
    "original",
    [
        model("s = Sin(x) y = com.acme.Swish<beta = 2.0>(s)"),
        model("s = com.acme.Swish<beta = 2.0>(w) y = Add(x, s)", w=ramp(2, 3)),
        model(f"y = {BRANCHES}", "float[2,3] x, bool c"),
        model(f"c = Constant<value = bool {{1}}>() y = {BRANCHES}"),
        model("s = local.f<b = 2.0>(x) y = local.f<b = 0.5>(s)", more=FUNCTION),
        model("y = local.f<b = 2.0>(x)", more=FUNCTION.replace('"": 21', '"": 14')),
    ],
    ids=["plain", "constant", "bodies", "dead branch", "function", "function of another op set"],
)
@pytest.mark.parametrize("options", [{}, {"keep_functions": True, "external_data": True}])
def test_a_defined_op_needs_no_runtime_of_its_own(check, ops, original, options):
    outcome = check(original, loaded(ops), **options)
    assert outcome.passed, outcome.detail


def test_a_model_of_nothing_but_defined_ops(check, ops):
    original = model("y = com.acme.Swish<beta = 2.0>(x)")
    del original.opset_import[0]
    assert check(original, loaded(ops)).passed


def test_a_malformed_call_leaves_the_model_unchecked(check, ops):
    assert not check(model("y = local.f<b = 2.0>(x, x, x)", more=FUNCTION), loaded(ops)).passed


def test_a_node_that_does_not_fit_its_definition_says_so(check, ops):
    outcome = check(model("y = com.acme.Swish<beta = 2.0, core = 1>(x)"), loaded(ops))
    assert not outcome.passed and "unexpected keyword argument 'core'" in outcome.detail


def test_a_new_op_without_a_definition_asks_for_one(check):
    ops = core.OpSet("com.acme")
    ops.fusion("Silu", group="acme")(lambda op, x: x * op.Sigmoid(x))
    with pytest.raises(core.FoldError, match=r"define the op in a plugin, or .* --check-library"):
        check(model("s = Sigmoid(x) y = Mul(x, s)"), loaded(ops), groups=["acme"])


def test_a_cut_model(check, ops):
    original = model("s = Sin(x) t = com.acme.Swish<beta = 2.0>(s) y = com.acme.Unknown(t)")
    assert check(original, loaded(ops), inputs=["s"], outputs=["t"]).passed


def test_a_fused_op_in_memory(ops):
    original = model("k = Constant<value = float {2}>() m = Mul(x, k) s = Sigmoid(m) y = Mul(x, s)")
    options = {"registry": loaded(ops), "groups": ["acme"], "check": True}
    folded, report = gekernel_onnx.fold_with_report(original, **options)
    assert [node.op_type for node in folded.graph.node] == ["Swish"]
    assert report.check.passed


def test_a_rewrite_that_disagrees_with_the_definition_is_named(check, ops):
    standard = core.OpSet("ai.onnx")

    @standard.rewrite("Relu")
    def relu_as_swish(node, build):
        return build.node("com.acme::Swish", node.input(0), beta=1.0)

    with pytest.raises(core.FoldError, match=r"'y' differs .* --skip-rule relu_as_swish"):
        check(model("y = Relu(x)"), loaded([ops, standard]))


def test_the_originals_constants_are_not_computed_by_our_kernels(check, ops):
    class Same(core.Kernel):
        def compute(self, op, inputs):
            return [inputs[0]]

    (registry := loaded(ops)).register("Swish", Same(), domain="com.acme")
    original = model("s = com.acme.Swish<beta = 2.0>(w) y = Add(x, s)", w=ramp(2, 3))
    with pytest.raises(core.FoldError, match=r"the com\.acme::Swish kernel"):
        check(original, registry)


def test_the_output_holds_the_op_and_not_its_expansion(check, ops, tmp_path):
    check(model("y = com.acme.Swish<beta = 2.0>(x)"), loaded(ops))
    assert [node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node] == ["Swish"]
