"""Random nodes of the ops that the reference plugin serves, with varied attributes.

A maker takes a `Dice` and gives the inputs, the attrs and, if it is not 1, the number of outputs.
Attrs that the op set does not know are dropped.
"""

from math import prod
from random import Random

import numpy as np

MAKERS = {}
FLOATS = ("float32", "float32", "float32", "float16", "float64")
INTEGERS = ("int32", "int64", "uint8", "int8")


def makes(names):
    return lambda maker: MAKERS.update(dict.fromkeys(names.split(), maker))


class Dice(Random):
    def __init__(self, op, version, seed):
        super().__init__(f"{op} {version} {seed}")
        self.op, self.version = op, version
        self.numpy = np.random.default_rng(self.getrandbits(32))
        self.dtype = self.choice(FLOATS)

    def __new__(cls, *_):
        return super().__new__(cls)

    def pick(self, *choices):
        return self.choice(choices)

    def maybe(self, value):
        return self.pick(value, None)

    def some(self, **choices):
        """Each attr with one of its choices, or left to its default."""
        return {name: self.choice(each) for name, each in choices.items() if self.random() < 0.6}

    def dims(self, rank, low=1, high=4):
        return [self.randint(low, high) for _ in range(rank)]

    def shape(self, least=0):
        return self.dims(self.randint(least, 4), self.pick(0, 1, 1, 1, 1, 1))

    def axis(self, rank):
        return self.randrange(-rank if self.version >= 11 else 0, rank)

    def real(self, *shape, scale=1):
        return np.asarray(self.numpy.standard_normal(shape) * scale, self.dtype)

    def whole(self, low, high, *shape, dtype="int64"):
        return np.asarray(self.numpy.integers(low, high, shape)).astype(dtype)

    def tied(self, shape, *others):
        """Few distinct values, of any dtype."""
        dtype = self.pick(*FLOATS, *INTEGERS, *others)
        if dtype == "text":
            return self.whole(0, 3, *shape).astype(str).astype(object)
        return self.whole(0 if dtype == "uint8" else -2, 4, *shape, dtype=dtype)


def int64(values):
    return np.array(values, np.int64)


@makes("""Acos Acosh Asin Asinh Atan Atanh Cosh Sinh Tan Celu Elu HardSigmoid HardSwish LeakyRelu
    Mish Selu Shrink Softplus Softsign Swish ThresholdedRelu Gelu Expm1 Log1p""")
def _(d):
    x = d.real(*d.shape(), scale=d.pick(0.01, 0.3, 0.3, 3, 50))
    reals = dict.fromkeys(["alpha", "beta", "gamma", "bias", "lambd"], (0.0, 0.5, 2.0, -1.5))
    attrs = d.some(**reals, approximate=["none", "tanh"])
    return [np.asarray(abs(x) + 1, d.dtype) if d.op == "Acosh" else x], attrs


@makes("PRelu SwiGLU GeGLU")
def _(d):
    shape = d.shape()
    other = [d.pick(dim, 1) for dim in shape[d.randint(0, 2) :]] if d.op == "PRelu" else shape
    return [d.real(*shape), d.real(*other)], d.some(alpha=[0.5], approximate=["tanh"])


@makes("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare")
def _(d):
    shape = d.shape()
    x = d.pick(d.real(*shape), np.asarray(abs(d.real(*shape, scale=30))), d.tied(shape))
    axes = d.maybe(list({d.axis(x.ndim) % x.ndim - d.pick(0, x.ndim) for _ in shape[:2]}))
    attrs = d.some(keepdims=[0, 1], noop_with_empty_axes=[0, 1])
    if d.version >= 18:
        return [x, None if axes is None else int64(axes)], attrs
    return [x], attrs | {"axes": axes}


@makes("ArgMax ArgMin Hardmax LpNormalization LogCumSumExp")
def _(d):
    x = d.tied(d.shape(1))
    x = x if d.op.startswith("Arg") else x.astype(d.dtype)
    return [x], d.some(axis=[d.axis(x.ndim)], keepdims=[0, 1], select_last_index=[0, 1], p=[1, 2])


@makes("TopK")
def _(d):
    x = d.tied(d.shape(1))
    axis = d.axis(x.ndim)
    k = d.randint(0, x.shape[axis])
    attrs = {"axis": axis, "k": k, **d.some(largest=[0, 1], sorted=[0, 1, 1])}
    return [x, int64([k])] if d.version >= 10 else [x], attrs, 2


@makes("Gemm")
def _(d):
    m, k, n = d.dims(3, d.pick(0, 1, 1))
    attrs = d.some(transA=[0, 1], transB=[0, 1], alpha=[0.0, -2.0], beta=[0.0, 0.5])
    a = d.real(k, m) if attrs.get("transA") else d.real(m, k)
    b = d.real(n, k) if attrs.get("transB") else d.real(k, n)
    c = d.real(*d.pick((), (1,), (n,), (m, 1), (m, n)))
    return [a, b, d.maybe(c) if d.version >= 11 else c], attrs


@makes("MatMulInteger")
def _(d):
    m, k, n = d.dims(3)
    dtype = d.pick("uint8", "int8")
    shapes = d.pick((m, k), (2, m, k), (k,)), d.pick((k, n), (2, k, n)), (), d.pick((), (n,))
    a, b, *zeros = (d.whole(0, 120, *shape, dtype=dtype) for shape in shapes)
    return [a, b, *map(d.maybe, zeros)], {}


@makes("Einsum")
def _(d):
    equation = d.pick(
        *("ij,jk->ik", "ij,jk", "ba", "ii->i", "ii", "i,j->ji", "...ij,...jk->...ik", "ij->"),
        *("bij, bjk -> bki", "aB,Bc", "ij,jk,kl->il", "i...->...", "...i,i", "i,i"),
    )
    terms = equation.replace(" ", "").replace("...", "..").partition("->")[0].split(",")
    sizes = {label: d.randint(1, 4) for term in terms for label in term}
    dtype = d.pick(d.dtype, d.dtype, "int32", "int64")
    shapes = [[d.pick(*[sizes[label]] * 9, 1) for label in term] for term in terms]
    return [d.whole(-9, 9, *shape, dtype=dtype) for shape in shapes], {"equation": equation}


@makes("Det")
def _(d):
    return [d.real(*d.dims(d.randint(0, 2)), *d.dims(1) * 2)], {}


@makes("BlackmanWindow HammingWindow HannWindow")
def _(d):
    size = d.whole(0, 20, dtype=d.pick("int32", "int64"))
    return [size], d.some(periodic=[0, 1], output_datatype=[1, 11, 6])


@makes("DFT")
def _(d):
    x = d.real(*d.dims(d.randint(2, 3), 1, 6), d.pick(1, 2))
    axis = d.maybe(d.randrange(x.ndim - 1) - d.pick(0, x.ndim))
    inputs = [x, d.maybe(d.whole(1, 9)), None if axis is None or d.version < 20 else int64(axis)]
    return inputs, {"axis": axis, **d.some(inverse=[0, 1], onesided=[0, 1])}


@makes("STFT")
def _(d):
    length = d.randint(2, 8)
    signal = d.real(d.randint(1, 2), d.randint(8, 20), d.pick(1, 1, 2))
    inputs = [signal, d.whole(1, 5), d.maybe(d.real(length)), d.maybe(int64(length))]
    return inputs, d.some(onesided=[0, 1])


@makes("DepthToSpace SpaceToDepth")
def _(d):
    block = d.randint(1, 3)
    factors = [1, block**2, 1, 1] if d.op == "DepthToSpace" else [1, 1, block, block]
    x = d.real(*np.multiply(d.dims(4, 1, 3), factors))
    return [x], {"blocksize": block, **d.some(mode=["DCR", "CRD"])}


@makes("Compress")
def _(d):
    x = d.tied(d.shape(1), "text", "bool")
    return [x, d.whole(0, 2, d.randint(0, 4), dtype=bool)], d.some(axis=[d.axis(x.ndim)])


@makes("NonZero")
def _(d):
    return [d.tied(d.shape(), "bool")], {}


@makes("EyeLike")
def _(d):
    return [d.tied(d.dims(2))], d.some(k=range(-5, 6), dtype=[1, 6, 7, 11])


@makes("BitCast")
def _(d):
    return [d.whole(0, 2**30, *d.shape(), dtype="int32")], {"to": d.pick(1, 12, 6, 7)}


@makes("CenterCropPad")
def _(d):
    x = d.tied(d.dims(3, 1, 6))
    axes = d.maybe(d.sample([0, -2, 2], d.randint(1, 3)))
    return [x, d.whole(1, 8, len(axes or x.shape))], {"axes": axes}


@makes("OneHot")
def _(d):
    dtype = d.pick("int64", "int64", "float32", "int32")
    indices = d.whole(d.pick(0, -7), 7, *d.shape(), dtype=dtype)
    depth = d.whole(1, 6, *d.pick((), (1,)), dtype=d.pick("int64", dtype))
    values = np.array([2, 5], d.pick("float32", "int64", "int32"))
    return [indices, depth, values], d.some(axis=[d.axis(indices.ndim + 1)])


@makes("Unique")
def _(d):
    x = d.tied(d.shape(1), "text")
    return [x], d.some(axis=[d.axis(x.ndim)], sorted=[0, 1]), d.randint(1, 4)


@makes("ReverseSequence")
def _(d):
    x, batch = d.tied(d.shape(2), "text"), d.pick(0, 1)
    lengths = d.whole(0, x.shape[1 - batch] + 1, x.shape[batch])
    return [x, lengths], {"batch_axis": batch, "time_axis": 1 - batch}


@makes("Scatter ScatterElements")
def _(d):
    x = d.tied(d.dims(d.randint(1, 3)), "text", "bool")
    axis = d.axis(x.ndim)
    indices = d.whole(-x.shape[axis], x.shape[axis], *(d.randint(1, dim) for dim in x.shape))
    updates = d.numpy.choice(x.ravel(), indices.shape)
    return [x, indices, updates], {"axis": axis, **d.some(reduction=["add", "mul", "min", "max"])}


@makes("TensorScatter")
def _(d):
    shape, axis = d.dims(4), d.pick(1, 2, -2)
    update = d.real(*(d.randint(1, dim) if i == axis % 4 else dim for i, dim in enumerate(shape)))
    inputs = [d.real(*shape), update, d.maybe(d.whole(0, 3, shape[0]))]
    return inputs, {"axis": axis, **d.some(mode=["linear", "circular"])}


@makes("StringConcat StringSplit")
def _(d):
    shape, letters = d.dims(d.randint(0, 2), 1, 3), d.pick("ab ,", "é ,", "a\t ", "a\0")
    texts = ["".join(d.choices(letters, k=d.randint(0, 6))) for _ in range(prod(shape))]
    x = np.array(texts, object).reshape(shape)
    if d.op == "StringConcat":
        return [x, np.array(texts[:1], object)], {}
    return [x], d.some(delimiter=["", ",", " ", "a,"], maxsplit=[0, 1, 2]), 2
