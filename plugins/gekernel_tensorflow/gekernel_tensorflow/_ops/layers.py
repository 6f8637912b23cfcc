"""The layers of neural networks. They give shapes, and are not computed."""

from collections.abc import Iterable
from functools import partial
from math import prod

from gekernel_core import Dim, NotChanged, guards
from gekernel_core.folding import Builder, Node, Value, shapes
from gekernel_core.folding.shapes import Shape, Window
from gekernel_tensorflow._ops.common import Family, from_input, same

ops = Family()

_WINDOW = "strides padding explicit_paddings data_format"
_CONVOLUTION = f"{_WINDOW} dilations use_cudnn_on_gpu"
_NORM = "epsilon exponential_avg_factor data_format is_training"
_RESIZE = "align_corners half_pixel_centers"
# Before this version of GraphDef, Softmax took only matrices.
_FIRST_WITH_ANY_RANK = 27

ops.declare("Softmax LogSoftmax", "T", allocates=True)(same)
ops.declare("LRN", "T", "T=FLOAT", "depth_radius bias alpha beta", allocates=True)(same)


@ops.rewrite("Reshape")
def _softmax_without_reshapes(node: Node, build: Builder) -> Value | None:
    """Remove the Reshapes that Keras puts around a Softmax, which needs none."""
    softmax = build.match(node.input(0), "Softmax", "LogSoftmax")
    flatten = softmax and build.match(softmax.input(0), "Reshape")
    if not softmax or not flatten or (node.version or 0) < _FIRST_WITH_ANY_RANK:
        return None
    x, rows = flatten.input(0), softmax.input(0).known_shape
    if x.known_shape != node.results[0].known_shape or not rows or x.known_shape[-1:] != rows[-1:]:
        return None
    return build.node(softmax.type, x, T=x.dtype) if build.use_count(node.input(0)) == 1 else None


@ops.declare("FusedBatchNorm", "T T T T T", "T T T T T", _NORM)
@ops.declare("FusedBatchNormV2", "T U U U U", "T U U U U", _NORM)
@ops.declare("FusedBatchNormV3", "T U U U U", "T U U U U U", _NORM)
def _batch_norm(node: Node) -> list[Shape | None]:
    return [node.input(0).shape, *[None] * (len(node.outputs) - 1)]


@ops.declare("ResizeBilinear ResizeBicubic", "T =INT32", "=FLOAT", _RESIZE)
@ops.declare("ResizeArea", "T =INT32", "=FLOAT", "align_corners")
@ops.declare("ScaleAndTranslate", "T =INT32 =FLOAT =FLOAT", "=FLOAT", "kernel_type antialias")
@ops.declare("ResizeNearestNeighbor", "T =INT32", "T", _RESIZE)
def _resized(node: Node) -> Shape:
    shape, size = node.input(0).known_shape, from_input(node, 1)
    if (len(shape), len(size)) != (4, 2):
        raise NotChanged("needs a batch of images, a height and a width")
    return (shape[0], *size, shape[3])


@ops.declare("CropAndResize", "T =FLOAT =INT32 =INT32", "=FLOAT", "method extrapolation_value")
def _cropped(node: Node) -> Shape:
    images, boxes, size = node.input(0).known_shape, node.input(1).known_shape, from_input(node, 3)
    if (len(images), len(boxes), len(size)) != (4, 2, 2):
        raise NotChanged("needs a batch of images, boxes, a height and a width")
    return (boxes[0], *size, images[3])


@ops.declare("Conv2D Conv3D DepthwiseConv2dNative", "T T", attrs=_CONVOLUTION, allocates=True)
def _convolution(node: Node) -> Shape:
    kernel = node.input(1).known_shape
    if len(kernel) < 4:
        raise NotChanged("the filter has too few dims")
    depthwise = node.type == "DepthwiseConv2dNative"
    return _windowed(node, kernel[:-2], kernel[-1] * kernel[-2] if depthwise else kernel[-1])


@ops.declare("Conv2DBackpropInput", "=INT32 T T", attrs=_CONVOLUTION, allocates=True)
@ops.declare("Conv3DBackpropInputV2", "Tshape T T", attrs=_CONVOLUTION, allocates=True)
@ops.declare("DepthwiseConv2dNativeBackpropInput", "=INT32 T T", attrs=_CONVOLUTION, allocates=True)
def _transposed_convolution(node: Node) -> Shape:
    shape = from_input(node)
    if len(shape) < 4:
        raise NotChanged("only the height and the width are given")
    return shape


ops.declare("Conv2DBackpropFilter", "T =INT32 T", attrs=_CONVOLUTION, allocates=True)(
    partial(from_input, position=1)
)


@ops.declare("AvgPool AvgPool3D MaxPool3D", "T", attrs=f"{_WINDOW} ksize", allocates=True)
@ops.declare("MaxPool", "T", "T=FLOAT", f"{_WINDOW} ksize", allocates=True)
def _pooling(node: Node) -> Shape:
    return _windowed(node, spatial(node, "ksize"), channels(node))


@ops.declare("ExtractImagePatches", "T", attrs="ksizes strides rates padding", allocates=True)
def _patches(node: Node) -> Shape:
    kernel = spatial(node, "ksizes")
    return _windowed(node, kernel, channels(node) * prod(kernel))


def channels_first(node: Node) -> bool:
    layout = node.get_str("data_format", "NHWC")
    if layout not in ("NHWC", "NDHWC", "NCHW", "NCDHW"):
        raise NotChanged(f"the layout {layout} is not understood")
    return layout[1] == "C"


def channels(node: Node) -> int | Dim:
    shape = node.input(0).known_shape
    return shape[guards.axis(1 if channels_first(node) else -1, len(shape))]


def spatial(node: Node, attr: str, default: Iterable[int] = ()) -> tuple[int, ...]:
    """An attr's entries for the spatial axes, if those of the batch and the channels do nothing."""
    per_axis = tuple(node.get_ints(attr, ()) or default)
    entries = per_axis[2:] if channels_first(node) else per_axis[1:-1]
    if min(per_axis, default=0) < 1 or sum(per_axis) != sum(entries) + 2:
        raise NotChanged("the window moves across the batch or the channels")
    return entries


def windows(node: Node, kernel: Shape) -> list[tuple[Window, int | Dim]]:
    """The window of each spatial axis, with the size of the input there."""
    shape, padding = node.input(0).known_shape, node.get_str("padding", "")
    rank, first = len(shape), channels_first(node)
    strides = spatial(node, "strides")
    dilations = spatial(node, "rates" if "rates" in node.attrs else "dilations", [1] * rank)
    pads = node.get_ints("explicit_paddings", ()) if padding == "EXPLICIT" else [0, 0] * rank
    counts = {len(kernel), len(strides), len(dilations), rank - 2, len(pads) / 2 - 2}
    if len(counts) != 1 or padding not in ("SAME", "VALID", "EXPLICIT"):
        raise NotChanged("the attrs do not fit the input")
    rows = enumerate(zip(kernel, strides, dilations, strict=True), 2 if first else 1)
    return [(Window(*row, *pads[2 * axis : 2 * axis + 2]), shape[axis]) for axis, row in rows]


def _windowed(node: Node, kernel: Shape, depth: int | Dim) -> Shape:
    count = Window.positions_if_same if node.get_str("padding", "") == "SAME" else Window.positions
    dims = [count(*axis) for axis in windows(node, kernel)]
    dims.insert(0 if channels_first(node) else len(dims), depth)
    return shapes.sizes((node.input(0).known_shape[0], *dims))
