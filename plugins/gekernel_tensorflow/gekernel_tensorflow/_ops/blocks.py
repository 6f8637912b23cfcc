"""Ops that move blocks of an image to or from its batch or its channels."""

from math import prod

from gekernel_core import NotChanged
from gekernel_core.folding import Node, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_tensorflow._ops.common import Family, from_input
from gekernel_tensorflow._ops.layers import channels_first

ops = Family()


@ops.declare("SpaceToBatchND", "T Tblock_shape Tpaddings")
@ops.declare("BatchToSpaceND", "T Tblock_shape Tcrops")
def _batched(node: Node) -> Shape:
    """The two halves of a dilated convolution."""
    shape, blocks = node.input(0).known_shape, node.input(1).ints
    margins, count = from_input(node, 2), len(blocks)
    if min(blocks, default=1) < 1 or len(shape) <= count or len(margins) != 2 * count:
        raise NotChanged("the blocks do not fit the input")
    rows = zip(shape[1:], blocks, margins[::2], margins[1::2], strict=False)
    if node.type == "SpaceToBatchND":
        dims = [shape[0] * prod(blocks), *((dim + a + b) // block for dim, block, a, b in rows)]
    else:
        dims = [shape[0] // prod(blocks), *(dim * block - a - b for dim, block, a, b in rows)]
    return shapes.sizes((*dims, *shape[1 + count :]))


@ops.declare("DepthToSpace SpaceToDepth", "T", attrs="block_size data_format")
def _regrouped(node: Node) -> Shape:
    rule = shapes.depth_to_space if node.type == "DepthToSpace" else shapes.space_to_depth
    shape, block = node.input(0).known_shape, node.get_int("block_size", 0)
    if channels_first(node):
        return rule(shape, block)
    return shapes.transposed(rule(shapes.transposed(shape, (0, 3, 1, 2)), block), (0, 2, 3, 1))
