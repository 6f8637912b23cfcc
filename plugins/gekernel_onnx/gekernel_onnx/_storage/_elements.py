"""Between a tensor's bytes or typed fields and a constant."""

from collections.abc import Callable, Iterator
from math import prod

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from gekernel_core import FoldError
from gekernel_core.folding import Constant, FileConstant
from gekernel_onnx._schema._dtypes import Array, DType, to_numpy
from gekernel_onnx._storage._payloads import BYTE, SMALL, Extent

_PACKED_BITS = {
    number: bits
    for name, number in TensorProto.DataType.items()
    for bits in (2, 4, 6)
    if name.removeprefix("U") == f"INT{bits}" or name.startswith(f"FLOAT{bits}E")
}
_NUMPY_MAX_RANK = 64
_NUMPY_MAX_ELEMENTS = 2**58


class Lazy(Constant):
    """A constant that is decoded each time it is needed."""

    def __init__(self, dtype: DType, shape: tuple[int, ...], load: Callable[[], Array]) -> None:
        super().__init__(dtype, shape)
        self._load = load

    def array(self) -> Array:
        return self._load()


class _Packed(Constant):
    """Elements of less than a byte, in a file."""

    def __init__(
        self, data_type: int, dtype: DType, shape: tuple[int, ...], extent: Extent
    ) -> None:
        super().__init__(dtype, shape)
        self._data_type = data_type
        self._extent = extent

    def array(self) -> Array:
        return self._unpacked(b"".join(self._extent.chunks()), self.nbytes).reshape(self.shape)

    def chunks(self, size: int = 2**22) -> Iterator[bytes]:
        if size % 8:
            yield from super().chunks(size)
            return
        packed = self._extent.chunks(size // 8 * _PACKED_BITS[self._data_type])
        for start, chunk in zip(range(0, self.nbytes, size), packed, strict=True):
            yield self._unpacked(chunk, min(size, self.nbytes - start)).tobytes()

    def _unpacked(self, raw_data: bytes, count: int) -> Array:
        tensor = TensorProto(data_type=self._data_type, dims=[count], raw_data=raw_data)
        return numpy_helper.to_array(tensor)


def raw_size(data_type: int, shape: tuple[int, ...]) -> int | None:
    """The length of such a tensor's `raw_data`; `None` for text and for unknown types."""
    dtype = to_numpy(data_type)
    if dtype is None or dtype.hasobject:
        return None
    return -(-prod(shape) * _PACKED_BITS.get(data_type, 8 * dtype.itemsize) // 8)


def decoded(tensor: TensorProto, extent: Extent | None) -> Constant | None:
    """The tensor, whose `raw_data` is `extent` if that is given. `None` if it is not understood."""
    shape, dtype = tuple(tensor.dims), to_numpy(tensor.data_type)
    if min(shape, default=0) < 0:
        raise FoldError(f"{label(tensor)} has a negative dim; export the model again")
    if dtype is None or tensor.HasField("segment") or len(shape) > _NUMPY_MAX_RANK:
        return None
    held, needed = _held_and_needed(tensor, shape, dtype, extent)
    if held < needed:
        raise FoldError(
            f"{label(tensor)} declares the dims {list(shape)}, but has too little data for them; "
            "export or download the model again"
        )
    if held > needed or (not needed and prod(filter(None, shape)) > _NUMPY_MAX_ELEMENTS):
        return None
    if extent is None:
        return Lazy(dtype, shape, _decoder(tensor, shape, dtype))
    if tensor.data_type in _PACKED_BITS:
        return _Packed(tensor.data_type, dtype, shape, extent)
    return None if dtype.hasobject else FileConstant(extent.path, extent.offset, dtype, shape)


def encoded(constant: Constant, data_type: int) -> Constant:
    """A constant whose bytes are the `raw_data` of this one."""
    if data_type not in _PACKED_BITS:
        return constant
    length = raw_size(data_type, constant.shape) or 0

    def pack() -> Array:
        return np.frombuffer(numpy_helper.from_array(constant.array()).raw_data, BYTE)

    return Lazy(BYTE, (length,), pack)


def string_data(constant: Constant) -> list[bytes]:
    """The elements of a text constant, as the bytes that they came from."""
    try:
        return [
            item if isinstance(item, bytes) else str.encode(item, errors="surrogateescape")
            for item in constant.array().flat
        ]
    except (TypeError, UnicodeError):
        raise FoldError(
            "ONNX cannot store computed text that is not valid Unicode; leave its op as it is "
            "with --skip-op"
        ) from None


def label(tensor: TensorProto) -> str:
    return f"the tensor {tensor.name!r}" if tensor.name else "a tensor"


def _held_and_needed(
    tensor: TensorProto, shape: tuple[int, ...], dtype: DType, extent: Extent | None
) -> tuple[int, int]:
    """In bytes for raw data, else in entries of the typed field."""
    length = raw_size(tensor.data_type, shape)
    if length is not None and tensor.HasField("raw_data"):
        return len(tensor.raw_data) if extent is None else extent.nbytes, length
    held = len(getattr(tensor, helper.tensor_dtype_to_field(tensor.data_type)))
    # Entries hold packed bytes only where a byte holds whole elements.
    if length is not None and _PACKED_BITS.get(tensor.data_type) in (2, 4):
        return held, length
    return held, prod(shape) * (2 if dtype.kind == "c" else 1)


def _decoder(tensor: TensorProto, shape: tuple[int, ...], dtype: DType) -> Callable[[], Array]:
    def view() -> Array:
        return np.frombuffer(tensor.raw_data, dtype).reshape(shape)

    if dtype.hasobject:
        texts = [item.decode(errors="surrogateescape") for item in tensor.string_data]
        array = np.array(texts, object).reshape(shape)
    elif tensor.HasField("raw_data") and tensor.data_type not in _PACKED_BITS:
        if prod(shape) * dtype.itemsize >= SMALL:
            return view  # Protobuf hands out copies, so a large one is not kept.
        array = view()
    else:
        array = numpy_helper.to_array(tensor)
    array.flags.writeable = False
    return lambda: array
