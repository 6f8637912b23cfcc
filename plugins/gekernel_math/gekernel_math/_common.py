"""The dtypes that the kernels take, partly known shapes, and the checks on a result."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from math import isfinite, prod
from typing import Any, TypeAlias

import numpy as np

from gekernel_core import NotChanged, OpDesc, Tensor, TensorDesc, guards

Array: TypeAlias = np.ndarray[Any, Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int | None, ...]
Known: TypeAlias = Sequence[Tensor | None]
Families: TypeAlias = tuple[str, ...]

BOOL = ("bool",)
INTEGERS = ("int", "uint")
FLOATS = ("float",)
NUMBERS = INTEGERS + FLOATS
# Storage formats: they can be compared and classified, but runtimes do no arithmetic in them.
TINY_FLOATS = ("float8/6/4",)
TINY_INTEGERS = ("int4/2",)

# Up to this many elements, a Python list is quicker than a numpy reduction.
FEW = 64

# `infer` and then `compute` ask the same of the same shapes, and so do a model's many like nodes.
remembered = lru_cache(maxsize=1024)

_FLOAT32 = np.dtype(np.float32)


@cache
def family(dtype: DType) -> str | None:
    kind = guards.kind(dtype)
    if kind == "float":
        return TINY_FLOATS[0] if dtype.itemsize == 1 else kind if dtype.itemsize <= 8 else None
    return TINY_INTEGERS[0] if kind in INTEGERS and dtype.kind == "V" else kind


@cache
def working(dtype: DType) -> DType:
    """The dtype to compute in: float32 for the narrower floats."""
    narrow = guards.kind(dtype) == "float" and dtype.itemsize < 4
    return _FLOAT32 if narrow or family(dtype) in TINY_INTEGERS else dtype


def require_family(dtype: DType, families: Families) -> None:
    if family(dtype) not in families:
        raise NotChanged(f"takes {', '.join(families)}; got {dtype}")


def descs(op: OpDesc) -> tuple[TensorDesc, ...]:
    """The inputs' descriptions. `guards.arity` has checked that the required ones are there."""
    return op.inputs or ()  # type: ignore[return-value]


def ranked(desc: TensorDesc) -> Shape:
    if desc.shape is None:
        raise NotChanged("the rank of an input is unknown")
    return desc.shape


def empty(shape: Any, dtype: DType) -> Array:
    """A new array, if numpy can hold it: it refuses vast dims even beside a 0."""
    if prod(filter(None, shape)) * dtype.itemsize >= 2**63:
        raise NotChanged(f"the shape {list(shape)} is too large for an array")
    return np.empty(shape, dtype)


def extremes(integers: Array) -> tuple[int, int]:
    """The least and the greatest of some integers."""
    if integers.size <= FEW:
        elements = integers.ravel().tolist()
        return min(elements), max(elements)
    return int(integers.min()), int(integers.max())


def require_unwrapped(result: Array, estimate: Array) -> None:
    """Decline if integer arithmetic wrapped, given the same arithmetic done in float64.

    A wrapped element is off by a multiple of 2**bits. The estimate's own error is far smaller, so
    this is exact even for int64 results that float64 cannot hold.
    """
    if result.size <= FEW and result.tolist() == estimate.tolist():
        return
    near = abs(estimate - result) < 2.0 ** (8 * result.itemsize - 2)
    if np.count_nonzero(near) < result.size:
        raise NotChanged(f"the result overflows {result.dtype}")


def require_finite(result: Array, from_finite: Callable[[], Array]) -> None:
    """Decline if an element is inf or NaN where `from_finite` says that none of its sources is."""
    if result.size <= FEW and isfinite(sum(result.ravel().tolist())):
        return
    finite = np.isfinite(result)
    if np.count_nonzero(finite) < result.size and (from_finite() & ~finite).any():
        raise NotChanged(f"finite inputs give a result that is not finite in {result.dtype}")
