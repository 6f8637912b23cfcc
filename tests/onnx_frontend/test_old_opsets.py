"""Before op set 7, an op folds where it is defined as it is in 7."""

import numpy as np
import pytest
from onnx import helper

from support.folded import parse, ramp


def old(text, opset, **weights):
    """A model of IR version 3, where each initializer is an input too."""
    model = parse(text, opset, ir=3, **weights)
    model.graph.input.extend(
        helper.make_tensor_value_info(each.name, each.data_type, each.dims)
        for each in model.graph.initializer
    )
    return model


@pytest.mark.parametrize("opset", [5, 6])
def test_a_flatten_through_the_shape_gets_a_constant_target(fold, opset):
    text = """g (float[n, 2, 3] x) => (float[n, 6] y) <int64 zero = {0}, int64[1] rest = {-1}> {
        shape = Shape(x) batch = Gather(shape, zero) head = Unsqueeze<axes = [0]>(batch)
        target = Concat<axis = 0>(head, rest) y = Reshape(x, target) }"""
    assert fold(old(text, opset)).agrees({"x": ramp(4, 2, 3)}).ops == {"Reshape": 1}


@pytest.mark.parametrize(
    ("node", "since"),
    [("Transpose(w)", 1), ("Softsign(w)", 1), ("Concat<axis = 0>(w, w)", 4), ("Neg(w)", 6)],
)
@pytest.mark.parametrize("opset", [1, 3, 4, 6])
def test_constants_fold_from_the_last_revision_on(fold, node, since, opset):
    folded = fold(old(f"g () => (float[?, ?] y) {{ y = {node} }}", opset, w=ramp(2, 3)))
    assert bool(folded.ops) == (opset < since)
    if opset >= since:
        folded.agrees()


def test_the_old_broadcasting_is_not_taken_for_the_new(fold):
    text = """g (float[2, 2] x) => (float[2, 2] y, float[2, 2] z) {
        y = Add<broadcast = 1, axis = 0>(w, b)
        t = Transpose(x) u = Add<broadcast = 1, axis = 0>(t, b) z = Transpose(u) }"""
    folded = fold(old(text, 6, w=ramp(2, 2), b=ramp(2)), fuse=True)
    assert folded.model.graph.node == folded.original.graph.node


def test_no_node_is_made_in_a_form_that_the_op_set_lacks(fold):
    text = """g (float[2, 3, 4] x) => (float[1, 6, 4] y) {
        rows = Flatten<axis = 2>(x) y = Unsqueeze<axes = [0]>(rows) }"""
    assert fold(old(text, 4)).ops == {"Flatten": 1, "Unsqueeze": 1}
    assert fold(old(text, 5)).agrees({"x": ramp(2, 3, 4)}).ops == {"Reshape": 1}


@pytest.mark.parametrize("ir", [3, 4])
@pytest.mark.parametrize(
    "other", ["Unsqueeze<axes = [0]>(v)", "Concat<axis = 0>(v, v)", "Shape(v)"]
)
def test_branches_whose_shapes_turn_out_to_differ_still_load(fold, ir, other):
    text = f"""g (float[2, 3] x, bool c) => (float[] y) {{
        s = Shape(x)  target = Abs(s)  v = Reshape(x, target)
        y = If(c) <
            then_branch = p () => (float[] a) {{ t = {other}  a = Cast<to = 1>(t) }},
            else_branch = q () => (float[] b) {{ b = Neg(v) }}> }}"""
    feeds = [{"x": ramp(2, 3), "c": np.array(c)} for c in (True, False)]
    folded = fold(parse(text, 9, ir), valid=False).agrees(*feeds).agrees(*feeds, optimised=True)
    assert "Reshape" not in folded.ops


@pytest.mark.parametrize("other", ["float[m, n]", "float[n]"])
def test_one_branch_does_not_lend_its_sizes_to_the_other(fold, other):
    text = f"""g (float[2, 3] x, {other} z, bool c) => (int64[?] size) {{
        s = Shape(x)  target = Abs(s)  v = Reshape(x, target)
        y = If(c) <then_branch = p () => (a) {{ a = Neg(v) }},
                   else_branch = q () => (b) {{ b = Neg(z) }}>
        size = Shape(y) }}"""
    feed = {"x": ramp(2, 3), "z": ramp(4, 5) if "m" in other else ramp(5), "c": np.array(False)}
    fold(parse(text, 10), valid=False).agrees(feed, optimised=True)
