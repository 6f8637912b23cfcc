"""Fusions that meet each other, among values and constants with several readers."""

from random import Random

import numpy as np
import pytest

from support.folded import parse

from .layers import Numbers

# `a` and `b` are earlier values, `w` is a weight, and `c`, `u` and `v` are small constants.
NODES = [
    "MatMul({a}, {w})",
    "Gemm <transB = 1> ({a}, {w}, {c})",
    "BatchNormalization({a}, {v}, {v}, {u}, {u})",
    "Add({a}, {b})",
    "Add({a}, {c})",
    "Add({a}, zero)",
    "Sub({c}, {a})",
    "Mul({c}, {a})",
    "Mul({a}, {c})",
    "Div({a}, {c})",
    "Transpose({a})",
    "Tanh({a})",
    """If(k) <
        then_branch = p () => (float[3,3] {y}p) {{ {y}t = MatMul({a}, {w}) {y}p = Mul({y}t, {c}) }},
        else_branch = q () => (float[3,3] {y}q) {{ {y}q = Add({b}, {c}) }}>""",
]


def check(fold, seed):
    random, make = Random(seed), Numbers(seed=seed)
    pools = {
        "w": [make.any(3, 3) for _ in range(8)],
        "c": [make.nonzero(*shape) for shape in [(), (), (3,), (3,), (1, 3), (3, 1), (3, 3)]],
        "u": [make.positive(3) for _ in range(2)],
        "v": [make.nonzero(3) for _ in range(2)],
    }
    values, lines = ["x"], []
    for step in range(14):
        picks = {kind: f"{kind}{random.randrange(len(pool))}" for kind, pool in pools.items()}
        a = values[-1] if random.random() < 0.85 else random.choice(values)
        node = random.choice(NODES).format(a=a, b=random.choice(values), y=f"t{step}", **picks)
        values.append(f"t{step}")
        lines.append(f"{values[-1]} = {node}")
    outputs = ", ".join(f"float[3,3] {y}" for y in sorted({values[-1], random.choice(values[1:])}))
    constants = {f"{kind}{i}": c for kind, pool in pools.items() for i, c in enumerate(pool)}
    text = f"g (float[3,3] x, bool k) => ({outputs}) {{ {' '.join(lines)} }}"
    folded = fold(parse(text, zero=make.any(3) * 0, **constants), fuse=True, strict=True)
    folded.agrees(*({"x": make.any(3, 3), "k": np.array(k)} for k in (True, False)))
    assert not folded.report.kept


@pytest.mark.parametrize("seed", range(10))
def test_random_graphs(fold, seed):
    check(fold, seed)


@pytest.mark.slow
def test_many_random_graphs(fold):
    for seed in range(10, 400):
        check(fold, seed)
