"""Reads a model file, without its large payloads, and finds its data files."""

import os
from pathlib import Path, PureWindowsPath
from typing import cast

from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto

from gekernel_core import FoldError
from gekernel_onnx._storage._elements import label, raw_size
from gekernel_onnx._storage._encoding import require_utf8_names
from gekernel_onnx._storage._payloads import SMALL, Extent, Payloads
from gekernel_onnx._storage._places import MAX_NESTING, all_tensors
from gekernel_onnx._storage._wire import splice
from gekernel_onnx._text_formats import OWN_TEXT_SUFFIXES, is_text

# Finding a payload in the file again costs more than holding one of this size.
_WORTH_LEAVING = 4096
LOCATION = "location"


class Source:
    """A model's files. `model` has a ticket from `payloads` wherever a payload was left in them."""

    def __init__(self, path: Path, payloads: Payloads) -> None:
        self.path = path
        self._stamps = {path: _stamp(path)}
        self._payloads = payloads
        self._files: dict[str, Path] = {}
        self._tickets: dict[tuple[Path, int, int], bytes] = {}
        try:
            skeleton = skeleton_of(path, payloads)
            self.model = ModelProto.FromString(skeleton)
        except DecodeError:
            raise self._damaged() from None
        # A file that was cut between two fields still parses.
        if self.model.ir_version >= 3 and not self.model.HasField("graph"):
            raise self._damaged()
        require_utf8_names(skeleton, path)
        if LOCATION.encode() in skeleton:
            for tensor in external_tensors(self.model):
                self._attach(tensor)

    @property
    def data_files(self) -> set[Path]:
        return set(self._files.values())

    @property
    def locations(self) -> list[str]:
        return sorted(self._files)

    @property
    def nbytes(self) -> int:
        return sum(size for size, _ in self._stamps.values())

    def require_unchanged(self) -> None:
        """Payloads are copied by their offsets, which hold only for the files that were read."""
        for path, stamp in self._stamps.items():
            if _stamp(path) != stamp:
                raise FoldError(f"{path} changed while it was being folded; fold it again")

    def _damaged(self) -> FoldError:
        with self.path.open("rb") as file:
            head = file.read(4096)
        if is_text(head) or self.path.suffix.lower() in OWN_TEXT_SUFFIXES:
            return FoldError(
                f"{self.path} is an ONNX model as text, and only the binary form is read; convert "
                "it with onnx.save(onnx.load(path), 'model.onnx')"
            )
        return FoldError(
            f"{self.path} is truncated or is not an ONNX model (or its subgraphs nest about "
            f"{MAX_NESTING} deep or more); export or download it again"
        )

    def _attach(self, tensor: TensorProto) -> None:
        """Turn an external tensor into one with a ticket or, if it is small, with its bytes."""
        entries = entries_of(tensor)
        location = entries.get(LOCATION, "")
        if location not in self._files:
            self._files[location] = self._data_file(location, tensor)
        path = self._files[location]
        size = self._stamps[path][0]
        offset, length = (_number(entries, key, tensor) for key in ("offset", "length"))
        if not length:
            needed = raw_size(tensor.data_type, tuple(tensor.dims))
            length = max(size - offset if needed is None else needed, 0)
        if offset + length > size:
            raise FoldError(
                f"the data file {self.path.parent / location} has {size:,} bytes, but "
                f"{label(tensor)} ends at byte {offset + length:,}; download or export it again"
            )
        extent = Extent(path, offset, length)
        if length < SMALL:
            tensor.raw_data = b"".join(extent.chunks())
        else:
            # Tensors that share their bytes go on sharing them.
            ticket = self._tickets.setdefault((path, offset, length), self._payloads.ticket(extent))
            tensor.raw_data = ticket
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")

    def _data_file(self, location: str, tensor: TensorProto) -> Path:
        if not _is_inside(location):
            raise FoldError(
                f"{label(tensor)} has its data at {location!r}, which is not a file in the "
                "model's folder; save the model with its data beside it"
            )
        named = self.path.parent / location
        if not named.is_file():
            raise FoldError(f"the data file {named} is missing; put it beside the model")
        path = named.resolve()
        # In a download cache, the model and its data are links into one store.
        if not any(map(path.is_relative_to, (self.path.parent.resolve(), _store(self.path)))):
            raise FoldError(
                f"the data file {named} is a link out of the model's folder; if you trust it, "
                "put a copy of the file in its place"
            )
        self._stamps[path] = _stamp(path)
        return path


def skeleton_of(path: Path, payloads: Payloads) -> bytes:
    """The serialized model, with a ticket in place of each large payload."""
    with path.open("rb") as file:
        pieces = splice(
            file,
            lambda start: start + _WORTH_LEAVING,
            lambda start, end: payloads.ticket(Extent(path, start, end - start)),
        )
    return b"".join(cast(list[bytes], pieces))


def external_tensors(model: ModelProto) -> list[TensorProto]:
    return [tensor for tensor in all_tensors(model) if tensor.data_location == tensor.EXTERNAL]


def entries_of(tensor: TensorProto) -> dict[str, str]:
    # Protobuf gives bytes for a string that is not UTF-8.
    return {entry.key: os.fsdecode(entry.value) for entry in tensor.external_data}


def _number(entries: dict[str, str], key: str, tensor: TensorProto) -> int:
    text = entries.get(key) or "0"
    if not (text.isdecimal() and len(text) <= 20):
        raise FoldError(f"the {key} of {label(tensor)} is {text[:40]!r}; export the model again")
    return int(text)


def _is_inside(location: str) -> bool:
    # Windows' rules know both separators, so a model is refused alike everywhere.
    path = PureWindowsPath(location)
    return bool(path.parts) and not (path.anchor or ".." in path.parts or "\0" in location)


def _store(model: Path) -> Path:
    return model.resolve().parent


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
