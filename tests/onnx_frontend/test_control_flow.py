"""If, Loop and Scan."""

import numpy as np
import pytest

from gekernel_core import FoldError
from support.folded import parse, ramp

EITHER_WAY = [{"x": ramp(2), "c": np.array(c)} for c in (True, False)]


def test_a_known_condition_inlines_its_branch_and_renames_on_clashes(fold):
    folded = fold("""
        g (float[2] x) => (float[2] y) <int64 two = {2}> {
            size = Size(x)
            c = Equal(size, two)
            r = If(c) <
                then_branch = a () => (float[2] out) <float w = {3}> { t = Mul(x, w) out = Abs(t) },
                else_branch = b () => (float[2] out) { out = Sin(x) }>
            t = Neg(r)
            w = Cos(t)
            y = Add(t, w)
        }""").agrees({"x": ramp(2)})
    assert folded.ops == dict.fromkeys(["Mul", "Abs", "Neg", "Cos", "Add"], 1)


def test_nested_known_conditions_inline_in_one_fold(fold):
    folded = fold("""
        g (float[2] x) => (float[2] y) <bool no = {0}> {
            y = If(no) <
                then_branch = a () => (float[2] p) { p = Sin(x) },
                else_branch = b () => (float[2] q) {
                    yes = Not(no)
                    q = If(yes) <
                        then_branch = c () => (float[2] r) { r = Abs(x) },
                        else_branch = d () => (float[2] s) { s = Cos(x) }>
                }>
        }""").agrees({"x": ramp(2)})
    assert folded.ops == {"Abs": 1}


def test_captured_values_stay_alive_and_branches_fold(fold):
    folded = fold("""
        g (float[2] x, bool c) => (float[2] y) <float[2] w = {1, 2}> {
            only_inside = Abs(x)
            y = If(c) <
                then_branch = a () => (float[2] p) { p = Neg(w) },
                else_branch = b () => (float[2] q) { q = Identity(only_inside) }>
        }""").agrees(*EITHER_WAY)
    assert folded.ops == {"Abs": 1, "If": 1, "Identity": 1}


def test_twins_in_different_branches_are_not_merged(fold):
    folded = fold("""
        g (float[2] x, bool c) => (float[2] y) {
            r = If(c) <
                then_branch = a () => (float[2] p) { p = Abs(x) },
                else_branch = b () => (float[2] q) { t = Abs(x) q = Neg(t) }>
            later = Abs(x)
            y = Add(r, later)
        }""").agrees(*EITHER_WAY)
    assert folded.ops["Abs"] == 3


def test_branches_of_different_shapes_leave_the_shape_open(fold):
    folded = fold("""
        g (float[2] x, bool c) => (int64[1] y) {
            r = If(c) <
                then_branch = a () => (float[2] p) { p = Abs(x) },
                else_branch = b () => (float[4] q) { q = Concat<axis = 0>(x, x) }>
            y = Shape(r)
        }""").agrees(*EITHER_WAY)
    assert "Shape" in folded.ops


def test_a_loop_body_folds_but_its_carried_values_do_not(fold):
    folded = fold("""
        g (float[2] x) => (float[2] y) <int64 n = {3}, bool yes = {1}, float[2] w = {1, 2}> {
            y = Loop(n, yes, w) <
                body = b (int64 i, bool go, float[2] sum) => (bool on, float[2] next) {
                    on = Identity(go)
                    square = Mul(w, w)
                    step = Add(sum, square)
                    next = Add(step, x)
                }>
        }""").agrees({"x": ramp(2)})
    assert (folded.ops["Add"], folded.ops["Mul"]) == (2, 0)


def test_a_carried_value_may_change_its_shape(fold):
    folded = fold("""
        g (float[2] x, int64 n) => (int64[1] last, int64[?, 1] each) <bool yes = {1}> {
            y, each = Loop(n, yes, x) <
                body = b (int64 i, bool go, float[?] v) => (bool on, float[?] next, int64[1] s) {
                    on = Identity(go)
                    next = Concat<axis = 0>(v, x)
                    s = Shape(v)
                }>
            last = Shape(y)
        }""").agrees(*({"x": ramp(2), "n": np.array(n)} for n in (1, 3)))
    assert folded.ops["Shape"] == 2


def test_a_scan_body_folds(fold):
    folded = fold("""
        g (float[N, 2] x) => (float[2] y) <float[2] w = {1, 2}> {
            y = Scan(w, x) <num_scan_inputs = 1,
                body = b (float[2] sum, float[2] row) => (float[2] next) {
                    minus = Neg(w)
                    scaled = Mul(row, minus)
                    next = Add(sum, scaled)
                }>
        }""").agrees({"x": ramp(3, 2)})
    assert folded.ops == {"Scan": 1, "Mul": 1, "Add": 1}


def test_under_ir3_a_body_gets_no_initializer(fold):
    text = """
        g (float[2] x, bool c, float[2] w = {1, 2}) => (float[2] y) {
            y = If(c) <
                then_branch = a () => (float[2] p) { n = Neg(w) p = Add(x, n) },
                else_branch = b () => (float[2] q) { q = Mul(w, w) }>
        }"""
    folded = fold(parse(text, opset=8, ir=3)).agrees(*EITHER_WAY)
    assert folded.ops == {"If": 1, "Add": 1, "Identity": 1}


SHADOWING = """
    g (float[2] x, bool c) => (float[2] y) <float[2] w = {1, 2}> {
        y = If(c) <
            then_branch = a () => (float[2] p) <float[2] w = {INNER}> { p = Add(x, w) },
            else_branch = b () => (float[2] q) { q = Mul(x, OTHER) }>
    }"""


@pytest.mark.parametrize(("inner", "other"), [("5, 6", "x"), ("1, 2", "w")])
def test_a_branch_may_hide_an_outer_name_where_runtimes_agree(fold, inner, other):
    fold(SHADOWING.replace("INNER", inner).replace("OTHER", other)).agrees(*EITHER_WAY)


def test_a_hidden_name_that_the_other_branch_reads_is_refused(fold):
    with pytest.raises(FoldError, match="'w' is defined twice"):
        fold(SHADOWING.replace("INNER", "5, 6").replace("OTHER", "w"))


def test_a_sequence_returned_twice_gets_no_identity_in_opset_13(fold):
    text = """
        g (float[2] x) => (seq(float[2]) y, seq(float[2]) z) <bool c = {1}> {
            y, z = If(c) <
                then_branch = a () => (seq(float[2]) p, seq(float[2]) p) {
                    p = SequenceConstruct(x)
                },
                else_branch = b () => (seq(float[2]) q, seq(float[2]) q) { q = SequenceEmpty() }>
        }"""
    fold(parse(text, opset=13)).agrees({"x": ramp(2)})


@pytest.mark.parametrize(
    ("steps", "port", "expected"),
    [("3", "[]", [4, 2, 3]), ("n", "[4, 2]", [4, 2, "n"]), ("n", "[]", [])],
)
def test_a_scan_that_iterates_or_declares_them_has_stacked_shapes(fold, steps, port, expected):
    text = f"""
        g (float[2, {steps}, 4] x) => (float[] y) {{
            y = Scan(x) <num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [-1],
                body = b (float[2, 4] row) => (float{port} out) {{ out = Transpose(row) }}>
        }}"""
    (y,) = fold(text, valid=False).agrees({"x": ramp(2, 3, 4)}).model.graph.output
    assert [dim.dim_value or dim.dim_param for dim in y.type.tensor_type.shape.dim] == expected
