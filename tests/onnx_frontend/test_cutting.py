"""`inputs` and `outputs` at inner tensors, against worked values."""

import numpy as np
import onnx
import pytest

import gekernel_core as core
import gekernel_onnx
from gekernel_core import FoldError
from gekernel_onnx._reading._cutting import _surgery
from support.folded import noise, parse, session

X = noise(3, 4)
CHAIN = """g (float[batch, 4] x, float unread) => (float[batch, 4] y) <float two = {2}> {
    [sine] a = Sin(x)  b = Mul(a, two)  c = Tanh(b)  y = Neg(c) }"""
CUSTOM = """g (float[n, 4] x) => (float[n, 4] y) %s {
    a = acme.Before(x)  b = Sin(a)  c = Neg(b)  y = acme.After(c)  log = acme.Print(c) }"""
BRANCHED = """g (float[2] x, bool flag) => (float[2] y) { a = Neg(x)  b = Abs(x)
    y = If(flag) <then_branch = t () => (float[2] p) { inner = Sin(a)  p = Cos(inner) },
                  else_branch = e () => (float[2] q) { q = Identity(b) }> }"""


def ports(field):
    return {
        p.name: [d.dim_param or d.dim_value for d in p.type.tensor_type.shape.dim] for p in field
    }


def gives(folded, expected, **feed):
    for got, want in zip(session(folded.model).run(None, feed), expected, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-6)
    return True


@pytest.mark.parametrize("write_shapes", [True, False])
def test_the_new_ports_have_their_types(fold, write_shapes):
    folded = fold(CHAIN, inputs=["a"], outputs=["c", "b"], write_shapes=write_shapes, max_growth=0)
    assert ports(folded.model.graph.input) == {"a": ["batch", 4]}
    assert list(ports(folded.model.graph.output).items()) == [(n, ["batch", 4]) for n in "cb"]
    assert gives(folded, [np.tanh(2 * X), 2 * X], a=X)
    assert (folded.report.nodes_before, folded.ops) == (4, {"Mul": 1, "Tanh": 1})


@pytest.mark.parametrize(
    ("options", "inputs"),
    [
        ({"outputs": ["y"]}, ["x", "unread"]),
        ({"inputs": ["x"]}, ["x", "unread"]),
        ({"outputs": ["b"]}, ["x"]),
        ({"outputs": ["b"], "inputs": ["unread"]}, ["x", "unread"]),
        ({"inputs": ["a", "c"]}, ["a", "c"]),
    ],
)
def test_only_a_cut_drops_the_unread_inputs(fold, options, inputs):
    assert list(ports(fold(CHAIN, **options).model.graph.input)) == inputs


def test_a_tensor_may_be_both_and_a_node_stands_for_its_output(registry):
    folded = gekernel_onnx.fold(
        parse(CHAIN), registry=registry, inputs=["sine"], outputs=["sine", "a", "b"]
    )
    onnx.checker.check_model(folded, full_check=True)
    np.testing.assert_array_equal(session(folded).run(None, {"a": X}), [X, 2 * X])


@pytest.mark.parametrize("ir", [3, 10])
def test_a_cut_at_an_initializer(fold, ir):
    listed = ", float[4] w, float[4] v" * (ir == 3)
    text = f"g (float[3, 4] x{listed}) => (float[3, 4] y) {{ s = Add(w, v)  y = Mul(x, s) }}"
    model = parse(text, opset=9, ir=ir, w=X[0], v=X[1])
    assert gives(fold(model, inputs=["w"]), [X * (X[2] + X[1])], x=X, w=X[2])
    assert gives(fold(model, outputs=["v", "s"]), [X[1], X[0] + X[1]])


def test_a_cut_at_one_of_several_outputs(fold):
    text = """g (float[n, 4] x) => (float[n, 2] y) {
        a, a_1 = Split<axis = 1, num_outputs = 2>(x)  y = Sub(a, a_1) }"""
    folded = fold(text, inputs=["a"])
    assert ports(folded.model.graph.input) == {"x": ["n", 4], "a": ["n", 2]}
    assert gives(folded, [1 - X[:, 2:]], x=X, a=np.ones((3, 2), "f4"))


def test_a_fed_shape_is_no_longer_known(fold):
    text = "g (float[3, 4] x) => (float[?, ?] y) { s = Shape(x)  r = Reshape(x, s)  y = Neg(r) }"
    folded = fold(text, inputs=["s"], outputs=["r"])
    assert not any(isinstance(dim, int) for dim in ports(folded.model.graph.output)["r"])
    assert gives(folded, [X.reshape(6, 2)], x=X, s=np.array([6, 2]))


def test_dims_keep_the_inputs_names_in_expressions_too(fold):
    text = """g (float[n, p] x, float[n, s] z) => (float[n, ?] y) {
        c = Concat<axis = 1>(x, z)  y = Neg(c) }"""
    assert ports(fold(text, inputs=["c"]).model.graph.input) == {"c": ["n", "p + s"]}


@pytest.mark.parametrize(
    "pins",
    [{"input_shapes": {"a": (3, 4)}}, {"input_shapes": {"x": (3, -1)}}, {"dims": {"batch": 3}}],
)
def test_a_pin_may_name_either_side_of_the_cut(fold, pins):
    model = parse(CHAIN.replace("float[batch, 4] x", "float[batch, w] x"))
    pins = {**pins, "dims": {**pins.get("dims", {}), "w": 4}}
    graph = fold(model, inputs=["a"], **pins).model.graph
    assert ports([*graph.input, *graph.output]) == {"a": [3, 4], "y": [3, 4]}


def test_a_cut_input_may_be_set(registry):
    folded = gekernel_onnx.fold(parse(CHAIN), registry=registry, inputs=["a"], values={"a": X})
    assert (len(folded.graph.node), len(folded.graph.input)) == (0, 0)
    np.testing.assert_allclose(session(folded).run(None, {})[0], -np.tanh(2 * X), atol=1e-6)


def test_unknown_ops_are_cut_off_and_their_records_give_the_dtype(fold):
    model = parse(CUSTOM % "<float[1, 9] a>", domains=["acme"])
    folded = fold(model, inputs=["a"], outputs=["c"], valid=False)
    assert gives(folded, [-np.sin(X)], a=X)  # The recorded sizes are not believed.
    assert folded.ops == {"Sin": 1, "Neg": 1}
    assert "--input-shape" in folded.report.notes[0]
    later = fold(model, inputs=["b"], outputs=["c"], valid=False)
    assert gives(later, [-X], b=X)
    assert "rank of the new output 'c'" in later.report.notes[1]
    pinned = fold(model, inputs=["a"], outputs=["c"], input_shapes={"a": ("m", 2, 2)}).model
    assert ports(pinned.graph.output) == {"c": ["m", 2, 2]}
    trusted = fold(model, outputs=["a"], trust_shapes=True).model
    assert ports(trusted.graph.output) == {"a": [1, 9]}


def test_what_a_branch_reads_stays(fold):
    folded = fold(BRANCHED, inputs=["a"])
    assert gives(folded, [np.cos(np.sin(X[1, :2]))], x=X[0, :2], a=X[1, :2], flag=np.array(True))
    assert gives(folded, [abs(X[0, :2])], x=X[0, :2], a=X[1, :2], flag=np.array(False))


def test_a_cut_at_a_sequence(fold):
    text = """g (float[2] x) => (float[?] y) {
        s = SequenceConstruct(x, x)  y = ConcatFromSequence<axis = 0>(s) }"""
    assert gives(fold(text, inputs=["s"]), [X.ravel()], s=list(X))
    assert gives(fold(text, outputs=["s"]), [[X[0, :2]] * 2], x=X[0, :2])


FUNCTION = """g (float[2] x) => (float[2] y) { a = local.F(x)  y = Neg(a) }
    <domain: "local", opset_import: ["": 21]> F (p) => (q) { hidden = Sin(p)  q = Cos(hidden) }"""


def test_a_function_that_is_cut_off_goes(fold):
    folded = fold(parse(FUNCTION, domains=["local"]), inputs=["a"], keep_functions=True).model
    assert (ports(folded.graph.input), len(folded.functions)) == ({"a": [2]}, 0)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (CHAIN, {"outputs": ["sin"]}, "no tensor 'sin'.* Did you mean 'sine'"),
        (CHAIN, {"inputs": [""]}, "--input: there is no tensor ''"),
        (CHAIN, {"inputs": ["a"], "input_shapes": {"a": (1, 5, 1)}}, "it takes 2 dim"),
        (CHAIN, {"values": {"a": 1}}, "also give it to --input"),
        (BRANCHED, {"outputs": ["inner"]}, r"inside the If node that gives y,"),
        (FUNCTION, {"inputs": ["hidden"]}, "inside the function F"),
        (CUSTOM % "", {"inputs": ["a"]}, "the dtype of 'a' cannot be inferred"),
        (
            "g (float[2] x) => (float[1] a) { [split] a, b = Split<num_outputs = 2>(x) }",
            {"outputs": ["split"]},
            r"a node with the outputs \['a', 'b'\]",
        ),
    ],
)
def test_a_cut_that_cannot_be_made(fold, text, options, cause):
    with pytest.raises(FoldError, match=cause):
        fold(parse(text, domains=["local", "acme"]), **options)


@pytest.mark.slow
def test_the_check_runs_the_same_cut_of_the_original(tmp_path, registry):
    text = CUSTOM.replace("c = Neg(b)", "t = Transpose(w)  c = MatMul(b, t)") % "<float[n, 4] a>"
    source = tmp_path / "in.onnx"
    onnx.save(parse(text, domains=["acme"], w=noise(300, 4)), source, save_as_external_data=True)
    cut = {"inputs": ["a"], "outputs": ["c"], "feeds": {"x": X, "a": X}}
    assert core.fold(source, tmp_path / "out.onnx", registry=registry, **cut).check.passed


def test_a_cut_reads_a_node_once_however_many_outputs_it_has(monkeypatch):
    model = parse("""g (float[3] x) => (float[1] y) {
        a, b, c = Split <num_outputs = 3> (x)  y = Sum(a, b, c) }""")
    reads, read = _surgery._reads, []
    monkeypatch.setattr(_surgery, "_reads", lambda node: read.append(node.op_type) or reads(node))
    _surgery.cut(model, [], list(model.graph.output))
    assert read == ["Sum", "Split"]


def test_a_cut_reaches_into_the_branch_that_a_value_selects(registry):
    options = {"registry": registry, "outputs": ["inner"], "check": True}
    model, report = gekernel_onnx.fold_with_report(
        parse(BRANCHED), values={"flag": True}, **options
    )
    assert report.check.passed
    assert (ports(model.graph.input), ports(model.graph.output)) == ({"x": [2]}, {"inner": [2]})
    np.testing.assert_allclose(
        session(model).run(None, {"x": X[0, :2]})[0], np.sin(-X[0, :2]), 1e-5
    )
    with pytest.raises(FoldError, match="there is no tensor 'inner'"):
        gekernel_onnx.fold(parse(BRANCHED), values={"flag": False}, **options)


def test_a_lifted_branch_may_reuse_a_later_name(registry):
    text = BRANCHED.replace("p) {", "y) {").replace("p = Cos", "y = Cos")
    model = gekernel_onnx.fold(parse(text), registry=registry, values={"flag": 1}, inputs=["inner"])
    np.testing.assert_allclose(
        session(model).run(None, {"inner": X[0, :2]})[0], np.cos(X[0, :2]), 1e-5
    )
