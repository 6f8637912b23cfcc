"""Maps part of a file into memory, without keeping the file open.

Before Python 3.13, each `mmap.mmap` holds a descriptor of its own. A node can read more weights
than a process may have descriptors: 256 on macOS.
"""

import ctypes
import mmap
import os
import sys
import weakref
from functools import cache
from typing import IO

import numpy as np

from gekernel_core._types.dtypes import Array

_MAP_FAILED = ctypes.c_void_p(-1).value


def map_bytes(file: IO[bytes], offset: int, length: int) -> Array:
    """Read-only bytes, which stay mapped for as long as any view of them lives."""
    # Windows has handles to spare, and a 32-bit C library has no one type for an offset.
    if os.name != "posix" or sys.maxsize < 2**32:
        return np.asarray(np.memmap(file, np.uint8, "r", offset, length))
    lead = offset % mmap.ALLOCATIONGRANULARITY
    return np.asarray(_Pages(file.fileno(), offset - lead, lead + length))[lead:]


class _Pages:
    """Owns a mapping. An array that is made of it keeps it alive."""

    def __init__(self, descriptor: int, offset: int, length: int) -> None:
        address = _libc().mmap(None, length, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, offset)
        if address == _MAP_FAILED:
            number = ctypes.get_errno()
            raise OSError(number, os.strerror(number))
        weakref.finalize(self, _libc().munmap, address, length).atexit = False
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (length,),
            "data": (address, True),
        }


@cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
    libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64)
    libc.mmap.restype = ctypes.c_void_p
    return libc
