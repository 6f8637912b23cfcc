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
from gekernel_onnx._inference import _images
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
    return _meaning.concatenated([value.known_shape for value in node.operands], node.attrs["axis"])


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
    _meaning.require_flat_range(node)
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


def _reduction(node: Node) -> Shape:
    shape, keep_dims = node.input(0).known_shape, _meaning.flag(node, "keepdims", True)
    try:
        return shapes.reduced(shape, _meaning.reduced_axes(node), keep_dims)
    except NotConstant:
        if not keep_dims:
            raise
        return tuple(Dim.size() for _ in shape)


def _split(node: Node) -> None:
    x = node.input(0)
    for value in node.results:
        value.dtype = x.dtype
    shape = x.known_shape
    axis = guards.axis(node.attrs.get("axis", 0), len(shape))
    try:
        sizes = _meaning.split_sizes(node, shape[axis])
    except NotConstant:
        sizes = tuple(Dim.size() for _ in node.outputs)
    for output, size in zip(node.outputs, sizes, strict=True):
        if output is not None:
            output.shape = (*shape[:axis], size, *shape[axis + 1 :])


def _rule(shape: _ShapeRule, dtype: _DtypeRule = _first_dtype) -> Callable[[Node], None]:
    def infer(node: Node) -> None:
        (output,) = node.results
        output.dtype = dtype(node)
        output.shape = shape(node)

    return infer


_UNARY = "Abs Ceil Cos Erf Exp Floor Log Neg Not Reciprocal Relu Sigmoid Sin Softmax Sqrt Tanh"
_ARITHMETIC = "Add Sub Mul Div Mod Max Min Sum Mean Where BitShift BitwiseAnd BitwiseOr BitwiseXor"
_COMPARISONS = "Equal Greater GreaterOrEqual Less LessOrEqual And Or Xor"
_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"

RULES: dict[str, Callable[[Node], None]] = {
    **dict.fromkeys(_UNARY.split(), _rule(_same)),
    **dict.fromkeys(_ARITHMETIC.split(), _rule(_broadcast, _shared_dtype)),
    **dict.fromkeys(_COMPARISONS.split(), _rule(_broadcast, lambda node: BOOL)),
    **dict.fromkeys(["AveragePool", "LpPool", "MaxPool"], _images.pool),
    **dict.fromkeys(["Conv", "ConvTranspose"], _rule(_images.convolved, _shared_dtype)),
    **dict.fromkeys(["Resize", "Upsample"], _rule(_images.resized)),
    **{f"Reduce{name}": _rule(_reduction) for name in _REDUCTIONS.split()},
    "Cast": _rule(_same, lambda node: to_numpy(node.attrs["to"])),
    "CastLike": _rule(_same, lambda node: node.input(1).dtype),
    "Concat": _rule(_concat, _shared_dtype),
    "ConstantOfShape": _rule(lambda node: _spelled(node, 0), _fill_dtype),
    "Expand": _rule(lambda node: shapes.broadcast(node.input(0).known_shape, _spelled(node, 1))),
    "Flatten": _rule(_flatten),
    "Gather": _rule(_gather),
    "Identity": _rule(_same),
    "MatMul": _rule(
        lambda node: shapes.matmul(*(value.known_shape for value in node.operands)), _shared_dtype
    ),
    "Pad": _rule(_pad),
    "Pow": _rule(_broadcast),
    "PRelu": _rule(_broadcast),
    "Range": _rule(_range, _shared_dtype),
    "Reshape": _rule(_meaning.reshaped),
    "Shape": _rule(_shape, lambda node: INT64),
    "Size": _rule(lambda node: (), lambda node: INT64),
    "Slice": _rule(_slice),
    "Split": _split,
    "Squeeze": _rule(
        lambda node: shapes.squeezed(node.input(0).known_shape, _meaning.squeezed_axes(node))
    ),
    "Tile": _rule(_tile),
    "Transpose": _rule(_transpose),
    "Unsqueeze": _rule(
        lambda node: shapes.unsqueezed(node.input(0).known_shape, operand(node, 1, "axes") or [])
    ),
}
