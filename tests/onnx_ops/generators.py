"""For each lowered op, a function from a `Draw` to a `Case`."""

from math import prod

import numpy as np
from onnx_ops.cases import INT64_MAX, INT64_MIN, effort, element_type, ints

from gekernel_core import guards


def is_float(dtype):
    return guards.kind(dtype) == "float"


def unary(d):
    # Erf-9 admits integers, for which it has no meaning.
    dtype = d.dtype(among=is_float if d.op == "Erf" else None)
    return d.case(d.tensor(d.shape(), dtype), detect_negative=d.flag(), detect_positive=d.flag())


def operands(d, dtypes):
    """Tensors that broadcast. One may be all zeros or ones, which can make the op a no-op."""
    shape = d.shape()
    tensors = [d.tensor(d.part_of(shape), dtype) for dtype in dtypes]
    if d.rarely(0.4) and not (x := d.choice(tensors)).dtype.hasobject:
        x[...] = np.array(d.choice([0.0, -0.0, 1.0])).astype(x.dtype)
    return tensors


def binary(d):
    dtype = d.dtype()
    a, b = operands(d, [dtype, d.dtype(1) if d.op == "Pow" and d.opset > 11 else dtype])
    if not d.wild and d.op == "Sub":
        a = a + a.dtype.type(2)
    if not d.wild and d.op == "Pow" and not is_float(dtype):
        b = np.ceil(b).astype(b.dtype)
    fmod = 1 if is_float(dtype) and d.opset < 28 else d.flag()
    return d.case(*map(np.asarray, (a, b)), fmod=fmod, direction=d.choice(["LEFT", "RIGHT"]))


def variadic(d):
    dtypes, shape = [d.dtype()] * d.randint(1, 4), d.shape()
    return d.case(*(operands(d, dtypes) if d.opset > 7 else [d.tensor(shape, t) for t in dtypes]))


def where(d):
    return d.case(*operands(d, [np.dtype(bool), *[d.dtype(1)] * 2]))


def matmul(d):
    dtype, batch, (n, k, m) = d.dtype(), d.shape(0, 2), d.shape(3)
    a = [*d.part_of(batch), n, k] if d.chance(0.8) else [k]
    b = [*d.part_of(batch), k, m] if d.chance(0.8) else [k]
    return d.case(d.tensor(a, dtype), d.tensor(b, dtype))


def clip(d):
    x = d.tensor(d.shape())
    low, high = (d.maybe(d.tensor([1] if d.rarely() else [], x.dtype)) for _ in range(2))
    if d.opset >= 11:
        return d.case(x, low, high)
    with np.errstate(over="ignore"):
        low, high = (b if b is None else float(np.float32(b.item())) for b in (low, high))
    return d.case(x, min=low, max=high)


def cast(d):
    usual = None if d.wild else lambda t: t.isbuiltin == 1 and not t.hasobject
    x = d.tensor(d.shape(), d.dtype(among=usual))
    target = x.dtype if d.chance(0.1) else d.dtype(-1, among=usual)
    like = [d.tensor(d.shape(), target)] if d.op == "CastLike" else []
    saturate = d.flag() if target.name.startswith("float8") else None
    mode = d.maybe(d.choice(["up", "down", "nearest"])) if "e8m0" in target.name else None
    return d.case(x, *like, to=element_type(target), saturate=saturate, round_mode=mode)


def reduction(d):
    x = d.tensor(d.shape(0, 3 if d.wild else 2))
    axes = d.maybe(d.axes(x.ndim))
    if axes and d.rarely(0.1):
        axes.append(axes[0])
    return d.case_with_lists(x, {"axes": axes}, keepdims=d.flag(), noop_with_empty_axes=d.flag())


def cumulative(d):
    x = d.tensor(d.shape(1))
    axis = ints([d.axis(x.ndim)] if d.rarely() else d.axis(x.ndim), d.dtype(1))
    return d.case(x, axis, exclusive=d.flag(), reverse=d.flag())


def softmax(d):
    x = d.tensor(d.shape(1))
    return d.case(x, axis=d.axis(x.ndim) if x.ndim == 1 else d.maybe(d.axis(x.ndim)))


def indices(d, shape, sizes, dtype=np.int64):
    """Indices whose elements go through `sizes` in turn."""
    limits = [sizes[i % len(sizes)] for i in range(prod(shape))]
    values = [n if d.rarely(0.01) else d.spelled(d.randrange(max(n, 1)), n) for n in limits]
    return ints(values, dtype).reshape(shape)


def gather(d):
    dtype = d.dtype()
    x = d.tensor(d.shape(1, 1 if dtype.hasobject and not d.wild else 3), dtype)
    axis = d.maybe(d.axis(x.ndim))
    shape = d.shape(0, 2)
    if d.op == "GatherElements":
        shape = [d.randint(min(n, 1), n) for n in x.shape]
        shape[axis or 0] = d.shape(1)[0]
    return d.case(x, indices(d, shape, [x.shape[axis or 0]], d.dtype(1)), axis=axis)


def gather_nd(d):
    x = d.tensor(d.shape(1, 4))
    batch = d.randrange(x.ndim) if d.opset > 11 else 0
    sizes = x.shape[batch : d.randint(batch + 1, x.ndim)]
    shape = [*x.shape[:batch], *d.shape(0, 2), len(sizes)]
    return d.case(x, indices(d, shape, sizes), batch_dims=batch or d.maybe(0))


def scatter_nd(d):
    x = d.tensor(d.shape(1))
    sizes = x.shape[: d.randint(1, x.ndim)]
    places = indices(d, [*d.shape(0, 2), len(sizes)], sizes)
    modes = ["none", "add", "mul", "max", "min"][: 1 if d.opset < 16 else 3 if d.opset < 18 else 5]
    if not d.wild:
        places = np.unique(places.reshape(-1, len(sizes)) % sizes, axis=0)
    mode = d.maybe(d.choice(modes)) if d.wild or x.dtype.kind in "iuf" else None
    updates = d.tensor(places.shape[:-1] + x.shape[len(sizes) :], x.dtype)
    return d.case(x, places, updates, reduction=mode)


def slice_(d):
    x = d.tensor(d.shape(1))
    dtype = d.dtype(1) if d.opset > 9 else np.int64
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    axes = d.maybe(d.axes(x.ndim))
    count = d.randint(1, x.ndim) if axes is None else len(axes)
    far = [low, low + 1, high, high - 1, 2**31 - 1, -(2**31), 0, -1]

    def bounds(usual):
        pool = [*range(-6, 7), *far] if d.wild else range(-5, 6)
        return [usual if d.chance(0.4) else d.choice(pool) for _ in range(count)]

    steps = [
        d.choice([low, high, -9] if d.rarely(0.1) else [1, 1, -1, 2, -2]) for _ in range(count)
    ]
    lists = {"starts": bounds(0), "ends": bounds(high if d.wild else 99), "axes": axes}
    return d.case_with_lists(x, {**lists, "steps": d.maybe(steps)}, dtype)


def concat(d):
    dtype, shape = d.dtype(), d.shape(1)
    axis = d.axis(len(shape))
    parts = []
    for _ in range(d.randint(1, 4)):
        shape[axis] = d.shape(1)[0]
        # onnxruntime lets the other dims of an empty part differ.
        odd = d.shape(len(shape), len(shape))
        odd[d.choice([axis, d.axis(len(shape))])] = 0
        parts.append(d.tensor(odd if d.rarely(0.15) else shape, dtype))
    return d.case(*parts, axis=axis)


def split(d):
    shape, count = d.shape(1), d.randint(1, 4)
    axis = d.maybe(d.axis(len(shape)))
    sizes = d.maybe(d.shape(count, count))
    shape[axis or 0] = sum(sizes) if sizes else count * d.shape(1)[0]
    if d.rarely(0.4 if sizes is None else 0.05):
        shape[axis or 0] = d.randint(0, 9)
    parts = count + d.rarely(0.1) if sizes is None else None
    lists = {"split": sizes}
    return d.case_with_lists(d.tensor(shape), lists, outputs=count, axis=axis, num_outputs=parts)


def pad(d):
    x = d.tensor(d.shape(0 if d.wild else 1))
    mode = d.maybe(d.choice(["constant", "edge", "reflect", "wrap"][: 4 if d.opset > 18 else 3]))
    axes = d.maybe(d.axes(x.ndim)) if d.opset >= 18 else None
    sizes = x.shape if axes is None else [x.shape[axis] for axis in axes]
    pads = [d.randint(-3, 6) if d.rarely(0.4) else d.randrange(max(n, 1)) for n in [*sizes] * 2]
    if d.chance(0.15):
        pads = [0] * len(pads)
    elif sizes and d.rarely(0.1):
        pads = [0] * len(pads)
        pads[0], pads[len(sizes)] = 1, -1
    if d.opset < 11:
        return d.case(x, pads=pads, mode=mode, value=d.maybe(d.choice([-0.0, 0.1, 3.0])))
    fill = d.maybe(d.tensor([1] if d.rarely() else [], x.dtype))
    return d.case(x, ints(pads), fill, axes if axes is None else ints(axes, d.dtype(3)), mode=mode)


def tile(d):
    x = d.tensor(d.shape())
    return d.case(x, ints([1] * x.ndim if d.chance(0.3) else d.shape(x.ndim, x.ndim)))


def trilu(d):
    k = d.choice([INT64_MIN, INT64_MAX, 2**31, -(2**32)]) if d.rarely() else d.randint(-5, 5)
    return d.case(d.tensor(d.shape(2, 4)), d.maybe(ints([k] if d.rarely() else k)), upper=d.flag())


def constant_of_shape(d):
    return d.case(ints(d.shape()), value=d.maybe(d.tensor([1], d.dtype(-1))))


def dropout(d):
    x, outputs = d.tensor(d.shape()), d.randint(1, 2 if d.wild or d.opset > 11 else 1)
    if d.opset < 12:
        return d.case(x, outputs=outputs, ratio=d.maybe(0.3))
    ratio, training = d.maybe(np.array(0.3, np.float32)), d.maybe(np.array(False))
    return d.case(x, ratio, training, outputs=outputs, seed=d.maybe(1))


def expand(d):
    shape = d.shape()
    return d.case(d.tensor(d.part_of(shape)), ints(d.part_of(shape)))


def flatten(d):
    x = d.tensor(d.shape(0 if d.wild else 1, 4))
    return d.case(x, axis=d.maybe(d.choice([x.ndim, d.axis(x.ndim)])))


def range_(d):
    dtype = d.dtype(among=None if d.wild else lambda t: t.itemsize > 2 or t.kind == "i")
    unit = d.choice([0.1, 1 / 3, 1e-3, 1e6] if d.wild else [1, 0.25]) if is_float(dtype) else 1
    start, delta = d.randint(-9, 9) * unit, d.choice([1, 1, 2, 3, -1, -2]) * unit
    if d.rarely(0.4) and dtype.kind == "i":
        top = int(np.iinfo(dtype).max)
        start = d.choice([top - 60, 60 - top, min(2**53 + 1, top // 2), start])
        delta = d.choice([delta, top // 64 + 1]) if abs(start) < 10 else delta
    limit = start + delta * d.randint(-2, 12) + d.choice([0, 0, 1, -1]) * unit
    shape = [1] if d.rarely(0.1) else []
    with np.errstate(over="ignore"):
        return d.case(*(np.full(shape, v).astype(dtype) for v in (start, limit, delta)))


def reshape(d):
    x = d.tensor(d.shape(0, 4))
    cut = d.randint(0, x.ndim)
    target = d.choice(
        [[*x.shape], d.sample(x.shape, x.ndim), [*x.shape[:cut], prod(x.shape[cut:])]]
    )
    literal = d.flag() if d.opset >= 14 else None
    for axis, dim in enumerate(target):
        if (not literal and x.shape[axis : axis + 1] == (dim,) and d.chance(0.3)) or d.rarely(0.05):
            target[axis] = 0
    if target and d.chance():
        target[d.randrange(len(target))] = -1
    return d.case(x, ints(target), allowzero=literal)


def shape_(d):
    start, end = (d.maybe(d.choice([*range(-5, 6), INT64_MIN, INT64_MAX])) for _ in range(2))
    return d.case(d.tensor(d.shape(0, 4)), start=start, end=end)


def squeeze(d):
    shape = d.shape(1, 4)
    axes = d.axes(len(shape))
    for axis in axes:
        shape[axis] = 1
    return d.case_with_lists(d.tensor(shape), {"axes": d.maybe(axes + axes[: d.rarely(0.1)])})


def unsqueeze(d):
    shape = d.shape(1, 5)
    axes = d.axes(len(shape))
    return d.case_with_lists(d.tensor(shape[len(axes) :]), {"axes": axes})


def transpose(d):
    x = d.tensor(d.shape(0, 4))
    order = [*range(x.ndim)] if d.chance(0.2) else d.sample(range(x.ndim), x.ndim)
    return d.case(x, perm=d.maybe(order))


_FAMILIES = {
    unary: "Abs BitwiseNot Ceil Cos Erf Exp Floor Identity IsInf IsNaN Log Neg Not Reciprocal Relu "
    "Round Sigmoid Sign Sin Size Sqrt Tanh",
    binary: "Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual "
    "Less LessOrEqual Mod Mul Or Pow Sub Xor",
    variadic: "Max Mean Min Sum",
    cast: "Cast CastLike",
    clip: "Clip",
    concat: "Concat",
    constant_of_shape: "ConstantOfShape",
    cumulative: "CumProd CumSum",
    dropout: "Dropout",
    expand: "Expand",
    flatten: "Flatten",
    gather: "Gather GatherElements",
    gather_nd: "GatherND",
    matmul: "MatMul",
    pad: "Pad",
    range_: "Range",
    reduction: "ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum",
    reshape: "Reshape",
    scatter_nd: "ScatterND",
    shape_: "Shape",
    slice_: "Slice",
    softmax: "LogSoftmax Softmax",
    split: "Split",
    squeeze: "Squeeze",
    tile: "Tile",
    transpose: "Transpose",
    trilu: "Trilu",
    unsqueeze: "Unsqueeze",
    where: "Where",
}
GENERATORS = {op: generate for generate, ops in _FAMILIES.items() for op in ops.split()}


def effort_for(op):
    """Ops that share a generator share most of their code too, and so need fewer examples each."""
    return effort(0.16 if GENERATORS[op] in (unary, binary) else 0.6)
