"""Tells equal constants, reading as little of them as it can."""

from collections.abc import Hashable
from functools import cached_property
from hashlib import sha256

from gekernel_core.folding._ir.constants import Constant

_HEAD = 512


def fingerprint(constant: Constant) -> Hashable:
    """A key that is equal for constants of the same dtype, shape and bits."""
    if constant.dtype.hasobject:
        content: Hashable = tuple(constant.array().flat)
    elif constant.nbytes <= _HEAD:
        content = constant.array().tobytes()
    else:
        content = _Content(constant)
    return constant.dtype, constant.shape, content


class _Content:
    """Hashes by the first bytes. The rest is streamed only if another constant begins alike."""

    def __init__(self, constant: Constant) -> None:
        self._constant = constant
        self._head = hash(next(constant.chunks(_HEAD)))

    @cached_property
    def _digest(self) -> bytes:
        digest = sha256()
        for chunk in self._constant.chunks():
            digest.update(chunk)
        return digest.digest()

    def __hash__(self) -> int:
        return self._head

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Content) and self._digest == other._digest
