"""With --fuse, a reduction, a Softmax and a Gemm do without the Transposes before them."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from onnx_frontend.rewriting import ops_left

from support.floors import rewrites
from support.folded import noise

RANDOM = st.randoms(use_true_random=True)
FUSED = {"sizes": [{"N": 3}, {"N": 1}, {"N": 0}], "fuse": True}


def transposed(random):
    """The dims of `x`, an order, nodes that compute `r` in that order, and their constants."""
    rank = random.randint(2, 4)
    while (order := random.sample(range(rank), rank)) == sorted(order):
        pass
    dims = random.sample(["N", *(random.randint(1, 3) for _ in order[1:])], rank)
    shape = [1 if dims[axis] == "N" else dims[axis] for axis in order][random.randint(0, rank) :]
    between = random.choice(["r = Identity(t)", "r = Relu(t)", "s = Sub(k, t) r = Tanh(s)"])
    return dims, order, f"t = Transpose<perm = {order}>(x) {between}", {"k": noise(*shape)}


@rewrites(0.25)
@given(RANDOM)
def test_a_reduction_comes_before_the_transpose(registry, random):
    dims, order, nodes, constants = transposed(random)
    rank, keeps, opset = len(dims), random.randint(0, 1), random.choice([11, 13, 18])
    op = random.choice(["ReduceMean", "ReduceSum", "ReduceMax", "ReduceL2", "ArgMax"])
    filled = [at for at, axis in enumerate(order) if dims[axis] != "N" or op == "ReduceSum"]
    axes = random.sample(filled, 1 if op == "ArgMax" else random.randint(1, len(filled)))
    # onnxruntime does not reduce a negative axis of an empty tensor.
    shift = random.choice([0, rank])
    constants["axes"] = named = [axis - shift for axis in axes]
    if op == "ArgMax":
        nodes += f" y = ArgMax<axis = {named[0]}, keepdims = {keeps}>(r)"
    elif opset >= (13 if op == "ReduceSum" else 18):
        nodes += f" y = {op}<keepdims = {keeps}>(r, axes)"
    else:
        nodes += f" y = {op}<axes = {named}, keepdims = {keeps}>(r)"
    is_shared = random.random() < 0.2
    nodes += " y2 = Neg(r)" * is_shared
    options = FUSED | {"sizes": FUSED["sizes"][: 2 if shift else 3]}
    left = ops_left(registry, {"x": dims}, nodes, opset=opset, constants=constants, **options)
    rest = [axis for at, axis in enumerate(order) if keeps or at not in axes]
    assert left["Transpose"] <= (is_shared or rest != sorted(rest))
    return not left["Transpose"]


@rewrites(0.3)
@given(RANDOM)
def test_transposes_around_a_softmax_cancel(registry, random):
    dims, order, nodes, constants = transposed(random)
    op, opset = random.choice(["Softmax", "LogSoftmax"]), random.choice([11, 13, 13, 21])
    axis = random.choice(["", f"<axis = {random.randrange(-len(dims), len(dims))}>"])
    is_shared = random.random() < 0.2
    nodes += f" p = {op}{axis}(r) y = Transpose<perm = {np.argsort(order).tolist()}>(p)"
    nodes += " y2 = Neg(p)" * is_shared
    left = ops_left(registry, {"x": dims}, nodes, opset=opset, constants=constants, **FUSED)
    is_no_op = all(at == axis or dims[at] == dims[axis] == 1 for at, axis in enumerate(order))
    assert left["Transpose"] == 2 * (not is_no_op and (is_shared or opset < 13))
    return not left["Transpose"]


@rewrites(0.5)
@given(RANDOM)
def test_a_gemm_transposes_its_operands(registry, random):
    inputs, nodes, attrs = {}, "", ["alpha = 0.5"]
    for name, dims in (("A", ["N", 3]), ("B", [3, random.randint(1, 2)])):
        flag, is_transposed = random.randint(0, 1), name == "A" or random.random() < 0.5
        inputs[f"x{name}"] = dims if flag == is_transposed else dims[::-1]
        nodes += f"{name} = {'Transpose' if is_transposed else 'Neg'}(x{name}) "
        attrs.append(f"trans{name} = {flag}")
    is_shared = random.random() < 0.2
    nodes += f"y = Gemm<{', '.join(attrs)}>(A, B, c)" + " y2 = Neg(A)" * is_shared
    left = ops_left(registry, inputs, nodes, constants={"c": noise(1)}, **FUSED)
    assert left["Transpose"] == is_shared
    return not is_shared
