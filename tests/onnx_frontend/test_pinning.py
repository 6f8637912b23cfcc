"""The options that make dynamic dims static."""

import numpy as np
import pytest

from gekernel_core import FoldError
from support.folded import parse, ramp

MODEL = """
    g (float[batch, seq] x, float[batch, 3] z) => (int64[2] a, int64[2] b, float[batch, seq] y) {
        a = Shape(x)
        b = Shape(z)
        y = Abs(x)
    }"""


def dims(port):
    return [dim.dim_param or dim.dim_value for dim in port.type.tensor_type.shape.dim]


def test_a_named_dim_is_pinned_everywhere(fold):
    folded = fold(MODEL, dims={"batch": 2}).agrees({"x": ramp(2, 5), "z": ramp(2, 3)})
    graph = folded.model.graph
    assert [dims(port) for port in (*graph.input, graph.output[2])] == [
        [2, "seq"],
        [2, 3],
        [2, "seq"],
    ]
    assert folded.ops == {"Shape": 1, "Abs": 1}


def test_an_input_shape_pins_the_dims_that_it_shares(fold):
    folded = fold(MODEL, input_shapes={"x": (4, 0)}).agrees({"x": ramp(4, 0), "z": ramp(4, 3)})
    assert [folded.constant(name).tolist() for name in "ab"] == [[4, 0], [4, 3]]
    assert "--input-shape also pins the dim 'batch' to 4 in 'z'." in folded.report.notes


@pytest.mark.parametrize("trust", [False, True])
@pytest.mark.parametrize("size", [5, -1])
def test_dims_of_one_name_are_pinned_apart(fold, size, trust):
    folded = fold(MODEL, input_shapes={"x": (1, 2), "z": (size, 3)}, trust_shapes=trust)
    folded.agrees({"x": ramp(1, 2), "z": ramp(5, 3)})


@pytest.mark.parametrize("size", [5, -1])
def test_a_record_is_not_trusted_for_a_name_that_is_pinned_apart(fold, size):
    text = """g (float[n] x, float[n] z) => (int64[1] a, int64[1] b) <float[n] t> {
        t = acme.Op(x, z)  a = Shape(t)  b = Shape(z) }"""
    shapes = {"x": [1], "z": [size]}
    folded = fold(parse(text, domains=["acme"]), input_shapes=shapes, trust_shapes=True)
    assert ["t"] in [node.input for node in folded.model.graph.node if node.op_type == "Shape"]


def test_an_input_of_unknown_rank_takes_any_shape(fold):
    folded = fold("g (float[] x) => (int64[?] y) { y = Shape(x) }", input_shapes={"x": [1, 2, 3]})
    assert folded.constant("y").tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "options",
    [
        {"input_shapes": {"X": (1, 2)}},
        {"input_shapes": {"x": (1,)}},
        {"dims": {"bacth": 1}},
    ],
)
def test_a_wrong_pin_lists_the_real_inputs(fold, options):
    with pytest.raises(FoldError, match=r"the inputs are 'x' \[batch, seq\], 'z' \[batch, 3\]"):
        fold(MODEL, **options)


def test_a_dim_cannot_have_two_sizes(fold):
    with pytest.raises(FoldError, match=r"'batch' is pinned to \[1, 2\]"):
        fold(MODEL, dims={"batch": 1}, input_shapes={"x": (2, 5), "z": (2, 3)})


def test_a_pin_must_fit_the_default_value(fold):
    text = "g (float[n] w) => (float[n] y) <float[2] w = {1, 2}> { y = Neg(w) }"
    fold(text, dims={"n": 2}).agrees()
    with pytest.raises(FoldError, match=r"'w' does not fit its default value, which is \[2\]"):
        fold(text, dims={"n": 3})


BRANCHES = """
    g (float[n] x, bool c) => (float[?] y) <float[2] w = {1, 2}> {
        y = If(c) <
            then_branch = a () => (float[?] p) { p = Add(x, w) },
            else_branch = b () => (float[?] q) { q = %s }>
    }"""


def test_a_branch_that_a_pin_does_not_fit_goes(fold):
    assert "If" in fold(BRANCHES % "Neg(x)", dims={"n": 2}).ops
    folded = fold(BRANCHES % "Neg(x)", dims={"n": 3})
    assert folded.agrees({"x": ramp(3), "c": np.array(False)}).ops == {"Neg": 1}


@pytest.mark.parametrize(
    "text",
    [
        BRANCHES % "Mul(x, w)",
        "g (float[n] x) => (float[?] y) <float[2] w = {1, 2}> { y = Add(x, w) }",
        "g (float[n] x) => (float[?, ?] y) <int64[2] s = {2, 2}> { y = Reshape(x, s) }",
        "g (float[1, n, 1] x) => (float[?, ?, ?] y) <float[1, 2, 1] w = {1, 2}> { y = Conv(x, w) }",
    ],
)
def test_a_pin_that_fits_no_run_is_an_error(fold, text):
    with pytest.raises(FoldError, match="pin sizes on which the model runs"):
        fold(text, dims={"n": 3})


def test_a_pin_that_leaves_an_index_out_of_range_is_an_error(fold):
    text = "g (float[n] x) => (float y) <int64 i = {3}> { y = Gather(x, i) }"
    fold(text, dims={"n": 4}).agrees({"x": ramp(4)})
    with pytest.raises(FoldError, match=r"Gather node 'y' gets the index 3, .* \[-3, 2\]"):
        fold(text, dims={"n": 3})
