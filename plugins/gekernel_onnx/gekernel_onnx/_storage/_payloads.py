"""Large payloads stay out of the message: a tensor's `raw_data` holds a ticket for its bytes."""

import os
import re
from bisect import bisect_left
from io import BytesIO
from pathlib import Path

import numpy as np

from gekernel_core.folding import Constant, FileConstant
from gekernel_onnx._storage._wire import Piece, splice

SMALL = 1024
"""A payload of fewer bytes is always in the message."""

BYTE = np.dtype(np.uint8)

_NUMBER_BYTES = 8


class Extent(FileConstant):
    """A run of bytes in one of the input's files."""

    def __init__(self, path: Path, offset: int, length: int) -> None:
        super().__init__(path, offset, BYTE, (length,))
        self.path = path
        self.offset = offset


class Payloads:
    """Issues and redeems tickets. Unlike a reference, a ticket survives a copy of its message."""

    def __init__(self) -> None:
        # Random, so that no model can hold one.
        self._mark = os.urandom(16)
        self._payloads: dict[bytes, Constant] = {}

    def ticket(self, payload: Constant) -> bytes:
        ticket = self._mark + len(self._payloads).to_bytes(_NUMBER_BYTES)
        self._payloads[ticket] = payload
        return ticket

    def find(self, raw_data: bytes) -> Constant | None:
        """The payload, if this is a ticket."""
        return self._payloads.get(raw_data) if raw_data.startswith(self._mark) else None

    def redeem(self, model: bytes) -> list[Piece]:
        """A serialized model in pieces, with the payloads in place of their tickets."""
        marks = [match.start() for match in re.finditer(re.escape(self._mark), model)]
        marks.append(len(model))
        return splice(
            BytesIO(model),
            lambda start: marks[bisect_left(marks, start)],
            lambda start, end: self._payloads[model[start:end]],
        )
