"""The inputs that the user gives for the check."""

import zlib
from pathlib import Path
from typing import Any, TypeAlias
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile
from onnx import GraphProto, ValueInfoProto

from gekernel_core import FoldError, Tensor
from gekernel_onnx._dtypes import Array, to_numpy
from gekernel_onnx._ports import input_value

Feed: TypeAlias = dict[str, Any]

_UNREADABLE = (OSError, ValueError, EOFError, MemoryError, RuntimeError, BadZipFile, zlib.error)


def read_feeds(path: str | Path) -> dict[str, Array]:
    try:
        with Path(path).open("rb") as file, NpzFile(file, allow_pickle=False) as archive:
            return {name: np.asarray(archive[name]) for name in archive.files}
    except _UNREADABLE as error:
        raise FoldError(
            f"--feeds: cannot read {path}: {getattr(error, 'strerror', None) or error}; write it "
            "with numpy.savez, one plain array for each input"
        ) from None


def required_inputs(graph: GraphProto) -> list[ValueInfoProto]:
    """The inputs that have no default."""
    defaults = {tensor.name for tensor in graph.initializer}
    defaults.update(sparse.values.name for sparse in graph.sparse_initializer)
    return [port for port in graph.input if port.name not in defaults]


def fitted(path: str | Path, graph: GraphProto) -> Feed:
    """The file's arrays, if they are what the graph takes."""
    arrays = read_feeds(path)
    ports = {port.name: port for port in graph.input}
    required = [p.name for p in required_inputs(graph) if not p.type.HasField("optional_type")]
    for name in arrays:
        if name not in ports:
            raise FoldError(f"--feeds: the model has no input {name!r}; it needs {required}")
    if missing := [name for name in required if name not in arrays]:
        raise FoldError(f"--feeds: {path} lacks the input(s) {missing}; add them to it")
    return {name: _fitted(array, ports[name]) for name, array in arrays.items()}


def _fitted(array: Array, port: ValueInfoProto) -> Array:
    if port.type.HasField("optional_type"):
        port = ValueInfoProto(name=port.name, type=port.type.optional_type.elem_type)
    dtype = to_numpy(port.type.tensor_type.elem_type)
    if dtype is None:
        raise FoldError(f"--feeds: {port.name!r} is not a tensor; use --check without --feeds")
    if array.dtype.kind == "V" and array.itemsize == dtype.itemsize and dtype.isbuiltin == 2:
        array = array.view(dtype)  # An .npz file stores bfloat16 and float8 as bare bytes.
    if array.dtype.kind == "S":
        array = np.strings.decode(array, "utf-8", "replace")
    given, wanted = Tensor(array), input_value(port, {}).desc
    assert wanted is not None
    dims = array.shape if wanted.shape is None else wanted.shape
    fits = len(dims) == array.ndim and all(
        dim in (None, size) for dim, size in zip(dims, array.shape, strict=True)
    )
    if given.array.dtype != dtype or not fits:
        raise FoldError(
            f"--feeds: {port.name!r} is {given.desc}, but the model takes {wanted}; save it so"
        )
    return given.array
