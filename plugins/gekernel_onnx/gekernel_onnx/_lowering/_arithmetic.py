"""Elementwise ops, casts and reductions."""

from functools import reduce
from math import prod

import ml_dtypes
import numpy as np

from gekernel_core import NotChanged, guards
from gekernel_core.folding import Evaluator, Node, NotConstant, Value
from gekernel_onnx._dtypes import DType
from gekernel_onnx._lowering._common import (
    Lowering,
    constant_operands,
    dtype_of,
    is_known,
    scalar,
    unchanged,
)
from gekernel_onnx._meaning import flag, reduced_axes

_SAME_NAME = (
    "Abs Ceil Cos Equal Erf Exp Floor Greater Less Log MatMul Neg Pow Reciprocal Relu Round "
    "Sigmoid Sign Sin Sqrt Sub Tanh BitwiseAnd BitwiseOr BitwiseXor"
)
_RENAMED = {
    "BitwiseNot": "Invert",
    "GreaterOrEqual": "GreaterEqual",
    "IsNaN": "IsNan",
    "LessOrEqual": "LessEqual",
    "Not": "LogicalNot",
    "Xor": "LogicalXor",
}
_COMMUTATIVE = {"Add": "Add", "And": "LogicalAnd", "Mul": "Mul", "Or": "LogicalOr"}
_VARIADIC = {"Max": "Maximum", "Min": "Minimum", "Sum": "Add"}
_FLOAT32 = np.dtype(np.float32)


def _direct(op_type: str) -> Lowering:
    return lambda node, ge: ge.run(op_type, *node.operands)


def _commutative(node: Node, ge: Evaluator) -> Value:
    # Only input 0 can be bypassed, so a constant goes second.
    first, second = node.operands
    if first.constant is not None and second.constant is None:
        first, second = second, first
    return ge.run(_COMMUTATIVE[node.type], first, second)


def _variadic(node: Node, ge: Evaluator) -> Value:
    op_type, values = _VARIADIC[node.type], node.operands
    if len(values) == 1:
        return unchanged(values[0], ge, op_type)
    return reduce(lambda a, b: ge.run(op_type, a, b), values)


def _mean(node: Node, ge: Evaluator) -> Value:
    values = constant_operands(node)
    total = reduce(lambda a, b: ge.run("Add", a, b), values)
    return ge.run("RealDiv", total, np.array(len(values), dtype_of(total)))


def _div(node: Node, ge: Evaluator) -> Value:
    is_float = guards.kind(dtype_of(node.input(0))) == "float"
    return ge.run("RealDiv" if is_float else "TruncateDiv", *node.operands)


def _mod(node: Node, ge: Evaluator) -> Value:
    return ge.run("TruncateMod" if flag(node, "fmod") else "FloorMod", *node.operands)


def _bit_shift(node: Node, ge: Evaluator) -> Value:
    op_type = {"LEFT": "LeftShift", "RIGHT": "RightShift"}.get(node.attrs["direction"])
    if op_type is None:
        raise NotChanged("the direction must be LEFT or RIGHT")
    return ge.run(op_type, *node.operands)


def _is_inf(node: Node, ge: Evaluator) -> Value:
    (x,) = constant_operands(node)
    found = ge.run("IsInf", x)
    for name, comparison in (("detect_negative", "Greater"), ("detect_positive", "Less")):
        if not flag(node, name, True):
            found = ge.run("LogicalAnd", found, ge.run(comparison, x, np.zeros((), dtype_of(x))))
    return found


def _clip(node: Node, ge: Evaluator) -> Value:
    x, dtype = constant_operands(node)[0], dtype_of(node.input(0))
    # A bound that is left out is the largest finite number, so it still clips an infinity.
    limits = ml_dtypes.finfo(dtype) if guards.kind(dtype) == "float" else ml_dtypes.iinfo(dtype)
    if (node.version or 0) < 11 and dtype.itemsize > 4:
        limits = ml_dtypes.finfo(_FLOAT32)
    for position, name, op_type in ((1, "min", "Maximum"), (2, "max", "Minimum")):
        given = node.optional(position)
        with np.errstate(over="ignore"):
            default = np.array(node.attrs.get(name, getattr(limits, name))).astype(dtype)
        bound = Value.of(default) if given is None else scalar(given, ge)
        if bound.array != bound.array:
            raise NotChanged("runtimes disagree on a bound that is NaN")
        x = ge.run(op_type, x, bound)
    return x


def _cast(node: Node, ge: Evaluator) -> Value:
    x, target = node.input(0), dtype_of(node.results[0])
    if target == dtype_of(x):
        return unchanged(x, ge, "Cast")
    if not is_known(x):
        raise NotConstant
    name = target.name
    if name == "float8_e8m0fnu":
        raise NotChanged("the rounding modes of float8e8m0 are not implemented")
    saturate = name.startswith("float8") and flag(node, "saturate", True)
    return ge.run("Cast", x, dst_type=target, saturate=saturate)


def _reduction(node: Node, ge: Evaluator) -> Value:
    x, axes = node.input(0), reduced_axes(node)
    if not axes and flag(node, "noop_with_empty_axes"):
        return unchanged(x, ge, node.type)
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


def _cumulative(node: Node, ge: Evaluator) -> Value:
    x, axis = constant_operands(node)
    flags = {name: flag(node, name) for name in ("exclusive", "reverse")}
    return ge.run(node.type.capitalize(), x, scalar(axis, ge), **flags)


def _softmax(node: Node, ge: Evaluator) -> Value:
    (x,) = constant_operands(node)
    dtype, rank = dtype_of(x), len(x.static_shape)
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
    ties = ge.run("Sub", total(ones), np.ones((), dtype_of(ones)))
    others = ge.run("Add", total(ge.run("Sub", powers, ones)), ties)
    return _converted(ge.run("Sub", shifted, ge.run("Log1p", others)), dtype, ge)


def _converted(x: Value, dtype: DType, ge: Evaluator) -> Value:
    return x if dtype_of(x) == dtype else ge.run("Cast", x, dst_type=dtype)


TABLE: dict[str, Lowering] = {
    **{name: _direct(name) for name in _SAME_NAME.split()},
    **{name: _direct(op_type) for name, op_type in _RENAMED.items()},
    **dict.fromkeys(_COMMUTATIVE, _commutative),
    **dict.fromkeys(_VARIADIC, _variadic),
    **{f"Reduce{name}": _reduction for name in ("Max", "Mean", "Min", "Prod", "Sum")},
    "BitShift": _bit_shift,
    "Cast": _cast,
    "CastLike": _cast,
    "Clip": _clip,
    "CumProd": _cumulative,
    "CumSum": _cumulative,
    "Div": _div,
    "IsInf": _is_inf,
    "LogSoftmax": _softmax,
    "Mean": _mean,
    "Mod": _mod,
    "Softmax": _softmax,
}
