"""Random nodes of the reference plugin's neural layers. See `rare_nodes`."""

from math import prod

import numpy as np

from support.rare_nodes import int64, makes


def window(d, kernel):
    rank = len(kernel)
    padding = d.pick(
        {},
        {"pads": [d.randrange(width) for width in kernel * 2]},
        {"pads": d.dims(2 * rank, 0, 2)},
        {"auto_pad": d.pick("VALID", "SAME_UPPER", "SAME_LOWER")},
    )
    return padding | d.some(strides=[d.dims(rank, 1, 3)], dilations=[d.dims(rank, 1, 2)])


@makes("Conv ConvInteger ConvTranspose")
def _(d):
    rank, group, (batch, ins, outs) = d.pick(1, 2, 2, 3), d.pick(1, 1, 2), d.dims(3, 1, 2)
    kernel = d.dims(rank, 1, 3)
    x = d.real(batch, ins * group, *d.dims(rank, 2, 6))
    attrs = {"group": group, **window(d, kernel), **d.some(kernel_shape=[kernel])}
    bias = d.maybe(d.real(outs * group))
    if d.op == "ConvTranspose":
        attrs |= d.some(output_padding=[[d.randrange(s) for s in attrs.get("strides", [1] * rank)]])
        return [x, d.real(ins * group, outs, *kernel), bias], attrs
    weights = d.real(outs * group, ins, *kernel)
    if d.op == "Conv":
        return [x, weights, bias], attrs
    x, weights, *zeros = (
        d.whole(0, 256, *shape, dtype="uint8") for shape in (x.shape, weights.shape, (), ())
    )
    return [x, weights, *map(d.maybe, zeros)], attrs


@makes("DeformConv")
def _(d):
    group, shifts, kernel = d.pick(1, 2), d.pick(1, 2), np.array(d.dims(2, 1, 2))
    x = d.real(1, 2, *d.dims(2, 3, 4))
    pads, strides, gaps = d.dims(4, 0, 1), d.dims(2, 2, 3), d.dims(2, 1, 2)
    counts = (np.add(x.shape[2:], pads[:2]) + pads[2:] - (kernel - 1) * gaps - 1) // strides + 1
    taps = shifts * prod(kernel)
    inputs = [x, d.real(2, 2 // group, *kernel), d.real(1, 2 * taps, *counts)]
    attrs = {"pads": pads, "strides": strides, "dilations": gaps}
    optional = [d.maybe(d.real(2)), d.maybe(d.real(1, taps, *counts))]
    return inputs + optional, {"group": group, "offset_group": shifts, **attrs}


@makes("AveragePool LpPool MaxPool")
def _(d):
    rank = d.pick(1, 2, 2, 3)
    kernel = d.dims(rank, 1, 3)
    shape = d.dims(2, 1, 2) + d.dims(rank, 2, 7)
    x = d.pick(d.real(*shape), d.tied(shape)) if d.op == "MaxPool" else d.real(*shape)
    flags = d.some(ceil_mode=[0, 1], count_include_pad=[0, 1], storage_order=[0, 1], p=[1, 2, 3])
    outputs = d.pick(1, 2) if d.op == "MaxPool" and d.version > 7 else 1
    return [x], {"kernel_shape": kernel, **window(d, kernel), **flags}, outputs


@makes("GlobalAveragePool GlobalLpPool GlobalMaxPool")
def _(d):
    return [d.real(*d.pick(d.shape(2), d.dims(4, 1, 3)))], d.some(p=[1, 2, 3])


@makes("MaxUnpool")
def _(d):
    x = d.real(*d.dims(d.pick(3, 4), 1, 3))
    indices = d.numpy.permutation(x.size * 2)[: x.size].reshape(x.shape)
    twos = [2] * (x.ndim - 2)
    return [x, indices], {"kernel_shape": twos, "strides": twos}


@makes("Col2Im")
def _(d):
    rank = d.pick(1, 2, 2, 3)
    image, block = np.array(d.dims(rank, 3, 6)), np.array(d.dims(rank, 1, 2))
    pads = d.dims(2 * rank, 0, d.pick(0, 2))
    strides, gaps = d.dims(rank, 1, 3), d.dims(rank, 1, d.pick(1, 2))
    counts = (image + pads[:rank] + pads[rank:] - (block - 1) * gaps - 1) // strides + 1
    columns = d.real(d.randint(1, 2), d.randint(1, 2) * prod(block), prod(counts))
    return [columns, image, block], {"pads": pads, "strides": strides, "dilations": gaps}


@makes("CausalConvWithState")
def _(d):
    batch, channels, length, reach = d.dims(4)
    state = d.real(batch, channels, reach - 1)
    inputs = [d.real(batch, channels, length), d.real(channels, 1, reach)]
    return [*inputs, d.maybe(d.real(channels)), d.maybe(state)], d.some(activation=["silu"]), 2


@makes("BatchNormalization InstanceNormalization GroupNormalization")
def _(d):
    channels = d.pick(2, 4, 6)
    x = d.real(d.randint(1, 3), channels, *d.dims(d.randint(0, 2), 2))
    inputs = [x, d.real(channels), d.real(channels)]
    if d.op == "BatchNormalization":
        inputs += [d.real(channels), abs(d.real(channels))]
    return inputs, {"num_groups": d.pick(1, 2), **d.some(epsilon=[0.1], momentum=[0.5])}


@makes("LayerNormalization RMSNormalization")
def _(d):
    x = d.real(*d.shape(1))
    axis = d.axis(x.ndim)
    scale, bias = (d.real(*d.pick(x.shape[axis:], x.shape[-1:], x.shape)) for _ in range(2))
    attrs = {"axis": axis, **d.some(epsilon=[0.1])}
    if d.op == "RMSNormalization":
        return [x, scale], attrs
    return [x, scale, d.maybe(bias)], attrs, d.randint(1, 3)


@makes("MeanVarianceNormalization LRN")
def _(d):
    x = d.real(*d.dims(4, 2)) + d.pick(0, 0, 100)
    attrs = d.some(axes=[[1], [2, 3], [0, -1]], alpha=[0.3], beta=[0.5], bias=[2.0])
    return [x], {"size": d.randint(1, 5), **attrs}


@makes("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def _(d):
    batch, classes, *rest = d.dims(d.randint(2, 4))
    attrs = d.some(reduction=["none", "sum", "mean"], ignore_index=[-1, 0, 1])
    labels = d.whole(-1 if attrs.get("ignore_index") == -1 else 0, classes, batch, *rest)
    inputs = [d.real(batch, classes, *rest), labels, d.maybe(abs(d.real(classes)))]
    return inputs, attrs, d.pick(1, 2) if d.op.startswith("Softmax") else 1


@makes("GRU LSTM RNN")
def _(d):
    length, batch, width, hidden = d.dims(4)
    attrs = d.some(direction=["reverse", "bidirectional"], linear_before_reset=[0, 1])
    ways = 2 if attrs.get("direction") == "bidirectional" else 1
    gates, functions = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[d.op]
    attrs |= d.pick(
        *[{}] * 6, {"clip": 0.3}, {"input_forget": 1}, {"activations": ["Relu"] * functions * ways}
    )
    rows = gates * hidden
    lengths = d.whole(d.pick(1, length), length + 1, batch, dtype="int32")
    optional = [d.real(ways, 2 * rows), lengths, d.real(ways, batch, hidden)]
    if d.op == "LSTM":
        optional += [d.real(ways, batch, hidden), d.real(ways, 3 * hidden)]
    inputs = [d.real(length, batch, width), d.real(ways, rows, width), d.real(ways, rows, hidden)]
    outputs = d.randint(1, 3 if d.op == "LSTM" else 2)
    return [*inputs, *map(d.maybe, optional)], {"hidden_size": hidden, **attrs}, outputs


@makes("Attention")
def _(d):
    batch, shared, queries, keys, width, value_width = d.dims(6, 1, 3)
    heads, past = shared * d.pick(1, 2), d.pick(0, 2)
    shapes = [(heads, queries, width), (shared, keys, width), (shared, keys, value_width)]
    attrs = d.some(is_causal=[0, 1], scale=[0.3], softcap=[0.0, 1.5])
    attrs |= d.some(qk_matmul_output_mode=range(4), left_window_size=[0, 1], right_window_size=[1])
    if d.pick(True, False):
        attrs |= {"q_num_heads": heads, "kv_num_heads": shared}
        shapes = [(length, count * size) for count, length, size in shapes]
    leading = d.pick((), (d.pick(1, heads),), (d.pick(1, batch), d.pick(1, heads)))
    bias = d.real(*leading, d.pick(queries, queries, 1), keys + past)
    masks = [np.where(bias > -1, bias, low) for low in (-np.inf, np.finfo(d.dtype).min)]
    inputs = [*(d.real(batch, *shape) for shape in shapes), d.pick(None, bias, bias > -1, *masks)]
    if past:
        inputs += [d.real(batch, shared, past, size) for size in (width, value_width)]
    elif d.version > 23:
        inputs += [None, None, d.maybe(d.whole(0, keys + 1, batch))]
    return inputs, attrs, d.pick(3, 4) if past else 1


@makes("RotaryEmbedding")
def _(d):
    batch, heads, length, half = d.dims(4)
    turned = d.randint(1, half)
    x = d.pick(d.real(batch, heads, length, 2 * half), d.real(batch, length, heads * 2 * half))
    positions = d.maybe(d.whole(0, 6, batch, length))
    cache = (batch, length, turned) if positions is None else (6, turned)
    attrs = {"num_heads": heads, "rotary_embedding_dim": 2 * turned, **d.some(interleaved=[0, 1])}
    return [x, d.real(*cache), d.real(*cache), positions], attrs


@makes("Resize Upsample")
def _(d):
    shape = d.dims(2, 1, 2) + d.dims(2, 1, d.pick(9, 40))
    x = d.pick(d.real(*shape), d.real(*shape), d.tied(shape))
    factors = [d.pick(1, 2, 3, 1.5, 0.5, 0.6, 1 / 3, 1.1, 7 / 3) for _ in range(2)]
    attrs = d.some(mode=["nearest", "linear", "cubic"])
    if d.version < 11:
        scales = [1.0, 1.0, *(max(float(factor), 1.0) for factor in factors)]
        return [x, np.float32(scales)][: 1 + (d.version > 8)], {"scales": scales, **attrs}
    modes = "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric"
    attrs |= d.some(
        coordinate_transformation_mode=[*modes.split(), "tf_crop_and_resize"],
        nearest_mode=["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"],
        cubic_coeff_a=[-0.5],
        exclude_outside=[0, 0, 1],
        extrapolation_value=[3.0],
        antialias=[0, 1],
    )
    whole = 2
    if d.version >= 18 and d.pick(True, False):
        whole, attrs["axes"] = 0, d.pick([2, 3], [3, 2], [-2, -1])
    starts, ends = d.choices([0, 0.25, -0.2, 0.3], k=2), d.choices([1, 0.75, 1.3], k=2)
    roi = np.float32([0] * whole + starts + [1] * whole + ends)
    if d.pick(True, False):
        return [x, roi, np.float32([1] * whole + factors)], attrs
    if not whole:
        attrs |= d.some(keep_aspect_ratio_policy=["not_larger", "not_smaller"])
    omitted = np.float32([]) if d.version < 13 else None
    return [x, roi, omitted, int64(shape[:whole] + d.dims(2, 1, d.pick(12, 60)))], attrs


@makes("GridSample")
def _(d):
    rank, batch = d.pick(2, 2, 3) if d.version >= 20 else 2, d.randint(1, 2)
    grid = d.real(batch, *d.dims(rank, 1, 2), rank, scale=d.pick(0.5, 2))
    modes = ["linear", "cubic"] if d.version >= 20 else ["bilinear", "bicubic"]
    attrs = d.some(
        mode=["nearest", *modes], padding_mode=["border", "reflection"], align_corners=[0, 1]
    )
    return [d.real(batch, 2, *d.dims(rank)), d.pick(grid, np.round(grid * 4) / 4)], attrs


@makes("AffineGrid")
def _(d):
    rank, batch = d.pick(2, 3), d.randint(1, 2)
    size = int64([batch, 2, *d.dims(rank, 1, 6)])
    return [d.real(batch, rank, rank + 1), size], d.some(align_corners=[0, 1])


@makes("RoiAlign")
def _(d):
    corners = d.whole(-2, 12, 2, 2) / d.pick(2, 1.7)
    boxes = np.hstack([corners, corners + d.whole(0, 9, 2, 2) / 2]).astype(d.dtype)
    attrs = d.some(
        mode=["avg", "avg", "max"],
        coordinate_transformation_mode=["half_pixel", "output_half_pixel"],
        output_height=[2, 3],
        output_width=[2],
        sampling_ratio=[0, 1, 2],
        spatial_scale=[0.5],
    )
    return [d.real(2, 2, 5, 6), boxes, d.whole(0, 2, 2)], attrs


@makes("NonMaxSuppression")
def _(d):
    batch, classes, count = d.dims(2, 1, 2) + d.dims(1, 1, 8)
    boxes = d.whole(0, 5, batch, count, 4, dtype="float32")
    scores = d.whole(0, 5, batch, classes, count, dtype="float32") / 4
    limits = [d.maybe(np.float32([d.pick(0, 0.25, 0.5)])) for _ in range(2)]
    return [boxes, scores, d.whole(0, 6, 1), *limits], d.some(center_point_box=[0, 1])
