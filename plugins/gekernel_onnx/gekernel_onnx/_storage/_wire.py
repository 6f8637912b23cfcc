"""Swaps the `raw_data` of tensors in a serialized model. All else is left to protobuf."""

import os
from collections.abc import Callable, Iterable, Iterator
from math import inf
from typing import IO, Any, TypeAlias

from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto

from gekernel_core.folding import Constant

Piece: TypeAlias = bytes | Constant

MAX_DEPTH = 100
"""How deep protobuf lets messages nest. A subgraph takes three levels."""

_RAW_DATA = TensorProto.DESCRIPTOR.fields_by_name["raw_data"]
_ESSENTIAL = {ModelProto.GRAPH_FIELD_NUMBER, ModelProto.OPSET_IMPORT_FIELD_NUMBER}
_VARINT, _DELIMITED, _GROUP = 0, 2, 3
_FIXED_WIDTHS = {1: 8, 5: 4}
_LONGEST_HEADER = 20
_WINDOW = 4096
_MOST_OUTER_WINDOWS = 16


def splice(
    file: IO[bytes], reach: Callable[[int], int], swap: Callable[[int, int], Piece]
) -> list[Piece]:
    """The model in pieces, with `swap(start, end)` in place of each `raw_data` that matters.

    A field matters, and a message is entered, only if it ends after `reach(start)`, which never
    falls as `start` grows. Raises `DecodeError` if the lengths on the way don't add up.
    """

    def message(descriptor: Any, start: int, end: int, depth: int) -> list[Piece]:
        if depth > MAX_DEPTH:
            raise DecodeError("the messages nest too deeply")
        pieces: list[Piece] = []
        for number, length_at, first, last in _delimited_fields(file, start, end, reach):
            if not (field := descriptor.fields_by_number.get(number)):
                continue
            if field is _RAW_DATA:
                inner = [swap(first, last)]
            elif field.message_type:
                inner = message(field.message_type, first, last, depth + 1)
            else:
                continue
            pieces += [_read(file, start, length_at) + _encoded(size(inner)), *inner]
            start = last
        return [*pieces, _read(file, start, end)]

    return message(ModelProto.DESCRIPTOR, 0, file.seek(0, os.SEEK_END), 0)


def may_be_a_model(file: IO[bytes]) -> bool:
    """Whether the file has a graph and op sets. Only its outermost headers are read."""
    end = file.seek(0, os.SEEK_END)
    try:
        # Weights that are all alike can read as millions of short fields.
        fields = _delimited_fields(file, 0, end, lambda _: 0, patience=_MOST_OUTER_WINDOWS)
        return _ESSENTIAL.issubset(number for number, *_ in fields)
    except DecodeError:
        return False


def size(pieces: Iterable[Piece]) -> int:
    return sum(len(piece) if isinstance(piece, bytes) else piece.nbytes for piece in pieces)


def _delimited_fields(
    file: IO[bytes], start: int, end: int, reach: Callable[[int], int], patience: float = inf
) -> Iterator[tuple[int, int, int, int]]:
    """The number of each that matters, and the offsets of its length, its content and its end.

    It gives up after `patience` reads.
    """
    while (bound := reach(start)) < end and start < end and patience:
        patience -= 1
        window = _read(file, start, min(start + _WINDOW, end))
        whole = len(window) if start + len(window) == end else len(window) - _LONGEST_HEADER
        at = 0
        while at < whole:
            tag, at = (window[at], at + 1) if window[at] < 0x80 else _varint(window, at)
            kind = tag & 7
            if kind == _DELIMITED:
                length, first = _varint(window, at)
                if (last := start + first + length) > end:
                    raise DecodeError("a field is cut short")
                if last > bound and last > (bound := reach(start + first)):
                    yield tag >> 3, start + at, start + first, last
                at = first + length
            elif kind == _VARINT and tag:
                at = _varint(window, at)[1]
            elif kind in _FIXED_WIDTHS:
                at += _FIXED_WIDTHS[kind]
            elif kind == _GROUP:
                return  # ONNX has no groups, and protobuf writes unknown fields last.
            else:
                raise DecodeError("a field has no valid tag")
        start += at


def _read(file: IO[bytes], start: int, end: int) -> bytes:
    file.seek(start)
    content = file.read(end - start)
    if len(content) != end - start:
        raise DecodeError("the file is cut short")
    return content


def _varint(window: bytes, at: int) -> tuple[int, int]:
    """The number, and the position after it."""
    number = shift = 0
    while at < len(window) and shift < 70:
        byte, at = window[at], at + 1
        if byte < 0x80:
            return number | byte << shift, at
        number, shift = number | (byte & 0x7F) << shift, shift + 7
    raise DecodeError("a number does not end")


def _encoded(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])
