"""`--input`, `--set` and `--input-shape` on a GraphDef."""

import numpy as np
import pytest
from tensorflow_frontend.graphs import const, node, placeholder, shape_of

from gekernel_core import FoldError

X = placeholder("x", [None, 3])
KEEP = const("keep", 1.0), "y = Mul x keep"


def test_a_fed_constant_keeps_its_readers(fold):
    assert "y = Identity x" in fold(X, *KEEP).lines
    folded = fold(X, *KEEP, inputs=["keep"])
    assert "y = Mul x keep" in folded.lines
    assert folded.value("keep") == 1


def test_a_fed_identity_keeps_its_readers_and_hides_its_shape(fold):
    nodes = const("c", [1.0, 2.0]), "fed = Identity c", "y = Exp fed", "s = Shape fed"
    assert {"y = Exp fed", "s = Shape fed"} <= fold(*nodes, inputs=["fed:0"]).lines


def test_a_fed_node_is_not_merged_with_an_equal_one(fold):
    folded = fold(X, "a = Exp x", "b = Exp x", "y = Sub a b", inputs=["b"])
    assert {"a = Exp x", "b = Exp x", "y = Sub a b"} <= folded.lines


def test_a_fed_node_with_a_shape_becomes_a_placeholder(fold):
    nodes = X, "a = Exp x", "s = Shape a"
    folded = fold(*nodes, inputs=["a"], input_shapes={"a": [4, 3]}, outputs=["s"])
    assert folded.lines == {"a = Placeholder", "s = Const"}
    assert folded["a"] == placeholder("a", [4, 3])
    assert folded.value("s").tolist() == [4, 3]


def test_a_set_placeholder_decides_a_branch(fold):
    branch = "s = Switch x training", "a = Exp s", "b = Sin s:1", node("m = Merge a b", N=2)
    nodes = X, placeholder("training", [], bool), *branch, "y = Neg m"
    folded = fold(*nodes, values={"training:0": False}, outputs=["y"])
    assert folded.lines == {"x = Placeholder", "a = Exp x", "y = Neg a"}


def test_a_scalar_fills_a_static_shape(fold):
    folded = fold(placeholder("gain", [2]), "y = Neg gain", values={"gain": 3})
    np.testing.assert_array_equal(folded.value("y"), np.float32([-3, -3]), strict=True)


@pytest.mark.parametrize("free", [-1, None, "batch"])
def test_a_pin_may_leave_a_dim_dynamic(fold, free):
    folded = fold(placeholder("x", None), "r = Rank x", "n = Size x", input_shapes={"x": [free, 3]})
    assert folded["x"].attr["shape"] == node("_ = NoOp", s={"shape": shape_of([None, 3])}).attr["s"]
    assert folded.value("r") == 2
    assert "n = Size x" in folded.lines


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["kept"]}, "--input: there is no node 'kept'. Did you mean 'keep'"),
        ({"values": {"keep": 1}}, "'keep' is no placeholder; also give it to --input"),
        ({"values": {"z": 1}}, "there is no input 'z'"),
        ({"values": {"x": np.ones((2, 4), np.float32)}}, r"\[2, 4\]"),
        ({"input_shapes": {"x": [2, 4]}}, "built in"),
    ],
)
def test_what_does_not_fit_is_refused(fold, options, message):
    with pytest.raises(FoldError, match=message):
        fold(X, *KEEP, **options)


def test_the_assumed_outputs_are_listed(fold):
    nodes = X, "a = Exp x", "b = Sin x"
    assert "The outputs were taken to be 'a', 'b'" in fold(*nodes).report.notes[0]
    assert not fold(*nodes, outputs=["a"]).report.notes


def test_placeholders_that_no_output_needs_go_with_a_note(fold):
    nodes = X, placeholder("labels", [2]), "y = Exp x", "loss = Sub y labels"
    folded = fold(*nodes, outputs=["y"])
    assert folded.lines == {"x = Placeholder", "y = Exp x"}
    assert "'labels'" in folded.report.notes[0]
    assert "labels = Placeholder" in fold(*nodes, outputs=["y"], inputs=["labels"]).lines
