"""Generators for the ops that have no lowering, and whose shapes are easily inferred wrongly."""

import numpy as np
from onnx_ops.cases import ints

_SCALES = [0.1, 0.3, 1 / 3, 0.5, 0.6, 0.7, 0.9, 1, 1.1, 1.3, 1.5, 5 / 3, 2, 2.3, 3]


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def floats(values):
    return np.array(values, np.float32)


def windows(d, rank):
    """The attributes that convolutions and poolings share."""

    def each(*choices):
        return [d.choice(choices) for _ in range(rank)]

    kernel = each(1, 2, 3, 4)
    auto_pad = d.choice([None, None, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
    pads = [d.randrange(size + 2 * d.rarely(0.1)) for size in kernel * 2]
    return {
        "kernel_shape": kernel,
        "strides": d.maybe(each(1, 2, 3, 5)),
        "dilations": d.maybe(each(1, 1, 2, 3)),
        "auto_pad": auto_pad,
        "pads": d.maybe(pads) if auto_pad in (None, "NOTSET") or d.rarely() else None,
    }


def image(d, channels, rank, dtype=np.float32):
    spatial = [d.randint(1 if d.wild else 10, 13) for _ in range(rank)]
    return zeros(d.randint(1, 2), channels, *spatial, dtype=dtype)


def pool(d):
    rank = d.randint(1, 2)
    outputs = d.randint(1, d.schema.max_output)
    flags = {"ceil_mode": d.flag(), "count_include_pad": d.flag()}
    return d.case(image(d, 2, rank), outputs=outputs, **windows(d, rank), **flags)


def conv(d):
    rank, group = d.randint(1, 2), d.randint(1, 2)
    attrs = windows(d, rank)
    dtype = np.uint8 if d.op in ("ConvInteger", "QLinearConv") else np.float32
    x, kernel = image(d, 2 * group, rank, dtype), attrs["kernel_shape"]
    attrs.update(kernel_shape=d.maybe(kernel), group=group)
    if d.op == "ConvTranspose":
        extra = [d.randrange(stride) for stride in attrs["strides"] or [1] * rank]
        wanted = [size * 2 + d.randint(-1, 2) for size in x.shape[2:]]
        wanted = [*x.shape[:1], 3 * group, *wanted] if d.rarely(0.1) else wanted
        attrs.update(output_padding=d.maybe(extra), output_shape=wanted if d.chance(0.2) else None)
        return d.case(x, zeros(2 * group, 3, *kernel), **attrs)
    weights = zeros(3 * group, 2, *kernel, dtype=dtype)
    if d.op == "QLinearConv":
        scaling = floats(1), zeros(dtype=dtype)
        return d.case(x, *scaling, weights, *scaling, *scaling, **attrs)
    return d.case(x, weights, **attrs)


def unpool(d):
    rank = d.randint(1, 2)
    x = image(d, 2, rank)
    wanted = ints([*x.shape[:2], *[70] * rank]) if d.chance(0.3) else None
    return d.case(x, x.astype(np.int64), wanted, **windows(d, rank))


def resize(d):
    x = zeros(1, 2, d.randint(1, 30), d.choice([3, 7, 10, 20, 30, 90]))
    axes = d.maybe(d.choice([[2, 3], [3, 2], [-1], [-2, 3]])) if d.opset >= 18 else None
    whole, count = ([], len(axes)) if axes else ([1, 2], 2)
    pool = [scale for scale in _SCALES if scale >= 1 or d.op == "Resize"]
    scales = [1] * len(whole) + [d.choice(pool) for _ in range(count)]
    if d.opset < 11:
        return d.case(x, floats(scales)) if d.opset > 8 else d.case(x, scales=[*map(float, scales)])
    mode = d.choice([None, "asymmetric", "align_corners", "tf_crop_and_resize"])
    region = floats([0] * len(whole) + [0.2] * count + [1] * len(whole) + [0.7] * count)
    absent = floats([]) if d.opset < 13 or d.chance(0.3) else None
    region = region if mode == "tf_crop_and_resize" else absent
    if d.chance():
        return d.case(x, region, floats(scales), axes=axes, coordinate_transformation_mode=mode)
    sizes = ints(whole + [d.randint(1, 25) for _ in range(count)])
    policy = d.choice([None, "stretch", "not_larger", "not_smaller"])
    attrs = {"keep_aspect_ratio_policy": policy, "coordinate_transformation_mode": mode}
    return d.case(x, region, absent, sizes, axes=axes, **attrs)


def einsum(d):
    sizes = dict(zip("ijkB", d.shape(4, 4), strict=True))
    batch, terms, tensors = d.shape(0, 2) if d.chance(0.4) else None, [], []
    for _ in range(d.randint(1, 3)):
        labels = d.sample("ijkB", d.randint(1, 3))
        shape = [1 if d.rarely() else sizes[label] for label in labels]
        terms.append("..." * (batch is not None) + "".join(labels))
        tensors.append(zeros(*(d.part_of(batch) if d.rarely() and batch else batch or ()), *shape))
    used = sorted(set("".join(terms)) - {"."})
    kept = "..." * (batch is not None) + "".join(d.sample(used, d.randint(0, len(used))))
    return d.case(
        *tensors, equation=d.choice([",", ", "]).join(terms) + d.choice(["", f"->{kept}"])
    )


def stft(d):
    size = d.randint(2, 8)
    window, length = d.choice([(zeros(size), None), (None, ints(size)), (zeros(size), ints(size))])
    signal = zeros(2, d.randint(8, 30), 1)
    return d.case(signal, ints(d.randint(1, 5)), window, length, onesided=d.flag())


def dft(d):
    x = zeros(2, d.randint(1, 9), d.randint(1, 9), d.randint(1, 2))
    length, axis = d.maybe(ints(d.randint(1, 12))), d.maybe(d.choice([1, 2, -2, -3]))
    flags = {"onesided": d.flag(), "inverse": d.flag()}
    if d.opset < 20:
        return d.case(x, length, axis=axis, **flags)
    # onnxruntime crashes on an axis that is omitted by an empty name.
    return d.case(x, length, ints(axis or -2), **flags)


def arg_extreme(d):
    x = zeros(*d.shape(1))
    return d.case(x, axis=d.maybe(d.axis(x.ndim)), keepdims=d.flag())


def norm(d):
    x = zeros(*d.shape())
    lists = {"axes": d.maybe(d.axes(x.ndim))}
    return d.case_with_lists(x, lists, keepdims=d.flag(), noop_with_empty_axes=d.flag())


def blocks(d):
    block = d.randint(1, 3)
    channels, side = (block * block, 1) if d.op == "DepthToSpace" else (1, block)
    return d.case(zeros(2, 2 * channels, 3 * side, side), blocksize=block)


def top(d):
    x = zeros(*d.shape(1))
    axis = d.axis(x.ndim)
    k = d.randint(1, max(x.shape[axis], 1))
    return d.case(x, None if d.opset < 10 else ints([k]), outputs=2, axis=axis, k=k)


def one_hot(d):
    indices = zeros(*d.shape(1), dtype=np.int64)
    depth = d.choice([ints(3), ints([4]), floats(3), floats([2.5])])
    values = floats([0, 1]) if depth.dtype == np.int64 else ints([0, 1])
    return d.case(indices, depth, values, axis=d.maybe(d.axis(indices.ndim + 1)))


def window(d):
    return d.case(ints(d.randint(2, 9)), periodic=d.flag())


_FAMILIES = {
    blocks: "DepthToSpace SpaceToDepth",
    one_hot: "OneHot",
    top: "TopK",
    window: "HannWindow",
    arg_extreme: "ArgMax ArgMin",
    conv: "Conv ConvInteger ConvTranspose QLinearConv",
    dft: "DFT",
    einsum: "Einsum",
    norm: "ReduceL2 ReduceLogSumExp",
    pool: "AveragePool LpPool MaxPool",
    resize: "Resize Upsample",
    stft: "STFT",
    unpool: "MaxUnpool",
}
GENERATORS = {op: generate for generate, ops in _FAMILIES.items() for op in ops.split()}
