"""TensorFlow's ops give TensorFlow's answers. The values are worked by hand."""

import numpy as np
import pytest
from tensorflow_frontend.graphs import array, const, node, placeholder

INT = np.int32
GRID = [[1, 2, 3], [4, 5, 6]]
NONE = np.empty(0, INT)


def call(op, inputs, attrs):
    """The nodes of `y = op(inputs)`. `T` is the first input's type unless it is given."""
    names = [f"c{position}" for position in range(len(inputs))]
    attrs = {"T": array(inputs[0]).dtype, **attrs}
    return [*map(const, names, inputs), node(f"y = {op} {' '.join(names)}", **attrs)]


def by_op(cases):
    return [pytest.param(*case, id=case[0]) for case in cases]


VALUES = [
    ("AddV2", [GRID, [10, 20, 30]], {}, [[11, 22, 33], [14, 25, 36]]),
    ("AddN", [[1, 2], [3, 4], [5, 6]], {"N": 3}, [9, 12]),
    ("RealDiv", [[1.0, -3.0], 2.0], {}, [0.5, -1.5]),
    ("Div", [[7, -7], 2], {}, [3, -3]),
    ("Div", [[7.0, -7.0], 2.0], {}, [3.5, -3.5]),
    ("FloorDiv", [[7, -7], 2], {}, [3, -4]),
    ("Mod", [[7, -7], 3], {}, [1, -1]),
    ("FloorMod", [[7, -7], 3], {}, [1, 2]),
    ("Round", [[0.5, 1.5, -2.5]], {}, [0.0, 2.0, -2.0]),
    ("Less", [[1, 2], 2], {}, [True, False]),
    ("Cast", [[1.9, -1.9]], {"SrcT": np.float32, "DstT": INT}, [1, -1]),
    ("BiasAdd", [[[[1], [2]]], [10, 20]], {"data_format": "NCHW"}, [[[11], [22]]]),
    ("MatMul", [GRID, GRID], {"transpose_b": True}, [[14, 32], [32, 77]]),
    ("Prod", [GRID, 1], {"keep_dims": True}, [[6], [120]]),
    ("Sum", [GRID, NONE], {}, GRID),
    ("Mean", [[-1, -2], 0], {}, -1),
    ("Cumsum", [[1, 2, 3], 0], {"exclusive": True, "reverse": True}, [5, 3, 0]),
    ("Range", [10, 0, -4], {}, [10, 6, 2]),
    ("Fill", [[2, 1], 7.0], {"T": np.float32}, [[7.0], [7.0]]),
    ("Slice", [GRID, [0, 1], [1, -1]], {}, [[2, 3]]),
    (
        "StridedSlice",
        [GRID, [1, 0], [2, 0], [1, -1]],
        {"shrink_axis_mask": 1, "begin_mask": 2, "end_mask": 2},
        [6, 5, 4],
    ),
    ("Pack", [[1, 2], [3, 4]], {"N": 2, "axis": -1}, [[1, 3], [2, 4]]),
    ("Concat", [0, [1], [2, 3]], {"N": 2}, [1, 2, 3]),
    ("ConcatV2", [[1], [2, 3], 0], {"N": 2}, [1, 2, 3]),
    ("Reshape", [GRID, [3, -1]], {}, [[1, 2], [3, 4], [5, 6]]),
    ("Squeeze", [[[[1], [2]]]], {"squeeze_dims": [0]}, [[1], [2]]),
    ("GatherV2", [GRID, [[2], [0]], 1], {"Tparams": INT, "batch_dims": 1}, [[3], [4]]),
    ("OneHot", [[1, -1], 2, 9, 0], {}, [[0, 9], [0, 0]]),
    ("MirrorPad", [[1, 2, 3], [[2, 0]]], {"mode": "REFLECT"}, [3, 2, 1, 2, 3]),
    ("Select", [[True, False], [[1, 2], [3, 4]], [[5, 6], [7, 8]]], {"T": INT}, [[1, 2], [7, 8]]),
    ("SelectV2", [[True, False], [[1, 2], [3, 4]], 0], {"T": INT}, [[1, 0], [3, 0]]),
    ("DynamicStitch", [[0, 1, 2], [1], [4, 5, 6], [9]], {"N": 2}, [4, 9, 6]),
    ("BroadcastArgs", [[2, 1], [3]], {}, [2, 3]),
]


@pytest.mark.parametrize(("op", "inputs", "attrs", "expected"), by_op(VALUES))
def test_one_result(fold, op, inputs, attrs, expected):
    folded = fold(*call(op, inputs, attrs))
    assert folded.lines == {"y = Const"}
    np.testing.assert_array_equal(folded.value("y"), array(expected), strict=True)


PAIRS = [
    ("BroadcastGradientArgs", [[2, 1, 3], [4, 1]], {}, [[1], [0, 2]]),
    # GraphEngine's kernel lists axis 1 for both.
    ("BroadcastGradientArgs", [[2, 1, 3], [2, 1, 3]], {}, [[], []]),
    ("ConcatOffset", [1, [2, 3], [2, 5]], {"N": 2}, [[0, 0], [0, 3]]),
    ("ListDiff", [[5, 6, 7], [6]], {}, [[5, 7], [0, 2]]),
    ("Split", [0, [1, 2, 3, 4]], {"num_split": 2}, [[1, 2], [3, 4]]),
    ("SplitV", [[1, 2, 3], [-1, 1], 0], {"num_split": 2}, [[1, 2], [3]]),
    ("Unpack", [GRID], {"num": 2}, GRID),
]


@pytest.mark.parametrize(("op", "inputs", "attrs", "expected"), by_op(PAIRS))
def test_two_results(fold, op, inputs, attrs, expected):
    readers = node("a = Identity y", T=INT), node("b = Identity y:1", T=INT)
    folded = fold(*call(op, inputs, attrs), *readers)
    assert [folded.value(name).tolist() for name in "ab"] == expected


DOUBTFUL = [
    ("FloorDiv", [1, 0], {}),
    ("Pow", [2, -1], {}),
    ("Erf", [np.float64(np.inf)], {}),
    ("Mul", [1e-40, 2.0], {}),
    ("Sum", [np.ones(3, np.float16), 0], {}),
    ("Cast", [0.1], {"SrcT": np.float32, "DstT": np.float16, "Truncate": True}),
    ("Pad", [[1, 2], [[-1, 0]]], {}),
    ("GatherV2", [[1, 2], -1, 0], {"Tparams": INT}),
    ("Slice", [[1, 2], [1], [5]], {}),
    ("Range", [0, 5, -1], {}),
    ("AddV2", [1, 2], {"saturate": True}),
]


@pytest.mark.parametrize(("op", "inputs", "attrs"), by_op(DOUBTFUL))
def test_what_tensorflow_refuses_or_devices_differ_on_stays(fold, op, inputs, attrs):
    folded = fold(*call(op, inputs, attrs))
    assert folded["y"].op == op
    assert folded.causes["y"] in ("declined", "invalid")


def test_times_one_goes_and_plus_zero_stays(fold):
    constants = const("one", 1.0), const("zero", 0.0)
    folded = fold(placeholder("x", None), *constants, "a = Mul one x", "y = AddV2 a zero")
    assert folded.lines == {"x = Placeholder", "zero = Const", "y = AddV2 x zero"}


def test_twins_are_merged(fold):
    folded = fold(placeholder("x", [2]), "a = Exp x", "b = Exp x", "y = Sub a b")
    assert folded.lines == {"x = Placeholder", "a = Exp x", "y = Sub a a"}


def test_two_transposes_that_cancel_go(fold):
    nodes = const("order", [1, 0]), "a = Transpose x order", "b = Transpose a order", "y = Exp b"
    assert fold(placeholder("x", [2, 3]), *nodes).lines == {"x = Placeholder", "y = Exp x"}
