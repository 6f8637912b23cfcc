"""Element types: GraphEngine's numbers for them, and their kinds."""

from enum import IntEnum
from functools import cache
from importlib import import_module
from typing import Any, Literal, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = np.ndarray[Any, Any]
Kind: TypeAlias = Literal["bool", "int", "uint", "float", "complex", "string"]


class DataType(IntEnum):
    """GraphEngine's dtype numbers, for attrs such as `dst_type`. Accepted wherever a dtype is.

    A member equals its number and its numpy dtype, and hashes as the dtype does. To look a number
    up in a set or a dict of members, write `DataType(number)`.
    """

    DT_FLOAT = 0
    DT_FLOAT16 = 1
    DT_INT8 = 2
    DT_INT32 = 3
    DT_UINT8 = 4
    DT_INT16 = 6
    DT_UINT16 = 7
    DT_UINT32 = 8
    DT_INT64 = 9
    DT_UINT64 = 10
    DT_DOUBLE = 11
    DT_BOOL = 12
    DT_STRING = 13
    DT_COMPLEX64 = 16
    DT_COMPLEX128 = 17
    DT_BF16 = 27
    DT_UNDEFINED = 28

    @property
    def dtype(self) -> DType:
        """The numpy dtype. Strings are object arrays; `DT_UNDEFINED` has none."""
        name = self.name.removeprefix("DT_").lower()
        return as_dtype({"float": "float32", "bf16": "bfloat16"}.get(name, name))

    def __hash__(self) -> int:
        # numpy takes a member to equal its dtype, so `x.dtype in {DT_FLOAT}` has to hold too.
        return int(self) if self is DataType.DT_UNDEFINED else hash(self.dtype)


DTypeLike: TypeAlias = DType | type | str | int

_NUMPY_KINDS: dict[str, Kind] = {
    "b": "bool",
    "i": "int",
    "u": "uint",
    "f": "float",
    "c": "complex",
    "O": "string",
}


def as_dtype(spec: DTypeLike) -> DType:
    """The dtype that a dtype, scalar type, name, `DataType` or its number stands for."""
    if isinstance(spec, np.dtype):
        dtype = spec
    elif isinstance(spec, int | np.integer) and not isinstance(spec, bool):
        return DataType(spec).dtype
    elif isinstance(spec, str):
        dtype = _named(spec)
    elif isinstance(spec, type):
        dtype = np.dtype(spec)
    else:
        raise TypeError(f"{spec!r} is not a dtype")
    return canonical(dtype)


@cache
def _named(name: str) -> DType:
    if name in DataType.__members__:
        return DataType[name].dtype
    if name not in np.sctypeDict:
        import_module("ml_dtypes")  # Teaches numpy the names bfloat16, float8_e5m2, int4 and so on.
    return np.dtype(object if name == "string" else name)


def canonical(dtype: DType) -> DType:
    """The one dtype that kernels see for this kind of element: native order, objects for text."""
    if dtype.kind in "UST":
        return np.dtype(object)
    return dtype if dtype.isnative else dtype.newbyteorder("=")


@cache
def kind(dtype: DType) -> Kind | None:
    """The family of a dtype. Unlike `dtype.kind`, it knows bfloat16, float8 and int4."""
    if dtype.kind != "V":
        return _NUMPY_KINDS.get(dtype.kind)
    for prefix in ("int", "uint", "float", "complex"):
        if dtype.name.removeprefix("b").startswith(prefix):
            return prefix
    return None
