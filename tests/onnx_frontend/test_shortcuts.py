"""Nested Concats, conditions, and shape vectors that take fewer nodes."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx_frontend.rewriting import ops_left

RANDOM = st.randoms(use_true_random=True)
SIZES = [{"A": 2, "B": 3, "C": 5}, {"A": 1, "B": 0, "C": 2}, {"A": 0, "B": 1, "C": 0}]
NUMBERS = {f"s{n}": np.int64(n) for n in range(4)} | {f"v{n}": np.array([n]) for n in range(4)}


@given(RANDOM, st.sampled_from([np.float32, np.float16]))
def test_nested_concats_become_one(registry, random, dtype):
    axis, lines, shared = random.randrange(2), [], []

    def joined(depth):
        parts = [
            joined(depth - 1) if depth and random.random() < 0.6 else random.choice("abc")
            for _ in range(random.randint(2, 3))
        ]
        name = f"{'y' if depth == 2 or random.random() < 0.2 else 'v'}{len(lines)}"
        shared.append(name[0] == "y")
        lines.append(f"{name} = Concat<axis = {axis - random.choice([0, 2])}>({', '.join(parts)})")
        return name

    joined(2)
    inputs = {name: [name.upper(), 2][:: 1 - 2 * axis] for name in "abc"}
    left = ops_left(registry, inputs, " ".join(lines), sizes=SIZES, dtype=dtype)
    # Equal Concats are merged first, and then have two readers.
    has_equals = len({line.partition(" ")[2] for line in lines}) < len(lines)
    assert left["Concat"] == sum(shared) or has_equals


def test_a_long_chain_of_concats_becomes_one(registry):
    nodes = " ".join(f"v{n + 1} = Concat<axis = 0>(v{n}, v0)" for n in range(200))
    assert ops_left(registry, {"v0": [1]}, f"{nodes} y = Neg(v200)") == {"Concat": 1, "Neg": 1}


def test_concats_along_different_axes_stay(registry):
    nodes = "v = Concat<axis = 0>(x, x) y = Concat<axis = -1>(v, wide)"
    assert ops_left(registry, {"x": [1, 2], "wide": [2, 2]}, nodes) == {"Concat": 2}


@given(RANDOM)
def test_a_condition_is_neither_negated_nor_asked_twice(registry, random):
    inputs = {name: [random.choice([1, "A"]), random.choice([1, 3])] for name in "abde"}
    lines = ["c0 = Less(a, b)", *(f"c{n + 1} = Not(c{n})" for n in range(3))]
    first, second = random.choices(range(4), k=2)
    choices = random.sample(["w", "bi"], 2)
    # Integers, because floats may hold a -0.0 and are then not swapped.
    lines += [f"{name}i = Cast<to = 7>({name})" for name in "bde"]
    lines += [f"w = Where(c{first}, di, ei)", f"y = Where(c{second}, {', '.join(choices)})"]
    left = ops_left(registry, inputs, " ".join(lines), sizes=SIZES, trust_shapes=True)
    assert "Not" not in left
    assert left["Where"] == 1 or inputs["d"] != inputs["e"]


@given(RANDOM, st.sampled_from([13, 15]))
def test_dims_are_computed_as_the_vectors_that_are_needed(registry, random, opset):
    lines, parts = ["s = Shape(x)"], []
    axes = random.sample(range(3), random.randint(1, 3))
    for at, axis in enumerate(axes):
        lines.append(f"d{at}_0 = Gather(s, s{axis})")
        steps = random.randint(0, 2)
        for step in range(steps):
            op_type = random.choice(["Add", "Mul", "Div", "Mod", "Max"])
            lines.append(f"d{at}_{step + 1} = {op_type}(d{at}_{step}, s{random.randint(2, 3)})")
        lines.append(f"p{at} = Unsqueeze(d{at}_{steps}, v0)")
        parts += [f"p{at}", "v2"][: random.randint(1, 2)]
    lines.append(f"t = Concat<axis = 0>({', '.join(parts)}) y = ConstantOfShape(t)")
    inputs = {"x": ["A", "B", "C"]}
    left = ops_left(registry, inputs, " ".join(lines), sizes=SIZES, opset=opset, constants=NUMBERS)
    assert "Unsqueeze" not in left
    # From op set 15 a Shape takes a range, so one node reads a dim.
    assert left["Shape"] + left["Gather"] <= len(axes) + (opset < 15)


@given(RANDOM, st.sampled_from([13, 14, 15]))
def test_a_vector_that_is_cut_and_joined_again_keeps_its_dims(registry, random, opset):
    def joined(names):
        return f"Concat<axis = 0>({', '.join(names)})"

    lines = ["s = Shape(x)", *(f"d{axis} = Gather(s, v{axis})" for axis in range(3))]
    start, whole = random.randrange(3), random.choices(["d0", "d1", "d2", "v2"], k=3)
    lines += [
        f"whole = {joined(whole)}",
        f"cut = Slice(whole, v{start}, v{random.randint(start + 1, 3)})",
        f"y = {joined(random.choices(['cut', 'd0', 'd1', 'd2'], k=random.randint(1, 3)))}",
        f"target = {joined(random.sample(['d0', 'd1', 'd2'], 3))}",
        f"y2 = Reshape{'<allowzero = 1>' * (opset > 13)}(x, target)",
    ]
    sizes = SIZES if opset > 13 else [SIZES[0], {"A": 1, "B": 2, "C": 1}]
    inputs = {"x": ["A", "B", "C"]}
    left = ops_left(registry, inputs, " ".join(lines), sizes=sizes, opset=opset, constants=NUMBERS)
    # The Concat of all dims in order is the Shape itself, so nothing joined is left to cut.
    assert "Slice" not in left or whole == ["d0", "d1", "d2"]


@pytest.mark.parametrize(
    ("nodes", "skipped"),
    [
        (nodes, op_type)
        for nodes, op_types in {
            "v = Concat<axis = 0>(x, x) y = Concat<axis = 0>(v, x)": "Concat",
            "c = IsNaN(x) n = Not(c) y = Where(n, w, w)": "Not Where",
            "p = Pad(x, pads) y = Conv(p, w)": "Pad Conv",
            "s = Shape(x) y = Gather(s, v1)": "Shape Gather",
        }.items()
        for op_type in op_types.split()
    ],
)
def test_a_skipped_op_takes_no_part_in_a_rewrite(registry, nodes, skipped):
    constants = NUMBERS | {"w": np.float32([[[2]]]), "pads": [0, 0, 1, 0, 0, 1]}
    given = {"inputs": {"x": [1, "A", 3]}, "sizes": [{"A": 1}], "constants": constants}
    count = nodes.count(") ") + 1
    assert ops_left(registry, nodes=nodes, **given).total() < count
    assert ops_left(registry, nodes=nodes, skip_ops=[skipped], **given).total() == count


@pytest.mark.parametrize(
    ("opset", "nodes", "expected"),
    [
        (15, "y = Gather(s, v1)", "Shape"),
        (15, "y = Slice(s, v1, v3) y2 = Gather(s, v0)", "Shape Shape"),
        (14, "y = Gather(s, v1)", "Shape Gather"),
        (15, "y = Gather(s, v1) y2 = Gather(s, s0)", "Shape Gather Gather"),
        (15, "a = Gather(s, v1) b = Gather(s, v2) y = Concat<axis = 0>(a, b)", "Shape"),
        (13, "a = Gather(s, v2) b = Gather(s, v0) y = Concat<axis = 0>(a, b)", "Shape Gather"),
        (
            13,
            "y2 = Slice(s, v0, v2) y3 = Gather(s, v0) b = Gather(s, v1) "
            "y = Concat<axis = 0>(y3, b, v3)",
            "Shape Slice Gather Concat",
        ),
        (
            13,
            "d = Gather(s, s1) y2 = Add(d, s1) y = Unsqueeze(y2, v0)",
            "Shape Gather Add Unsqueeze",
        ),
        (
            14,
            "a = Gather(s, v0) b = Gather(s, v1) c = Gather(s, v2) n = Mul(b, c) "
            "t = Concat<axis = 0>(a, n) y = Reshape<allowzero = 1>(x, t)",
            "Shape Gather Gather Gather Mul Concat Reshape",
        ),
    ],
)
def test_dims_are_read_with_few_nodes(registry, opset, nodes, expected):
    inputs, nodes = {"x": ["A", "B", "C"]}, f"s = Shape(x) {nodes}"
    left = ops_left(registry, inputs, nodes, sizes=SIZES, opset=opset, constants=NUMBERS)
    assert left == Counter(expected.split())
