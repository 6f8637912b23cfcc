"""Generators for the ops that compute values."""

import numpy as np
from onnx_ops.cases import element_type, ints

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
