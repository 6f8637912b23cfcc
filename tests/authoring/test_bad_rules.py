"""A rule that goes wrong harms only its node, and is reported with its plugin's name."""

from functools import cache

import onnx
import pytest

import gekernel_core as core
import gekernel_onnx
from support.custom_model import constants, op_types, save_custom_model
from support.folded import Folded, parse, ramp

FOLD = ("fold", "model.onnx", "-o", "out.onnx")
NAMED = "plugin 'bad' (acme-bad)"
OURS = ["onnx", "math", "array", "cast"]

# Neg folds whatever happens to the Add.
TEXT = """g (float[B, 3] x, float[B, 3] w) => (float[B, 3] y) <float[3] c = {1, 2, 3}> {
    [victim] a = Add(x, w)  n = Neg(c)  r = Relu(a)  y = Sub(r, n) }"""

RAISING = {
    "raises": ("raise KeyError('boom')", "raised KeyError: 'boom'"),
    "exits": ("raise SystemExit(0)", "raised SystemExit"),
    "raises no Exception": ("raise GeneratorExit", "raised GeneratorExit"),
    "recurses": ("return rule(*arguments)", "raised RecursionError"),
    "returns a number": ("return 7", "gave 7"),
    "returns a status": ("return Status.SUCCESS", "gave Status.SUCCESS"),
}
SHAPE_RULES = {
    **RAISING,
    "returns nothing": ("pass", "gave None"),
    "returns a bare pair": ("return x.dtype, x.shape", "not a list of (dtype, shape) pairs"),
    "a negative dim": ("return [(x.dtype, (-1,))]", "(-1,)"),
    "a huge dim": ("return [(x.dtype, (2**70,))]", "not a list of"),
    "a real dim": ("return [(x.dtype, (1.5,))]", "1.5"),
    "a lazy crash": ("return [(x.dtype, ({}[d] for d in x.shape))]", "not a list of"),
    "no such dtype": ("return [('flaot', (2,))]", "flaot"),
    "no tensor's dtype": ("return [('datetime64[s]', (2,))]", "which no tensor has"),
}
LOWERINGS = {
    **RAISING,
    "returns an array": ("return [x.array]", "not the results of ge.run"),
    "another dtype": ("return [tool.run('Cast', x, dst_type='int32')]", "int32"),
    "any object": ("return [Value.of({})]", "numbers or text"),
}
LATER = "tool.use_count(x); "
REWRITES = {
    **RAISING,
    "too many outputs": ("return [x, x]", "not a Value for each of 1"),
    "returns its own output": ("return node.results[0]", "an output of the node"),
    "reads its own output": ("return tool.node('Neg', node.results[0])", "an output of the node"),
    "reads a later value": (
        "return tool.readers(node.results[0])[0].results[0]",
        "does not exist before",
    ),
    "makes up a value": ("return tool.node('Neg', Value('ghost'))", "does not exist before"),
    "makes its own constant": (
        "return tool.node('Sub', x, Value.of(np.float32(1)))",
        "with the builder",
    ),
    "puts a symbol in a constant": ("return tool.node('Reshape', x, x.shape)", "numbers or text"),
    "copies itself": ("return tool.copy(node, *node.inputs)", "its own result"),
    "swaps operands": ("return tool.node('Add', *node.inputs[::-1])", "its own result"),
    "swaps operands in place": ("node.inputs.reverse()", "in place"),
    "swaps operands later": (LATER + "return tool.copy(node, *node.inputs[::-1])", "own result"),
    "grows": ("return tool.node('Add', tool.node('Neg', x), x)", "its own result"),
    "grows later": (LATER + "return tool.node('Add', tool.node('Sin', x), x)", "its own result"),
    "doubles": ("return tool.node('Add', tool.node('Add', x, x), x)", "its own result"),
    "doubles later": (LATER + "return tool.node('Add', tool.node('Add', x, x), x)", "own result"),
    "changes the dtype": ("return tool.node('Cast', x, to=7)", "gave int64[?, 3] in place of"),
    "changes the rank": ("return tool.node('Unsqueeze', x, [0])", "in place of float32[?, 3]"),
    "changes a dim": ("return tool.node('Concat', x, x, axis=1)", "gave float32[?, 6] in place"),
    "mixes dtypes": ("return tool.node('Mul', x, 2.0)", "are float32 and float64"),
    "an attribute of another type": ("return tool.node('Softmax', x, axis='last')", "malformed"),
    "an attribute of no type": ("return tool.node('Softmax', x, dim=object())", "malformed"),
}
UNFIT = {
    "an op of a later op set": ("return tool.node('Swish', x)", "op set 21 has no Swish"),
    "an op of no op set": ("return tool.node('Nonsense', x)", "op set 21 has no Nonsense"),
    "a domain that is not imported": ("return tool.node('com.acme::Op', x)", "does not import"),
    "an unknown attribute": ("return tool.node('Relu', x, alpha=1.0)", "other ports or attributes"),
    "a missing input": ("return tool.node('Sub', x)", "other ports or attributes"),
    "a dtype that the op lacks": ("return tool.node('BitwiseNot', x)", "takes no float32"),
    "shapes that do not fit": ("return tool.node('Sub', x, np.ones(4, 'f'))", "do not fit"),
    "a dtype that ONNX lacks": ("return tool.node('Sub', x, np.longdouble(1))", "cannot store"),
    "a huge constant": ("return tool.node('Gather', np.ones(10**5, 'f'), ARGMAX)", "would add"),
}
ARGMAX = "tool.node('Cast', x, to=7)"


def rule(kind, op, body, name="rule"):
    return f"""
        @ops.{kind}({op!r})
        def {name}(*arguments):
            node, tool, x = arguments[0], arguments[-1], arguments[0].input(0)
            {body.replace("ARGMAX", ARGMAX)}
        """


def fold_beside(*plugins, text=TEXT, **options):
    model, registry = parse(text), core.discover(only=[*OURS, *plugins])
    return Folded(model, *gekernel_onnx.fold_with_report(model, registry=registry, **options))


@cache
def unharmed():
    return fold_beside().agrees({"x": ramp(2, 3), "w": ramp(2, 3)}).model


def the_one_complaint(folded, cause):
    assert folded.model == unharmed()
    (kept,) = folded.report.kept
    assert (kept.node, kept.cause) == ("victim", cause)
    assert NAMED in kept.reason
    return kept.reason


@pytest.mark.parametrize(("body", "cause"), REWRITES.values(), ids=REWRITES)
def test_a_faulty_rewrite(site, body, cause):
    site.rules("bad", rule("rewrite", "Add", body), domain="ai.onnx")
    assert cause in the_one_complaint(fold_beside("bad"), "failed")
    with pytest.raises(core.FoldError, match="plugin 'bad'"):
        fold_beside("bad", strict=True)


@pytest.mark.parametrize(("body", "cause"), UNFIT.values(), ids=UNFIT)
def test_a_rewrite_that_the_model_cannot_take(site, body, cause):
    site.rules("bad", rule("rewrite", "Add", body), domain="ai.onnx")
    heading = "over_budget" if cause == "would add" else "declined"
    assert cause in the_one_complaint(fold_beside("bad"), heading)


@pytest.mark.parametrize("when", ["", LATER], ids=["at once", "in later rounds"])
def test_two_plugins_that_undo_each_other(site, when):
    for name, old, new in (("bad", "Add", "Sum"), ("worse", "Sum", "Add")):
        body = f"{when}return tool.node({new!r}, *node.inputs)"
        site.rules(name, rule("rewrite", old, body), domain="ai.onnx")
    reason = the_one_complaint(fold_beside("bad", "worse"), "failed")
    assert "plugin 'worse' (acme-worse) kept rewriting each other's results" in reason


def test_replacements_that_double_in_size_are_stopped(site):
    body = """count = 2 * node.attrs.get('count', 1)
            parts = [tool.node('Op', x) for _ in range(count)]
            return tool.node('Grow', *parts, count=count)"""
    site.rules("bad", rule("rewrite", "Grow", body))
    model = parse("g (float x) => (float y) { y = com.acme.Grow(x) }", domains=["com.acme"])
    _, report = gekernel_onnx.fold_with_report(model)
    assert report.ops_after == {"Grow": 1}
    assert NAMED in report.kept[0].reason


def test_a_rule_that_needs_many_rounds_but_gets_on_is_no_fault(site):
    body = """parts = [(i, p) for i, v in enumerate(node.inputs) if (p := tool.match(v, 'Max'))]
            if parts and tool.use_count(parts[0][1].results[0]) == 1:
                i, inner = parts[0]
                return tool.node('Sum', *node.inputs[:i], inner.input(0), *node.inputs[i + 1 :])"""
    site.rules("slow", rule("rewrite", "Sum", body), domain="ai.onnx")
    steps = "".join(f"x{i + 1} = Sin(x{i})  m{i} = Max(x{i}, x{i}, x{i}) " for i in range(20))
    total = f"y = Sum({', '.join(f'm{i}' for i in range(20))})"
    folded = fold_beside("slow", text=f"g (float[2] x0) => (float[2] y) {{ {steps} {total} }}")
    assert not folded.report.kept
    assert folded.agrees({"x0": ramp(2)}).ops["Max"] < 10


def test_a_faulty_rewrite_does_not_hold_up_the_next(site):
    site.rules("bad", rule("rewrite", "Add", "1 / 0"), domain="ai.onnx")
    good = rule("rewrite", "Add", "return tool.node('Sum', *node.inputs)")
    site.rules("good", good, domain="ai.onnx")
    folded = fold_beside("bad", "good")
    assert folded.ops == {"Sum": 1, "Relu": 1, "Sub": 1}
    assert any(NAMED in note for note in folded.report.notes)


@pytest.mark.parametrize(
    ("kind", "body", "cause"),
    [
        *(pytest.param("infer", *case, id=f"shape {id}") for id, case in SHAPE_RULES.items()),
        *(pytest.param("lower", *case, id=f"lowering {id}") for id, case in LOWERINGS.items()),
        ("rewrite", "return tool.node('ai.onnx::Cast', x, to=7)", "the model declares float32"),
    ],
)
def test_a_faulty_rule_for_a_custom_op(site, gekernel, kind, body, cause):
    save_custom_model()
    site.rules("bad", rule(kind, "Op", body))
    result = gekernel(*FOLD, "--quiet", "--only", *OURS, "bad")
    (warning,) = result.err.splitlines()
    assert result.status == 0
    assert NAMED in warning
    assert cause in warning
    assert (op_types("out.onnx"), constants("out.onnx")["b"]) == (["Op", "Sum"], [-1, -2])
    onnx.checker.check_model("out.onnx", full_check=True)


def test_verbose_shows_where_a_rule_broke_and_ctrl_c_gets_through(site, gekernel):
    save_custom_model()
    interrupted = rule("infer", "Stop", "raise KeyboardInterrupt")
    site.rules("bad", rule("infer", "Op", "return [][1]") + interrupted)
    assert "return [][1]" in gekernel(*FOLD, "--verbose").err
    save_custom_model(op="Stop")
    assert gekernel(*FOLD).status == 130


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        ("import no_such_module", "No module named 'no_such_module'"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("", "has no attribute 'ops'"),
        ("ops = 7", "7 is not a gekernel_core.OpSet"),
        ("ops = OpSet('')", "the domain is ''; give its name"),
        ("ops = OpSet('com.other')", "has no OpSet of the domain 'com.acme'"),
        ("ops = OpSet('com.acme')\n@ops.infer\ndef rule(node): ...", "name the op types"),
    ],
)
def test_rules_that_fail_to_load_during_the_fold(site, gekernel, module, cause):
    save_custom_model()
    (site.folder / "acme_rules.py").write_text(f"from gekernel_core import OpSet\n{module}")
    hook = "def gekernel_register_ops(register): register('acme_rules:ops', domain='com.acme')"
    site.install("bad", f"@hookimpl\n{hook}")
    site.modules.append("acme_rules")
    result = gekernel(*FOLD, "--quiet")
    (warning,) = result.err.splitlines()
    assert (result.status, op_types("out.onnx")) == (0, ["Op", "Sum"])
    assert NAMED in warning
    assert cause in warning
    assert cause in gekernel("plugins", "--only", "bad").out


@pytest.mark.parametrize(("override", "winner"), [(False, [2, 4]), (True, [1, 4])])
def test_rival_lowerings(site, gekernel, override, winner):
    save_custom_model()
    site.rules("able", rule("lower", "Op", "return tool.run('Add', x, x)"))
    source = f"\n        ops = OpSet('com.acme', override={override})"
    site.rules("bad", source + rule("lower", "Op", "return tool.run('Mul', x, x)"))
    result = gekernel(*FOLD, "--quiet")
    assert constants("out.onnx")["a"] == winner
    conflict = f"{NAMED}: it conflicts with the com.acme::Op lowering of plugin 'able'"
    assert result.err == "" if override else conflict in result.err
