"""Rules for the ops that compute with dims, or take them from a partly known input."""

from collections.abc import Callable
from math import prod
from typing import TypeAlias

import numpy as np

from gekernel_core import Dim, NotChanged, guards
from gekernel_core.folding import Node, NotConstant, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_onnx import _meaning
from gekernel_onnx._dtypes import BOOL, INT64, DType, to_numpy
from gekernel_onnx._opsets import operand

_ShapeRule: TypeAlias = Callable[[Node], Shape | None]
_DtypeRule: TypeAlias = Callable[[Node], DType | None]

_MOST_DIMS = 64


def _first_dtype(node: Node) -> DType | None:
    return node.input(0).dtype


def _shared_dtype(node: Node) -> DType | None:
    values = node.operands[1:] if node.type == "Where" else node.operands
    return next((value.dtype for value in values if value.dtype is not None), None)


def _fill_dtype(node: Node) -> DType:
    dtype: DType = node.attrs["value"].array.dtype if node.attrs else np.dtype(np.float32)
    return dtype


def _same(node: Node) -> Shape | None:
    return node.input(0).shape


def _broadcast(node: Node) -> Shape:
    return shapes.broadcast(*[value.known_shape for value in node.operands])


def _shape(node: Node) -> Shape:
    shape = node.input(0).shape
    if shape is None:
        return (Dim.size(),)
    return (len(shape[node.attrs.get("start") : node.attrs.get("end")]),)


def _spelled(node: Node, position: int) -> Shape:
    dims = node.input(position).dims
    if len(dims) > _MOST_DIMS or len(node.input(position).known_shape) != 1:
        raise NotChanged
    return shapes.sizes(dims)


def _flatten(node: Node) -> Shape:
    shape, axis = node.input(0).shape, node.attrs.get("axis", 1)
    if shape is None:
        return Dim.size(), Dim.size()
    if abs(axis) > len(shape):
        raise NotChanged
    return prod(shape[:axis]), prod(shape[axis:])


def _concat(node: Node) -> Shape:
    return shapes.concat([value.known_shape for value in node.operands], node.attrs["axis"])


def _gather(node: Node) -> Shape:
    x, indices = (value.known_shape for value in node.operands)
    return shapes.gather(x, indices, node.attrs.get("axis", 0))


def _transpose(node: Node) -> Shape:
    shape = node.input(0).known_shape
    order = node.attrs.get("perm", range(len(shape))[::-1])
    if sorted(order) != list(range(len(shape))):
        raise NotChanged
    return tuple(shape[axis] for axis in order)


def _slice(node: Node) -> Shape:
    shape = node.input(0).known_shape
    try:
        slices = _meaning.slices(node)
    except NotChanged:
        return tuple(Dim.size() for _ in shape)
    return tuple(
        shapes.slice_length(dim, *slices[axis]) if axis in slices else dim
        for axis, dim in enumerate(shape)
    )


def _range(node: Node) -> Shape:
    try:
        if (dtype := _shared_dtype(node)) is not None and guards.kind(dtype) == "float":
            return (_meaning.float_range_length(node),)
        bounds = [dim for value in node.operands for dim in value.dims]
        if len(bounds) == 3 and isinstance(bounds[2], int):
            return (shapes.range_length(bounds[0], bounds[1], bounds[2]),)
    except NotChanged:
        pass
    return (Dim.size(),)


def _tile(node: Node) -> Shape:
    shape, repeats = node.input(0).known_shape, _spelled(node, 1)
    if len(shape) != len(repeats):
        raise NotChanged
    return tuple(dim * count for dim, count in zip(shape, repeats, strict=True))


def _pad(node: Node) -> Shape:
    shape = node.input(0).known_shape
    try:
        pads = _meaning.paddings(node)
    except NotConstant:
        return tuple(Dim.size() for _ in shape)
    return shapes.sizes(dim + sum(pad) for dim, pad in zip(shape, pads, strict=True))


def _windows(node: Node, channels: int | Dim, kernel: Shape) -> Shape:
    """The shape that a convolution or a pooling gives."""
    batch, _, *spatial = node.input(0).known_shape if kernel else (0, 0)
    count = len(kernel)
    strides = node.attrs.get("strides", [1] * count)
    dilations = node.attrs.get("dilations", [1] * count)
    pads = node.attrs.get("pads", [0] * 2 * count)
    if not len(spatial) == len(strides) == len(dilations) == len(pads) / 2 == count > 0:
        raise NotChanged
    auto_pad = node.attrs.get("auto_pad", "NOTSET")
    dims: list[int | Dim] = []
    for axis, (size, stride) in enumerate(zip(spatial, strides, strict=True)):
        room = size + pads[axis] + pads[count + axis] - dilations[axis] * (kernel[axis] - 1) - 1
        # Runtimes round differently where a window overhangs, so such a dim is left unknown.
        certain = stride > 0 and (stride == 1 or Dim.bounds(room)[0] >= 0)
        if certain and node.attrs.get("ceil_mode") and room % stride != 0:
            room += stride
            certain = (
                auto_pad == "NOTSET" and Dim.less(room // stride * stride, size + pads[axis]) == 1
            )
        elif certain and node.attrs.get("ceil_mode"):
            certain = pads[count + axis] == 0 or Dim.less(room, size + pads[axis]) == 1
        if auto_pad.startswith("SAME"):
            certain = stride > 0 and dilations[axis] == 1 and not node.attrs.get("ceil_mode")
            room = size - 1
        elif auto_pad == "VALID" and any(pads):
            certain = False
        dims.append(Dim.maximum(room // stride + 1, 0) if certain else Dim.size())
    return (batch, channels, *dims)


def _conv(node: Node) -> Shape:
    weights = node.input(1).known_shape
    if not len(weights) == len(node.input(0).known_shape) > 2:
        raise NotChanged
    return _windows(node, weights[0], weights[2:])


def _pool(node: Node) -> None:
    x = node.input(0)
    for value, dtype in zip(node.outputs, (x.dtype, INT64), strict=False):
        if value is not None:
            value.dtype = dtype
    if len(x.known_shape) > 2:
        shape = _windows(node, x.known_shape[1], tuple(node.attrs["kernel_shape"]))
        for value in node.results:
            value.shape = shape


def _rule(shape: _ShapeRule, dtype: _DtypeRule = _first_dtype) -> Callable[[Node], None]:
    def infer(node: Node) -> None:
        (output,) = node.results
        output.dtype = dtype(node)
        output.shape = shape(node)

    return infer


_UNARY = "Abs Ceil Cos Erf Exp Floor Log Neg Not Reciprocal Relu Sigmoid Sin Softmax Sqrt Tanh"
_ARITHMETIC = "Add Sub Mul Div Mod Max Min Sum Mean Where BitShift BitwiseAnd BitwiseOr BitwiseXor"
_COMPARISONS = "Equal Greater GreaterOrEqual Less LessOrEqual And Or Xor"

RULES: dict[str, Callable[[Node], None]] = {
    **dict.fromkeys(_UNARY.split(), _rule(_same)),
    **dict.fromkeys(_ARITHMETIC.split(), _rule(_broadcast, _shared_dtype)),
    **dict.fromkeys(_COMPARISONS.split(), _rule(_broadcast, lambda node: BOOL)),
    **dict.fromkeys(["AveragePool", "LpPool", "MaxPool"], _pool),
    "Cast": _rule(_same, lambda node: to_numpy(node.attrs["to"])),
    "CastLike": _rule(_same, lambda node: node.input(1).dtype),
    "Concat": _rule(_concat, _shared_dtype),
    "ConstantOfShape": _rule(lambda node: _spelled(node, 0), _fill_dtype),
    "Conv": _rule(_conv, _shared_dtype),
    "Expand": _rule(lambda node: shapes.broadcast(node.input(0).known_shape, _spelled(node, 1))),
    "Flatten": _rule(_flatten),
    "Gather": _rule(_gather),
    "Identity": _rule(_same),
    "MatMul": _rule(
        lambda node: shapes.matmul(*(value.known_shape for value in node.operands)), _shared_dtype
    ),
    "Pad": _rule(_pad),
    "Pow": _rule(_broadcast),
    "Range": _rule(_range, _shared_dtype),
    "Reshape": _rule(_meaning.reshaped),
    "Shape": _rule(_shape, lambda node: INT64),
    "Size": _rule(lambda node: (), lambda node: INT64),
    "Slice": _rule(_slice),
    "Squeeze": _rule(
        lambda node: shapes.squeezed(node.input(0).known_shape, _meaning.squeezed_axes(node))
    ),
    "Tile": _rule(_tile),
    "Transpose": _rule(_transpose),
    "Unsqueeze": _rule(
        lambda node: shapes.unsqueezed(node.input(0).known_shape, operand(node, 1, "axes") or [])
    ),
}
