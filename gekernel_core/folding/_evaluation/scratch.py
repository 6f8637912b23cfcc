"""Where computed results wait until the model is written."""

import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from gekernel_core._types.dtypes import Array
from gekernel_core.folding._ir.constants import LARGE, ArrayConstant, Constant, FileConstant

_NOT_WORTH_A_READ = 4096
_MEMORY = 32 * 2**20
_ALIGNMENT = 64
_SLAB = 4 * 2**20
_FAR_APART = 1024
_TILE = 64


class Scratch:
    """Keeps small results in memory and the rest in a nameless file in `folder`, if given."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._held = 0

    def keep(self, array: Array) -> Constant:
        """A constant that does not hold on to `array`, which may be a view of something large."""
        fits = array.nbytes <= LARGE and self._held < _MEMORY
        if fits or array.nbytes <= _NOT_WORTH_A_READ or array.dtype.hasobject or not self._folder:
            self._held += array.nbytes
            return ArrayConstant(array.copy())
        if self._file is None:
            # Beside the target, because the system's temporary folder is often memory. On
            # Windows the file keeps a name, which is like that of any staged file.
            self._file = TemporaryFile(prefix=".", suffix=".tmp", dir=self._folder)  # noqa: SIM115
        end = self._file.seek(0, os.SEEK_END)
        offset = self._file.seek(end + -end % _ALIGNMENT)
        for slab in _slabs(array):
            self._file.write(slab.reshape(-1).view(np.uint8).data)
        self._file.flush()
        return FileConstant(self._file, offset, array.dtype, array.shape)

    def another(self) -> "Scratch":
        """A scratch file in the same place, for results that need not last as long."""
        return Scratch(self._folder)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()


def _slabs(array: Array) -> Iterator[Array]:
    """Contiguous parts in row-major order, so that a large view is never copied whole."""
    if array.flags.c_contiguous:
        yield array
    elif rows := _SLAB // (array.nbytes // len(array)):
        for start in range(0, len(array), rows):
            yield _contiguous(array[start : start + rows])
    else:
        for row in array:
            yield from _slabs(row)


def _contiguous(view: Array) -> Array:
    if abs(view.strides[-1]) < _FAR_APART or view.size < _TILE // 4 * view.shape[-1]:
        return np.ascontiguousarray(view)
    # A transposed view misses the cache at every element, unless it is read in narrow strips.
    copy = np.empty(view.shape, view.dtype)
    for start in range(0, view.shape[-1], _TILE):
        copy[..., start : start + _TILE] = view[..., start : start + _TILE]
    return copy
