"""Compares the constants and attrs of a graph with the numbers that a definition wrote."""

from collections.abc import Sequence
from math import isfinite, prod
from typing import Any

import ml_dtypes
import numpy as np

from gekernel_core._types.dtypes import DType, kind
from gekernel_core.folding._ir.graph import MAX_ELEMENTS, Value

_SIX_DIGITS = 5e-6
_LARGEST_COUNT = 2**24
# Formats keep a real attr in this.
_FLOAT32 = np.dtype(np.float32)


def is_float(dtype: DType | None) -> bool:
    return dtype is not None and kind(dtype) == "float"


def plain(found: Any) -> Any:
    """A small constant as Python numbers. Anything else is given back."""
    constant = found.constant if isinstance(found, Value) else None
    if constant is None or prod(constant.shape) > MAX_ELEMENTS:
        return found
    return (found.array.astype(float) if is_float(constant.dtype) else found.array).tolist()


def number(item: Value | float, beside: Sequence[Value]) -> float | None:
    """A constant's one finite element, unless broadcasting it could raise the rank."""
    if not isinstance(item, Value):
        return item
    constant = item.constant
    if constant is None or prod(constant.shape) != 1:
        return None
    if constant.shape and all(len(constant.shape) > len(x.shape or ()) for x in beside):
        return None
    element = np.ravel(plain(item)).item()
    return element if isinstance(element, int | float) and isfinite(element) else None


def agrees(wanted: Any, found: Any) -> bool:
    """Whether an input or an attr holds this data."""
    dtype, data = found.dtype if isinstance(found, Value) else _FLOAT32, plain(found)
    if isinstance(data, Value) or np.shape(wanted) != np.shape(data):
        return False
    are_reals = np.asarray(data).dtype.kind == "f" and np.asarray(wanted).dtype.kind in "iuf"
    return is_close(data, wanted, dtype if are_reals else None)


def is_close(
    found: Any, wanted: Any, dtype: DType | None, roundings: int = 1, is_factor: bool = False
) -> bool:
    """Whether `found` is `wanted`, rounded to the dtype or to six digits."""
    if not is_float(dtype):
        return bool(np.array_equal(found, wanted))
    found, wanted = np.asarray(found, float), np.asarray(wanted, float)
    with np.errstate(all="ignore"):
        # An offset or a bound that is nearly whole, as 1 - 1e-6 is, is so on purpose.
        is_whole = ((found % 1 == 0) | (wanted % 1 == 0)) & (abs(wanted) < _LARGEST_COUNT)
        tolerance = roundings * float(ml_dtypes.finfo(dtype).eps) / 2
        tolerance += _SIX_DIGITS * (is_factor | ~is_whole)
        is_near = abs(found - wanted) < tolerance * abs(wanted)
        return bool(np.all(is_near | (found == wanted.astype(dtype))))


def fits_attr(data: Any) -> bool:
    if data is None or isinstance(data, Value):
        return False
    array = np.asarray(data)
    if array.ndim > 1 or not array.size:
        return False
    with np.errstate(all="ignore"):
        return array.dtype.kind != "f" or np.allclose(array.astype(_FLOAT32), array, _SIX_DIGITS, 0)


def shown(thing: object, digits: int = 6) -> str:
    if isinstance(thing, Value) and thing.shape in ((), (1,)):
        thing = plain(thing)
    if isinstance(thing, Value):
        return f"the constant {thing.desc}" if thing.constant else repr(thing.name)
    if isinstance(thing, float):
        return f"{thing:.{digits}g}"
    return "nothing" if thing is None else str(thing)
