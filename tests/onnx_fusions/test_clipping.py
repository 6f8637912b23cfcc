"""Relu, Min, Max and Clip in a row become one op."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx_frontend.rewriting import ops_left

from support.floors import rewrites
from support.folded import parse

BOUNDS = [-1.0, -0.5, 0.0, 0.25, 1.0]


def clip(random, x, opset):
    low, high = (random.randrange(len(BOUNDS)) for _ in range(2))
    forms = [f"Clip({x}, k{low}, k{high})", f"Clip({x}, k{low})", f'Clip({x}, "", k{high})']
    if opset < 11:
        bounds = f"min = {BOUNDS[min(low, high)]}", f"max = {BOUNDS[max(low, high)]}"
        forms = [f"Clip<{each}>({x})" for each in (", ".join(bounds), *bounds)]
    return random.choice([*forms, f"Relu({x})", f"Max({x}, k{low})", f"Min(k{high}, {x})"])


@rewrites(0.5)
@given(st.randoms(use_true_random=True))
def test_clips_in_a_row_are_one(fold, random):
    opset, count = random.choice([9, 11, 13, 21]), random.randint(2, 4)
    nodes = [f"v{at + 1} = {clip(random, f'v{at}', opset)}" for at in range(count)]
    is_parted = random.random() < 0.2
    if is_parted:
        nodes[1:] = ["n = Neg(v1)", f"v{count} = {clip(random, 'n', opset)}"]
    text = f"g (float[N] v0) => (float[N] v{count}) {{ {' '.join(nodes)} }}"
    model = parse(text, opset, **{f"k{at}": np.float32(bound) for at, bound in enumerate(BOUNDS)})
    x = np.float32([*np.linspace(-2, 2, 17), np.inf, -np.inf, np.nan, -0.0])
    folded = fold(model, fuse=True).agrees(*({"v0": x[:size]} for size in (0, 1, None)))
    assert folded.ops.total() == (3 if is_parted else 1)
    return not is_parted


@pytest.mark.parametrize(
    ("nodes", "count"),
    [
        ("y = Min(r, row)", 2),
        ("y = Min(r, deep)", 2),
        ("y = Min(r, nan)", 2),
        ("y = Min(r, x)", 2),
        ("y = Min(r, one, x)", 2),
        ("y = Min(r, one) y2 = Neg(r)", 3),
        ("y = Relu(r) y2 = Neg(r)", 2),
    ],
)
def test_only_scalar_bounds_of_a_value_with_one_reader_are_merged(registry, nodes, count):
    constants = {"row": np.float32([1, 2]), "deep": np.float32([[[1]]])}
    constants |= {"one": np.float32(1), "nan": np.float32(np.nan)}
    left = ops_left(registry, {"x": [3, 2]}, f"r = Relu(x) {nodes}", constants=constants, fuse=True)
    assert left.total() - left["Identity"] == count
