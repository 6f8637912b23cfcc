"""Spelled-out composite ops become the standard's, or else stay whole."""

from collections import Counter
from math import pi, sqrt
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.folded import noise, parse

from .layers import TYPES, Numbers

SHAPE = (2, 4, 4)
SINCE = {
    "Gelu": 20,
    "HardSigmoid": 7,
    "HardSwish": 14,
    "LayerNormalization": 17,
    "Mish": 18,
    "RMSNormalization": 23,
}
FLAWS = ["reader", "constant", "axis", "broadcast", "input"]


class Exporter:
    """Writes a formula in one of its spellings. With a `flaw`, one place of that kind is off."""

    def __init__(self, random, opset, dtype, flaw):
        self.random, self.opset, self.dtype, self.flaw = random, opset, dtype, flaw
        self.lines, self.weights, self.make = [], {}, Numbers(dtype)
        self.is_flawed = False

    def slips(self, kind):
        slips = self.flaw == kind and not self.is_flawed and self.random.random() < 0.6
        self.is_flawed |= slips
        return slips

    def store(self, array):
        self.weights[f"c{len(self.weights)}"] = array
        return f"c{len(self.weights) - 1}"

    def number(self, value, shapes=((), (), (1,), (1, 1, 1))):
        value = value * 1.03 + 0.01 if self.slips("constant") else value
        shape = (1, 1, 1, 1) if shapes[1:] and self.slips("broadcast") else self.pick(*shapes)
        return self.store(np.full(shape, self.pick(value, float(f"{value:.6g}")), self.dtype))

    def pick(self, *choices):
        return self.random.choice(choices)

    def x(self):
        return "other" if self.slips("input") else "x"

    def node(self, op, *inputs):
        self.lines.append(f"t{len(self.lines)} = {op}({', '.join(inputs)})")
        return f"t{len(self.lines) - 1}"

    def chain(self, op, *operands):
        """A sum or a product, in any order and grouping."""
        operands = list(operands)
        while len(operands) > 1:
            self.random.shuffle(operands)
            operands.append(self.node(op, operands.pop(), operands.pop()))
        return operands[0]

    def scaled(self, factor, *operands):
        if self.pick(True, False):
            return self.chain("Mul", *operands, self.number(factor))
        first, *others = operands
        return self.chain("Mul", self.node("Div", first, self.number(1 / factor)), *others)

    def power(self, x, times):
        if self.pick(True, False):
            return self.chain("Mul", *[x] * times)
        return self.node("Pow", x, self.store(np.array(times, self.dtype)))

    def clip(self, x, high):
        if self.opset < 11:
            return self.node(f"Clip<min = 0.0, max = {high}.0>", x)
        return self.node("Clip", x, self.number(0, [()]), self.number(high, [()]))

    def mean(self, x, count):
        axes = [0, 1][2 - count :] if self.slips("axis") else [1, 2][2 - count :]
        axes = [axis - self.pick(0, 3 * (self.opset >= 11)) for axis in axes]
        if self.opset < 18:
            return self.node(f"ReduceMean<axes = {axes}>", x)
        return self.node("ReduceMean", x, self.store(np.int64(axes)))

    def weight(self, count):
        if self.slips("broadcast"):
            return self.store(self.make.nonzero(*self.pick((2, 1, 1, 4), (2, 1, 1), (4, 1))))
        return self.store(self.make.nonzero(*SHAPE[-count:]))

    def normalized(self, x, count):
        variance = self.mean(self.power(x, 2), count)
        epsilon = self.store(np.array(self.pick(1e-5, 0.25), self.dtype))
        total = self.chain("Add", variance, epsilon)
        scale = [self.weight(count)] if count > 1 or self.pick(True, True, False) else []
        if self.pick(True, False, False):
            return self.chain("Mul", x, self.node("Pow", total, self.number(-0.5)), *scale)
        root = self.node("Sqrt", total)
        if self.pick(True, False):
            return self.chain("Mul", self.node("Div", x, root), *scale)
        return self.chain("Mul", x, self.node("Reciprocal", root), *scale)


def gelu(e):
    return e.scaled(
        0.5, e.x(), e.chain("Add", e.node("Erf", e.scaled(sqrt(0.5), "x")), e.number(1))
    )


def gelu_by_tanh(e):
    if e.pick(True, False):
        inner = [e.chain("Add", e.x(), e.scaled(0.044715, e.power("x", 3)))]
    else:
        inner = [e.x(), e.chain("Add", e.number(1), e.scaled(0.044715, e.power("x", 2)))]
    tanh = e.node("Tanh", e.scaled(sqrt(2 / pi), *inner))
    return e.scaled(0.5, "x", e.chain("Add", tanh, e.number(1)))


def hard_sigmoid(e):
    if e.pick(True, False):
        return e.clip(e.chain("Add", e.scaled(0.2, "x"), e.number(0.5)), 1)
    return e.scaled(1 / 6, e.clip(e.chain("Add", "x", e.number(3)), 6))


def hard_swish(e):
    if e.pick(True, False, False):
        return e.chain("Mul", e.x(), e.node("HardSigmoid<alpha = 0.166667>", "x"))
    return e.scaled(1 / 6, e.clip(e.chain("Add", "x", e.number(3)), 6), e.x())


def mish(e):
    return e.chain("Mul", e.x(), e.node("Tanh", e.node("Softplus", "x")))


def rms_norm(e):
    return e.normalized("x", e.pick(1, 1, 2))


def layer_norm(e):
    count = e.pick(1, 1, 2)
    y = e.normalized(e.node("Sub", "x", e.mean(e.x(), count)), count)
    return e.chain("Add", y, e.weight(count)) if count > 1 or e.pick(True, False) else y


FORMULAS = {
    gelu: "Gelu",
    gelu_by_tanh: "Gelu",
    hard_sigmoid: "HardSigmoid",
    hard_swish: "HardSwish",
    mish: "Mish",
    rms_norm: "RMSNormalization",
    layer_norm: "LayerNormalization",
}


@pytest.mark.parametrize("formula", FORMULAS, ids=lambda formula: formula.__name__)
def test_every_spelling_is_recomposed_and_a_near_miss_stays_right(fold, formula):
    op, outcomes = FORMULAS[formula], Counter()

    @settings(max_examples=settings.default.max_examples // 2)
    @given(st.integers(0, 2**32).map(Random))
    def compare(random):
        opset = random.choice([n for n in (9, 11, 14, 17, 18, 20, 23) if n >= SINCE[op]])
        dtype = random.choice([np.float32, np.float32, np.float16])
        e = Exporter(random, opset, dtype, random.choice([None] * 4 + FLAWS))
        outputs = [formula(e)]
        if e.slips("reader"):
            outputs.append(f"t{random.randrange(len(e.lines) - 1)}")
        kind = TYPES[dtype]
        ports = ", ".join(f"{kind}[] {name}" for name in outputs)
        text = f"g ({kind}[N,4,4] x, {kind}[N,4,4] other) => ({ports}) {{ {' '.join(e.lines)} }}"
        folded = fold(parse(text, opset, **e.weights), fuse=True, strict=True, valid=False)
        folded.agrees({"x": 4 * e.make.any(*SHAPE), "other": e.make.any(*SHAPE)})
        assert e.is_flawed or folded.ops == {op: 1}
        outcomes[e.is_flawed] += 1

    compare()
    assert min(outcomes[True], outcomes[False]) >= 2


def model(nodes, opset, dtype=np.float32, **numbers):
    kind = TYPES.get(dtype, "int32")
    numbers = {"zero": 0, "three": 3, "six": 6, "a": 2, **numbers}
    weights = {name: np.array(value, dtype) for name, value in numbers.items()}
    return parse(f"g ({kind}[4,4] x) => ({kind}[4,4] y) {{ {nodes} }}", opset, **weights)


RELU6 = "p = Add(x, three) c = Clip(p, zero, six)"


@pytest.mark.parametrize("tail", ["m = Mul(x, c) k = Div(m, six)", "m = Div(c, six) k = Mul(x, m)"])
def test_a_pattern_stays_whole_where_the_op_set_lacks_its_op(fold, tail):
    folded = fold(model(f"{RELU6} {tail} y = Mul(k, a)", 12), fuse=True)
    assert folded.ops == {"Add": 1, "Clip": 1, "Mul": 2, "Div": 1}
    assert any("op set 12 has no HardSwish" in note for note in folded.report.notes)


def test_a_layer_does_not_take_the_first_node_of_a_pattern(fold):
    nodes = "t = MatMul(x, w) p = Add(t, three) c = Clip(p, zero, six) y = Div(c, six)"
    folded = fold(model(nodes, 13, w=noise(4, 4)), fuse=True).agrees({"x": noise(4, 4)})
    assert folded.ops == {"MatMul": 1, "HardSigmoid": 1}


def test_a_pattern_that_cannot_be_fused_leaves_its_nodes_to_other_fusions(fold):
    nodes = (
        "t = MatMul(x, w) p = Add(t, three) c = Clip(p, zero, six) d = Div(c, six) y = Sub(d, c)"
    )
    folded = fold(model(nodes, 13, w=noise(4, 4)), fuse=True).agrees({"x": noise(4, 4)})
    assert folded.ops == {"Gemm": 1, "Clip": 1, "Div": 1, "Sub": 1}


@pytest.mark.parametrize("dtype", [np.int32, np.float64])
def test_other_dtypes_stay(fold, dtype):
    folded = fold(model(f"{RELU6} m = Mul(x, c) y = Div(m, six)", 14, dtype), fuse=True)
    assert folded.ops == {"Add": 1, "Clip": 1, "Mul": 1, "Div": 1}


def test_a_result_that_is_rounded_stays(fold):
    folded = fold(model(f"{RELU6} d = Div(c, six) y = Floor(d)", 14), fuse=True)
    assert "HardSigmoid" not in folded.ops


def test_without_the_option_the_summary_points_to_a_pattern(fold):
    folded = fold(model(f"{RELU6} y = Div(c, six)", 14))
    assert folded.ops["Clip"] and any("--fuse would" in note for note in folded.report.notes)


@pytest.mark.parametrize(("last", "scales"), [("Softmax", 1), ("Relu", 0)])
def test_the_scale_of_an_attention_stays(fold, last, scales):
    nodes = f"t = MatMul(x, w) q = Mul(t, a) s = MatMul(q, x) m = Add(s, x) y = {last}(m)"
    folded = fold(model(nodes, 17, w=noise(4, 4)), fuse=True).agrees({"x": noise(4, 4)})
    assert folded.ops["Mul"] == scales
