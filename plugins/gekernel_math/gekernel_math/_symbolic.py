"""Elementwise ops on integers that are known only at run time. A bool is 0 or 1."""

from typing import TypeAlias

from gekernel_core import Dim

_Int: TypeAlias = int | Dim


def absolute(a: _Int) -> _Int:
    return Dim.maximum(a, -a)


def floor_div(a: _Int, b: _Int) -> _Int | None:
    return None if b == 0 else a // b


def floor_mod(a: _Int, b: _Int) -> _Int | None:
    return None if b == 0 else a % b


def truncate_div(a: _Int, b: _Int) -> _Int | None:
    if isinstance(b, int) and b > 0:
        return Dim.truncated_quotient(a, b)
    return floor_div(a, b) if _never_negative(a, b) else None


def truncate_mod(a: _Int, b: _Int) -> _Int | None:
    return floor_mod(a, b) if _never_negative(a, b) else None


def logical_or(a: _Int, b: _Int) -> _Int:
    # The polynomial simplifies beside a constant; between two symbols it loses the bounds 0 and 1.
    return Dim.maximum(a, b) if isinstance(a, Dim) and isinstance(b, Dim) else a + b - a * b


def logical_xor(a: _Int, b: _Int) -> _Int:
    return 1 - Dim.equal(a, b) if isinstance(a, Dim) and isinstance(b, Dim) else a + b - 2 * a * b


def _never_negative(a: _Int, b: _Int) -> bool:
    return Dim.bounds(a)[0] >= 0 and Dim.bounds(b)[0] >= 0
