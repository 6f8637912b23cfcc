import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays, mutually_broadcastable_shapes
from kernels.kernel_calls import BFLOAT16, ints, numbered

from gekernel_core import TensorDesc

INF, NAN = math.inf, math.nan
DTYPES = st.sampled_from(["int8", "uint8", "int32", "int64", "uint64"])
REDUCERS = {
    "ReduceSum": sum,
    "ReduceProd": math.prod,
    "ReduceMax": max,
    "ReduceMin": min,
    "ReduceMean": lambda values: int(Fraction(sum(values), len(values))),
}


def integers(dtype, shape):
    small = st.integers(max(np.iinfo(dtype).min, -5), 5)
    return arrays(dtype, shape, elements=small) | arrays(dtype, shape)


def fit(values, dtype):
    return all(np.iinfo(dtype).min <= value <= np.iinfo(dtype).max for value in values)


@given(DTYPES, array_shapes(max_side=3, max_dims=3), st.booleans(), st.data())
def test_reductions_against_python(kernel, dtype, shape, keep, data):
    x = data.draw(integers(dtype, shape))
    axes = data.draw(st.lists(st.integers(0, x.ndim - 1), unique=True))
    groups = {}
    for at, value in np.ndenumerate(x):
        groups.setdefault(tuple(i for a, i in enumerate(at) if a not in axes), []).append(
            int(value)
        )
    for op, reducer in REDUCERS.items():
        expected = [reducer(group) for group in groups.values()]
        checked = fit(expected, dtype)
        if op == "ReduceMean":
            checked = fit(map(sum, groups.values()), f"{x.dtype.kind}8")
        if not checked:
            assert "overflows" in kernel(op).declines(x, ints(*axes))
        elif op != "ReduceProd" or x.all():  # Before a 0, the product may pass float64's range.
            y = kernel(op)(x, ints(*axes), keep_dims=keep)
            assert (y.dtype, y.ravel().tolist()) == (dtype, expected)
            assert y.ndim == (x.ndim if keep else x.ndim - len(axes))


@given(DTYPES, st.integers(0, 5), st.booleans(), st.booleans(), st.data())
def test_running_totals_against_python(kernel, dtype, length, exclusive, reverse, data):
    x = data.draw(integers(dtype, (2, length)))
    for op, total in (("Cumsum", sum), ("Cumprod", math.prod)):
        expected = [
            total(row[i + exclusive :] if reverse else row[: i + 1 - exclusive])
            for row in x.tolist()
            for i in range(length)
        ]
        if fit(expected, dtype):
            assert (
                kernel(op)(x, -1, exclusive=exclusive, reverse=reverse).ravel().tolist() == expected
            )
        else:
            assert "overflows" in kernel(op).declines(x, -1, exclusive=exclusive, reverse=reverse)


@given(DTYPES, st.integers(0, 3), st.data())
def test_integer_matmul_against_python(kernel, dtype, inner, data):
    a, b = data.draw(integers(dtype, (2, inner))), data.draw(integers(dtype, (3, inner)))
    expected = [
        sum(p * q for p, q in zip(row, column, strict=True))
        for row in a.tolist()
        for column in b.tolist()
    ]
    if fit(expected, dtype):
        assert kernel("MatMul")(a, b, transpose_x2=True).ravel().tolist() == expected
    else:
        assert "overflow" in kernel("MatMul").declines(a, b, transpose_x2=True)


@given(mutually_broadcastable_shapes(signature=np.matmul.signature, min_side=0, max_side=3))
def test_matmul_shapes(kernel, shapes):
    a, b = (numbered(shape, "int64") % 5 for shape in shapes.input_shapes)
    y = kernel("MatMul")(a.astype(BFLOAT16), b.astype(BFLOAT16))
    assert (y.dtype, y.shape, y.tolist()) == (BFLOAT16, shapes.result_shape, (a @ b).tolist())


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "expected"),
    [
        ("ReduceSum", [np.ones(1024, BFLOAT16)], {}, 1024.0),
        ("ReduceSum", [[[INF, 1.0], [2.0, 3.0]], 1], {}, [INF, 5.0]),
        ("ReduceSum", [np.empty((2, 0)), 1], {}, [0.0, 0.0]),
        ("ReduceProd", [np.empty((2, 0)), None], {"keep_dims": True}, [[1.0]]),
        ("ReduceMean", [np.float16([60000, 60000])], {}, 60000.0),
        ("ReduceMean", [[[1.0, 2.0], [3.0, 6.0]], -1], {}, [1.5, 4.5]),
        ("ReduceMean", [np.full(300, -100, np.int8)], {}, -100),
        ("ReduceMax", [[1.0, NAN]], {}, NAN),
        ("ReduceMax", [np.empty((0, 2)), 1], {}, []),
        ("ReduceMin", [[[True, False], [True, True]], 1], {}, [False, True]),
        ("ReduceAll", [np.empty(0, bool)], {}, True),
        ("ReduceAny", [[[True, False], [False, False]], 0], {}, [True, False]),
        ("Cumsum", [np.float16([2048, 1, 1]), 0], {}, [2048.0, 2048.0, 2050.0]),
        ("Cumsum", [[1.0, INF, 1.0], 0], {"exclusive": True}, [0.0, 1.0, INF]),
        ("Cumprod", [np.array([2, 3, 4], BFLOAT16), 0], {"reverse": True}, [24.0, 12.0, 4.0]),
        ("MatMul", [[[1.0, 2.0]], [[3.0]]], {"transpose_x1": True}, [[3.0], [6.0]]),
        ("MatMul", [[[INF, 1.0], [1.0, 2.0]], [1.0, 1.0]], {}, [INF, 3.0]),
        ("MatMul", [[INF, 1.0], [1.0, 1.0]], {}, INF),
    ],
)
def test_worked_values(kernel, op, inputs, attrs, expected):
    y = kernel(op)(*inputs, **attrs)
    assert (y.dtype, repr(y.tolist())) == (np.asarray(inputs[0]).dtype, repr(expected))


@pytest.mark.parametrize(
    ("op", "inputs", "reason"),
    [
        ("ReduceMax", [ints()], "no elements"),
        ("ReduceMean", [np.empty((2, 0)), 1], "no elements"),
        ("ReduceSum", [[[INF, 1.0], [1e308, 1e308]], 1], "not finite"),
        ("ReduceSum", [numbered([2, 2]), ints(0, -2)], "distinct"),
        ("ReduceSum", [np.empty((0, 2**40)), 0], "over the limit"),
        ("Cumsum", [[1e308, 1e308, INF], 0], "not finite"),
        ("MatMul", [[[INF, 1.0], [1e308, 1e308]], [1.0, 1.0]], "not finite"),
        ("MatMul", [ints(2**62 + 4, -(2**62)), ints(2**62, 2**62)], "overflow"),
        ("MatMul", [numbered([2, 3]), numbered([2, 3])], "inner dims"),
        ("MatMul", [np.broadcast_to(1, (1024, 1024))] * 2, "multiply-adds"),
        ("MatMul", [np.broadcast_to(1.0, (4096, 4096))] * 2, "multiply-adds"),
    ],
)
def test_declines(kernel, op, inputs, reason):
    assert reason in kernel(op).declines(*inputs)


def test_bypass(kernel):
    floats, whole = TensorDesc("float32", (None, 1)), TensorDesc("int32", (None, 1))
    assert kernel("ReduceMax").bypasses(floats, 1, keep_dims=True)
    assert kernel("ReduceSum").bypasses(whole, 1, keep_dims=True)
    assert kernel("ReduceSum").bypasses(floats, ints())
    assert not kernel("ReduceSum").bypasses(floats, 1, keep_dims=True)
    assert not kernel("ReduceAll").bypasses(floats, ints())


def test_infers_around_unknowns(kernel):
    x, axes = TensorDesc("float32", (None, 1, 4)), TensorDesc("int64", (1,))
    assert kernel("ReduceSum").shapes(x, -1) == [(None, 1)]
    assert kernel("ReduceSum").shapes(x, axes, keep_dims=True) == [(None, 1, None)]
    assert kernel("MatMul").shapes(x, TensorDesc("float32", (5, None, 2))) == [(5, 1, 2)]
    assert kernel("Add").shapes(x, TensorDesc("float32", (None, None))) == [(None, None, 4)]
