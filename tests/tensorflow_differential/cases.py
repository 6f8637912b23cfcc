"""Random calls of TensorFlow's ops: for each op, a function from a `Draw` to inputs and attrs.

Inputs are in the op's order. `Data` marks those that may become placeholders.
"""

from math import prod
from random import Random

import ml_dtypes
import numpy as np

FLOATS = ["float32", "float32", "float64", "float16", ml_dtypes.bfloat16]
INTEGERS = ["int32", "int32", "int64", "int8", "uint8", "int16", "uint32"]
NUMBERS = FLOATS + INTEGERS
ANY = [*NUMBERS, "bool", "object", "complex64"]
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -1.5, np.inf, -np.inf, np.nan, 1e-40, 3e4, 0.1]


class Data(np.ndarray):
    pass


class Listed(np.ndarray):
    """Stands for a TensorList of its rows."""


class Draw(Random):
    def shape(self, least=0, most=3):
        return [self.choice([0, 1, 1, 1, 2, 2, 3, 3, 4]) for _ in range(self.randint(least, most))]

    def data(self, shape=None, dtypes=ANY):
        shape = self.shape() if shape is None else shape
        dtype, count = np.dtype(self.choice(dtypes)), prod(shape)
        style = self.choice(["plain", "plain", "plain", "special", "uniform"])
        if dtype.hasobject:
            values = [self.choice([b"", b"a", b"\xff\x00b"]) for _ in range(count)]
        elif style == "uniform":
            values = [self.choice([0, 1])] * count
        elif dtype.kind in "iu":
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            rare = [low + 1, high, high // 2] if style == "special" else []
            values = [self.choice([*range(max(low, -4), 8), *rare]) for _ in range(count)]
        elif dtype.kind == "b":
            values = [self.random() < 0.5 for _ in range(count)]
        else:
            special = style == "special"
            values = [self.choice(SPECIAL) if special else self.gauss(1, 2) for _ in range(count)]
        return np.array(values, dtype).reshape(shape).view(Data)

    def like(self, x, shape=None):
        return self.data(x.shape if shape is None else shape, [x.dtype])

    def narrowed(self, shape):
        """A shape that broadcasts to this one."""
        return [self.choice([dim, dim, 1]) for dim in shape[self.choice([0, 0, 1, 3]) :]]

    def index(self, values):
        return np.array(values, self.choice(["int32", "int64"]))

    def axis(self, rank):
        return self.randrange(-rank, rank)

    def axes(self, rank):
        return [a - self.choice([0, rank]) for a in self.sample(range(rank), self.randint(0, rank))]

    def flag(self):
        return self.random() < 0.5

    def below(self, limit, shape):
        return self.index([self.randrange(limit or 1) for _ in range(prod(shape))]).reshape(shape)


def i32(values):
    return np.array(values, np.int32)


CASES = {}


def case(names):
    def register(function):
        CASES.update(dict.fromkeys(names.split(), function))

    return register


def unary(names, dtypes, least=0, **attrs):
    case(names)(lambda d: ([d.data(d.shape(least), dtypes)], attrs))


def binary(names, dtypes):
    @case(names)
    def _(d):
        shape = d.shape()
        x = d.data(d.narrowed(shape), dtypes)
        return [x, d.like(x, d.narrowed(shape))], {}


unary("Identity StopGradient PreventGradient Snapshot OnesLike ZerosLike Rank", ANY)
unary("Abs Neg Sign Square Relu Relu6 Round", NUMBERS)
unary("Invert", INTEGERS)
unary("LogicalNot", ["bool"])
unary("Softmax LogSoftmax", FLOATS, 1)
unary(
    """Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor IsFinite IsInf
    IsNan LeakyRelu Log Log1p Reciprocal Rint Rsqrt Selu Sigmoid Sin Sinh Softplus Softsign Sqrt Tan
    Tanh""",
    FLOATS,
)
binary(
    """Add AddV2 Div FloorDiv FloorMod Greater GreaterEqual Less LessEqual Maximum Minimum Mod Mul
    Pow RealDiv SquaredDifference Sub TruncateDiv TruncateMod""",
    NUMBERS,
)
binary("Atan2 DivNoNan MulNoNan Xdivy Xlogy", FLOATS)
binary("BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift", INTEGERS)
binary("LogicalAnd LogicalOr", ["bool"])


@case("Equal NotEqual")
def _(d):
    x = d.data()
    y = d.like(x, d.narrowed(x.shape) if d.random() < 0.8 else d.shape())
    return [x, y], {"incompatible_shape_error": d.flag()}


@case("""EluGrad ReciprocalGrad Relu6Grad ReluGrad RsqrtGrad SeluGrad SigmoidGrad SoftplusGrad
    SqrtGrad TanhGrad""")
def _(d):
    x = d.data(dtypes=FLOATS)
    return [x, d.like(x)], {}


@case("ClipByValue")
def _(d):
    x = d.data(dtypes=FLOATS)
    return [x, d.like(x, []), d.like(x, [])], {}


@case("Shape Size")
def _(d):
    return [d.data()], {"out_type": d.choice(["int32", "int64"])}


@case("ShapeN IdentityN")
def _(d):
    x = d.data()
    return [[x, *(d.like(x, d.shape()) for _ in range(d.randint(0, 2)))]], {}


@case("AddN")
def _(d):
    x = d.data(dtypes=NUMBERS)
    return [[x, *(d.like(x) for _ in range(d.randint(0, 3)))]], {}


@case("Cast")
def _(d):
    types = [*NUMBERS, "bool", "complex64"]
    return [d.data(dtypes=types)], {"DstT": d.choice(types), "Truncate": d.random() < 0.2}


@case("BiasAdd")
def _(d):
    x, layout = d.data(d.shape(2, 5), NUMBERS), d.choice(["NHWC", "NCHW"])
    return [x, d.like(x, [x.shape[1 if layout == "NCHW" else -1]])], {"data_format": layout}


def reduction(dtypes):
    def draw(d):
        x = d.data(dtypes=dtypes)
        axes = d.axis(x.ndim) if x.ndim and d.random() < 0.3 else d.axes(x.ndim)
        return [x, d.index(axes)], {"keep_dims": d.flag()}

    return draw


case("Sum Prod Mean Max Min")(reduction(NUMBERS))
case("All Any")(reduction(["bool"]))


@case("ArgMax ArgMin")
def _(d):
    x = d.data(d.shape(1), FLOATS)
    return [x, i32(d.axis(x.ndim))], {}


@case("Cumsum Cumprod")
def _(d):
    x = d.data(d.shape(1), NUMBERS)
    return [x, d.index(d.axis(x.ndim))], {"exclusive": d.flag(), "reverse": d.flag()}


def product(flags, batch, broadcasts=False, typed=False):
    def draw(d):
        (m, k, n), dims, first, second = d.shape(3), d.shape(0, batch), d.flag(), d.flag()
        a = d.data([*dims, *((k, m) if first else (m, k))], [*FLOATS, "int32", "int64"])
        b = d.like(
            a, [*(d.narrowed(dims) if broadcasts else dims), *((n, k) if second else (k, n))]
        )
        return [a, b], {flags[0]: first, flags[1]: second, **({"Tout": a.dtype} if typed else {})}

    return draw


case("MatMul")(product(("transpose_a", "transpose_b"), 0))
case("BatchMatMul")(product(("adj_x", "adj_y"), 2))
case("BatchMatMulV2")(product(("adj_x", "adj_y"), 2, broadcasts=True))
case("BatchMatMulV3")(product(("adj_x", "adj_y"), 2, broadcasts=True, typed=True))


@case("Einsum")
def _(d):
    sizes = dict(zip("abcd", d.shape(4, 4), strict=True))
    equation = d.choice(["ab,bc->ac", "abc,adc->adb", "abc->ca", "aa->a", "...b,bc->...c"])
    terms = equation.split("->")[0].replace("...", "ad").split(",")
    return [[d.data([sizes[label] for label in term], ["float32"]) for term in terms]], {
        "equation": equation
    }


@case("MatrixBandPart")
def _(d):
    x = d.data(d.shape(2))
    return [x, *(i32(d.randint(-1, dim)) for dim in x.shape[-2:])], {}


def images(d, spatial=2):
    dims = [d.randint(1, 2), *(d.randint(1, 8) for _ in range(spatial)), d.randint(1, 3)]
    return d.data(dims, ["float32"])


def window(d, spatial, most=3):
    return [1, *(d.randint(1, most) for _ in range(spatial)), 1]


def convolution(spatial, depthwise=False):
    def draw(d):
        x = images(d, spatial)
        kernel = d.like(x, [*window(d, spatial)[1:-1], x.shape[-1], d.randint(1, 3)])
        attrs = {"padding": d.choice(["SAME", "VALID", "EXPLICIT"][: 5 - spatial])}
        attrs["strides"] = [1, *[d.randint(1, 3)] * 2, 1] if depthwise else window(d, spatial)
        if attrs["padding"] == "EXPLICIT":
            attrs["explicit_paddings"] = [0, 0, *(d.randint(0, 2) for _ in range(4)), 0, 0]
        if spatial == 2 and d.random() < 0.4:
            attrs["dilations"] = window(d, 2, 2)
        return [x, kernel], attrs

    return draw


def pooling(spatial):
    def draw(d):
        sizes = {"ksize": window(d, spatial), "strides": window(d, spatial)}
        return [images(d, spatial)], {**sizes, "padding": d.choice(["SAME", "VALID"])}

    return draw


case("Conv2D")(convolution(2))
case("Conv3D")(convolution(3))
case("DepthwiseConv2dNative")(convolution(2, depthwise=True))
case("MaxPool AvgPool")(pooling(2))
case("MaxPool3D AvgPool3D")(pooling(3))
case("LRN")(lambda d: ([images(d)], {}))
case("ResizeArea ResizeBilinear ResizeBicubic ResizeNearestNeighbor")(
    lambda d: ([images(d), i32(window(d, 2)[1:-1])], {})
)


def convolution_gradient(position):
    def draw(d):
        x = images(d)
        inputs = [x, d.like(x, [2, 2, x.shape[-1], 2]), d.like(x, [*x.shape[:-1], 2])]
        inputs[position] = i32(inputs[position].shape)
        if position == 0 and d.flag():
            inputs[0] = inputs[0][1:3]
        return inputs, {"strides": [1] * 4, "padding": "SAME"}

    return draw


case("Conv2DBackpropInput")(convolution_gradient(0))
case("Conv2DBackpropFilter")(convolution_gradient(1))


@case("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def _(d):
    x = images(d)
    return [x, *(d.like(x, x.shape[-1:]) for _ in range(4))], {"is_training": False}


@case("Select")
def _(d):
    x = d.data()
    return [d.data(d.choice([x.shape, x.shape[:1], ()]), ["bool"]), x, d.like(x)], {}


@case("SelectV2")
def _(d):
    shape = d.shape()
    x = d.data(d.narrowed(shape))
    return [d.data(d.narrowed(shape), ["bool"]), x, d.like(x, d.narrowed(shape))], {}


@case("Reshape")
def _(d):
    x = d.data()
    target = d.sample([*x.shape, *[1] * d.randint(0, 1)], d.randint(0, x.ndim))
    target.append(d.choice([-1, x.size // max(prod(target), 1)]))
    return [x, d.index(d.sample(target, len(target)))], {}


@case("Squeeze")
def _(d):
    x = d.data()
    return [x], {"axis": [axis for axis in d.axes(x.ndim) if x.shape[axis] == 1]}


@case("ExpandDims")
def _(d):
    x = d.data()
    return [x, d.index(d.axis(x.ndim + 1)).reshape(d.choice([(), (1,)]))], {}


@case("Transpose")
def _(d):
    x = d.data()
    return [x, d.index(d.sample(range(x.ndim), x.ndim))], {}


@case("ReverseV2")
def _(d):
    x = d.data()
    return [x, d.index(d.axes(x.ndim))], {}


case("InvertPermutation")(lambda d: ([d.index(d.sample(range(4), 4)).view(Data)], {}))
case("Fill")(lambda d: ([d.index(d.shape()), d.data([])], {}))


@case("BroadcastTo")
def _(d):
    shape = d.shape()
    return [d.data(d.narrowed(shape)), d.index(shape)], {}


@case("BroadcastArgs BroadcastGradientArgs")
def _(d):
    shape = d.shape()
    return [i32(d.narrowed(shape)), i32(d.narrowed(shape))], {}


@case("Tile")
def _(d):
    x = d.data()
    return [x, d.index([d.choice([0, 1, 1, 2]) for _ in x.shape])], {}


def padding(value=False, mirror=False):
    def draw(d):
        x = d.data()
        pads = d.index([d.choice([0, 0, 1, 2]) for _ in range(2 * x.ndim)]).reshape(x.ndim, 2)
        attrs = {"mode": d.choice(["REFLECT", "SYMMETRIC"])} if mirror else {}
        return [x, pads, *[d.like(x, [])] * value], attrs

    return draw


case("Pad")(padding())
case("PadV2")(padding(value=True))
case("MirrorPad")(padding(mirror=True))


@case("Slice")
def _(d):
    x = d.data()
    begin = [d.choice([0, d.randint(0, dim)]) for dim in x.shape]
    size = [d.randint(-1, dim - start) for dim, start in zip(x.shape, begin, strict=True)]
    return [x, i32(begin), i32(size)], {}


@case("StridedSlice")
def _(d):
    x = d.data()
    count = d.randint(1, max(x.ndim, 1))
    begin, end = (i32([d.randint(-4, 4) for _ in range(count)]) for _ in range(2))
    strides = i32([d.choice([1, 1, 1, 2, -1, -2]) for _ in range(count)])
    masks = {f"{name}_mask": d.getrandbits(count) for name in ("begin", "end")}
    for name in ("ellipsis", "new_axis", "shrink_axis"):
        masks[f"{name}_mask"] = d.choice([0, 0, 1 << d.randrange(count + 1)])
    return [x, begin, end, strides], masks


@case("StridedSliceGrad")
def _(d):
    shape = d.shape(1)
    return [i32(shape), i32([0]), i32([1]), i32([1]), d.data([1, *shape[1:]], FLOATS)], {}


def parts(d):
    x = d.data(d.shape(1))
    axis = d.axis(x.ndim)
    shapes = [list(x.shape) for _ in range(d.randint(1, 2))]
    for shape in shapes:
        shape[axis] = d.randint(0, 2)
    return d.sample([x, *(d.like(x, shape) for shape in shapes)], len(shapes) + 1), i32(axis)


case("ConcatV2")(lambda d: (list(parts(d)), {}))
case("Concat")(lambda d: (list(parts(d))[::-1], {}))


@case("ConcatOffset")
def _(d):
    xs, axis = parts(d)
    return [axis, [i32(x.shape) for x in xs]], {}


@case("Pack")
def _(d):
    x = d.data()
    return [[x, *(d.like(x) for _ in range(d.randint(0, 2)))]], {"axis": d.axis(x.ndim + 1)}


@case("Unpack")
def _(d):
    x = d.data([dim or 1 for dim in d.shape(1)])
    axis = d.axis(x.ndim)
    return [x], {"axis": axis, "num": x.shape[axis]}


@case("Split")
def _(d):
    x = d.data(d.shape(1))
    axis = d.axis(x.ndim)
    return [i32(axis), x], {"num_split": d.choice([1, 2, x.shape[axis] or 1])}


@case("SplitV")
def _(d):
    x = d.data(d.shape(1))
    axis = d.axis(x.ndim)
    cuts = sorted(d.randint(0, x.shape[axis]) for _ in range(d.randint(0, 2)))
    sizes = np.diff([0, *cuts, x.shape[axis]])
    if d.flag():
        sizes[d.randrange(len(sizes))] = -1
    return [x, d.index(sizes), i32(axis)], {"num_split": len(sizes)}


@case("Gather")
def _(d):
    x = d.data(d.shape(1))
    return [x, d.below(x.shape[0], d.shape(0, 2))], {}


@case("GatherV2")
def _(d):
    x = d.data(d.shape(1))
    axis = d.axis(x.ndim)
    batch = d.randint(0, axis % x.ndim)
    indices = d.below(x.shape[axis], [*x.shape[:batch], *d.shape(0, 2)])
    return [x, indices, i32(axis)], {"batch_dims": d.choice([batch] * 3 + [batch - indices.ndim])}


def coordinates(d, x, outer):
    return np.stack([d.below(dim, outer) for dim in x.shape[: d.randint(1, x.ndim)]], -1)


@case("GatherNd")
def _(d):
    x = d.data(d.shape(1))
    return [x, coordinates(d, x, d.shape(0, 2))], {}


@case("TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterUpdate")
def _(d):
    x, outer = d.data(d.shape(1), NUMBERS), d.shape(1, 2)
    indices = coordinates(d, x, outer)
    return [x, indices, d.like(x, [*outer, *x.shape[indices.shape[-1] :]])], {}


@case("OneHot")
def _(d):
    indices, on = d.data(dtypes=["int32", "int64", "uint8"]), d.data([])
    return [indices, i32(d.randint(0, 4)), on, d.like(on)], {"axis": d.randint(-1, indices.ndim)}


@case("Range")
def _(d):
    dtype = d.choice([*FLOATS, "int32", "int64"])
    start, delta = d.choice([0, 1, -3, 0.1, 7]), d.choice([1, 2, -1, 0.1, -0.3, 0.7])
    limit = start + delta * d.choice([0, 1, 3, 2.5, 10, 1000])
    return [np.array(value).astype(dtype) for value in (start, limit, delta)], {}


@case("UnsortedSegmentSum")
def _(d):
    x = d.data(dtypes=FLOATS)
    return [x, d.below(3, x.shape[: d.randint(0, x.ndim)]), i32(3)], {}


@case("DynamicStitch")
def _(d):
    count, x = d.randint(1, 4), d.data(d.shape(0, 1))
    indices = [i32(d.sample(range(count), count)), i32(d.below(count + 1, d.shape(0, 2)))]
    return [indices, [d.like(x, [*at.shape, *x.shape]) for at in indices]], {}


@case("ListDiff")
def _(d):
    x = d.data(d.shape(1, 1))
    return [x, d.like(x, d.shape(1, 1))], {"out_idx": d.choice(["int32", "int64"])}


unary("Bucketize", ["float32", "int32"], boundaries=[0.0, 2.0])
unary("AsString", ["float32", "int64", "bool"])
unary("StringToHashBucketFast", ["object"], num_buckets=5)
unary("FakeQuantWithMinMaxArgs", ["float32"])
unary("Where", ["bool", "float32"])


@case("FakeQuantWithMinMaxVars")
def _(d):
    return [d.data(dtypes=["float32"]), np.float32(-1), np.float32(2)], {}


@case("FakeQuantWithMinMaxVarsPerChannel")
def _(d):
    x = images(d)
    limits = np.ones(x.shape[-1], np.float32)
    return [x, -limits, limits], {}


@case("ReverseSequence")
def _(d):
    x = images(d)
    batch, steps = d.sample(range(x.ndim), 2)
    lengths = d.below(x.shape[steps] + 1, [x.shape[batch]])
    return [x, lengths], {"seq_dim": steps, "batch_dim": batch}


@case("Roll")
def _(d):
    x = images(d)
    return [x, d.index(d.randint(-3, 3)), d.index(d.axis(x.ndim))], {}


@case("ScatterNd")
def _(d):
    x, outer = images(d), d.shape(1, 2)
    indices = i32(coordinates(d, x, outer))
    return [indices, d.like(x, [*outer, *x.shape[indices.shape[-1] :]]), i32(x.shape)], {}


@case("TensorListStack")
def _(d):
    x = images(d)
    dims = d.choice([-1, *[[d.choice([dim, dim, -1]) for dim in x.shape[1:]]] * 4])
    attrs = {"element_dtype": x.dtype, "num_elements": d.choice([-1, len(x)])}
    return [x.view(Listed), i32(dims)], attrs


@case("ScaleAndTranslate")
def _(d):
    return [images(d), i32(window(d, 2)[1:-1]), np.float32([2, 1]), np.float32([0, 1])], {}


@case("CropAndResize")
def _(d):
    count = d.randint(0, 3)
    boxes = np.tile(np.float32([0, 0.25, 1, 0.5]), (count, 1)).view(Data)
    return [images(d), boxes, i32([0] * count), i32(window(d, 2)[1:-1])], {}


@case("Conv3DBackpropInputV2")
def _(d):
    x = images(d, 3)
    inputs = [i32(x.shape), d.like(x, [2, 1, 2, x.shape[-1], 2]), d.like(x, [*x.shape[:-1], 2])]
    return inputs, {"strides": [1] * 5, "padding": "SAME"}


@case("DepthwiseConv2dNativeBackpropInput")
def _(d):
    x = images(d)
    gradient = d.like(x, [*x.shape[:-1], 2 * x.shape[-1]])
    inputs = [i32(x.shape), d.like(x, [2, 2, x.shape[-1], 2]), gradient]
    return inputs, {"strides": [1] * 4, "padding": "SAME"}


@case("TopKV2")
def _(d):
    x = d.data(d.shape(1), INTEGERS)
    return [x, i32(d.randint(0, x.shape[-1]))], {}


@case("DenseBincount")
def _(d):
    values = i32(d.below(5, d.shape(1, 2))).view(Data)
    return [values, i32(d.randint(0, 6)), np.float32([])], {"binary_output": d.flag()}


@case("SpaceToBatchND")
def _(d):
    x, blocks = images(d), window(d, d.randint(1, 2))[1:-1]
    starts = [d.randint(0, 2) for _ in blocks]
    pads = [[a, -(dim + a) % b] for dim, a, b in zip(x.shape[1:], starts, blocks, strict=False)]
    return [x, d.index(blocks), d.index(pads)], {}


@case("BatchToSpaceND")
def _(d):
    blocks = window(d, d.randint(1, 2))[1:-1]
    x = d.data([prod(blocks) * d.randint(1, 2), d.randint(2, 4), d.randint(2, 4), 2], ["float32"])
    return [x, d.index(blocks), d.below(2, [len(blocks), 2])], {}


@case("DepthToSpace SpaceToDepth")
def _(d):
    block = d.randint(2, 3)
    dims = [d.randint(1, 2), block * d.randint(1, 2), block * d.randint(1, 3), block**2]
    return [d.data(dims, ["float32"])], {"block_size": block}


@case("ExtractImagePatches")
def _(d):
    attrs = {name: window(d, 2) for name in ("ksizes", "strides", "rates")}
    return [images(d)], {**attrs, "padding": d.choice(["SAME", "VALID"])}
