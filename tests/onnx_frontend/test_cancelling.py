"""Transposes and reshapes that undo each other go, also with elementwise ops between them."""

from itertools import pairwise
from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx_frontend.rewriting import ops_left

from support.folded import noise

RANDOM = st.randoms(use_true_random=True)
DTYPES = st.sampled_from([np.float32, np.float16])
SIZES = [{"N": 3}, {"N": 1}, {"N": 0}]


def elementwise(random, sources, constant_shape, dtype):
    """Nodes that lead from all the sources to `r`, and their constants."""
    lines, constants, names = [], {"low": dtype(-0.5)}, [sources[0]]
    for step in range(random.randint(1, 4)):
        constants[f"k{step}"] = noise(*constant_shape(), dtype=dtype, seed=step)
        last, other = names[-1], random.choice([f"k{step}", random.choice(names)])
        names.append(f"v{step}")
        lines.append(
            random.choice(
                [
                    f"v{step} = Elu<alpha = 0.5>({last})",
                    f"v{step} = Clip({last}, low)",
                    f"v{step} = Sub({other}, {last})",
                    f"v{step} = Mul({last}, {other})",
                    f"v{step} = PRelu({last}, {other})",
                    f"c{step} = Less({last}, {other}) v{step} = Where(c{step}, low, {last})",
                ]
            )
        )
    return " ".join([*lines, f"r = Sum({', '.join([names[-1], *sources[1:]])})"]), constants


def random_dims(random, rank):
    dims = [random.randint(1, 4) for _ in range(rank)]
    dims[random.randrange(rank)] = random.choice(["N", 2])
    return dims


@given(RANDOM, DTYPES)
def test_opposite_transposes_cancel(registry, random, dtype):
    rank = random.randint(2, 4)
    dims, order = random_dims(random, rank), random.sample(range(rank), rank)
    inner = [dims[axis] for axis in order]

    def constant_shape():
        return [1 if d == "N" else random.choice([1, d]) for d in inner][random.randint(0, rank) :]

    sources = ["a", "b"][: random.randint(1, 2)]
    between, constants = elementwise(random, sources, constant_shape, dtype)
    nodes = "".join(f"{name} = Transpose<perm = {order}>(x{name}) " for name in sources)
    nodes += f"{between} t = Transpose<perm = {np.argsort(order).tolist()}>(r) y = Neg(t)"
    inputs = {"xa": dims, "xb": dims}
    left = ops_left(registry, inputs, nodes, sizes=SIZES, constants=constants, dtype=dtype)
    assert not left.keys() & {"Transpose", "Unsqueeze"}


@given(RANDOM, DTYPES)
def test_inputs_that_are_transposed_alike_share_one_transpose(registry, random, dtype):
    rank = random.randint(2, 4)
    dims, order = random_dims(random, rank), random.sample(range(rank), rank)
    other = order if random.random() < 0.7 else random.sample(range(rank), rank)
    inner = [dims[axis] for axis in order]
    thin = [random.choice([1, dim]) for dim in inner]
    shape = [1 if dim == "N" else dim for dim in thin][random.randint(0, rank) :]
    node = random.choice(["Sub(a, b)", "Max(b, a)", "Sum(a, k, b)"])
    nodes = f"a = Transpose<perm = {order}>(xa) b = Transpose<perm = {other}>(xb) y = {node}"
    inputs = {"xa": dims, "xb": [thin[axis] for axis in np.argsort(other)]}
    constants = {"k": noise(*shape, dtype=dtype)}
    left = ops_left(registry, inputs, nodes, sizes=SIZES, constants=constants, dtype=dtype)
    # Which of two zeros is the larger depends on the axes along which an operand is broadcast.
    assert left["Transpose"] <= 1 or other != order or ("Max" in node and thin != inner)


@given(RANDOM, DTYPES)
def test_opposite_reshapes_cancel(registry, random, dtype):
    first, second, third = (random.randint(1, 3) for _ in range(3))
    outer = ["N", *random.choice([[first * second, third], [first, second, third]])]
    inner = [-1, *random.choice([[first, second, third], [second * third], [1, third]])]
    tail = random.choice([[], [1], [1] * len(inner), inner[-1:]])
    between, constants = elementwise(random, ["a"], lambda: tail, dtype)
    constants |= {"there": inner, "back": [-1, *outer[1:]]}
    nodes = f"a = Reshape(x, there) {between} t = Reshape(r, back) y = Neg(t)"
    left = ops_left(registry, {"x": outer}, nodes, sizes=SIZES, constants=constants, dtype=dtype)
    assert "Reshape" not in left or prod(tail) not in (1, third)


@given(RANDOM)
def test_axes_that_are_merged_only_to_be_transposed_are_not_merged(registry, random):
    rank = random.randint(3, 5)
    dims = random_dims(random, rank)
    cuts = [0, *sorted(random.sample(range(1, rank), random.randint(1, rank - 2))), rank]
    groups = [dims[start:end] for start, end in pairwise(cuts)]
    order = random.sample(range(len(groups)), len(groups))
    split = [-1 if dim == "N" else dim for at in order for dim in groups[at]]
    is_shuffled = random.random() < 0.3
    constants = {
        "merged": [-1 if "N" in group else prod(group) for group in groups],
        "split": random.sample(split, rank) if is_shuffled else split,
    }
    nodes = f"m = Reshape(x, merged) t = Transpose<perm = {order}>(m) y = Reshape(t, split)"
    left = ops_left(registry, {"x": dims}, nodes, sizes=SIZES, constants=constants)
    assert left.total() == 1 or is_shuffled


@pytest.mark.parametrize(
    ("nodes", "count"),
    [
        ("r = Add(t, other) y = Transpose(r)", 1),
        ("r = Sum(t, other, more) y = Transpose(r)", 2),
        ("r = Add(t, row) y = Transpose(r)", 2),
        ("r = Relu(t) y = Transpose(r) y2 = Softmax(t)", 1),
        ("r = Relu(t) y = Transpose(r) y2 = Softmax(r)", 2),
        ("y2 = Relu(t) y = Transpose(y2)", 2),
        ("r = Softmax(t) y = Transpose(r)", 2),
        ("r = Add(t, w) y = Transpose(r)", 0),
        ("r = Add(t, w) y = Transpose(r) y2 = Mul(other, w)", 2),
        ("d = DequantizeLinear(q, scale) r = Add(t, d) y = Transpose(r)", 2),
        ("u = Transpose(x2) y = Add(t, u)", 1),
        ("u = Transpose(x2) y = Sum(t, u, w)", 1),
        ("u = Transpose(x2) y = Sum(t, u, other)", 2),
        ("u = Transpose(x2) y = Add(t, u) y2 = Softmax(t) y3 = Softmax(u)", 2),
        ("u = Transpose(x2) s = Add(t, u) y2 = Softmax(s) r = Mul(s, t) y = Transpose(r)", 1),
    ],
)
def test_transposes_move_only_if_that_pays(registry, nodes, count):
    inputs = {"x": [4, 5], "x2": [4, 5], "other": [5, 4], "more": [5, 4], "row": [4]}
    constants = {"w": noise(5, 4), "q": np.ones((5, 4), np.int8), "scale": np.float32(2)}
    left = ops_left(registry, inputs, f"t = Transpose(x) {nodes}", constants=constants)
    assert left["Transpose"] == count


@pytest.mark.parametrize(
    ("nodes", "count"),
    [
        ("r = Mul(v, whole) y = Reshape(r, back)", 0),
        ("r = Mul(v, whole) y = Reshape(r, back) y2 = Add(fed, whole)", 2),
        ("r = Mul(v, column) y = Reshape(r, back)", 2),
        ("r = Mul(v, fed) y = Reshape(r, back)", 2),
        ("y2 = Relu(v) r = Neg(y2) y = Reshape(r, back)", 2),
        ("r = Relu(v) y = Reshape(r, elsewhere)", 2),
    ],
)
def test_reshapes_cancel_only_if_every_operand_can_follow(registry, nodes, count):
    constants = {"there": [6, 4], "back": [4, 6], "elsewhere": [2, 12]}
    constants |= {"whole": noise(6, 4), "column": noise(6, 1)}
    inputs = {"x": [4, 6], "fed": [6, 4]}
    left = ops_left(registry, inputs, f"v = Reshape(x, there) {nodes}", constants=constants)
    assert left["Reshape"] == count


@pytest.mark.parametrize("skipped", ["Relu", "Transpose"])
def test_a_skipped_op_is_not_passed(registry, skipped):
    nodes = "t = Transpose(x) r = Relu(t) y = Transpose(r)"
    assert ops_left(registry, {"x": [2, 3]}, nodes, skip_ops=[skipped])["Transpose"] == 2


def test_a_skipped_op_still_rearranges_a_constant(registry):
    nodes = "t = Transpose(x) r = Add(t, k) y = Transpose(r)"
    left = ops_left(
        registry, {"x": [2, 3]}, nodes, constants={"k": noise(2)}, skip_ops=["Unsqueeze"]
    )
    assert left == {"Add": 1}


def test_work_does_not_move_into_a_body(registry):
    nodes = """t = Transpose(x) r = Relu(t) c = Less(s, zero) y = If(c) <
        then_branch = a () => (float[2, 3] p) { p = Transpose(r) },
        else_branch = b () => (float[2, 3] q) { q = Neg(x) }>"""
    left = ops_left(registry, {"x": [2, 3], "s": []}, nodes, constants={"zero": np.float32(0)})
    assert left["Relu"] == 1


@pytest.mark.parametrize(
    ("opset", "node"), [(7, "Max(t, c)"), (13, "Clip(c, t)"), (13, "PRelu(c, t)")]
)
def test_an_operand_that_may_not_broadcast_keeps_its_rank(registry, opset, node):
    nodes = f"t = Reshape(x, scalar) u = {node} y = Reshape(u, matrix)"
    constants = {"scalar": np.zeros(0, np.int64), "matrix": [1, 1], "c": np.float32(-1)}
    assert ops_left(registry, {"x": [1, 1]}, nodes, opset=opset, constants=constants).total() == 3
