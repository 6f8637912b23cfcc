"""Arithmetic, comparisons, logic and activations: each output element has one of each input."""

from functools import reduce

import ml_dtypes
import numpy as np

from gekernel_core import NotChanged, guards
from gekernel_core.folding import Builder, Evaluator, Node, Value, shapes
from gekernel_onnx._ops.common import (
    broadcast,
    constant_operands,
    declining,
    flag,
    has_large_integers,
    has_nan,
    is_known,
    same_shape,
    scalar,
    shared_dtype,
    standard_ops,
)
from gekernel_onnx._schema._dtypes import BOOL, Array, DType

ops = standard_ops()

_UNARY = "Abs Ceil Cos Erf Exp Floor Log Neg Not Reciprocal Relu Sigmoid Sin Sqrt Tanh"
_ARITHMETIC = "Add Sub Mul Div Mod Max Min Sum Mean BitShift BitwiseAnd BitwiseOr BitwiseXor"
_COMPARISONS = "Equal Greater GreaterOrEqual Less LessOrEqual And Or Xor"

_SAME_NAME = (
    "Abs Ceil Cos Equal Erf Exp Floor Greater Less Log Neg Reciprocal Relu Round Sigmoid Sin Sqrt "
    "Sub Tanh BitwiseAnd BitwiseOr BitwiseXor"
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
_MOST_BYTES_TO_SCAN = 2**16

ops.shape(*_UNARY.split())(same_shape)
ops.shape(*_ARITHMETIC.split(), dtype=shared_dtype)(broadcast)
ops.shape(*_COMPARISONS.split(), dtype=lambda node: BOOL)(broadcast)
ops.shape("Pow", "PRelu")(broadcast)


@ops.lower(*_SAME_NAME.split(), *_RENAMED)
def _direct(node: Node, ge: Evaluator) -> Value:
    return ge.run(_RENAMED.get(node.type, node.type), *node.operands)


ops.lower("Sign")(declining(has_nan, "a NaN")(_direct))
ops.lower("Pow")(declining(has_large_integers, "integers above 2**53")(_direct))


@ops.lower(*_COMMUTATIVE)
def _commutative(node: Node, ge: Evaluator) -> Value:
    # Only input 0 can be bypassed, so a constant goes second.
    first, second = node.operands
    if first.constant is not None and second.constant is None:
        first, second = second, first
    return ge.run(_COMMUTATIVE[node.type], first, second)


@ops.lower(*_VARIADIC)
def _variadic(node: Node, ge: Evaluator) -> Value:
    op_type, values = _VARIADIC[node.type], node.operands
    if len(values) == 1:
        return ge.bypass(op_type, values[0])
    return reduce(lambda a, b: ge.run(op_type, a, b), values)


@ops.lower("Mean")
def _mean(node: Node, ge: Evaluator) -> Value:
    values = constant_operands(node)
    total = reduce(lambda a, b: ge.run("Add", a, b), values)
    return ge.run("RealDiv", total, np.array(len(values), total.known_dtype))


@ops.lower("Div")
def _div(node: Node, ge: Evaluator) -> Value:
    is_float = guards.kind(node.input(0).known_dtype) == "float"
    return ge.run("RealDiv" if is_float else "TruncateDiv", *node.operands)


@ops.lower("Mod")
def _mod(node: Node, ge: Evaluator) -> Value:
    return ge.run("TruncateMod" if flag(node, "fmod") else "FloorMod", *node.operands)


@ops.lower("BitShift")
def _bit_shift(node: Node, ge: Evaluator) -> Value:
    op_type = {"LEFT": "LeftShift", "RIGHT": "RightShift"}.get(node.attrs["direction"])
    if op_type is None:
        raise NotChanged("the direction must be LEFT or RIGHT")
    return ge.run(op_type, *node.operands)


@ops.lower("IsInf")
def _is_inf(node: Node, ge: Evaluator) -> Value:
    (x,) = constant_operands(node)
    found = ge.run("IsInf", x)
    for name, comparison in (("detect_negative", "Greater"), ("detect_positive", "Less")):
        if not flag(node, name, True):
            found = ge.run("LogicalAnd", found, ge.run(comparison, x, np.zeros((), x.known_dtype)))
    return found


def _unbounded_infinity(node: Node, result: Array) -> bool:
    """onnxruntime widens 16-bit floats first, and with them the default of an omitted bound."""
    if guards.kind(result.dtype) != "float" or result.itemsize > 2:
        return False
    is_open = len(node.operands) + len(node.attrs) < 3
    return is_open and any(np.isinf(value.array).any() for value in node.operands)


@ops.lower("Clip")
@declining(_unbounded_infinity, "an infinity where a bound is omitted")
def _clip(node: Node, ge: Evaluator) -> Value:
    x, dtype = constant_operands(node)[0], node.input(0).known_dtype
    # A bound that is left out is the largest finite number, so it still clips an infinity.
    limits = ml_dtypes.finfo(dtype) if guards.kind(dtype) == "float" else ml_dtypes.iinfo(dtype)
    if (node.version or 0) < 11 and dtype.itemsize > 4:
        limits = ml_dtypes.finfo(np.float32)
    for position, name, op_type in ((1, "min", "Maximum"), (2, "max", "Minimum")):
        given = node.optional(position)
        with np.errstate(over="ignore"):
            default = np.array(node.attrs.get(name, getattr(limits, name))).astype(dtype)
        bound = Value.of(default) if given is None else scalar(given, ge)
        if bound.array != bound.array:
            raise NotChanged("runtimes disagree on a bound that is NaN")
        x = ge.run(op_type, x, bound)
    return x


def _dtype_of_choices(node: Node) -> DType | None:
    return next((value.dtype for value in node.operands[1:] if value.dtype is not None), None)


ops.shape("Where", dtype=_dtype_of_choices)(broadcast)


@ops.lower("Where")
def _where(node: Node, ge: Evaluator) -> Value:
    condition, first, second = node.operands
    if condition.constant is not None and not (is_known(first) and is_known(second)):
        for branch, taken in ((first, condition.array.all()), (second, not condition.array.any())):
            if taken and branch.shape is not None and branch.shape == node.results[0].shape:
                return ge.bypass("SelectV2", branch)
    return ge.run("SelectV2", condition, first, second)


@ops.rewrite("Where")
def _swap_where_branches(node: Node, build: Builder) -> Value | None:
    """Replace `Where(Not(c), a, b)` by `Where(c, b, a)`."""
    condition, first, second = node.operands
    negation = build.match(condition, "Not") if condition.constant is None else None
    # onnxruntime keeps the sign of a zero from only one of the two.
    if negation is None or any(map(_may_hold_negative_zero, (first, second))):
        return None
    return build.node("Where", negation.input(0), second, first)


def ignores_layout(node: Node, inputs: list[Value]) -> bool:
    """Whether the op gives the same bits on these inputs, along whichever axes they broadcast.

    onnxruntime has other loops for an operand that is broadcast along the last axis.
    """
    if node.type not in ("Max", "Min", "Pow", "Where"):
        return True
    if (dtype := node.results[0].dtype) is not None and guards.kind(dtype) != "float":
        return True
    if node.type == "Where":
        # It loses the sign of a zero in the last choice, unless that spans the result.
        spanned = shapes.broadcast(inputs[0].known_shape, inputs[2].known_shape)
        return spanned == node.results[0].shape or not any(map(_may_hold_negative_zero, inputs[1:]))
    # Either of two zeros may be the smaller, and a scalar exponent rounds differently.
    return node.type != "Pow" and len(inputs) == 2 and any(map(has_no_zero, inputs))


def has_no_zero(value: Value) -> bool:
    """Nor a NaN."""
    return is_small(value) and bool((np.abs(value.array) > 0).all())


def _may_hold_negative_zero(value: Value) -> bool:
    if guards.kind(value.known_dtype) != "float":
        return False
    return not is_small(value) or bool((np.signbit(value.array) & (value.array == 0)).any())


def is_small(value: Value) -> bool:
    """Whether it is a constant that is cheap to scan."""
    return value.constant is not None and value.constant.nbytes <= _MOST_BYTES_TO_SCAN


@ops.rewrite("Where")
def _skip_decided_where(node: Node, build: Builder) -> Value | None:
    """Bypass a Where that is a choice of another Where on the same condition."""
    for side in (1, 2):
        inner = build.match(node.input(side), "Where")
        if inner is not None and inner.input(0) is node.input(0):
            inputs = node.operands
            inputs[side] = inner.input(side)
            if shapes.broadcast(*[x.known_shape for x in inputs]) == node.results[0].shape:
                return build.node("Where", *inputs)
    return None


@ops.rewrite("Not")
def _cancel_nots(node: Node, build: Builder) -> Value | None:
    """Remove two Nots in a row."""
    earlier = build.match(node.input(0), "Not")
    return earlier.input(0) if earlier else None


@ops.rewrite("Mul")
def _put_norm_weight_last(node: Node, build: Builder) -> Value | None:
    """Turn `w * (x / sqrt(v))` into `(x / sqrt(v)) * w`, the order that OpenCV expects."""
    weight, normalized = node.operands
    if weight.constant is None or normalized.constant is not None:
        return None
    build.producer(build.producer(normalized, "Div").input(1), "Sqrt")
    return build.node("Mul", normalized, weight)
