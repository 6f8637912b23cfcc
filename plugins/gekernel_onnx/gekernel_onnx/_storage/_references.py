"""Finds the data files that a file refers to. It may be any file at all, and of any size."""

import mmap
import os
import re
from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import ModelProto

from gekernel_core import FoldError
from gekernel_onnx._storage._payloads import Payloads
from gekernel_onnx._storage._reading import LOCATION, entries_of, external_tensors, skeleton_of
from gekernel_onnx._storage._wire import may_be_a_model
from gekernel_onnx._text_formats import is_text

# The key and its value, as JSON, text protobuf and ONNX's own syntax spell them.
_LOCATION_IN_TEXT = re.compile(rb'"location"[\s,]*(?:"?value"?\s*)?:\s*"([^"\n]*)"')


def data_files_of(file: os.PathLike[str]) -> set[Path]:
    """The data files that a file names, whether or not they exist; none unless it is a model."""
    if not os.path.isfile(file):  # noqa: PTH113
        return set()
    return {Path(file).parent / location for location in _locations(file) if "\0" not in location}


def _locations(path: os.PathLike[str]) -> set[str]:
    # A folder may hold a whole data set, so a file costs no buffer and no `Path`.
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        if is_text(file.read(4096)):
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
                return set(map(os.fsdecode, _LOCATION_IN_TEXT.findall(text)))
        if not may_be_a_model(file):
            return set()
    try:
        skeleton = skeleton_of(Path(path), Payloads())
        if LOCATION.encode() not in skeleton:
            return set()
        tensors = external_tensors(ModelProto.FromString(skeleton))
    except (DecodeError, FoldError):
        return set()
    return {entries_of(tensor).get(LOCATION, "") for tensor in tensors} - {""}
