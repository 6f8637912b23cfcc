"""Reductions, running totals and Softmax."""

from functools import reduce
from math import prod

import numpy as np

from gekernel_core import guards
from gekernel_core.folding import Evaluator, Node, NotConstant, Value, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._ops.common import (
    constant_operands,
    declining,
    flag,
    has_large_integers,
    has_nan,
    operand,
    same_shape,
    scalar,
    size_in,
    standard_ops,
)
from gekernel_onnx._schema._dtypes import INT64, DType

ops = standard_ops()

_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
_FLOAT32 = np.dtype(np.float32)


def reduced_axes(node: Node) -> list[int]:
    """The axes that a reduction runs over."""
    axes = operand(node, 1, "axes")
    if axes or flag(node, "noop_with_empty_axes"):
        return axes or []
    return list(range(len(node.input(0).known_shape)))


@ops.shape(*(f"Reduce{name}" for name in _REDUCTIONS.split()))
def _reduced_shape(node: Node) -> Shape:
    shape, keep_dims = node.input(0).known_shape, flag(node, "keepdims", True)
    try:
        return shapes.reduced(shape, reduced_axes(node), keep_dims)
    except NotConstant:
        if not keep_dims:
            raise
        return shapes.unknown(len(shape))


def _reduction(node: Node, ge: Evaluator) -> Value:
    x, axes = node.input(0), reduced_axes(node)
    if not axes and flag(node, "noop_with_empty_axes"):
        return ge.bypass(node.type, x)
    if node.type == "ReduceProd" and x.elements is not None and x.elements.ndim == 1:
        return _product_of_dims(node, ge)
    if not axes and node.type in ("ReduceMean", "ReduceSum"):
        # Even the sum of a scalar starts from 0.0, and so loses the sign of a zero.
        return ge.run(node.type, ge.run("Reshape", x, [1]), [0], keep_dims=False)
    return ge.run(node.type, x, axes, keep_dims=flag(node, "keepdims", True))


def _product_of_dims(node: Node, ge: Evaluator) -> Value:
    x = node.input(0)
    ge.require("ReduceProd")
    factors = [ge.run("GatherV2", x, index, 0) for index in range(len(x.dims))]
    product = reduce(lambda a, b: ge.run("Mul", a, b), factors)
    return ge.run("Reshape", product, node.results[0].static_shape)


ops.lower("ReduceMax", "ReduceMin")(declining(has_nan, "a NaN")(_reduction))
ops.lower("ReduceMean", "ReduceProd", "ReduceSum")(
    declining(has_large_integers, "integers above 2**53")(_reduction)
)


@ops.lower("CumProd", "CumSum")
def _cumulative(node: Node, ge: Evaluator) -> Value:
    x, axis = constant_operands(node)
    flags = {name: flag(node, name) for name in ("exclusive", "reverse")}
    return ge.run(node.type.capitalize(), x, scalar(axis, ge), **flags)


ops.shape("Softmax")(same_shape)


@ops.lower("Softmax")
def _softmax(node: Node, ge: Evaluator) -> Value:
    (x,) = constant_operands(node)
    dtype, rank = x.known_dtype, len(x.static_shape)
    if prod(x.static_shape) == 0:
        return x
    # Before op set 13 it normalises over all dims from the axis on.
    is_old = (node.version or 0) < 13
    axis = guards.axis(node.attrs.get("axis", 1 if is_old else -1), rank)
    axes = list(range(axis, rank)) if is_old else [axis]
    working = _converted(x, _FLOAT32 if dtype.itemsize < 4 else dtype, ge)
    shifted = ge.run("Sub", working, ge.run("ReduceMax", working, axes, keep_dims=True))
    powers = ge.run("Exp", shifted)

    def total(terms: Value) -> Value:
        return ge.run("ReduceSum", terms, axes, keep_dims=True)

    if node.type == "Softmax":
        return _converted(ge.run("RealDiv", powers, total(powers)), dtype, ge)
    # The largest power is 1, and in one sum with it the smallest would be rounded away.
    ones = ge.run("Floor", powers)
    ties = ge.run("Sub", total(ones), np.ones((), ones.known_dtype))
    others = ge.run("Add", total(ge.run("Sub", powers, ones)), ties)
    return _converted(ge.run("Sub", shifted, ge.run("Log1p", others)), dtype, ge)


ops.lower("LogSoftmax")(declining(has_nan, "a NaN")(_softmax))


def _converted(x: Value, dtype: DType, ge: Evaluator) -> Value:
    return x if x.known_dtype == dtype else ge.run("Cast", x, dst_type=dtype)


@ops.shape("TopK", dtype=lambda node: [node.input(0).dtype, INT64])
def _top(node: Node) -> Shape:
    count = node.attrs["k"] if "k" in node.attrs else size_in(node.input(1))
    return shapes.sizes(
        shapes.replaced(node.input(0).known_shape, node.attrs.get("axis", -1), count)
    )
