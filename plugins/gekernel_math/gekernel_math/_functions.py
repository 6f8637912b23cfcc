"""The elementwise functions that are more than one numpy call."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from gekernel_core import NotChanged
from gekernel_math._common import Array, extremes, require_unwrapped

_ERF_NODES_PER_UNIT = 64
_ERF_IS_ONE = 6
_ERF_DEGREE = 8


def in_float64(function: Callable[[Array], Any]) -> Callable[[Array], Any]:
    """numpy's float32 routines differ from CPU to CPU. Rounding a float64 result hides that."""
    return lambda x: function(x.astype(np.float64, copy=False))


def floor_div(a: Array, b: Array) -> Any:
    if a.dtype.kind not in "iu":
        # As TensorFlow, which rounds the quotient first: 1 // 0.1 is 10, where numpy has 9.
        return np.floor(a / b)
    least, greatest = extremes(b)
    if least <= 0:
        _divisor(b)
        # The one quotient that can overflow.
        if least <= -1 <= greatest and ((a == np.iinfo(a.dtype).min) & (b == -1)).any():
            raise NotChanged(f"the result overflows {a.dtype}")
    return a // b


def truncate_div(a: Array, b: Array) -> Any:
    return floor_div(a - np.fmod(a, b), b)


def floor_mod(a: Array, b: Array) -> Any:
    return np.remainder(a, _divisor(b))


def truncate_mod(a: Array, b: Array) -> Any:
    return np.fmod(a, _divisor(b))


def _divisor(b: Array) -> Array:
    if b.dtype.kind != "f" and np.count_nonzero(b) < b.size:
        raise NotChanged("integer division by zero")
    return b


def power(base: Array, exponent: Array) -> Any:
    if base.dtype.kind != "f":
        return _integer_power(base, exponent)
    if exponent.dtype.kind in "iu" and max(map(abs, extremes(exponent))) > 2**53:
        raise NotChanged("an integer exponent above 2**53 would lose its parity as a float")
    # numpy takes a lone 0.5 for a square root, which differs from pow at -0.0 and -inf.
    if exponent.flat[0] == 0.5:
        base = np.where((exponent == 0.5) & ((base == 0) | np.isinf(base)), abs(base), base)
    return np.power(base.astype(np.float64), exponent.astype(np.float64))


def _integer_power(base: Array, exponent: Array) -> Array:
    real = exponent.astype(np.float64)
    if exponent.dtype.kind not in "iu":
        if np.count_nonzero((real != np.floor(real)) | (abs(real) >= 2.0**63)):
            raise NotChanged("an integer base needs a whole exponent")
        exponent = real.astype(np.int64)
    if extremes(exponent)[0] < 0 and np.count_nonzero((exponent < 0) & (abs(base) != 1)):
        raise NotChanged("a negative power of this base is not an integer")
    # Modulo 2**64 a negative base is as good as any, and a negative exponent keeps its parity.
    result: Array = np.power(base, exponent, dtype=np.uint64, casting="unsafe").astype(base.dtype)
    require_unwrapped(result, np.power(base, real))
    return result


def shift(direction: np.ufunc) -> Callable[[Array, Array], Any]:
    def shifted(x: Array, count: Array) -> Any:
        low, high = extremes(count)
        if low < 0 or high >= 8 * x.itemsize:
            raise NotChanged(f"{x.dtype} cannot shift by {low if low < 0 else high} bits")
        return direction(x, count)

    return shifted


def equal(a: Array, b: Array) -> Any:
    if a.dtype.hasobject and len({isinstance(e, bytes) for x in (a, b) for e in x.flat}) > 1:
        raise NotChanged("cannot compare str with bytes")
    return np.equal(a, b)


def sigmoid(x: Array) -> Any:
    small = np.exp(-abs(x))  # Never overflows, so the far negative tail keeps its precision.
    return np.where(x < 0, small, 1) / (1 + small)


def erf(x: Array) -> Any:
    """A Taylor polynomial around the nearest of some evenly spaced nodes, in float64."""
    magnitude = np.minimum(abs(x), _ERF_IS_ONE, dtype=np.float64)
    node = np.rint(np.fmin(magnitude, _ERF_IS_ONE) * _ERF_NODES_PER_UNIT)  # fmin drops NaN.
    offset = magnitude - node / _ERF_NODES_PER_UNIT
    column = node.astype(np.intp)
    coefficients = _erf_coefficients()[: _ERF_DEGREE + 1 if x.itemsize == 8 else 6]
    total = coefficients[-1].take(column)
    for coefficient in coefficients[-2::-1]:
        total *= offset
        total += coefficient.take(column)
    return np.copysign(total, x)


@cache
def _erf_coefficients() -> Array:
    """Row n holds erf's nth derivative at each node, divided by n!."""
    nodes = np.arange(_ERF_IS_ONE * _ERF_NODES_PER_UNIT + 1) / _ERF_NODES_PER_UNIT
    rows = [np.array(list(map(math.erf, nodes))), 2 / math.sqrt(math.pi) * np.exp(-(nodes**2))]
    for n in range(2, _ERF_DEGREE + 1):  # From erf'' = -2x erf'.
        rows.append(-2 * (nodes * (n - 1) * rows[-1] + (n - 2) * rows[-2]) / (n * (n - 1)))
    return np.array(rows)
