"""Generators for the ops that move elements, or read or change a shape."""

from math import prod

import numpy as np
from onnx_ops.cases import INT64_MAX, INT64_MIN, ints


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
    fill = d.tensor([1] if d.rarely() else [], x.dtype)
    if d.wild or x.dtype.name != "float8_e8m0fnu":  # It has no 0 to pad with by default.
        fill = d.maybe(fill)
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
