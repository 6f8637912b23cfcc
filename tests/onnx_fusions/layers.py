"""Random layers, and the models in which the fusions are tried on them."""

from dataclasses import dataclass

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from support.folded import parse

FEW = settings(max_examples=settings.default.max_examples // 4)
TYPES = {np.float16: "float16", np.float32: "float", np.float64: "double"}
OPSETS = st.sampled_from([7, 8, 9, 10, 11, 13, 14, 15, 17, 21, 22])


class Numbers:
    """Seeded arrays of one dtype, no two of them equal."""

    def __init__(self, dtype=np.float32, seed=0):
        self.dtype = dtype
        self._random = np.random.default_rng(seed)

    def any(self, *shape):
        return np.asarray(self._random.uniform(-1, 1, shape), self.dtype)

    def positive(self, *shape):
        return np.asarray(self._random.uniform(0.5, 1.5, shape), self.dtype)

    def nonzero(self, *shape):
        return np.asarray(self.positive(*shape) * self._random.choice([-1, 1], shape), self.dtype)

    def statistics(self, channels):
        """The parameters of a BatchNormalization, by name."""
        gamma, variance = self.nonzero(channels), self.positive(channels)
        return {"g": gamma, "o": self.any(channels), "m": self.any(channels), "v": variance}


def numbers(*dtypes):
    return st.builds(Numbers, st.sampled_from(dtypes), st.integers(0, 2**16))


@dataclass
class Layer:
    """The text of the nodes that compute `t` from `x`. The batch is dynamic."""

    text: str
    ops: dict
    weights: dict
    shape: tuple
    channels: int
    axis: int
    opset: int
    make: Numbers

    def per_channel(self, draw):
        """The shape of a constant that varies with the channels at most."""
        rank = len(self.shape)
        short = (self.channels, *[1] * (rank - self.axis - 1))
        return draw(st.sampled_from([short, (*[1] * self.axis, *short), (), (1,), (1,) * rank]))

    def model(self, tail, **weights):
        kind, dims = TYPES[self.make.dtype], ",".join(["N", *map(str, self.shape[1:])])
        result = ",".join("?" * len(self.shape))
        text = f"g ({kind}[{dims}] x) => ({kind}[{result}] y) {{ {self.text}\n{tail} }}"
        return parse(text, self.opset, **self.weights, **weights)

    @property
    def feed(self):
        return {"x": self.make.any(*self.shape)}


def _attributes(**given):
    spelled = [f"{name} = {value!r}".replace("'", '"') for name, value in given.items()]
    return f"<{', '.join(spelled)}>"


@st.composite
def convolutions(draw):
    make = draw(numbers(np.float32, np.float16))
    op = draw(st.sampled_from(["Conv", "ConvTranspose"]))
    rank, group, ins, outs = (draw(st.integers(1, most)) for most in (2, 3, 2, 3))

    def each_axis(least, most, times=1):
        return [draw(st.integers(least, most)) for _ in range(rank * times)]

    kernel = each_axis(2, 3)
    attrs = {"group": group, "strides": each_axis(1, 2)}
    auto_pad = draw(st.sampled_from(["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]))
    if not auto_pad.startswith("SAME"):
        attrs["dilations"] = each_axis(1, 2)
    attrs |= {"pads": each_axis(0, 1, 2)} if auto_pad == "NOTSET" else {"auto_pad": auto_pad}
    leading = (group * outs, ins) if op == "Conv" else (group * ins, outs)
    weights = {"w": make.any(*leading, *kernel)}
    if draw(st.booleans()):
        weights["b"] = make.any(group * outs)
    text = f"t = {op} {_attributes(**attrs)} (x, {', '.join(weights)})"
    shape = (2, group * ins, *[6] * rank)
    return Layer(text, {op: 1}, weights, shape, group * outs, 1, draw(OPSETS), make)


@st.composite
def gemms(draw):
    make, opset = draw(numbers(*TYPES)), draw(OPSETS)
    channels, transposed = draw(st.integers(1, 4)), draw(st.integers(0, 1))
    weights = {"w": make.any(channels, 3) if transposed else make.any(3, channels)}
    if opset < 11 or draw(st.booleans()):
        weights["b"] = make.any(*draw(st.sampled_from([(channels,), (1, channels), (), (1, 1)])))
    alpha, beta = (draw(st.sampled_from([1.0, -0.5, 2.0, 0.0])) for _ in range(2))
    attrs = _attributes(alpha=alpha, beta=beta, transB=transposed)
    text = f"t = Gemm {attrs} (x, {', '.join(weights)})"
    return Layer(text, {"Gemm": 1}, weights, (2, 3), channels, 1, opset, make)


@st.composite
def projections(draw):
    """A MatMul with an Add, at a rank that no Gemm has."""
    make, channels = draw(numbers(*TYPES)), draw(st.integers(1, 4))
    weights = {"w": make.any(3, channels), "b": make.nonzero(channels)}
    text = "p = MatMul(x, w)\nt = " + draw(st.sampled_from(["Add(p, b)", "Add(b, p)"]))
    return Layer(text, {"MatMul": 1, "Add": 1}, weights, (2, 4, 3), channels, 2, draw(OPSETS), make)


@st.composite
def normalizations(draw):
    make, opset = draw(numbers(np.float32, np.float16)), draw(OPSETS)
    op = draw(st.sampled_from(["Batch", "Instance", "Layer"])) + "Normalization"
    weights, axis = {"w": make.nonzero(4), "b": make.any(4)}, 1
    if op == "BatchNormalization":
        weights |= {"mean": make.any(4), "variance": make.positive(4)}
    if op == "LayerNormalization":
        opset, axis = max(opset, 17), 2
        if draw(st.booleans()):
            del weights["b"]
    text = f"t = {op}(x, {', '.join(weights)})"
    return Layer(text, {op: 1}, weights, (2, 4, 4), 4, axis, opset, make)
