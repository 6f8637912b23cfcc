"""A float32 result is the exact one rounded once, and so does not depend on the CPU's routines."""

import math

import numpy as np
import pytest

from support.folded import noise, parse

X = abs(noise(500)) + np.float32(0.01)


@pytest.mark.parametrize(
    ("node", "exact"),
    [
        *((f"{name}(x)", getattr(math, name.lower())) for name in ("Exp", "Log", "Sin", "Cos")),
        *((f"{name}(x)", getattr(math, name.lower())) for name in ("Tanh", "Tan", "Atan", "Sinh")),
        ("Sigmoid(x)", lambda x: 1 / (1 + math.exp(-x))),
        ("Pow(x, x)", lambda x: x**x),
    ],
)
def test_a_function_is_rounded_once(fold, node, exact):
    folded = fold(parse(f"g () => (float[500] y) {{ y = {node} }}", x=X))
    np.testing.assert_array_equal(folded.constant("y"), np.float32([*map(exact, X.tolist())]))


@pytest.mark.parametrize("op", ["MatMul", "Gemm"])
def test_a_product_is_rounded_once(fold, op):
    a, b = noise(8, 300), noise(300, 8, seed=1)
    folded = fold(parse(f"g () => (float[8,8] y) {{ y = {op}(a, b) }}", a=a, b=b))
    exact = [[math.fsum(row.astype(float) * column) for column in b.T] for row in a]
    np.testing.assert_array_equal(folded.constant("y"), np.float32(exact))
