"""Tells equal constants, reading as little of them as it can."""

from collections.abc import Hashable
from hashlib import sha256

from gekernel_core.folding._ir.constants import Constant

_HEAD = 512


def fingerprint(constant: Constant) -> Hashable:
    """A key that is equal for constants of the same dtype, shape and first bytes."""
    if constant.dtype.hasobject:
        content: Hashable = tuple(constant.array().flat)
    elif constant.nbytes <= _HEAD:
        content = constant.array().tobytes()
    else:
        content = next(constant.chunks(_HEAD))
    return constant.dtype, constant.shape, content


def is_conclusive(constant: Constant) -> bool:
    """Whether the fingerprint takes in all of the constant."""
    return constant.nbytes <= _HEAD or constant.dtype.hasobject


def digest(constant: Constant) -> bytes:
    """A hash of all its bytes, which are streamed."""
    hashed = sha256()
    for chunk in constant.chunks():
        hashed.update(chunk)
    return hashed.digest()
