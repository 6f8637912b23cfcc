"""Ops that gather, join, reduce or sample."""

from gekernel_core import Dim, NotChanged, guards
from gekernel_core.folding import Node, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_onnx_microsoft._ops.common import (
    at_least,
    contrib_ops,
    flag,
    input_dtype,
    integer,
    integers,
    named_dtype,
    positive,
    ranked,
)

ops = contrib_ops()


@ops.shape("GatherBlockQuantized", dtype=input_dtype(2), pure=True)
def _gathered_blocks(node: Node) -> Shape:
    data, dtype = at_least(node, 0, 1), node.input(0).dtype
    axis = guards.axis(integer(node, "gather_axis", 0), len(data))
    if dtype is None:
        data = (*data[:-1], Dim.size())
    elif dtype == "uint8":
        # The bytes of the last axis each hold several elements.
        if (bits := integer(node, "bits", 4)) not in (2, 4, 8):
            raise NotChanged("the attribute 'bits' must be 2, 4 or 8")
        if guards.axis(integer(node, "quantize_axis", 1), len(data)) != len(data) - 1:
            raise NotChanged("uint8 data must be quantized along its last axis")
        data = (*data[:-1], data[-1] * (8 // bits))
    return shapes.gather(data, node.input(1).known_shape, axis)


@ops.shape("GatherPacked", dtype=named_dtype("output_dtype", 16), pure=True)
def _gathered_rows(node: Node) -> Shape:
    return (*node.input(1).known_shape, positive(node, "K"))


@ops.shape("GatherND", pure=True)
def _gathered_slices(node: Node) -> Shape:
    data, (*rows, depth) = node.input(0).known_shape, at_least(node, 1, 1)
    if not isinstance(depth, int) or depth > len(data):
        raise NotChanged("the indices' last dim must be known, and at most the rank of the data")
    return (*rows, *data[depth:])


@ops.shape("ExpandDims", pure=True)
def _expanded(node: Node) -> Shape:
    if len(axes := node.input(1).ints) != 1:
        raise NotChanged("it needs one axis")
    return shapes.unsqueezed(node.input(0).known_shape, axes)


@ops.shape("QLinearConcat", dtype=input_dtype(1), pure=True)
def _joined(node: Node) -> Shape:
    """After the output's scale and zero point, each part comes with its own two."""
    parts = [node.input(position).known_shape for position in range(2, len(node.inputs), 3)]
    return shapes.lenient_concat(parts, integer(node, "axis"))


@ops.shape("QLinearReduceMean", pure=True)
def _reduced(node: Node) -> Shape:
    if not (axes := integers(node, "axes")):
        raise NotChanged("it needs axes")
    return shapes.reduced(node.input(0).known_shape, axes, flag(node, "keepdims", True))


@ops.shape("UnfoldTensor", pure=True)
def _unfolded(node: Node) -> Shape:
    x, size = node.input(0).known_shape, positive(node, "size")
    axis = guards.axis(integer(node, "dim", -1), len(x))
    count = shapes.Window(size, positive(node, "step", 1)).positions(x[axis])
    return shapes.sizes((*shapes.replaced(x, axis, count), size))


@ops.shape("GridSample", pure=True)
def _sampled(node: Node) -> Shape:
    return (*ranked(node, 0, 4)[:2], *ranked(node, 1, 4)[1:3])
