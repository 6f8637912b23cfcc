"""TensorFlow's dtypes, shapes and TensorProtos, to and from numpy."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from math import prod
from typing import Any, TypeAlias

import numpy as np
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.compat.proto.tensor_shape_pb2 import TensorShapeProto
from tensorboard.compat.proto.types_pb2 import DataType

from gekernel_core import Dim, TensorDesc
from gekernel_core.folding import Constant, NotConstant
from gekernel_core.folding.shapes import Shape

Array: TypeAlias = np.ndarray[Any, Any]
DType: TypeAlias = np.dtype[Any]
Dims: TypeAlias = list[int | None] | None

LARGE = 2**18
"""Above this many bytes a result is not computed in order to learn its size."""

TOKEN = np.dtype([("control", "u1")])
"""The dtype of what a NoOp gives: a constant that holds nothing, and that others can wait for."""

# A few bytes can describe a vast tensor, by repeating the last value. Beyond this it is not read.
_LARGEST_REPEATED = 64 * 2**20
_NOT_WORTH_REPEATING = 64
_MOST_DIMS = 64

_BYTE_FLOATS = ("e5m2", "e4m3fn", "e4m3fnuz", "e4m3b11fnuz", "e5m2fnuz")
# For each type: numpy's name, the field that lists its values, and the dtype of that field's items.
_TYPES: dict[str, tuple[Any, str, str]] = {
    "FLOAT": ("float32", "float_val", "f4"),
    "DOUBLE": ("float64", "double_val", "f8"),
    "HALF": ("float16", "half_val", "u2"),
    "BFLOAT16": ("bfloat16", "half_val", "u2"),
    "COMPLEX64": ("complex64", "scomplex_val", "f4"),
    "COMPLEX128": ("complex128", "dcomplex_val", "f8"),
    "BOOL": ("bool", "bool_val", "?"),
    "STRING": ("string", "string_val", "O"),
    "INT64": ("int64", "int64_val", "i8"),
    "UINT32": ("uint32", "uint32_val", "u4"),
    "UINT64": ("uint64", "uint64_val", "u8"),
    "FLOAT4_E2M1FN": ("float4_e2m1fn", "float8_val", "u1"),
    **{f"FLOAT8_{name.upper()}": (f"float8_{name}", "float8_val", "u1") for name in _BYTE_FLOATS},
    **{
        name.upper(): (name, "int_val", name)
        for name in ("int2", "int4", "int8", "int16", "int32", "uint2", "uint4", "uint8", "uint16")
    },
    # As records, so that kernels move quantized elements but take them for no plain integers.
    **{
        f"Q{name.upper()}": (np.dtype([(f"q{name}", name)]), "int_val", name)
        for name in ("int8", "int16", "int32", "uint8", "uint16")
    },
}
_BY_NUMBER = {number: _TYPES[name[3:]] for name, number in DataType.items() if name[3:] in _TYPES}


@cache
def to_numpy(number: int) -> DType | None:
    """The dtype of a `DT_*` number. Resources, variants and references have none."""
    return TensorDesc(_BY_NUMBER[number][0]).dtype if number in _BY_NUMBER else None


@cache
def to_tensorflow(dtype: DType) -> int:
    """The `DT_*` number of a dtype, or 0."""
    return next((number for number in _BY_NUMBER if to_numpy(number) == dtype), 0)


def dims_of(shape: TensorShapeProto) -> Dims:
    """A shape's dims, with `None` for an unknown dim or rank."""
    return None if shape.unknown_rank else [d.size if d.size >= 0 else None for d in shape.dim]


def shape_proto(dims: Iterable[object] | None) -> TensorShapeProto:
    """Whatever is not a size is an unknown dim."""
    if dims is None:
        return TensorShapeProto(unknown_rank=True)
    return TensorShapeProto(
        dim=[{"size": d if isinstance(d, int | np.integer) else -1} for d in dims]
    )


def fresh_shape(dims: Iterable[object]) -> Shape:
    """The sizes among these, and a new symbol for each other dim."""
    return tuple(dim if isinstance(dim, int) else Dim.size() for dim in dims)


def proves(shape: Sequence[object] | None, dims: Sequence[object] | None) -> bool:
    """Whether an inferred shape has the rank of `dims`, and every size among them."""
    if shape is None or dims is None:
        return dims is None
    pairs = zip(shape, dims, strict=False)
    return len(shape) == len(dims) and all(a == b for a, b in pairs if isinstance(b, int))


class Stored(Constant):
    """A constant in the TensorProto that it was read from, decoded only on demand."""

    def __init__(self, proto: TensorProto, dtype: DType, shape: tuple[int, ...]) -> None:
        super().__init__(dtype, shape)
        self.proto = proto
        self.encoded_bytes: int = proto.ByteSize()

    def array(self) -> Array:
        try:
            return _decoded(self.proto, self.dtype, prod(self.shape)).reshape(self.shape)
        except (ValueError, IndexError):
            raise NotConstant from None


def stored(proto: TensorProto) -> Stored | None:
    """The constant, unless it is of a type that numpy lacks, is malformed or is too large."""
    dtype, shape = to_numpy(proto.dtype), tuple([dim.size for dim in proto.tensor_shape.dim])
    if dtype is None or proto.tensor_shape.unknown_rank or min(shape, default=0) < 0:
        return None
    constant = Stored(proto, dtype, shape)
    span = prod(filter(None, shape)) * dtype.itemsize
    if len(shape) <= _MOST_DIMS and span <= _LARGEST_REPEATED + 8 * constant.encoded_bytes:
        with suppress(NotConstant):
            if proto.tensor_content:
                constant.array()
            return constant
    return None


def _decoded(proto: TensorProto, dtype: DType, count: int) -> Array:
    if content := proto.tensor_content:
        if dtype.hasobject:
            return _strings(content, count)
        if dtype.kind == "b":
            return np.frombuffer(content, "u1").astype(bool)
        return np.frombuffer(content, dtype)
    _, field, listed_as = _BY_NUMBER[proto.dtype]
    listed = getattr(proto, field)
    if field == "float8_val":
        values = np.frombuffer(listed, dtype)
    elif dtype.hasobject:
        values = np.array(list(listed), object)
    else:
        parts = np.array(listed, np.int32 if field in ("int_val", "half_val") else listed_as)
        whole = parts.size - parts.size % (2 if dtype.kind == "c" else 1)
        values = parts[:whole].astype(listed_as).view(dtype)
    if values.size >= count:
        return values[:count]
    if not values.size:
        values = np.full(1, b"", object) if dtype.hasobject else np.zeros(1, dtype)
    repeated = np.broadcast_to(values[-1:], count)
    return repeated if values.size == 1 else np.concatenate([values, repeated[values.size :]])


def _strings(content: bytes, count: int) -> Array:
    """Every length, as a varint, and then every string."""
    lengths, at = [], 0
    for _ in range(count):
        groups = [content[at]]
        while groups[-1] & 0x80 and len(groups) < 5:
            groups.append(content[at + len(groups)])
        lengths.append(sum((group & 0x7F) << 7 * place for place, group in enumerate(groups)))
        at += len(groups)
    if at + sum(lengths) != len(content):
        raise ValueError
    strings = np.empty(count, object)
    for position, length in enumerate(lengths):
        strings[position], at = content[at : at + length], at + length
    return strings


def empty_proto(constant: Constant) -> TensorProto:
    """A constant's dtype and shape, without its elements."""
    return TensorProto(
        dtype=to_tensorflow(constant.dtype), tensor_shape=shape_proto(constant.shape)
    )


def encoded(constant: Constant) -> TensorProto:
    """A constant as TensorFlow writes it. Unless it is large, one value stands for its like."""
    proto = empty_proto(constant)
    _, field, listed_as = _BY_NUMBER[proto.dtype]
    flat = np.ascontiguousarray(constant.array()).reshape(-1)
    if flat.dtype.hasobject:
        strings = flat[:1] if flat.size and (flat == flat[:1]).all() else flat
        proto.string_val.extend(s.encode() if isinstance(s, str) else s for s in strings)
    elif constant.nbytes <= LARGE and field != "float8_val" and _is_one_value(flat):
        getattr(proto, field).extend(flat[:1].view(listed_as).tolist())
    else:
        proto.tensor_content = flat.tobytes()
    return proto


def _is_one_value(flat: Array) -> bool:
    if flat.size != 1 and flat.nbytes <= _NOT_WORTH_REPEATING:
        return False
    rows = flat.view("u1").reshape(flat.size, -1)
    # A NaN would lose its payload on the way through Python's float.
    return bool((rows == rows[0]).all() and flat[0] == flat[0])
