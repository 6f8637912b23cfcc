"""Shapes come from the placeholders and the table of ops, and are never guessed."""

import numpy as np
import pytest
from tensorflow_frontend.graphs import const, graph, node, placeholder, shape_of

from gekernel_core import FoldError

IMAGES = [2, 9, 8, 3]
HALVING = {"strides": [1, 2, 2, 1]}

# An input is the shape of a placeholder, or a constant in a tuple.
CASES = [
    ("Relu", [[2, 3]], {}, [2, 3]),
    ("AddV2", [[2, 1, 3], [4, 1]], {}, [2, 4, 3]),
    ("BiasAdd", [IMAGES, [3]], {}, IMAGES),
    ("MatMul", [[3, 2], [3, 5]], {"transpose_a": True}, [2, 5]),
    ("BatchMatMulV2", [[7, 1, 2, 3], [4, 5, 3]], {"adj_y": True}, [7, 4, 2, 5]),
    ("Einsum", [[2, 3], [3, 5]], {"equation": "ab,bc->ca", "N": 2}, [5, 2]),
    ("Conv2D", [IMAGES, [3, 3, 3, 6]], {**HALVING, "padding": "SAME"}, [2, 5, 4, 6]),
    ("Conv2D", [IMAGES, [3, 3, 3, 6]], {**HALVING, "padding": "VALID"}, [2, 4, 3, 6]),
    (
        "Conv2D",
        [[2, 3, 9, 8], [3, 3, 3, 6]],
        {
            "strides": [1, 1, 1, 1],
            "dilations": [1, 1, 2, 2],
            "padding": "EXPLICIT",
            "explicit_paddings": [0, 0, 0, 0, 1, 2, 0, 0],
            "data_format": "NCHW",
        },
        [2, 6, 8, 4],
    ),
    ("DepthwiseConv2dNative", [IMAGES, [1, 1, 3, 2]], {**HALVING, "padding": "SAME"}, [2, 5, 4, 6]),
    ("MaxPool", [IMAGES], {**HALVING, "ksize": [1, 2, 2, 1], "padding": "VALID"}, [2, 4, 4, 3]),
    ("Mean", [IMAGES, ([1, 2],)], {}, [2, 3]),
    ("Max", [IMAGES, (-1,)], {"keep_dims": True}, [2, 9, 8, 1]),
    ("Pad", [[2, 3], ([[1, 0], [2, 2]],)], {}, [3, 7]),
    ("Reshape", [IMAGES, ([-1, 6],)], {}, [72, 6]),
    ("ConcatV2", [[2, 3], [2, 4], (1,)], {"N": 2}, [2, 7]),
]


@pytest.mark.parametrize(("op", "inputs", "attrs", "expected"), CASES, ids=[c[0] for c in CASES])
def test_a_shape_is_inferred(fold, op, inputs, attrs, expected):
    sources = [
        const(f"x{at}", *each) if isinstance(each, tuple) else placeholder(f"x{at}", each)
        for at, each in enumerate(inputs)
    ]
    layer = node(f"y = {op} {' '.join(each.name for each in sources)}", **attrs)
    assert fold(*sources, layer, "s = Shape y").value("s").tolist() == expected


def test_size_and_rank(fold):
    folded = fold(placeholder("x", [2, 3]), node("n = Size x", out_type=np.int64), "r = Rank x")
    assert (folded.value("n"), folded.value("n").dtype, folded.value("r")) == (6, np.int64, 2)


def test_an_unknown_op_has_an_unknown_shape_whatever_it_records(fold):
    custom = node("y = Custom x", _output_shapes=[{"shape": shape_of([2, 3])}])
    folded = fold(placeholder("x", [2, 3]), custom, "s = Shape y", "r = Rank y")
    assert {"s = Shape y", "r = Rank y"} <= folded.lines


def test_an_unknown_layout_gives_an_unknown_shape(fold):
    pool = node(
        "y = MaxPool x", ksize=[1] * 4, strides=[1] * 4, padding="SAME", data_format="NCHW_VECT_C"
    )
    assert "s = Shape y" in fold(placeholder("x", IMAGES), pool, "s = Shape y").lines


def test_an_empty_shape_meant_an_unknown_one_in_old_graphs(fold):
    proto = graph(placeholder("x", []), "r = Rank x")
    assert fold(proto).value("r") == 0
    proto.versions.producer = 21
    assert "r = Rank x" in fold(proto).lines


def dim(name, position):
    """The nodes of `name = s[position]`."""
    bounds = {"begin": position, "end": position + 1, "step": 1}
    inputs = " ".join(f"{name}/{role}" for role in bounds)
    return [
        *(const(f"{name}/{role}", [bound]) for role, bound in bounds.items()),
        node(f"{name} = StridedSlice s {inputs}", T=np.int32, shrink_axis_mask=1),
    ]


def test_the_static_dims_of_a_dynamic_shape_fold(fold):
    folded = fold(placeholder("x", [None, 3]), "s = Shape x", *dim("batch", 0), *dim("width", 1))
    assert (folded["batch"].op, folded.value("width")) == ("StridedSlice", 3)


def test_a_computed_target_becomes_a_constant(fold):
    folded = fold(
        placeholder("x", [None, 2, 3]),
        "s = Shape x",
        *dim("batch", 0),
        const("six", 6),
        node("target = Pack batch six", T=np.int32, N=2),
        "y = Reshape x target",
    )
    assert folded.report.ops_after == {"Placeholder": 1, "Reshape": 1}
    assert folded.value(folded["y"].input[1]).tolist() == [-1, 6]


@pytest.mark.parametrize("declared", [[None, 3], None])
@pytest.mark.parametrize("name", ["x", "x:0"])
def test_input_shape_pins_a_placeholder(fold, declared, name):
    folded = fold(placeholder("x", declared), "s = Shape x", input_shapes={name: [4, 3]})
    assert folded.value("s").tolist() == [4, 3]
    assert folded["x"] == placeholder("x", [4, 3])


def test_a_recorded_shape_that_is_wrong_is_dropped(fold):
    right, wrong = ([{"shape": shape_of(dims)}] for dims in ([None, 3], [1, 3]))
    nodes = node("a = Exp x", _output_shapes=right), node("b = Sin a", _output_shapes=wrong)
    folded = fold(placeholder("x", [None, 3]), *nodes, input_shapes={"x": [4, 3]})
    assert ["_output_shapes" in folded[name].attr for name in "ab"] == [True, False]


@pytest.mark.parametrize(
    ("shapes", "cause"), [({"z": [4, 3]}, "no input 'z'"), ({"x": [4, 5]}, "size 3 built in")]
)
def test_a_wrong_input_shape_lists_the_inputs(fold, shapes, cause):
    with pytest.raises(FoldError, match=rf"{cause}.*; the inputs are 'x' \[\?, 3\]"):
        fold(placeholder("x", [None, 3]), "s = Shape x", input_shapes=shapes)


@pytest.mark.parametrize(
    ("rows", "target", "stays"),
    [([-1, 4], [2, 3, 4], False), ([-1, 12], [2, 3, 4], True), ([-1, 4], [3, 2, 4], True)],
    ids=["the same rows", "longer rows", "another shape"],
)
def test_reshapes_around_a_softmax_go_if_they_keep_its_rows(fold, rows, target, stays):
    nodes = "a = Reshape x rows", "b = Softmax a", "y = Reshape b target"
    folded = fold(placeholder("x", [2, 3, 4]), const("rows", rows), const("target", target), *nodes)
    assert ("y = Softmax x" not in folded.lines) == stays


def test_an_attr_without_a_value_is_an_empty_list(fold):
    folded = fold(placeholder("x", [1, 3]), node("y = Squeeze x", squeeze_dims={}), "s = Shape y")
    assert folded.value("s").tolist() == [3]
