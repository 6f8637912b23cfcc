"""Conversions between dtypes. Each rounds once, and declines where no answer is agreed on."""

from functools import cache
from math import isfinite
from typing import Any, TypeAlias

import numpy as np

from gekernel_cast import _half
from gekernel_core import NotChanged, guards

Array: TypeAlias = np.ndarray[Any, Any]
DType: TypeAlias = np.dtype[Any]

_NUMPY_TYPES = frozenset(map(np.dtype, "?bhilqBHILQefdFD"))


def convert(x: Array, target: DType, saturate: bool) -> Array:
    """`x` as `target`. `saturate` matters for float8 targets only."""
    source_kind, target_kind = _kinds(x.dtype, target)
    if x.dtype == target:
        return x
    if x.dtype not in _NUMPY_TYPES:
        # Exact, and it leaves only numpy's own types to convert from.
        x = x.astype(np.float32 if source_kind == "float" else np.int8)
    if source_kind == "float" and target_kind in ("int", "uint"):
        _require_integers(x, target)
    if x.size >= _half.MIN_ELEMENTS and x.dtype == np.float32 and target == np.float16:
        return _half.to_float16(x)
    if target in _NUMPY_TYPES:
        return x.astype(target, copy=False)
    if target_kind == "float":
        return _to_small_float(x, target, saturate)
    return x.astype(np.int8).astype(target)


@cache
def integer_range(dtype: DType) -> tuple[int, int] | None:
    """The least and the greatest value of bool or of an integer dtype."""
    kind = guards.kind(dtype)
    if kind not in ("int", "uint"):
        return (0, 1) if kind == "bool" else None
    if dtype in _NUMPY_TYPES:
        return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    import ml_dtypes

    return int(ml_dtypes.iinfo(dtype).min), int(ml_dtypes.iinfo(dtype).max)


@cache
def _kinds(source: DType, target: DType) -> tuple[str | None, str | None]:
    for dtype in (source, target):
        small = dtype.itemsize <= 2 and guards.kind(dtype) in ("int", "uint", "float")
        if dtype not in _NUMPY_TYPES and not small:
            raise NotChanged(f"does not cast from or to {'strings' if dtype.hasobject else dtype}")
    if source.kind == "c" and target.kind != "c":
        raise NotChanged(f"a cast from {source} to {target} would drop the imaginary part")
    return guards.kind(source), guards.kind(target)


def _require_integers(x: Array, target: DType) -> None:
    """Decline floats whose truncation depends on the platform."""
    if not x.size or (limits := integer_range(target)) is None:
        return
    # For a few elements, Python is quicker than two reductions.
    for extreme in x.ravel().tolist() if x.size <= 16 else (float(x.min()), float(x.max())):
        if not isfinite(extreme) or not limits[0] <= int(extreme) <= limits[1]:
            raise NotChanged(f"{extreme} has no {target} value; the result depends on the platform")
    if target not in _NUMPY_TYPES and (x != np.trunc(x)).any():
        raise NotChanged(f"runtimes disagree on whether a fraction rounds or truncates to {target}")


def _to_small_float(x: Array, target: DType, saturate: bool) -> Array:
    import ml_dtypes

    x = _to_float32_rounding_to_odd(x)
    limits = ml_dtypes.finfo(target)
    if limits.nmant == 0:
        result = x.astype(target)
        if not np.array_equal(result.astype(np.float32), x, equal_nan=True):
            raise NotChanged(f"{target} has no default rounding, and a value is not exact in it")
        return result
    if limits.bits < 8 and np.isnan(x).any():
        raise NotChanged(f"{target} has no NaN")
    if limits.bits < 8 or (limits.bits == 8 and saturate):
        x = np.asarray(x.clip(float(limits.min), float(limits.max)))
    return x.astype(target)


def _to_float32_rounding_to_odd(x: Array) -> Array:
    """`x` in float32, with the last bit set wherever bits were lost.

    ml_dtypes converts by way of float32. A value that rounded to nearest there could land on a tie
    of the smaller type and then round the wrong way; an odd one cannot.
    """
    if np.can_cast(x.dtype, np.float32):
        return x.astype(np.float32, copy=False)
    if x.dtype.kind in "iu" and x.dtype.itemsize == 8:
        # The same for the step to float64, which holds all but the low 11 bits.
        # Typed, because numpy 1 takes a uint64 scalar and a Python int to float64.
        low, count = x.dtype.type(0x7FF), x.dtype.type(11)
        sticky = ((x & low) != 0).astype(x.dtype)
        x = np.where((x > 2**53) | (x < -(2**53)), ((x >> count) | sticky) << count, x)
    wide = x.astype(np.float64, copy=False)
    narrow = wide.astype(np.float32)
    inexact = (narrow < wide) | (narrow > wide)
    bits = narrow.view(np.uint32)
    bits -= np.abs(narrow) > np.abs(wide)
    bits |= inexact
    return narrow
