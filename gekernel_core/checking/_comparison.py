"""When two runs agree."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from gekernel_core._types.dtypes import DType, kind
from gekernel_core._types.tensor import Tensor
from gekernel_core.checking._runnable import Outputs
from gekernel_core.folding import Options

Array: TypeAlias = np.ndarray[Any, Any]
Noise: TypeAlias = Mapping[str, Array]
"""For each float array among the outputs, how far rounding was seen to move each element."""

_RTOL = 1e-4
# A runtime skips roundings between narrow ops, which a stored constant cannot.
_NARROW_RTOLS = {"float16": 1e-2, "bfloat16": 5e-2}
_LEAST_SCALE = 1e-3
_JUMP, _FAR_JUMP, _PLATEAU = 8, 1000, 4
# A few samples underestimate the worst case.
_NOISE_MARGIN = 4
_MOST_DROWNED = 0.1


class Mismatch(Exception):
    """Two outputs differ. The message says where and how."""


class BeyondTolerance(Mismatch):
    """Floats differ, which rounding may yet explain."""


class Tolerance(NamedTuple):
    """Floats agree within `atol + rtol * abs(expected)`."""

    rtol: float
    atol: float | None
    """`None` derives it from each output's scale and noise."""

    @classmethod
    def of(cls, options: Options, dtypes: Collection[DType]) -> Self:
        """The user's choice, or what suits the narrowest float in which a model computes."""
        default = max((_NARROW_RTOLS.get(dtype.name, _RTOL) for dtype in dtypes), default=_RTOL)
        return cls(default if options.rtol is None else options.rtol, options.atol)


EXACT = Tolerance(0, 0)


@dataclass
class Comparison:
    """Compares runs, and counts what it has seen."""

    tolerance: Tolerance
    largest: float = 0.0
    values: int = 0
    nans: int = 0
    drowned: str | None = None
    """An output of which much is noise, so that its agreement says little."""

    def add(self, got: Outputs, expected: Outputs, noise: Noise | None = None) -> None:
        """Raises `Mismatch`."""
        # A container's form precedes its items, so the two stay in step until one differs.
        for ours, (where, form, want) in zip(_parts(got, expected), _parts(expected), strict=True):
            if ours.form != form:
                raise Mismatch(f"{where} is {ours.form} instead of {form}")
            if want is None or ours.array is None:
                continue
            if _is_float(want):
                wrong = self._beyond_tolerance(ours.array, want, where, noise or {})
            else:
                wrong = np.asarray(ours.array != want)
                self.values += want.size
            if wrong.any():
                at = np.unravel_index(wrong.argmax(), wrong.shape)
                raise (BeyondTolerance if _is_float(want) else Mismatch)(
                    f"{where} differs in {np.count_nonzero(wrong):,} of {wrong.size:,} elements; "
                    f"at {list(map(int, at))} it is {ours.array.item(at)!r:.60} instead of "
                    f"{want.item(at)!r:.60}"
                )

    @np.errstate(all="ignore")
    def _beyond_tolerance(self, got: Array, want: Array, where: str, noise: Noise) -> Array:
        got, want = _wide(got), _wide(want)
        finite, nans = np.isfinite(want), np.isnan(want)
        self.nans += int(np.count_nonzero(nans))
        self.values += int(np.count_nonzero(~nans))
        wrong = ~((got == want) | (nans & np.isnan(got)))
        if not wrong.any():
            return np.asarray(wrong)
        gaps, magnitudes = np.asarray(abs(got - want)), np.asarray(abs(want))
        self.largest = max(self.largest, float(gaps.max(initial=0, where=np.isfinite(gaps))))
        rtol, atol = self.tolerance
        if atol is None:
            scale = _scale(magnitudes[finite])
            slack = _NOISE_MARGIN * noise.get(where, np.zeros(()))
            if np.count_nonzero(slack > magnitudes + scale) > _MOST_DROWNED * want.size:
                self.drowned = where
            limits = rtol * (magnitudes + scale) + slack
        else:
            limits = rtol * magnitudes + atol
        return np.asarray(wrong & ~(finite & (gaps <= limits)))


def agree(got: Outputs, expected: Outputs, tolerance: Tolerance) -> bool:
    try:
        Comparison(tolerance).add(got, expected)
    except Mismatch:
        return False
    return True


def has_nan(outputs: Outputs) -> bool:
    return any(np.isnan(array).any() for array in _floats(outputs).values())


@np.errstate(all="ignore")
def noise_in(runs: Iterable[Outputs], expected: Outputs) -> Noise:
    """The largest finite distance of each element from its expected value."""
    wanted = _floats(expected)
    noise = {where: np.zeros(want.shape) for where, want in wanted.items()}
    for run in runs:
        for where, got in _floats(run).items():
            if where in wanted and got.shape == wanted[where].shape:
                gaps = abs(_wide(got) - _wide(wanted[where]))
                np.maximum(noise[where], gaps, out=noise[where], where=np.isfinite(gaps))
    return noise


def _scale(magnitudes: Array) -> float:
    """The typical size of an element, whose rounding one that cancels to near zero carries."""
    ordinary = np.sort(magnitudes)
    while start := _start_of_mask(ordinary):
        ordinary = ordinary[:start]
    ordinary = ordinary[ordinary > 0]
    return max(float(np.median(ordinary)) if ordinary.size else 0, _LEAST_SCALE)


def _start_of_mask(ascending: Array) -> int:
    """Where the magnitudes jump to a plateau, or jump very far; 0 if they do not.

    A mask may fill most of a tensor, but a mere gap is common among the smallest of any values.
    """
    levels = np.maximum(ascending, 1)
    jumps = levels[1:] / levels[:-1]
    for start in np.flatnonzero(jumps > _JUMP) + 1:
        median = levels[(start + levels.size) // 2]
        if jumps[start - 1] > _FAR_JUMP or median < _PLATEAU * levels[start]:
            return int(start)
    return 0


class _Part(NamedTuple):
    where: str
    form: str
    array: Array | None = None


def _parts(outputs: Outputs, names: Iterable[str] | None = None) -> Iterator[_Part]:
    for name in outputs if names is None else names:
        yield from _flattened(outputs.get(name), f"the output {name!r}")


def _flattened(value: Any, where: str) -> Iterator[_Part]:
    if value is None:
        yield _Part(where, "absent")
    elif isinstance(value, list):
        yield _Part(where, f"a sequence of {len(value)}")
        for position, item in enumerate(value):
            yield from _flattened(item, f"item {position} of {where}")
    elif isinstance(value, dict):
        keys = sorted(value)
        yield _Part(where, f"a map of {len(value)}")
        yield from _flattened(np.array(keys), f"the list of keys of {where}")
        yield from _flattened(np.array([value[key] for key in keys]), f"the values of {where}")
    else:
        yield _Part(where, str(Tensor(value).desc), np.asarray(value))


def _floats(outputs: Outputs) -> dict[str, Array]:
    return {where: x for where, _, x in _parts(outputs) if x is not None and _is_float(x)}


def _is_float(array: Array) -> bool:
    return kind(array.dtype) in ("float", "complex")


def _wide(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)
