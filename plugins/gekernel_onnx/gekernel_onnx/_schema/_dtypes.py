"""ONNX's element types and numpy's."""

from typing import Any, TypeAlias

import numpy as np
from onnx import TensorProto, helper

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = np.ndarray[Any, Any]

BOOL = np.dtype(bool)
INT64 = np.dtype(np.int64)

_TO_NUMPY: dict[int, DType] = {
    number: helper.tensor_dtype_to_np_dtype(number) for number in helper.get_all_tensor_dtypes()
}
_TO_ONNX = {dtype: number for number, dtype in _TO_NUMPY.items()}


def to_numpy(elem_type: object) -> DType | None:
    """The dtype, or `None` for an undefined type or one that is newer than the onnx package."""
    return _TO_NUMPY.get(elem_type) if isinstance(elem_type, int) else None


def to_onnx(dtype: DType | None) -> int:
    """The element type, or `UNDEFINED` if ONNX has none for this dtype."""
    return TensorProto.UNDEFINED if dtype is None else _TO_ONNX.get(dtype, TensorProto.UNDEFINED)


def is_rare(dtype: DType | None) -> bool:
    """Whether it is float8 or narrower. Runtimes have kernels for those in only a few ops."""
    return dtype is not None and dtype.itemsize == 1 and dtype.isbuiltin != 1
