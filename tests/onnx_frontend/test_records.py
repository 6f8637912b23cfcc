"""The shapes that the output records."""

import numpy as np
import pytest
from onnx import helper
from onnx_frontend.records import assert_records_hold, dims, recorded

from support.folded import noise, parse, ramp

HALVE = "Conv<strides = [2], pads = [1, 1]>"
FLOAT_MINIMUM = "f = Cast<to = 1>(s) m = Min(f, nine) e = Cast<to = 7>(m)"
CHAIN = "g (float[batch, 4] x) => (float[{}] y) {{ a = Sin(x) y = Neg(a) }}"


def test_each_tensor_is_recorded_unless_that_is_turned_off(fold):
    assert recorded(fold(CHAIN.format("?, ?")).model) == {"a": ["batch", 4], "y": ["batch", 4]}
    assert recorded(fold(CHAIN.format("?, ?"), write_shapes=False).model) == {"y": [0, 0]}


@pytest.mark.parametrize(
    ("declared", "written"),
    [("Neg7_dim_0, unk__3", ["batch", 4]), ("rows, columns", ["rows", "columns"])],
)
def test_only_an_exporters_placeholder_is_replaced(fold, declared, written):
    assert dims(fold(CHAIN.format(declared)).model.graph.output[0]) == written


@pytest.mark.parametrize(
    ("nodes", "formula"),
    [
        ("t = Concat<axis = 2>(x, z)", "past + seq"),
        (f"t = {HALVE}(z, w)", "(seq + 1) // 2"),
        (f"c = {HALVE}(z, w) t = {HALVE}(c, w)", "(seq + 3) // 4"),
        ("t = Slice(z, zero, five, two)", "min(seq, 5)"),
        (f"s = Shape(z) {FLOAT_MINIMUM} t = Slice(table, zeros, e)", "min(seq, 9)"),
    ],
)
def test_a_dim_is_a_readable_formula(fold, nodes, formula):
    text = f"""g (float[1, 1, past] x, float[1, 1, seq] z) => (float[?, ?, ?] y) {{
        {nodes} y = Neg(t) }}"""
    vectors = {"zero": [0], "two": [2], "five": [5], "zeros": [0, 0, 0]}
    weights = {"w": noise(1, 1, 3), "table": noise(1, 1, 9), "nine": np.array(9, "f4")}
    model = parse(text, **weights, **{k: np.int64(v) for k, v in vectors.items()})
    assert recorded(fold(model, trust_shapes=True).model)["t"][2].startswith("unk__")
    folded = fold(model, formulas=True).model
    assert recorded(folded)["t"][2] == formula
    assert_records_hold(folded, [{"x": ramp(1, 1, 2), "z": ramp(1, 1, n)} for n in (1, 6, 11)])


def test_dims_that_only_share_a_name_get_names_of_their_own(fold):
    text = """g (float[n] a, float[n] b) => (float[n] y) {
        p = Neg(a) q = Neg(b) r = Add(p, q) y = Abs(r) }"""
    for formulas, stem in ((False, "unk__"), (True, "n_")):
        inner = {name: [f"{stem}{number}"] for number, name in enumerate("pqr", 1)}
        assert recorded(fold(text, formulas=formulas).model) == {**inner, "y": ["n"]}
    assert set(map(tuple, recorded(fold(text, trust_shapes=True).model).values())) == {("n",)}


def test_a_size_that_the_data_decides_gets_a_short_name_that_is_free(fold):
    text = "g (float[unk__1] x) => (int64[?, ?] y) { a = NonZero(x) y = Neg(a) }"
    assert recorded(fold(text).model) == {"a": [1, "unk__2"], "y": [1, "unk__2"]}


@pytest.mark.parametrize("formulas", [False, True])
def test_a_sum_does_not_pass_for_an_input_dim_that_is_named_like_it(fold, formulas):
    text = f"""g (float[1, 1, past] x, float[1, 1, total] z) => (float[?, ?, ?] p, float[?, ?, ?] q)
        {{ a = {HALVE}(x, w) b = Conv<strides = [2]>(z, v) p = Neg(a) q = Neg(b) }}"""
    model = parse(text, w=noise(1, 1, 3), v=noise(1, 1, 2))
    model.graph.input[1].type.tensor_type.shape.dim[2].dim_param = "past + 1"
    folded = fold(model, formulas=formulas)
    assert recorded(folded.model)["a"] != recorded(folded.model)["b"]
    folded.agrees({"x": ramp(1, 1, 3), "z": ramp(1, 1, 12)}, plans_memory=True)


@pytest.mark.parametrize("declared", ["3, 5", "m, 5", "3"])
def test_a_corrected_output_keeps_nothing_that_is_not_proved(fold, declared):
    text = f"g (float[n, 2] x, float[m] z) => (float[{declared}] y) {{ y = Relu(x) }}"
    assert recorded(fold(text).model) == {"y": ["n", 2]}


def test_a_long_formula_gives_way_to_a_name(fold):
    names = [f"a_rather_long_name_of_a_dim_{n}" for n in range(8)]
    ports = ", ".join(f"float[{name}] x{n}" for n, name in enumerate(names))
    parts = ", ".join(f"x{n}" for n in range(8))
    text = f"g ({ports}) => (float[?] y) {{ y = Concat<axis = 0>({parts}) }}"
    assert recorded(fold(text, formulas=True).model) == {"y": ["dim_1"]}


def test_bodies_are_recorded_too(fold):
    text = """g (float[n] x, bool c) => (float[?] y) {
        y = If(c) <then_branch = t () => (float[?] p) { a = Sin(x) p = Neg(a) },
                   else_branch = e () => (float[?] q) { q = Abs(x) }> }"""
    (record,) = fold(text).model.graph.node[0].attribute[0].g.value_info
    assert (record.name, dims(record)) == ("a", ["n"])


def test_the_record_of_an_op_without_a_rule_is_used_only_on_trust(fold):
    text = """g (float[n, 3] x) => (int64[1] y, float[?, ?] z) {
        w = acme.Warp(x) y = Shape<start = 1>(w) z = Neg(w) }"""
    model = parse(text, domains=["acme"])
    model.graph.value_info.append(helper.make_tensor_value_info("w", 1, ["n", 5]))
    wary = fold(model)
    assert "Shape" in wary.ops and not wary.model.graph.value_info[0].type.tensor_type.HasField(
        "shape"
    )
    trusting = fold(model, trust_shapes=True, dims={"n": 2})
    assert trusting.constant("y") == [5] and recorded(trusting.model)["z"] == [2, 5]


def test_an_explicit_limit_covers_the_shapes_and_folds_come_first(fold):
    steps = " ".join(f"x{n + 1} = Sin(x{n})" for n in range(40))
    text = f"""g (float[n] x0) => (float[n] y) <float k = {{2}}> {{
        {steps} m = Neg(k) y = Mul(x40, m) }}"""
    tight = fold(text, max_growth=0)
    assert "Neg" not in tight.ops and not tight.model.graph.value_info
    needed = int(tight.report.notes[0].split()[-1].rstrip("."))
    assert len(fold(text, max_growth=needed).model.graph.value_info) == 40


def test_the_default_limit_leaves_the_shapes_out(fold):
    steps = " ".join(f"x{n + 1} = Sin(x{n})" for n in range(700))
    folded = fold(f"g (float[{'n' * 99}] x0) => (float[?] x700) {{ {steps} }}")
    assert folded.report.bytes_after > folded.report.bytes_before * 1.01 + 2**16
    assert len(folded.model.graph.value_info) == 699
