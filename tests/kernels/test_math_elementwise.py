import math
import operator
from fractions import Fraction
from itertools import product

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernels.kernel_calls import BFLOAT16, ints

from gekernel_core import Dim, OpDesc, Status, TensorDesc

INF, NAN = math.inf, math.nan


def exact_power(a, b):
    if abs(a) > 1 and abs(b) > 64:
        return None
    result = Fraction(a) ** b
    return int(result) if result.denominator == 1 else None


BINARY = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "FloorMod": operator.mod,
    "TruncateDiv": lambda a, b: int(Fraction(a, b)),
    "TruncateMod": lambda a, b: a - b * int(Fraction(a, b)),
    "Pow": exact_power,
    "Maximum": max,
    "Minimum": min,
    "SquaredDifference": lambda a, b: (a - b) ** 2,
    "Equal": operator.eq,
    "NotEqual": operator.ne,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
    "Less": operator.lt,
    "LessEqual": operator.le,
    "BitwiseAnd": operator.and_,
    "BitwiseOr": operator.or_,
    "BitwiseXor": operator.xor,
}
UNARY = {
    "Neg": operator.neg,
    "Abs": abs,
    "Square": lambda a: a * a,
    "Sign": lambda a: (a > 0) - (a < 0),
    "Relu": lambda a: max(a, 0),
}


def check_exact_or_declined(kernel, op, dtype, *operands):
    try:
        expected = {**BINARY, **UNARY}[op](*operands)
    except ZeroDivisionError:
        expected = None
    arrays, limits = [np.array(value, dtype) for value in operands], np.iinfo(dtype)
    if expected is not None and limits.min <= expected <= limits.max:
        y = kernel(op)(*arrays)
        assert y.item() == expected, (op, operands)
        assert y.dtype == (bool if isinstance(expected, bool) else dtype)
    else:
        assert kernel(op).declines(*arrays)


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64", "uint64"])
def test_integers_at_the_edges(kernel, dtype):
    limits = np.iinfo(dtype)
    root = math.isqrt(limits.max)
    edges = {limits.min, max(limits.min, -1), 0, 1, 2, root, root + 1, limits.max}
    for op, a, b in product(BINARY, edges, edges):
        check_exact_or_declined(kernel, op, dtype, a, b)
    for op, a in product(UNARY, edges):
        check_exact_or_declined(kernel, op, dtype, a)


@given(st.sampled_from(["int16", "uint8", "int32", "int64", "uint64"]), st.data())
def test_integers_against_python(kernel, dtype, data):
    values = st.integers(np.iinfo(dtype).min, np.iinfo(dtype).max)
    a, b = data.draw(values), data.draw(values | st.integers(0, 40))
    for op in BINARY:
        check_exact_or_declined(kernel, op, dtype, a, b)


@pytest.mark.parametrize(
    ("op", "inputs", "expected"),
    [
        ("RealDiv", [[1.0, INF], [[4.0], [-2.0]]], [[0.25, INF], [-0.5, -INF]]),
        ("FloorDiv", [[1.0, -7.0], [0.1, 2.0]], [10.0, -4.0]),
        ("FloorDiv", [np.float16(-3.6), np.float16(-0.3)], np.float16(12)),
        ("FloorDiv", [np.array(1, BFLOAT16), np.array(0.1, BFLOAT16)], np.array(10, BFLOAT16)),
        ("FloorMod", [[-7.5, 7.5], [2.0, -2.0]], [0.5, -0.5]),
        ("TruncateMod", [[-7.5, 7.5], [2.0, -2.0]], [-1.5, 1.5]),
        ("Minimum", [[NAN, 1.0], [1.0, NAN]], [NAN, NAN]),
        ("Sub", [[INF, 1.0], [INF, NAN]], [NAN, NAN]),
        ("Round", [[0.5, 1.5, 2.5, -0.5]], [0.0, 2.0, 2.0, -0.0]),
        ("Floor", [[-1.5, 1.5]], [-2.0, 1.0]),
        ("Ceil", [[-1.5, 1.5]], [-1.0, 2.0]),
        ("Relu", [[-1.0, NAN, 2.0]], [0.0, NAN, 2.0]),
        ("Sigmoid", [[-INF, -1e4, 0.0, 1e4, NAN]], [0.0, 0.0, 0.5, 1.0, NAN]),
        ("Erf", [[-INF, -0.0, 1e300, NAN]], [-1.0, -0.0, 1.0, NAN]),
        ("Pow", [[-INF, -0.0, 4.0], 0.5], [INF, 0.0, 2.0]),
        ("Pow", [np.float32([-2, 2]), ints(3, -1)], np.float32([-8, 0.5])),
        ("Pow", [ints(3, -1), np.float32([39, -3])], ints(3**39, -1)),
        ("Pow", [np.int8([-2]), np.uint64([7])], np.int8([-128])),
        ("Pow", [np.float16([3]), np.array(2, BFLOAT16)], np.float16([9])),
        ("SquaredDifference", [np.float16([1]), np.float16([2**-12])], np.float16([1 - 2**-11])),
        ("LeftShift", [np.uint8([129, 1]), np.uint8([1, 7])], np.uint8([2, 128])),
        ("RightShift", [np.int8([-8, 8]), np.int8(2)], np.int8([-2, 2])),
        ("Invert", [np.uint8([0, 5])], np.uint8([255, 250])),
        ("LogicalAnd", [[[True], [False]], [True, False]], [[True, False], [False, False]]),
        ("LogicalOr", [[[True], [False]], [True, False]], [[True, True], [True, False]]),
        ("LogicalXor", [[[True], [False]], [True, False]], [[False, True], [True, False]]),
        ("LogicalNot", [[True, False]], [False, True]),
        ("Equal", [["a", "b"], "b"], [False, True]),
        ("NotEqual", ["a", "a"], False),
        ("NotEqual", [NAN, NAN], True),
        ("IsNan", [np.array([1, NAN], ml_dtypes.float8_e4m3fn)], [False, True]),
        ("IsInf", [np.array([-INF, NAN], ml_dtypes.float8_e5m2)], [True, False]),
        ("IsFinite", [np.array([1, INF, NAN], BFLOAT16)], [True, False, False]),
        ("Less", [np.array([-8, 7], ml_dtypes.int4), np.array(0, ml_dtypes.int4)], [True, False]),
        ("RealDiv", [[1.0, -1.0, 1.0], [0.0, 0.0, -0.0]], [INF, -INF, -INF]),
        ("Reciprocal", [[0.0, -0.0]], [INF, -INF]),
        ("Log", [[0.0, -0.0, 1.0]], [-INF, -INF, 0.0]),
        ("Log1p", [-1.0], -INF),
        ("Pow", [-0.0, [-1.0, -2.0, -0.5]], [-INF, INF, INF]),
    ],
)
def test_worked_values(kernel, op, inputs, expected):
    y, expected = kernel(op)(*inputs), np.asarray(expected)
    assert (y.dtype, repr(y.tolist())) == (expected.dtype, repr(expected.tolist()))


@pytest.mark.parametrize(
    ("op", "inputs", "reason"),
    [
        ("RealDiv", [[INF, 1.0, 0.0], 0.0], "not finite"),
        ("RealDiv", [1.0, [0.0, 1e-310]], "not finite"),
        ("Pow", [[0.0, 1e-200], -2.0], "not finite"),
        ("Mul", [np.float16(300), np.float16(300)], "not finite"),
        ("FloorDiv", [np.ones(2, BFLOAT16), np.zeros(2, BFLOAT16)], "not finite"),
        ("Log", [[0.0, -1.0]], "not finite"),
        ("Sqrt", [[NAN, -1.0]], "not finite"),
        ("RealDiv", [1, 2], "takes float"),
        ("Add", [True, True], "got bool"),
        ("Add", [np.ones(1, ml_dtypes.float8_e5m2)] * 2, "got float8_e5m2"),
        ("Neg", [np.ones(1, ml_dtypes.int4)], "got int4"),
        ("Add", [np.int32(1), np.int64(1)], "share a dtype"),
        ("Add", [ints(1, 2), ints(1, 2, 3)], "broadcast"),
        ("Add", [np.zeros((2**16, 1)), np.zeros(2**16)], "over the limit"),
        ("Pow", [2, 0.5], "whole exponent"),
        ("Pow", [2, NAN], "whole exponent"),
        ("Pow", [-1.0, 2**53 + 1], "parity"),
        ("LeftShift", [np.int8(1), np.int8(8)], "by 8"),
        ("RightShift", [1, -1], "by -1"),
        ("Equal", ["a", b"a"], "bytes"),
    ],
)
def test_declines(kernel, op, inputs, reason):
    assert reason in kernel(op).declines(*inputs)


REAL = {
    "Sqrt": lambda v: math.sqrt(v),
    "Rsqrt": lambda v: v**-0.5,
    "Reciprocal": lambda v: 1 / v,
    "Exp": math.exp,
    "Log": math.log,
    "Log1p": math.log1p,
    "Sin": math.sin,
    "Cos": math.cos,
    "Tanh": math.tanh,
    "Sigmoid": lambda v: 1 / (1 + math.exp(-v)),
    "Erf": math.erf,
}


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16, np.float32, np.float64])
@pytest.mark.parametrize("op", REAL)
def test_accurate_to_the_dtype(kernel, op, dtype):
    x = np.concatenate([np.geomspace(1e-4, 1, 500), np.linspace(1.01, 7, 1500)])
    x = (x if op in ("Sqrt", "Rsqrt", "Log", "Log1p") else np.concatenate([x, -x])).astype(dtype)
    y = kernel(op)(x)
    assert y.dtype == dtype
    ulps = 0.501 if x.itemsize == 2 else 3
    expected = [REAL[op](v) for v in x.tolist()]
    np.testing.assert_allclose(y.astype(float), expected, ulps * float(ml_dtypes.finfo(dtype).eps))


def test_large_results_are_checked_to_the_last_element(kernel):
    rows, columns = np.arange(400, dtype=np.int32)[:, None], np.arange(600, dtype=np.int32)[::2]
    assert np.array_equal(kernel("Mul")(rows, columns), np.outer(rows, columns))
    assert "overflows" in kernel("Add").declines(rows + np.int32(2**31 - 399 - 598), columns)
    x = np.ones(100_000, BFLOAT16)
    assert np.array_equal(kernel("Add")(x, x), np.full(x.size, 2, BFLOAT16))
    x[-1] = -1
    assert "not finite" in kernel("Sqrt").declines(x)
    assert kernel("Equal")(np.array(["a", "b"] * 20_000), "a").tolist() == [True, False] * 20_000


@pytest.mark.parametrize(
    ("op", "dtype", "neutral", "other"),
    [
        ("Add", "int32", 0, 1),
        ("Add", "float32", -0.0, 0.0),
        ("Sub", "float16", 0.0, -0.0),
        ("Sub", "uint8", 0, 1),
        ("Mul", BFLOAT16, 1, -1),
        ("RealDiv", "float64", 1, NAN),
        ("TruncateDiv", "int64", 1, 2),
        ("FloorDiv", "int64", 1, -1),
        ("Pow", "float32", 1, 2),
        ("LogicalAnd", "bool", True, False),
        ("LogicalOr", "bool", False, True),
        ("LogicalXor", "bool", False, True),
    ],
)
def test_bypass_keeps_every_bit(kernel, op, dtype, neutral, other):
    x = np.array([-0.0, 0.0, 7.0]).astype(dtype)
    desc = TensorDesc(dtype, (3,))
    assert kernel(op).bypasses(desc, np.array(neutral, dtype))
    assert kernel(op)(x, np.array(neutral, dtype)).tobytes() == x.tobytes()
    assert not kernel(op).bypasses(desc, np.array([neutral, neutral, other], dtype))
    assert not kernel(op).bypasses(np.array([neutral] * 3, dtype), desc)


def test_floor_div_by_one_changes_a_float(kernel):
    assert not kernel("FloorDiv").bypasses(TensorDesc("float64", (3,)), 1.0)


NUMERIC_TERMS = [
    lambda n, m: n,
    lambda n, m: m,
    lambda n, m: n + 1,
    lambda n, m: 4 * n + 2,
    lambda n, m: n * m,
    lambda n, m: -n - 1,
    lambda n, m: n - 3,
    *[lambda n, m, constant=constant: constant for constant in (0, 2, -2)],
]
BOOL_TERMS = [Dim.less, lambda n, m: Dim.equal(n, 2), lambda n, m: 0, lambda n, m: 1]
LOGICAL = {
    "LogicalAnd": operator.and_,
    "LogicalOr": operator.or_,
    "LogicalXor": operator.xor,
    "LogicalNot": operator.not_,
}


def test_symbolic_results_hold_at_concrete_sizes(registry):
    """A result is checked through what can be asked of it: its bounds and provable equalities."""
    n, m = Dim.size(), Dim.size()
    answered = set()
    for op, exact in {**BINARY, **UNARY, **LOGICAL}.items():
        entry = registry.find(op)
        if "compute_dim" not in entry.overloads:
            continue
        pool = BOOL_TERMS if op in LOGICAL else NUMERIC_TERMS
        for terms in product(pool, repeat=1 if op in (*UNARY, "LogicalNot") else 2):
            result = entry.kernel.compute_dim(OpDesc(op), [term(n, m) for term in terms])
            if result is None:
                continue
            answered.add(op)
            low, high = Dim.bounds(result)
            equals = [term for term in pool if term(n, m) == result]
            for sizes in product((0, 1, 2, 7), repeat=2):
                operands = [term(*sizes) for term in terms]
                if op.endswith(("Div", "Mod")) and operands[1] == 0:
                    continue
                concrete = entry.kernel.compute_dim(OpDesc(op), operands)
                assert low <= exact(*operands) == concrete <= high, (op, operands)
                assert all(term(*sizes) == concrete for term in equals)
    assert len(answered) == 21


def test_symbolic_results_simplify_or_stay_unknown(registry):
    def dim(op, *elements, dtype="int64"):
        desc = OpDesc(op, inputs=[TensorDesc(dtype)] * len(elements))
        return registry.find(op).kernel.compute_dim(desc, elements)

    n = Dim.size()
    assert dim("TruncateDiv", 6 * n, 3) == 2 * n
    assert dim("Equal", n, -1) == 0
    assert dim("Abs", -n) == n
    assert dim("LogicalOr", Dim.less(n, 2), 1, dtype="bool") == 1
    assert dim("TruncateDiv", n - 1, 2) == Dim.truncated_quotient(n - 1, 2) != (n - 1) // 2
    assert dim("TruncateDiv", n - 1, n) is None
    assert dim("FloorMod", n, 0) is None
    assert dim("Sub", n, 1, dtype="uint64") is None
    assert dim("FloorDiv", n, 2, dtype="float32") is None


def test_no_input_crashes_a_kernel(kernel, registry):
    pool = [0, -1, ints(), ints(1, 0), ints([0, 1], [2, 3]).T, np.uint8([1]), 1.5, True, [True]]
    pool += [np.empty((0, 2)), "text", np.ones((2, 2), BFLOAT16), np.float16(2), 1j, None]
    cases = [(), (1, 1, 1), *[(v,) for v in pool], *[(v, v) for v in pool]]
    cases += [(v, other) for v in pool for other in (0, ints())]
    for entry in registry.kernels:
        if entry.plugin.name == "math":
            for values in cases:
                assert kernel(entry.type).result(*values).status is not Status.FAILED
