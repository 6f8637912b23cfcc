"""Tensors and their descriptions."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from math import prod
from operator import index
from typing import TYPE_CHECKING, Any

import numpy as np

from gekernel_core._types.dtypes import Array, DType, DTypeLike, as_dtype, canonical

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Format(Enum):
    """A memory layout, by GraphEngine's name and number. `ND` is plain row-major data."""

    NCHW = 0
    NHWC = 1
    ND = 2
    NC1HWC0 = 3
    FRACTAL_Z = 4
    NC1HWC0_C04 = 12
    FRACTAL_Z_C04 = 13
    CHWN = 14
    HWCN = 16
    C1HWNCoC0 = 25
    NDHWC = 27
    FRACTAL_ZZ = 28
    FRACTAL_NZ = 29
    NCDHW = 30
    DHWCN = 31
    NDC1HWC0 = 32
    FRACTAL_Z_3D = 33
    DHWNC = 36
    FRACTAL_Z_3D_TRANSPOSE = 37

    def __repr__(self) -> str:
        return f"Format.{self.name}"


_ND = Format.ND


@dataclass(frozen=True, init=False, repr=False)
class TensorDesc:
    """What is known of a tensor apart from its values.

    `dtype` may be given as a numpy dtype, a name or a `DataType`. In `shape`, `None` is an unknown
    dim; a `shape` of `None` is an unknown rank.
    """

    dtype: DType
    shape: tuple[int | None, ...] | None
    format: Format

    def __init__(
        self, dtype: DTypeLike, shape: Iterable[int | None] | None = None, format: Format = _ND
    ) -> None:
        if shape is not None:
            shape = tuple(shape)
            for dim in shape:
                if type(dim) is not int or dim < 0:
                    shape = _checked_dims(shape)
                    break
        if type(format) is not Format:
            raise TypeError(f"format must be a Format, such as Format.NCHW, not {format!r}")
        # Frozen, so written through __dict__; this runs several times for every node.
        fields = self.__dict__
        fields["dtype"] = (
            dtype if dtype in _PLAIN_DTYPES and isinstance(dtype, np.dtype) else as_dtype(dtype)
        )
        fields["shape"] = shape
        fields["format"] = format

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        """The shape if every dim is known, else `None`."""
        shape = self.shape
        return None if shape is None or None in shape else shape  # type: ignore[return-value]

    @property
    def nbytes(self) -> int | None:
        """The size in memory, or `None` if a dim is unknown."""
        shape: Any = self.shape
        return None if shape is None or None in shape else int(prod(shape)) * self.dtype.itemsize

    def __str__(self) -> str:
        dims = ["..."] if self.shape is None else ["?" if d is None else str(d) for d in self.shape]
        layout = "" if self.format is _ND else f" {self.format.name}"
        return f"{self.dtype}[{', '.join(dims)}]{layout}"

    def __repr__(self) -> str:
        layout = "" if self.format is _ND else f", {self.format!r}"
        return f"TensorDesc({self.dtype.name!r}, {self.shape}{layout})"


_PLAIN_DTYPES = frozenset(map(np.dtype, "?bhiqBHIQefdO"))


def _checked_dims(shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
    dims = tuple(None if dim is None else index(dim) for dim in shape)
    if any(dim is not None and dim < 0 for dim in dims):
        raise ValueError(f"shape {dims} has a negative dim; write None for an unknown one")
    return dims


def admits(desc: TensorDesc, array: Array) -> bool:
    """Whether `array` has the dtype and every dim that `desc` states."""
    shape = desc.shape
    if desc.dtype != array.dtype:
        return False
    if shape is None or shape == array.shape:
        return True
    return len(shape) == array.ndim and all(
        dim is None or dim == actual for dim, actual in zip(shape, array.shape, strict=True)
    )


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Tensor:
    """A value: `array` is a read-only view of the data given, and `format` its layout.

    Only text is copied, into an object array of `str`. `np.asarray(tensor)` gives `array`.
    """

    array: Array
    format: Format

    def __init__(self, array: "ArrayLike", format: Format = _ND) -> None:
        view = np.asarray(array)
        if view.dtype not in _PLAIN_DTYPES:
            view = view.astype(canonical(view.dtype), copy=False)
        view = view.view()
        view.setflags(False)  # type: ignore[call-arg]  # By keyword it takes twice as long.
        if type(format) is not Format:
            raise TypeError(f"format must be a Format, such as Format.NCHW, not {format!r}")
        fields = self.__dict__
        fields["array"] = view
        fields["format"] = format

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `array`."""
        return tuple(self.array.shape)

    @property
    def dtype(self) -> DType:
        """The dtype of `array`."""
        dtype: DType = self.array.dtype
        return dtype

    @property
    def desc(self) -> TensorDesc:
        """The dtype, shape and format."""
        array = self.array
        desc = object.__new__(TensorDesc)  # An array's dtype and shape need no validation.
        fields = desc.__dict__
        fields["dtype"] = array.dtype
        fields["shape"] = array.shape
        fields["format"] = self.format
        return desc

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        # numpy 1 never passes `copy`, and does not take None for it.
        if copy is None:
            return np.asarray(self.array, dtype)
        return np.array(self.array, dtype, copy=copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self.array, self.format)  # So that a copy is read-only too.

    def __repr__(self) -> str:
        return f"Tensor({self.desc}, {np.array2string(self.array, separator=', ', threshold=16)})"


def holds_objects(array: Array) -> bool:
    """Whether an element is a Python object other than text."""
    return array.dtype.hasobject and not all(isinstance(e, str | bytes) for e in array.flat)


def checked_tensor(content: "ArrayLike") -> Tensor:
    """A tensor of what a caller gave. numpy would take any object for a scalar."""
    tensor = Tensor(content)
    if holds_objects(tensor.array):
        raise TypeError(f"a tensor holds numbers or text, not {content!r:.80}")
    return tensor
