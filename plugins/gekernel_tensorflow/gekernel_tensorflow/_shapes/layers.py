"""The shapes of arithmetic and of the layers of neural networks."""

from gekernel_core import Dim, NotChanged
from gekernel_core.folding import Node, NotConstant, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_tensorflow._attributes import flag, integers, text
from gekernel_tensorflow._shapes.arrays import one


def broadcast(node: Node) -> Shape:
    return shapes.broadcast(*(value.known_shape for value in node.operands))


def comparison(node: Node) -> Shape:
    operands = {value.known_shape for value in node.operands} - {()}
    if len(operands) > 1 and not flag(node, "incompatible_shape_error", True):
        raise NotChanged("shapes that do not broadcast give a scalar")
    return broadcast(node)


def reduction(node: Node) -> Shape:
    shape, keep = node.input(0).known_shape, flag(node, "keep_dims")
    try:
        return shapes.reduced(shape, node.input(1).ints, keep)
    except NotConstant:
        if not keep:
            raise
        return tuple(1 if dim == 1 else Dim.size() for dim in shape)


def arg_extreme(node: Node) -> Shape:
    return shapes.reduced(node.input(0).known_shape, [one(node.input(1))], keep_dims=False)


def transposed_operands(node: Node) -> tuple[bool, bool]:
    if node.type == "MatMul":
        return flag(node, "transpose_a"), flag(node, "transpose_b")
    return flag(node, "adj_x"), flag(node, "adj_y")


def matmul(node: Node) -> Shape:
    operands = []
    for position, transposed in enumerate(transposed_operands(node)):
        shape = node.input(position).known_shape
        if len(shape) < 2:
            raise NotChanged("an operand is not a matrix")
        operands.append((*shape[:-2], shape[-1], shape[-2]) if transposed else shape)
    return shapes.matmul(*operands)


def einsum(node: Node) -> Shape:
    """For an equation without an ellipsis, in which no dim broadcasts."""
    terms, _, result = text(node, "equation").partition("->")
    sizes: dict[str, int | Dim] = {}
    for position, term in enumerate(terms.split(",")):
        shape = node.input(position).known_shape
        if "." in term or len(term) != len(shape):
            raise NotChanged("the equation has an ellipsis or does not fit")
        sizes.update(zip(term, shape, strict=True))
    if not sizes.keys() >= set(result):
        raise NotChanged("the equation does not fit")
    return tuple(sizes[label] for label in result)


def batch_norm(node: Node) -> list[Shape | None]:
    return [node.input(0).shape, *[None] * (len(node.outputs) - 1)]


def resize(node: Node) -> Shape:
    shape, size = node.input(0).known_shape, shapes.sizes(node.input(1).dims)
    if (len(shape), len(size)) != (4, 2):
        raise NotChanged("needs a batch of images, a height and a width")
    return (shape[0], *size, shape[3])


def convolution(node: Node) -> Shape:
    kernel = node.input(1).known_shape
    if len(kernel) < 4:
        raise NotChanged("the filter has too few dims")
    depthwise = node.type == "DepthwiseConv2dNative"
    return _windowed(node, kernel[:-2], kernel[-1] * kernel[-2] if depthwise else kernel[-1])


def deconvolution(node: Node) -> Shape:
    shape = shapes.sizes(node.input(0).dims)
    if len(shape) != 4:
        raise NotChanged("only the height and the width are given")
    return shape


def pooling(node: Node) -> Shape:
    return _windowed(node, tuple(spatial(node, integers(node, "ksize"))), None)


def _channels_first(node: Node) -> bool:
    layout = text(node, "data_format", "NHWC")
    if layout not in ("NHWC", "NDHWC", "NCHW", "NCDHW"):
        raise NotChanged(f"the layout {layout} is not understood")
    return layout[1] == "C"


def spatial(node: Node, per_axis: list[int]) -> list[int]:
    """The entries of the spatial axes, if those of the batch and the channels do nothing."""
    entries = per_axis[2:] if _channels_first(node) else per_axis[1:-1]
    if min(per_axis, default=0) < 1 or sum(per_axis) != sum(entries) + 2:
        raise NotChanged("the window moves across the batch or the channels")
    return entries


def window_counts(node: Node, window: Shape) -> Shape:
    """How many places the window takes on each spatial axis. Less than 1 if it is too large."""
    shape, padding = node.input(0).known_shape, text(node, "padding")
    rank, first = len(shape), _channels_first(node)
    strides = spatial(node, integers(node, "strides"))
    dilations = spatial(node, integers(node, "dilations") or [1] * rank)
    pads = integers(node, "explicit_paddings") if padding == "EXPLICIT" else [0, 0] * rank
    counts = {len(window), len(strides), len(dilations), rank - 2, len(pads) / 2 - 2}
    if len(counts) != 1 or padding not in ("SAME", "VALID", "EXPLICIT"):
        raise NotChanged("the attrs do not fit the input")
    dims = []
    for axis, (size, stride, dilation) in enumerate(
        zip(window, strides, dilations, strict=True), 2 if first else 1
    ):
        reach = 1 if padding == "SAME" else (size - 1) * dilation + 1
        dims.append((shape[axis] + pads[2 * axis] + pads[2 * axis + 1] - reach) // stride + 1)
    return tuple(dims)


def _windowed(node: Node, window: Shape, channels: int | Dim | None) -> Shape:
    shape, dims = node.input(0).known_shape, window_counts(node, window)
    first = _channels_first(node)
    if channels is None:
        channels = shape[1] if first else shape[-1]
    return shapes.sizes((shape[0], channels, *dims) if first else (shape[0], *dims, channels))
