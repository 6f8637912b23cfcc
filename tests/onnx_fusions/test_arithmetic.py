"""Gemm, chains of constants, reciprocals and zeros."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.folded import noise, parse

from .layers import FEW, OPSETS, TYPES, Numbers, numbers

SHAPES = st.sampled_from([(), (1,), (3,), (1, 3), (2, 3)])


def graph(body, kind="float", opset=21, x="N,3", y="?,?", inputs="", outputs="", **constants):
    text = f"g ({kind}[{x}] x{inputs}) => ({kind}[{y}] y{outputs}) {{ {body} }}"
    return parse(text, opset, **{name: np.asarray(each) for name, each in constants.items()})


def either_way(draw, op, first, second):
    return "{}({}, {})".format(op, *draw(st.permutations([first, second])))


@FEW
@given(numbers(*TYPES), OPSETS, st.data())
def test_matmul_and_add(fold, make, opset, data):
    product = data.draw(
        st.sampled_from(["MatMul", "Gemm <transB = 1, beta = 0.5>"][: opset // 11 + 1])
    )
    addend = data.draw(st.sampled_from(["c", "x"]))
    body = f"t = {product} (x, w)\ny = {either_way(data.draw, 'Add', 't', addend)}"
    c = make.nonzero(*data.draw(st.sampled_from([(), (3,), (1, 3), (1, 1)])))
    folded = fold(graph(body, TYPES[make.dtype], opset, w=make.any(3, 3), c=c), fuse=True)
    assert folded.agrees(*({"x": make.any(n, 3)} for n in (0, 1, 3))).ops == {"Gemm": 1}


def test_a_matmul_takes_a_batch_normalization_as_a_gemm(fold):
    body = "t = MatMul(x, w)\ny = BatchNormalization(t, g, o, m, v)"
    model = graph(body, w=noise(3, 4), **Numbers().statistics(4))
    assert fold(model, fuse=True).agrees({"x": noise(2, 3)}).ops == {"Gemm": 1}


@given(numbers(*TYPES), OPSETS, st.sampled_from([("Add", "Sub"), ("Mul", "Div")]), st.data())
def test_chains(fold, make, opset, ops, data):
    names = ["x", *"pq"[: data.draw(st.integers(1, 2))], "y"]
    body = "\n".join(
        f"{name} = {either_way(data.draw, data.draw(st.sampled_from(ops)), names[i], f'c{i}')}"
        for i, name in enumerate(names[1:])
    )
    constants = {f"c{i}": make.nonzero(*data.draw(SHAPES)) for i in range(3)}
    folded = fold(graph(body, TYPES[make.dtype], opset, **constants), fuse=True)
    assert folded.agrees({"x": make.nonzero(2, 3)}).ops.total() == 1


@FEW
@given(st.sampled_from(["Add", "Sub", "Mul"]), *[st.integers(-(2**31), 2**31 - 1)] * 2)
def test_integer_chains_merge_unless_the_constant_wraps(fold, op, a, b):
    model = graph(f"t = {op}(x, a)\ny = {op}(t, b)", "int32", a=np.int32(a), b=np.int32(b))
    folded = fold(model, fuse=True).agrees({"x": np.int32([[-(2**31), 5, 2**31 - 1]])})
    fits = -(2**31) <= (a * b if op == "Mul" else a + b) < 2**31
    assert (folded.ops.total() == 1) == fits


def test_a_long_chain(fold):
    body = "\n".join(f"t{i + 1} = Add(t{i}, c)" for i in range(100))
    model = graph(f"t0 = Relu(x)\n{body}\ny = Relu(t100)", c=np.float32(0.5))
    assert fold(model, fuse=True).agrees({"x": noise(2, 3)}).ops == {"Relu": 2, "Add": 1}


@FEW
@given(numbers(*TYPES), OPSETS, st.sampled_from(["Reciprocal(z)", "Div(one, z)"]), st.data())
def test_reciprocals(fold, make, opset, inverse, data):
    kind, one = TYPES[make.dtype], np.ones(data.draw(st.sampled_from([(), (1,)])), make.dtype)
    body = f"t = {inverse}\ny = {either_way(data.draw, 'Mul', 'x', 't')}"
    folded = fold(graph(body, kind, opset, inputs=f", {kind}[M,1] z", one=one), fuse=True)
    assert folded.agrees({"x": make.any(2, 3), "z": make.nonzero(2, 1)}).ops == {"Div": 1}


@FEW
@given(numbers(*TYPES), OPSETS, SHAPES, st.data())
def test_zeros_go_unless_they_may_broadcast(fold, make, opset, shape, data):
    body = f"t = {either_way(data.draw, 'Add', 'x', 'c')}\ny = Neg(t)"
    folded = fold(graph(body, TYPES[make.dtype], opset, c=np.zeros(shape, make.dtype)), fuse=True)
    assert folded.agrees({"x": make.any(1, 3)}).ops["Add"] == (shape == (2, 3))


@pytest.mark.parametrize(
    ("fill", "is_zero"),
    [
        ("ConstantOfShape(s)", True),
        ("ConstantOfShape <value = float[1] {2}> (s)", False),
        ("Expand(c, s)", True),
    ],
)
def test_zeros_of_a_dynamic_shape(fold, fill, is_zero):
    model = graph(f"s = Shape(x)\nz = {fill}\nt = Add(z, x)\ny = Neg(t)", c=np.float32(0))
    assert (fold(model, fuse=True).agrees({"x": noise(2, 3)}).ops == {"Neg": 1}) == is_zero


F, H, N = np.float32, np.float16, np.int32
DENSE, SUM, PRODUCT = (
    f"t = {first}(x, a)\ny = {second}(t, b)"
    for first, second in [("MatMul", "Add"), ("Add", "Add"), ("Mul", "Mul")]
)
W = noise(3, 3)

MUST_STAY = {
    "MatMul of rank 3": graph(DENSE, x="N,2,3", y="?,?,?", a=W, b=noise(3)),
    "MatMul of a vector": graph(DENSE, x="3", y="?", a=W, b=noise(3)),
    "MatMul of integers": graph(DENSE, "int32", a=N(W * 9), b=N([1, 2, 3])),
    "MatMul that is an output": graph(DENSE, outputs=", float[?,?] t", a=W, b=noise(3)),
    "addend with more rows": graph(DENSE, a=W, b=noise(2, 3)),
    "addend of rank 3": graph(DENSE, y="?,?,?", a=W, b=noise(1, 1, 3)),
    "dequantized MatMul": graph(
        f"d = DequantizeLinear(q, s)\na = Transpose(d)\n{DENSE}", q=np.int8(W), s=F(2), b=noise(3)
    ),
    "Gemm with a matrix for C": graph(
        "t = Gemm(x, a, c)\ny = Mul(t, b)", x="3,3", a=W, b=noise(3), c=W + 1
    ),
    "scale by row": graph("t = Gemm(x, a)\ny = Mul(t, b)", x="3,3", a=W, b=noise(3, 1)),
    "BatchNormalization across a MatMul's rows": graph(
        "t = MatMul(x, a)\ny = BatchNormalization(t, g, o, m, v)",
        x="N,3,3",
        y="?,?,?",
        a=W,
        **Numbers().statistics(3),
    ),
    "link with a second reader": graph(SUM, outputs=", float[?,?] t", a=F(1), b=F(2)),
    "overridable link": graph(SUM, inputs=", float a", a=F(1), b=F(2)),
    "outer product": graph(PRODUCT, a=noise(2, 1), b=noise(3)),
    "product overflows": graph(PRODUCT, "float16", a=H(300), b=H(400)),
    "product underflows": graph(PRODUCT, "float16", a=H(1e-3), b=H(2e-3)),
    "product underflows float64": graph(PRODUCT, "double", a=1e-200, b=2e-200),
    "sum overflows": graph(SUM, a=F(3e38), b=F(2e38)),
    "infinite term": graph(SUM, a=F(-np.inf), b=F(1)),
    "rounds by cancelling": graph(SUM, a=F(3 << 22), b=F(-3 << 22)),
    "epsilon": graph("t = Sub(a, x)\ny = Add(t, b)", a=F(1), b=F(1e-7)),
    "integer division": graph("t = Div(x, a)\ny = Mul(t, b)", "int32", a=N(2), b=N(4)),
    "unsigned difference": graph(
        "t = Add(x, a)\ny = Sub(t, b)", "uint32", a=np.uint32(2), b=np.uint32(4)
    ),
    "reciprocal with a second reader": graph("t = Reciprocal(x)\ny = Mul(t, t)"),
    "reciprocal of integers": graph("t = Div(a, x)\ny = Mul(x, t)", "int32", a=N(1)),
    "quotient that is no reciprocal": graph("t = Div(a, x)\ny = Mul(x, t)", a=F(2)),
    "one that raises the rank": graph("t = Div(a, x)\ny = Mul(x, t)", y="?,?,?", a=F([[[1]]])),
    "zeros that raise the rank": graph("y = Add(x, a)", y="?,?,?", a=F([[[0]]])),
    "zero minus": graph("y = Sub(a, x)", a=F(0)),
    "almost zeros": graph("y = Add(x, a)", a=F([0, 0, 1e-40])),
}


@pytest.mark.parametrize("model", MUST_STAY.values(), ids=MUST_STAY)
def test_what_must_stay(fold, model):
    folded = fold(model, fuse=True, strict=True)
    assert folded.report.ops_after == folded.report.ops_before


@pytest.mark.parametrize("skipped", ["MatMul", "Add"])
def test_skip_op_protects_either_node(fold, skipped):
    folded = fold(graph(DENSE, a=W, b=noise(3)), fuse=True, skip_ops=[skipped])
    assert folded.ops == {"MatMul": 1, "Add": 1}


def test_a_large_shared_constant_is_not_copied(fold):
    model = graph(f"{SUM}\nz = Mul(x, a)", outputs=", float[?,?] z", a=noise(9000, 3), b=F(2))
    assert fold(model, fuse=True).ops == {"Add": 2, "Mul": 1}
