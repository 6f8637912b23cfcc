"""The sizes that a dynamic dim may take."""

import re
from math import inf
from numbers import Integral
from typing import NamedTuple, Self

from numpy import ndarray

from gekernel_core._errors import FoldError
from gekernel_core._types.dims import Dim, _Atom, _of_atom

_TEXT = r"\s*([0-9]{1,20})?\s*\.\.\s*([0-9]{1,20})?\s*"


class DimRange(NamedTuple):
    """The sizes from `least` to `most`, both included. `None` sets no upper bound."""

    least: int = 0
    most: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """The range that `1..512`, `1..` or `..512` spells, or `None` for any other text."""
        match = re.fullmatch(_TEXT, text)
        if match is None or not any(match.groups()):
            return None
        return cls(int(match[1] or 0), None if match[2] is None else int(match[2]))

    @classmethod
    def of(cls, name: str, given: object) -> Self:
        """The range that a user gives for a dim, as a pair or as text, or a `FoldError`."""
        pair = cls.parse(given) if isinstance(given, str) else given
        ends = pair.tolist() if isinstance(pair, ndarray) else pair
        if not (isinstance(ends, list | tuple) and len(ends) == 2 and all(map(_is_end, ends))):
            raise FoldError(
                f"dim {name!r} must be a whole number from 0 to 2**63 - 1, or the least and the "
                f"most of them as a pair, such as (1, 512) or (1, None); not {given!r}"
            )
        sizes = cls(int(ends[0] or 0), None if ends[1] is None else int(ends[1]))
        if not sizes.admits(sizes.least):
            raise FoldError(f"--dim: the range {name}={sizes} is empty; give the least size first")
        return sizes

    def admits(self, size: int) -> bool:
        return self.nearest(size) == size

    def nearest(self, size: int) -> int:
        """The size within the range that is closest to this one."""
        size = max(size, self.least)
        return size if self.most is None else min(size, self.most)

    def symbol(self, name: str = "") -> Dim:
        """As `Dim.size`, a new symbol, with these bounds."""
        return _of_atom(_Atom((self.least, inf if self.most is None else self.most), name=name))

    def __str__(self) -> str:
        return f"{self.least}..{'' if self.most is None else self.most}"


def _is_end(value: object) -> bool:
    return value is None or (isinstance(value, Integral) and 0 <= int(value) < 2**63)
