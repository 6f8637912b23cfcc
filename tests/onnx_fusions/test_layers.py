"""BatchNormalization, Mul and Add go into the layer before them, where that is safe."""

from collections import Counter

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator

import gekernel_core as core
from support.folded import assert_same, needs_opset, noise, parse

from .layers import FEW, Numbers, convolutions, gemms, normalizations, projections

NORMALIZE = "y = BatchNormalization(t, g, o, m, v)"
STEPS = ["Mul({}, c)", "Mul(c, {})", "Div({}, c)", "Add({}, c)", "Sub({}, c)", "Sub(c, {})"]
X = {"x": noise(2, 4, 4, 4)}


@given(convolutions() | gemms(), st.sampled_from(["", "<epsilon = 0.25>"]))
def test_batch_normalization(fold, layer, epsilon):
    tail = f"y = BatchNormalization {epsilon} (t, g, o, m, v)"
    model = layer.model(tail, **layer.make.statistics(layer.channels))
    assert fold(model, fuse=True).agrees(layer.feed).ops == layer.ops


@given(convolutions() | gemms() | projections() | normalizations(), st.data())
def test_arithmetic_by_channel(fold, layer, data):
    steps = data.draw(st.lists(st.sampled_from(STEPS), min_size=1, max_size=3))
    names = ["t", *(f"t{i}" for i in range(len(steps) - 1)), "y"]
    tail = "\n".join(
        f"{names[i + 1]} = {step.replace('c', f'c{i}').format(names[i])}"
        for i, step in enumerate(steps)
    )
    constants = {f"c{i}": layer.make.nonzero(*layer.per_channel(data.draw)) for i in range(3)}
    assert fold(layer.model(tail, **constants), fuse=True).agrees(layer.feed).ops == layer.ops


@FEW
@given(convolutions() | gemms() | projections(), st.booleans())
def test_a_single_factor_passes_views(fold, layer, is_uniform):
    tail = "u = Transpose(t)\nz = Mul(u, c)\ny = Transpose(z)"
    model = layer.model(tail, c=layer.make.nonzero(*() if is_uniform else (2,)))
    ops = fold(model, fuse=True).agrees(layer.feed).ops
    assert ops == layer.ops if is_uniform else ops["Mul"] == 1


def convolved(tail, *, head="t = Conv(x, w)", opset=21, inputs="", outputs="", **weights):
    make = Numbers(weights.get("w", np.float32(0)).dtype)
    kind = {"float32": "float"}.get(make.dtype.name, make.dtype.name)
    text = f"g ({kind}[N,4,4,4] x{inputs}) => ({kind}[?,?,?,?] y{outputs}) {{ {head}\n{tail} }}"
    usual = {"w": make.any(4, 4, 1, 1), "c": make.nonzero(4, 1, 1), **make.statistics(4)}
    return parse(text, opset, **usual | weights)


def filled(number, *shape, dtype=np.float32):
    return np.full(shape, number, dtype)


MUST_STAY = {
    "second reader": convolved("n = BatchNormalization(t, g, o, m, v)\ny = Add(n, t)"),
    "graph output": convolved(NORMALIZE, outputs=", float[?,?,?,?] t"),
    "view with a second reader": convolved(
        "u = Transpose(t)\nz = Mul(u, c)\ny = Max(z, u)", c=filled(2)
    ),
    "read in a branch": convolved(
        "z = Mul(t, c)\ny = If(k) <then_branch = a () => (float[?,?,?,?] p) { p = Neg(t) },"
        "else_branch = b () => (float[?,?,?,?] q) { q = Neg(z) }>",
        inputs=", bool k",
    ),
    "shared weight": convolved("z = Mul(t, c)\ny = Conv(z, w)"),
    "overridable weight": convolved(NORMALIZE, inputs=", float[4,4,1,1] w"),
    "overridable bias": convolved("y = Mul(t, c)", head="t = Conv(x, w, o)", inputs=", float[4] o"),
    "overridable mean": convolved(NORMALIZE, inputs=", float[4] m"),
    "quantized weight": convolved(
        "y = Add(t, c)",
        head="d = DequantizeLinear(q, s)\nt = Conv(x, d)",
        q=filled(3, 4, 4, 1, 1, dtype=np.int8),
        s=filled(0.5),
    ),
    "training": convolved("y, r, s = BatchNormalization <training_mode = 1> (t, g, o, m, v)"),
    "training before op set 14": convolved(
        "y, p, q, r, s = BatchNormalization(t, g, o, m, v)", opset=9
    ),
    "not spatial": convolved(
        "y = BatchNormalization <spatial = 0> (t, g, g, g, g)", opset=7, g=filled(2, 4, 4, 4)
    ),
    "negative variance": convolved(NORMALIZE, v=filled(-1, 4)),
    "along the width": convolved("y = Mul(t, g)"),
    "broadcasts one channel": convolved("y = Add(t, c)", w=noise(1, 4, 1, 1)),
    "raises the rank": convolved(
        "z = Mul(t, c)\ny = ReduceMax <axes = [0], keepdims = 0> (z)",
        opset=13,
        c=filled(2, 1, 1, 1, 1, 1),
    ),
    "divides by the layer": convolved("y = Div(c, t)"),
    "divides by zero": convolved("y = Div(t, c)", c=filled(0)),
    "infinite shift": convolved("y = Add(t, c)", c=filled(-np.inf)),
    "infinite weight": convolved("y = Mul(t, c)", w=filled(np.inf, 4, 4, 1, 1)),
    "overflow": convolved(
        "y = Mul(t, c)", w=filled(300, 4, 4, 1, 1, dtype="f2"), c=filled(300, dtype="f2")
    ),
    "overflow of the bias": convolved(
        "y = Mul(t, c)", head="t = Conv(x, w, o)", o=filled(1e30, 4), c=filled(1e10)
    ),
    "underflow of one channel": convolved(
        "y = Mul(t, c)",
        w=filled(1e-3, 4, 4, 1, 1, dtype="f2"),
        c=np.float16([1, 1, 1e-3, 1]).reshape(4, 1, 1),
    ),
    "underflow of float32": convolved(
        "y = Mul(t, c)", w=filled(1e-25, 4, 4, 1, 1), c=filled(1e-25)
    ),
    "rounds by cancelling": convolved(
        "y = Sub(t, c)", head="t = Conv(x, w, o)", o=filled(3 << 22, 4), c=filled(3 << 22)
    ),
    "normalizes two axes": convolved(
        "y = Mul(t, o)", head="t = LayerNormalization <axis = 2> (x, c)", c=noise(4, 4)
    ),
    "narrower parameters": convolved(
        "y = Mul(t, c)", head="t = BatchNormalization(x, g, g, m, v)", g=filled(3, 4, dtype="f2")
    ),
}


@pytest.mark.parametrize("model", MUST_STAY.values(), ids=MUST_STAY)
def test_what_must_stay(fold, model):
    folded = fold(model, fuse=True, strict=True)
    assert folded.report.ops_after == folded.report.ops_before


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fuse": True, "skip_ops": ["Conv"]},
        {"fuse": True, "skip_ops": ["BatchNormalization"]},
        {"fuse": True, "registry": core.discover(exclude=["math"])},
    ],
)
def test_it_stays_unless_asked_for_allowed_and_computable(fold, options):
    assert fold(convolved(NORMALIZE), **options).ops == {"Conv": 1, "BatchNormalization": 1}


def test_skipped_ops_still_compute_the_weights(fold):
    model = convolved(NORMALIZE, w=noise(4, 4, 1, 1, dtype=np.float16))
    assert fold(model, fuse=True, skip_ops=["Mul", "Cast"]).ops == {"Conv": 1}


def test_layers_that_share_a_bias_and_statistics(fold):
    tail = "n = BatchNormalization(t, g, o, m, v)\ns = Conv(n, u, o)\n" + NORMALIZE.replace(
        "(t", "(s"
    )
    model = convolved(tail, head="t = Conv(x, w, o)", u=noise(4, 4, 1, 1))
    assert fold(model, fuse=True).agrees(X).ops == {"Conv": 2}


def test_a_shift_leaves_a_shared_weight_as_it_is(fold):
    folded = fold(convolved("z = Add(t, c)\ny = Conv(z, w)"), fuse=True).agrees(X)
    assert [node.input[1] for node in folded.model.graph.node] == ["w", "w"]


def test_a_frozen_default_is_a_weight(fold):
    model = convolved(NORMALIZE, inputs=", float[4,4,1,1] w")
    assert fold(model, fuse=True, freeze_defaults=True).agrees(X).ops == {"Conv": 1}


def test_dead_channels_do_not_count_as_underflow(fold):
    model = convolved(NORMALIZE, g=np.float32([1, 0, 1e-40, 2]))
    assert fold(model, fuse=True).agrees(X).ops == {"Conv": 1}


def test_in_a_branch_but_not_across_its_edge(fold):
    tail = """y = If(k) <
        then_branch = a () => (float[?,?,?,?] p) { s = Conv(x, u)\np = Mul(s, c) },
        else_branch = b () => (float[?,?,?,?] q) { q = Add(t, c) }>"""
    folded = fold(convolved(tail, inputs=", bool k", u=noise(4, 4, 1, 1)), fuse=True)
    folded.agrees(*(X | {"k": np.array(k)} for k in (True, False)))
    assert folded.ops == {"Conv": 2, "If": 1, "Add": 1}


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_narrow_weight_is_rounded_once(fold, dtype):
    w, g = noise(4, 4, 3, 3, dtype=dtype), np.array([0.3, 0.7, 1.1, 1.3], dtype)
    tail = "y = BatchNormalization <epsilon = 0.0> (t, g, o, m, v)"
    folded = fold(convolved(tail, opset=22, w=w, g=g, v=filled(9, 4, dtype=dtype)), fuse=True)
    exact = w.astype(float) * g.astype(float).reshape(4, 1, 1, 1) / 3
    np.testing.assert_array_equal(folded.constant("w"), exact.astype(dtype), strict=True)


@pytest.mark.parametrize(
    ("head", "shape"),
    [("Conv", (6, 4, 150, 150)), ("ConvTranspose <group = 2>", (4, 3, 150, 250))],
)
@pytest.mark.parametrize("last", [1, 1e38])
def test_a_weight_of_several_blocks_is_checked_to_its_end(fold, head, shape, last):
    w, c = noise(*shape), np.float32([1, 2, 3, 1, 2, 4]).reshape(6, 1, 1)
    w[-1, -1, -1, -1] = last
    text = f"g (float[1,4,H,W] x) => (float[?,?,?,?] y) {{ t = {head} (x, w)\ny = Mul(t, c) }}"
    folded = fold(parse(text, w=w, c=c), fuse=True)
    assert not folded.report.kept
    assert folded.ops["Mul"] == (last > 1)
    assert folded.constant("w")[-1, -1, -1, -1] == np.float32(last if last > 1 else 4)


@pytest.mark.parametrize(
    ("weight", "stored", "is_fused"),
    [
        ("Transpose(e)", noise(300, 300), True),
        ("Transpose(e)\nz = Gather(e, i)", noise(300, 300), False),
        ("Cast <to = 1> (e)", filled(3, 300, 300, dtype=np.int8), False),
    ],
    ids=["transposed", "tied", "stored as integers"],
)
def test_a_computed_weight_is_fused_only_if_it_is_stored(fold, weight, stored, is_fused):
    outputs = ", float[300] z" if "Gather" in weight else ""
    text = f"""g (float[N,300] x, int64 i) => (float[N,300] y{outputs}) {{
        w = {weight}\nt = MatMul(x, w)\ny = Mul(t, c) }}"""
    nodes = fold(parse(text, e=stored, c=filled(2)), fuse=True).model.graph.node
    assert nodes[-1].op_type == ("MatMul" if is_fused else "Mul")


@pytest.mark.parametrize(("tail", "left"), [(NORMALIZE, {}), ("y = Add(t, c)", {"Add": 1})])
def test_a_new_bias_keeps_to_the_size_limit(fold, tail, left):
    used = Numbers().statistics(64) if tail == NORMALIZE else {"c": filled(2)}
    text = f"g (float[N,4,4,4] x) => (float[N,64,4,4] y) {{ t = Conv(x, w)\n{tail} }}"
    model = parse(text, w=noise(64, 4, 1, 1), **used)
    assert fold(model, fuse=True, max_growth=0).agrees(X).ops == Counter(Conv=1, **left)


def test_the_layer_keeps_its_name_and_its_weights_theirs(fold):
    folded = fold(convolved(NORMALIZE, head="[stem] t = Conv(x, w)"), fuse=True)
    (node,) = folded.model.graph.node
    assert (node.name, node.input, node.output) == ("stem", ["x", "w", "w/bias"], ["y"])


@pytest.mark.parametrize(("shape", "is_fused"), [((2, 4, 3), False), ((2, 3), True)])
@needs_opset(29)
def test_the_gemm_of_op_set_29_has_its_channels_last(fold, shape, is_fused):
    text = f"""g (float{list(shape)} x) => (float{[*shape[:-1], 4]} y) {{
        t = Gemm(x, w) {NORMALIZE} }}"""
    model = parse(text, opset=29, ir=13, w=noise(3, 4), **Numbers().statistics(4))
    folded, feed = fold(model, fuse=True), {"x": noise(*shape)}
    assert ("BatchNormalization" not in folded.ops) == is_fused
    assert_same(*(ReferenceEvaluator(each).run(None, feed) for each in (folded.model, model)))
