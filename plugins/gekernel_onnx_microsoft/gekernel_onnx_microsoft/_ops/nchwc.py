"""The ops on blocked channels that onnxruntime's highest level of optimization emits for a CPU."""

from gekernel_core import Dim, OpSet
from gekernel_core.folding import Node, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_onnx_microsoft._ops import convolutions
from gekernel_onnx_microsoft._ops.common import flag, integers, positive, ranked

ops = OpSet("com.microsoft.nchwc", versions=1)

ops.shape("Conv", pure=True)(convolutions.convolved)
ops.shape("AveragePool", "MaxPool", pure=True)(convolutions.pooled)
ops.shape("GlobalAveragePool", "GlobalMaxPool", pure=True)(convolutions.pooled_globally)


@ops.shape("ReorderInput", pure=True)
def _blocked(node: Node) -> Shape:
    """The channels are padded to a block size that depends on the CPU."""
    x = ranked(node, 0, 4)
    return (x[0], Dim.size(), *(x[1:3] if flag(node, "channels_last") else x[2:]))


@ops.shape("ReorderOutput", pure=True)
def _unblocked(node: Node) -> Shape:
    batch, _, *spatial = ranked(node, 0, 4)
    channels = positive(node, "channels")
    return (
        (batch, *spatial, channels) if flag(node, "channels_last") else (batch, channels, *spatial)
    )


@ops.shape("Upsample", pure=True)
def _upsampled(node: Node) -> Shape:
    return shapes.tiled(ranked(node, 0, 4), integers(node, "scales"))
