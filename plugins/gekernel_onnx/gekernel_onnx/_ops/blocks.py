"""The shapes of the ops that trade an image's channels for its height and width."""

from gekernel_core import NotChanged
from gekernel_core.folding import Node
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._ops.common import standard_ops

ops = standard_ops()


@ops.shape("DepthToSpace", "SpaceToDepth")
def _rearranged(node: Node) -> Shape:
    shape, block = node.input(0).known_shape, node.attrs["blocksize"]
    if len(shape) != 4 or block < 1:
        raise NotChanged("needs an input of rank 4, and a positive block size")
    batch, channels, height, width = shape
    if node.type == "DepthToSpace":
        return batch, channels // block**2, height * block, width * block
    return batch, channels * block**2, height // block, width // block
