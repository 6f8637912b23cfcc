"""Tensors whose dtype and shape can be read without touching their bytes."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from math import prod
from pathlib import Path
from typing import IO

import numpy as np

from gekernel_core._errors import FoldError
from gekernel_core._types.dtypes import Array, DType
from gekernel_core.folding._ir.mapping import map_bytes

LARGE = 256 * 1024
"""Above this many bytes a constant is mapped rather than read, and computed only when needed."""


class Constant(ABC):
    """A value that is fixed before the model runs, wherever its bytes may lie."""

    def __init__(self, dtype: DType, shape: tuple[int, ...]) -> None:
        self.dtype = dtype
        self.shape = shape
        self.nbytes = prod(shape) * dtype.itemsize

    @abstractmethod
    def array(self) -> Array:
        """Load the elements. May raise `NotConstant` if they cannot be decoded."""

    def chunks(self, size: int = 2**22) -> Iterator[bytes]:
        """The bytes of `array()` in row-major order, `size` at a time. Not for text."""
        flat = np.ascontiguousarray(self.array()).reshape(-1).view(np.uint8)
        for start in range(0, flat.size, size):
            yield flat[start : start + size].tobytes()


class ArrayConstant(Constant):
    """A constant in memory."""

    def __init__(self, array: Array) -> None:
        super().__init__(array.dtype, array.shape)
        self._array = array

    def array(self) -> Array:
        return self._array


class FileConstant(Constant):
    """A constant that lies in a file, as numpy lays it out, from `offset` on."""

    def __init__(
        self, file: Path | IO[bytes], offset: int, dtype: DType, shape: tuple[int, ...]
    ) -> None:
        super().__init__(dtype, shape)
        self._file = file
        self._offset = offset

    def array(self) -> Array:
        if self.nbytes <= LARGE:
            return np.frombuffer(b"".join(self.chunks()), self.dtype).reshape(self.shape)
        with self._opened() as file:
            if file.seek(0, os.SEEK_END) < self._offset + self.nbytes:
                raise _shrank(file)
            mapped = map_bytes(file, self._offset, self.nbytes)
        return mapped.view(self.dtype).reshape(self.shape)

    def chunks(self, size: int = 2**22) -> Iterator[bytes]:
        with self._opened() as file:
            for start in range(0, self.nbytes, size):
                wanted = min(size, self.nbytes - start)
                file.seek(self._offset + start)
                chunk = file.read(wanted)
                if len(chunk) != wanted:
                    raise _shrank(file)
                yield chunk

    def _opened(self) -> AbstractContextManager[IO[bytes]]:
        # A model can have more data files than a process may hold open.
        return self._file.open("rb") if isinstance(self._file, Path) else nullcontext(self._file)


def _shrank(file: IO[bytes]) -> FoldError:
    return FoldError(f"{file.name} shrank while it was being read; fold it again")
