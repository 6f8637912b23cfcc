"""Every kernel of ours passes the kit that third parties are given."""

import math
import operator

import numpy as np
import pytest

from gekernel_core import Format, OpDesc, Tensor, TensorDesc
from gekernel_core.testing import Case, check_kernel

CASES = {}
VARIADIC = {"ConcatOffset", "ConcatV2", "DynamicStitch", "Pack", "ShapeN"}

f32, i32 = np.float32, np.int32
M = np.array([[1, 2, 3], [4, 5, 6]])
T = [[1, 4], [2, 5], [3, 6]]
NONE = np.array([], np.int64)


def case(op_types, inputs, *outputs, described=None, **attrs):
    for op_type in op_types.split():
        op = OpDesc(op_type, attrs=attrs, outputs=described)
        CASES.setdefault(op_type, []).append(Case(op, inputs, outputs, rtol=1e-6))


def elementwise(functions, *operands):
    """Python's own arithmetic gives the expected elements."""
    for op_type, function in functions.items():
        for inputs in operands:
            y = np.vectorize(function)(*(x.astype(object) for x in inputs))
            case(op_type, inputs, y if y.dtype == bool else y.astype(inputs[0].dtype))


INTEGERS = (np.array([[7, -7, 0], [3, 12, 1]]), np.array([3, -2, 1]))
NATURALS = (M, np.array([3, 0, 1]))
FLOATS = (f32([[0.25, 2.5], [3.5, 9]]), f32([2, -0.5]))
BOOLS = (np.array([[True], [False]]), np.array([True, False]))
ONES = (M, np.array(1))

elementwise(
    {
        "Add": operator.add,
        "Sub": operator.sub,
        "Mul": operator.mul,
        "FloorDiv": operator.floordiv,
        "FloorMod": operator.mod,
        "TruncateMod": math.fmod,
        "Maximum": max,
        "Minimum": min,
        "SquaredDifference": lambda a, b: (a - b) ** 2,
        "Equal": operator.eq,
        "NotEqual": operator.ne,
        "Greater": operator.gt,
        "GreaterEqual": operator.ge,
        "Less": operator.lt,
        "LessEqual": operator.le,
    },
    INTEGERS,
    FLOATS,
    ONES,
)
elementwise({"TruncateDiv": lambda a, b: int(a / b)}, INTEGERS, ONES)
elementwise({"RealDiv": operator.truediv, "Pow": pow}, FLOATS)
elementwise({"Pow": pow, "LeftShift": operator.lshift, "RightShift": operator.rshift}, NATURALS)
for prefix, operands in (("Bitwise", INTEGERS), ("Logical", BOOLS)):
    bits = {"And": operator.and_, "Or": operator.or_, "Xor": operator.xor}
    elementwise({prefix + name: function for name, function in bits.items()}, operands)
elementwise({"LogicalNot": operator.not_}, BOOLS[:1])
elementwise({"Invert": operator.invert}, INTEGERS[:1])
elementwise(
    {
        "Neg": operator.neg,
        "Abs": abs,
        "Sign": lambda x: (x > 0) - (x < 0),
        "Square": lambda x: x * x,
        "Relu": lambda x: max(x, 0),
    },
    INTEGERS[:1],
    FLOATS[:1],
)
elementwise(
    {
        **{name.title(): getattr(math, name) for name in ("sqrt", "exp", "log", "sin", "cos")},
        **{name.title(): getattr(math, name) for name in ("tanh", "erf", "floor", "ceil")},
        "Log1p": math.log1p,
        "Rsqrt": lambda x: x**-0.5,
        "Reciprocal": lambda x: 1 / x,
        "Sigmoid": lambda x: 1 / (1 + math.exp(-x)),
        "Round": round,
    },
    FLOATS[:1],
)
elementwise(
    {"IsNan": math.isnan, "IsInf": math.isinf, "IsFinite": math.isfinite},
    (f32([[0, math.nan], [-math.inf, 1]]),),
)

for name, rows, whole in [
    ("Sum", [6, 15], 21),
    ("Prod", [6, 120], 720),
    ("Mean", [2, 5], 3),
    ("Max", [3, 6], 6),
    ("Min", [1, 4], 1),
]:
    case(f"Reduce{name}", [M, [-1]], rows)
    case(f"Reduce{name}", [M], [[whole]], keep_dims=True)
    case(f"Reduce{name}", [M, NONE], M)
case("ReduceAll", [M > 2, [1]], [False, True])
case("ReduceAll", [M > 2], False)
case("ReduceAny", [M > 4, [1]], [False, True])
case("ReduceAny", [M > 4], True)
case("Cumsum", [M, 1], [[5, 3, 0], [11, 6, 0]], exclusive=True, reverse=True)
case("Cumprod", [M, 0], [[1, 2, 3], [4, 10, 18]])
case("MatMul", [M, M], [[14, 32], [32, 77]], transpose_x2=True)
case("MatMul", [f32(M), f32([1, 0, -1])], f32([-2, -2]))

case("Cast", [f32([[1.5, -1.5], [0, 9]])], i32([[1, -1], [0, 9]]), dst_type="int32")
case("Cast", [f32(M)], np.float16(M), dst_type="float16")
case("Cast", [M], i32(M), dst_type="int32")
case("Cast", [M - 1], M > 1, dst_type="bool")
case("Cast", [M], M, dst_type="int64")
case("Range", [10, 1, -4], [10, 6, 2])
case("Range", [f32(0), f32(1), f32(0.5)], f32([0, 0.5]))
case("BroadcastArgs", [[2, 1], [3]], [2, 3])
case("BroadcastGradientArgs", [[2, 1], [3]], [1], [0])

case("SliceD", [M], [[5, 6]], offsets=[1, 1], size=[1, -1])
case("Slice", [M, [1, 1], [1, -1]], [[5, 6]])
case("Slice", [M, [0, 0], [2, 3]], M)
case("StridedSlice", [M, [0, 2], [2, 0], [1, -1]], [[3, 2], [6, 5]])
case("StridedSlice", [M, [0], [0], [-1]], [[4, 5, 6], [1, 2, 3]], begin_mask=1, end_mask=1)
case("Reshape", [M, [3, -1]], [[1, 2], [3, 4], [5, 6]])
case("Squeeze", [[[1, 2]]], [1, 2])
case("Unsqueeze", [[1, 2]], [[[1], [2]]], axes=[2, 0])
case("ExpandDims", [[1, 2], -1], [[1], [2]])

case("Shape", [M], i32([2, 3]))
case("ShapeN", [M, T], i32([2, 3]), i32([3, 2]))
case("Size", [M], i32(6))
case("Rank", [M], i32(2))
for count in (1, 2):
    case(
        "SSDPriorBox",
        [np.zeros((1, 1, 1, 1), f32)] * count,
        f32([[[0.25, 0.25, 0.75, 0.75], [0.5] * 4]]),
        img_w=8,
        img_h=8,
        step_w=0.0,
        step_h=0.0,
        offset=0.5,
        variance=[0.5],
        min_size=[4.0],
        max_size=[],
        aspect_ratio=[],
        flip=False,
        clip=False,
    )

case("Permute TransposeD", [M], T, perm=[1, 0])
case("Transpose", [M, [1, 0]], T)
case("Transpose", [[[1, 2], [3, 4]], [1, 0]], [[1, 3], [2, 4]])
case("ReFormat", [M], M, described=[TensorDesc("int64", None, Format.NHWC)])
case("TransData", [Tensor([[M]], Format.NCHW)], M[None, ..., None], dst_format="NHWC")
case("TransData", [Tensor([[[[7]]]], Format.NCHW)], [[[[[7] + [0] * 15]]]], dst_format="NC1HWC0")

case("Identity PlaceholderWithDefault", [M], M)
case("Identity", [["a", "b"]], ["a", "b"])
case("Fill", [[1, 2], 7], [[7, 7]])
case("Empty", [[1, 2]], f32([[0, 0]]), dtype="float32")
case("BroadcastTo", [[1, 2], [2, 2]], [[1, 2], [1, 2]])
case("Tile", [[[1], [2]], [1, 2]], [[1, 1], [2, 2]])
case("ConcatV2", [M, [[7], [8]], -1], [[1, 2, 3, 7], [4, 5, 6, 8]])
case("ConcatOffset", [1, [2, 3], [2, 4]], [0, 0], [0, 3], N=2)
case("Pack", list(M), T, axis=1)
case("Unpack", [M], *T, axis=1)
case("SplitV", [M, [1, -1], 1], [[1], [4]], [[2, 3], [5, 6]])
case("GatherV2", [M, [2, 0], 1], [[3, 1], [6, 4]])
case("GatherNd", [M, [[1, 2], [0, 0]]], [6, 1])
case("GatherElements", [M, [[-1], [0]]], [[3], [4]], axis=1)
case("TensorScatter", [M, [[0, 1]], [9]], [[1, 9, 3], [4, 5, 6]])
case("TensorScatter", [[1, 2], [[0], [0]], [3, 4]], [8, 2], reduction="add")
case("DynamicStitch", [[1], [2, 0], [10], [20, 30]], [30, 10, 20], N=2)
case("PadV3", [[1, 2], [[1, -1]], 9], [9, 1])
case("PadV3", [M, [[0, 0], [1, 0]]], [[2, 1, 2, 3], [5, 4, 5, 6]], mode="reflect")
case("Trilu", [M], [[1, 2, 3], [0, 5, 6]])
case("ReverseV2", [M, [1]], [[3, 2, 1], [6, 5, 4]])
case("InvertPermutation", [[2, 0, 1]], [1, 2, 0])
case("ListDiff", [[5, 6, 7], [6]], [5, 7], i32([0, 2]))
case("SelectV2", [[[True], [False]], M, 0], [[1, 2, 3], [0, 0, 0]])


def test_no_kernel_is_left_out(registry):
    assert {entry.type for entry in registry.kernels if entry.domain == "ge"} == set(CASES)


@pytest.mark.parametrize("op_type", CASES)
def test_conformance(registry, op_type):
    check_kernel(registry.find(op_type).kernel, CASES[op_type], variadic=op_type in VARIADIC)
