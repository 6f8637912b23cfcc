"""The inputs that the user gives for the check."""

import zlib
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile

from gekernel_core._errors import FoldError, GekernelError
from gekernel_core._types.dtypes import DType, kind
from gekernel_core._types.tensor import Tensor, TensorDesc
from gekernel_core.checking._comparison import Array
from gekernel_core.checking._runnable import Feed, Input
from gekernel_core.folding import DimRange

_UNREADABLE = (OSError, ValueError, EOFError, MemoryError, RuntimeError, BadZipFile, zlib.error)


def read_feeds(feeds: str | PathLike[str] | Feed) -> Feed:
    """The values that `Options.feeds` stands for, by input name.

    Raises `FoldError` if it is a file that cannot be read, so call it before the fold begins.
    """
    if isinstance(feeds, Mapping):
        return feeds
    try:
        with Path(feeds).open("rb") as file, NpzFile(file, allow_pickle=False) as archive:
            return {name: np.asarray(archive[name]) for name in archive.files}
    except _UNREADABLE as error:
        raise FoldError(
            f"--feeds: cannot read {feeds}: {getattr(error, 'strerror', None) or error}; write it "
            "with numpy.savez, one plain array for each input"
        ) from None


def fitted(feed: Feed, inputs: Sequence[Input]) -> Feed:
    """The values as arrays, if they are what the model takes."""
    ports = {port.name: port for port in inputs}
    required = [port.name for port in inputs if not (port.has_default or port.is_optional)]
    for name in feed:
        if name not in ports:
            raise FoldError(f"--feeds: the model has no input {name!r}; it needs {required}")
    if missing := [name for name in required if name not in feed]:
        raise FoldError(f"--feeds lacks the input(s) {missing}; add them to it")
    return {name: _value(value, ports[name]) for name, value in feed.items()}


def require_in_range(feed: Feed, inputs: Sequence[Input], ranges: Mapping[str, DimRange]) -> None:
    """The folded model need not agree with the original on any other sizes."""
    for port in inputs:
        shape = getattr(feed.get(port.name), "shape", ())
        for dim, size in zip(port.dims or (), shape, strict=False):
            if isinstance(dim, str) and dim in ranges and not ranges[dim].admits(size):
                raise FoldError(
                    f"--feeds: {port.name!r} has {dim}={size}, which is outside {ranges[dim]}; "
                    "give feeds within the range, or widen it"
                )


def _value(value: Any, port: Input) -> Array | list[Array]:
    if port.dtype is None or (port.is_sequence and not isinstance(value, list | tuple)):
        raise FoldError(f"--feeds: {port.name!r} is not a tensor; use --check without --feeds")
    if port.is_sequence:
        return [_tensor(item, port, port.dtype) for item in value]
    return _tensor(value, port, port.dtype)


def _tensor(value: Any, port: Input, dtype: DType) -> Array:
    try:
        given = Tensor(_array(value, dtype))
    except (TypeError, ValueError, RuntimeError, GekernelError) as error:
        raise FoldError(f"--feeds: {port.name!r} is not an array ({error}); give one") from None
    shape = given.array.shape
    dims = (
        None if port.dims is None else tuple(None if isinstance(d, str) else d for d in port.dims)
    )
    fits = dims is None or (
        len(dims) == len(shape) and all(d in (None, n) for d, n in zip(dims, shape, strict=True))
    )
    if given.array.dtype != dtype or not fits:
        raise FoldError(
            f"--feeds: {port.name!r} is {given.desc}, but the model takes "
            f"{TensorDesc(dtype, dims)}; give it so"
        )
    return given.array


def _array(value: Any, dtype: DType) -> Array:
    array = np.asarray(value)
    if array.dtype.kind == "V" and array.itemsize == dtype.itemsize and dtype.isbuiltin == 2:
        return array.view(dtype)  # An .npz file stores bfloat16 and float8 as bare bytes.
    if array.dtype.kind == "S":
        return np.char.decode(array, "utf-8", "replace")
    if array.dtype.kind == "O" and not all(isinstance(x, str | bytes) for x in array.flat):
        raise TypeError(f"it is a {type(value).__name__} that holds neither numbers nor text")
    if not hasattr(value, "dtype") and array.dtype.kind in "iuf" and not dtype.hasobject:
        # Python's numbers have no dtype of their own.
        with np.errstate(all="ignore"):
            cast = array.astype(dtype)
        if kind(dtype) == "float" or np.array_equal(cast, array):
            return cast
    return array
