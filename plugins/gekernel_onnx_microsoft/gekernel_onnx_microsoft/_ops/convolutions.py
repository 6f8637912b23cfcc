"""Convolutions and poolings: fused, quantized, and with their channels last."""

from gekernel_core import NotChanged
from gekernel_core.folding import Node, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_onnx_microsoft._ops.common import (
    at_least,
    contrib_ops,
    flag,
    input_dtype,
    integers,
    ranked,
)

ops = contrib_ops()

_PADDINGS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def _has_channels_last(node: Node) -> bool:
    return node.type.startswith("Nhwc") or flag(node, "channels_last")


def _image(node: Node) -> Shape:
    """The shape of input 0, with its channels first."""
    x = at_least(node, 0, 3)
    return (x[0], x[-1], *x[1:-1]) if _has_channels_last(node) else x


def _laid_out(node: Node, shape: Shape) -> Shape:
    """The inverse of `_image`."""
    return (shape[0], *shape[2:], shape[1]) if _has_channels_last(node) else shape


def _windowed(node: Node, spatial: Shape, kernel: Shape) -> Shape:
    lists = {name: integers(node, name) for name in ("pads", "strides", "dilations")}
    padding = node.attrs.get("auto_pad") or "NOTSET"
    if padding not in _PADDINGS:
        raise NotChanged(f"auto_pad must be one of {', '.join(_PADDINGS)}")
    attrs = {name: values for name, values in lists.items() if values}
    return shapes.windowed(
        spatial, kernel, attrs | {"auto_pad": padding, "ceil_mode": flag(node, "ceil_mode")}
    )


@ops.shape("FusedConv", "NhwcConv", "NhwcFusedConv", pure=True)
@ops.shape("QLinearConv", dtype=input_dtype(7), pure=True)
def convolved(node: Node) -> Shape:
    batch, _, *spatial = x = _image(node)
    weights = ranked(node, 3 if node.type == "QLinearConv" else 1, len(x))
    # NhwcConv's kernel reads its weights with their channels last, and its loader does not.
    implied = shapes.unknown(len(spatial)) if node.type == "NhwcConv" else weights[2:]
    kernel = tuple(integers(node, "kernel_shape")) or implied
    return _laid_out(node, (batch, weights[0], *_windowed(node, tuple(spatial), kernel)))


@ops.shape("MaxpoolWithMask", "NhwcMaxPool", "QLinearAveragePool", pure=True)
def pooled(node: Node) -> Shape:
    x, kernel = _image(node), tuple(integers(node, "kernel_shape"))
    return _laid_out(node, (*x[:2], *_windowed(node, x[2:], kernel)))


@ops.shape("QLinearGlobalAveragePool", pure=True)
def pooled_globally(node: Node) -> Shape:
    x = _image(node)
    return _laid_out(node, shapes.reduced(x, range(2, len(x)), keep_dims=True))
