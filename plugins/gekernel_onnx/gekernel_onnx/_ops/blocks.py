"""The shapes of the ops that trade an image's channels for its height and width."""

from gekernel_core.folding import Node, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._ops.common import standard_ops

ops = standard_ops()


@ops.shape("DepthToSpace", "SpaceToDepth")
def _rearranged(node: Node) -> Shape:
    rule = shapes.depth_to_space if node.type == "DepthToSpace" else shapes.space_to_depth
    return rule(node.input(0).known_shape, node.attrs["blocksize"])
