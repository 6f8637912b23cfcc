"""Checks on partly known shapes and on indices, shared by this plugin's kernels."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, TypeAlias

import numpy as np

from gekernel_core import NotChanged, OpDesc, Tensor, TensorDesc, guards

Array: TypeAlias = np.ndarray[Any, Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int | None, ...]
Known: TypeAlias = Sequence[Tensor | None]

MAX_RANK = 64  # numpy's
# Up to this many elements, a Python list is quicker than a numpy reduction.
FEW = 64


def descs(op: OpDesc) -> tuple[TensorDesc, ...]:
    """The inputs' descriptions. `guards.arity` has checked that the required ones are there."""
    return op.inputs or ()  # type: ignore[return-value]


def ranked(desc: TensorDesc, name: str = "the input") -> Shape:
    if desc.shape is None:
        raise NotChanged(f"the rank of {name} is unknown")
    return desc.shape


def index_shape(desc: TensorDesc, name: str = "the indices") -> Shape:
    if desc.dtype.kind not in "iu":
        raise NotChanged(f"{name} must be integers, got {desc.dtype}")
    return ranked(desc, name)


def merged(first: Shape, second: Shape, what: str) -> Shape:
    """All that is known of two shapes that have to be equal."""
    if first == second:
        return first
    if len(first) == len(second):
        pairs = list(zip(first, second, strict=True))
        if all(a is None or b is None or a == b for a, b in pairs):
            return tuple([b if a is None else a for a, b in pairs])
    raise NotChanged(f"{what} must be equal, got {list(first)} and {list(second)}")


@lru_cache(maxsize=1024)  # Most nodes repeat a description, and building one takes a microsecond.
def described(dtype: DType, shape: Shape | None) -> TensorDesc:
    return TensorDesc(dtype, shape)


def unknown_dims(vector: TensorDesc) -> Shape:
    """The shape that a vector of unknown value spells: only its length tells anything."""
    shape = index_shape(vector, "the shape")
    if len(shape) != 1 or shape[0] is None or shape[0] > MAX_RANK:
        raise NotChanged("the value of the shape is unknown")
    return (None,) * shape[0]


def storable(shape: Any, dtype: DType) -> tuple[int, ...]:
    """A fully known `shape`, if numpy can hold it: it refuses vast dims even beside a 0."""
    if len(shape) > MAX_RANK or prod(filter(None, shape)) * dtype.itemsize >= 2**63:
        raise NotChanged(f"the shape {str(list(shape))[:80]} is too large for an array")
    return shape  # type: ignore[no-any-return]


def extremes(indices: Array) -> tuple[int, int]:
    """The least and the greatest of some integers."""
    if indices.size <= FEW:
        elements = indices.ravel().tolist()
        return min(elements), max(elements)
    return int(indices.min()), int(indices.max())


def require_within(indices: Array, size: int, *, least: int = 0) -> None:
    if not indices.size:
        return
    low, high = extremes(indices)
    if low < least or high >= size:
        raise NotChanged(f"the index {low if low < least else high} is outside [{least}, {size})")


def coordinates(indices: Array, dims: tuple[int, ...]) -> list[Array]:
    """One array for each of the first dims, from index tuples along the last axis."""
    columns = [indices[..., axis] for axis in range(indices.shape[-1])]
    for column, size in zip(columns, dims, strict=False):
        require_within(column, size)
    return columns


def zero(dtype: DType, like: Array | None = None) -> Array:
    """The scalar 0, or empty text of the type that `like` holds."""
    if dtype.hasobject:
        is_bytes = like is not None and like.size and isinstance(like.flat[0], bytes)
        return np.array(b"" if is_bytes else "", object)
    value = np.zeros((), dtype)
    if guards.kind(dtype) is None or value.item() != 0:
        raise NotChanged(f"{dtype} has no zero")
    return value
