"""The elementwise ops. `Elementwise` explains the columns."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gekernel_core import Dim
from gekernel_math import _functions as f
from gekernel_math import _symbolic as dims
from gekernel_math._common import BOOL, FLOATS, INTEGERS, NUMBERS, TINY_FLOATS, TINY_INTEGERS
from gekernel_math._elementwise import Elementwise, row

_ORDERED = BOOL + NUMBERS + TINY_FLOATS + TINY_INTEGERS
_COMPARABLE = (*_ORDERED, "string")

_ZERO = dict.fromkeys(NUMBERS, 0.0)
_ONE = dict.fromkeys(NUMBERS, 1)
_INTEGER_ONE = dict.fromkeys(INTEGERS, 1)
_NEGATIVE_ZERO = dict.fromkeys(NUMBERS, -0.0)  # Adding 0.0 would turn -0.0 into 0.0.

_unary = partial(row, 1)
_binary = partial(row, 2)
_compare = partial(row, 2, predicate=True)
_classify = partial(row, 1, FLOATS + TINY_FLOATS, predicate=True)


def _transcendental(function: Callable[..., Any], **traits: Any) -> Elementwise:
    return row(1, FLOATS, f.in_float64(function), steps=12, **traits)


ELEMENTWISE = {
    "Add": _binary(NUMBERS, np.add, wraps=True, neutral=_NEGATIVE_ZERO, symbolic=operator.add),
    "Sub": _binary(NUMBERS, np.subtract, wraps=True, neutral=_ZERO, symbolic=operator.sub),
    "Mul": _binary(NUMBERS, np.multiply, wraps=True, neutral=_ONE, symbolic=operator.mul),
    "RealDiv": _binary(FLOATS, np.divide, neutral=_ONE, pole=lambda a, b: (a != 0) & (b == 0)),
    "TruncateDiv": _binary(INTEGERS, f.truncate_div, neutral=_ONE, symbolic=dims.truncate_div),
    "FloorDiv": _binary(
        NUMBERS, f.floor_div, widens=False, neutral=_INTEGER_ONE, symbolic=dims.floor_div
    ),
    "FloorMod": _binary(NUMBERS, f.floor_mod, symbolic=dims.floor_mod, is_remainder=True),
    "TruncateMod": _binary(NUMBERS, f.truncate_mod, symbolic=dims.truncate_mod, is_remainder=True),
    "Pow": _binary(
        NUMBERS,
        f.power,
        second=NUMBERS,
        neutral=_ONE,
        pole=lambda a, b: (a == 0) & (b < 0),
        steps=16,
    ),
    "Maximum": _binary(NUMBERS, np.maximum, symbolic=Dim.maximum),
    "Minimum": _binary(NUMBERS, np.minimum, symbolic=Dim.minimum),
    "SquaredDifference": _binary(NUMBERS, lambda a, b: np.square(a - b), wraps=True),
    "Equal": _compare(_COMPARABLE, f.equal, symbolic=Dim.equal),
    "NotEqual": _compare(
        _COMPARABLE, lambda a, b: ~f.equal(a, b), symbolic=lambda a, b: 1 - Dim.equal(a, b)
    ),
    "Greater": _compare(_ORDERED, np.greater, symbolic=lambda a, b: Dim.less(b, a)),
    "GreaterEqual": _compare(_ORDERED, np.greater_equal, symbolic=lambda a, b: 1 - Dim.less(a, b)),
    "Less": _compare(_ORDERED, np.less, symbolic=Dim.less),
    "LessEqual": _compare(_ORDERED, np.less_equal, symbolic=lambda a, b: 1 - Dim.less(b, a)),
    "LogicalAnd": _binary(BOOL, np.logical_and, neutral={"bool": True}, symbolic=operator.mul),
    "LogicalOr": _binary(BOOL, np.logical_or, neutral={"bool": False}, symbolic=dims.logical_or),
    "LogicalXor": _binary(BOOL, np.logical_xor, neutral={"bool": False}, symbolic=dims.logical_xor),
    "LogicalNot": _unary(BOOL, np.logical_not, symbolic=lambda a: 1 - a),
    "BitwiseAnd": _binary(INTEGERS, np.bitwise_and),
    "BitwiseOr": _binary(INTEGERS, np.bitwise_or),
    "BitwiseXor": _binary(INTEGERS, np.bitwise_xor),
    "Invert": _unary(INTEGERS, np.invert),
    "LeftShift": _binary(INTEGERS, f.shift(np.left_shift)),
    "RightShift": _binary(INTEGERS, f.shift(np.right_shift)),
    "Neg": _unary(NUMBERS, np.negative, wraps=True, symbolic=operator.neg),
    "Abs": _unary(NUMBERS, np.absolute, wraps=True, symbolic=dims.absolute),
    "Sign": _unary(NUMBERS, np.sign),
    "Square": _unary(NUMBERS, np.square, wraps=True),
    "Relu": _unary(NUMBERS, lambda x: np.maximum(x, x.dtype.type(0))),
    "Sqrt": _unary(FLOATS, np.sqrt),
    "Rsqrt": _unary(FLOATS, lambda x: np.reciprocal(np.sqrt(x))),
    "Reciprocal": _unary(FLOATS, np.reciprocal, pole=lambda x: x == 0),
    "Exp": _transcendental(np.exp),
    "Log": _transcendental(np.log, pole=lambda x: x == 0),
    "Log1p": _transcendental(np.log1p, pole=lambda x: x == -1),
    "Sin": _transcendental(np.sin),
    "Cos": _transcendental(np.cos),
    "Tanh": _transcendental(np.tanh),
    "Sigmoid": _transcendental(f.sigmoid),
    "Erf": _unary(FLOATS, f.erf, steps=12),
    "Floor": _unary(FLOATS, np.floor),
    "Ceil": _unary(FLOATS, np.ceil),
    "Round": _unary(FLOATS, np.rint),
    "IsNan": _classify(np.isnan),
    "IsInf": _classify(np.isinf),
    "IsFinite": _classify(np.isfinite),
}
