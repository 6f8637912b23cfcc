"""Seeded inputs. Nothing says which ones a model accepts, so there is a series to try."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gekernel_core._types.dtypes import DType, kind
from gekernel_core.checking._runnable import CannotRun, Feed, Input
from gekernel_core.folding import DimRange

_Shape: TypeAlias = tuple[int, ...]
_MOST_ELEMENTS = 2**28
# The end of a range is tried up to these. Attention costs the square of a length.
_LONGEST_END = 2**11
_MOST_ELEMENTS_AT_AN_END = 2**22


class _Sizes(NamedTuple):
    """One way to choose the dynamic dims."""

    batch: int
    others: _Shape
    """Several give each named dim its own size, which shows up a fold that confuses two. One suits
    a model whose dims must be equal although their names differ."""
    past: int | None = None
    """With an empty cache, a transformer's mask is as long as its tokens."""


_SIZES = (
    _Sizes(2, (5, 3, 7, 4)),
    _Sizes(1, (8, 6, 9, 2)),
    _Sizes(2, (5,)),
    _Sizes(1, (8,)),
    _Sizes(2, (5,), past=0),
    _Sizes(1, (8,), past=0),
    # A convolutional network halves its image several times.
    _Sizes(2, (32,)),
    _Sizes(1, (64,)),
    _Sizes(1, (224,)),
    _Sizes(1, (256,)),
    _Sizes(2, (1,)),
    _Sizes(1, (1,)),
)
# From the most telling to the most widely accepted: (floats are signed, range of integers).
_STYLES = ((True, (1, 8)), (True, (0, 2)), (False, (0, 2)), (False, (1, 2)), (False, (0, 1)))


@dataclass(frozen=True)
class _Input:
    name: str
    dtype: DType
    dims: tuple[int | str, ...]
    is_sequence: bool


class _Place(NamedTuple):
    """Where a dim is: the input's position, and the axis."""

    position: int
    axis: int


@dataclass(frozen=True)
class Sample:
    """The recipe of one feed."""

    inputs: tuple[_Input, ...]
    shapes: tuple[_Shape, ...]
    seed: int
    style: tuple[bool, _Shape]
    sizes: _Sizes
    end: str = ""
    """Such as `seq=512`, if a dim is at an end of its range."""

    def feed(self) -> Feed:
        generator = np.random.default_rng(self.seed)
        feed = {}
        for each, shape in zip(self.inputs, self.shapes, strict=True):
            count = 3 if each.is_sequence else 1
            values = [_values(each, shape, generator, *self.style) for _ in range(count)]
            if each.dtype.kind == "b" and prod(shape) == 1:
                values[0][...] = self.seed % 2  # So that both branches of an If get their turn.
            feed[each.name] = values if each.is_sequence else values[0]
        return feed


class Sampler:
    """Makes up inputs for the folded model. `original` tells which dims the user has pinned."""

    def __init__(
        self, inputs: Sequence[Input], original: Sequence[Input], ranges: Mapping[str, DimRange]
    ) -> None:
        self._inputs = tuple(_described(port) for port in inputs if not port.has_default)
        self._pinned = _pinned(original, self._inputs)
        names = {dim for each in self._inputs for dim in each.dims}
        self._ranges = {name: sizes for name, sizes in ranges.items() if name in names}

    def samples(self) -> Iterator[list[Sample]]:
        """For each choice of sizes, samples of several styles. Dims of one name are equal."""
        recipes = {_shapes(self._inputs, s, self._pinned, self._ranges): s for s in _SIZES}
        choices = list(filter(_is_affordable, recipes))
        if not choices:
            raise CannotRun("its inputs are too large to make up; give them with --feeds")
        # If only one size runs, other values at that size are still worth a run.
        for seed, shapes in enumerate(choices * 2):
            yield [Sample(self._inputs, shapes, seed, style, recipes[shapes]) for style in _STYLES]

    def ends(self, base: Sample) -> Iterator[list[Sample]]:
        """Variants of `base` in which one dim is at an end of its range, where that is cheap."""
        for name, ends in self._ranges.items():
            for end in (end for end in ends if end is not None and end <= _LONGEST_END):
                ranges = self._ranges | {name: DimRange(end, end)}
                shapes = _shapes(self._inputs, base.sizes, self._pinned, ranges)
                if sum(map(prod, shapes)) <= _MOST_ELEMENTS_AT_AN_END:
                    yield [replace(base, shapes=shapes, end=f"{name}={end}")]

    def unequal(self, base: Sample) -> Iterator[list[Sample]]:
        """For each guess at which dims of one name may differ, variants of `base` where they do."""
        places: dict[str, list[_Place]] = defaultdict(list)
        for position, each in enumerate(self._inputs):
            for axis, dim in enumerate(each.dims):
                if dim and isinstance(dim, str):
                    places[dim].append(_Place(position, axis))
        guesses = [
            self._guesses(shared) if len(shared) > 1 else [[shared]]
            for name, shared in places.items()
            if len(shared) > 1 or name in self._pinned
        ]
        # The names take turns, since not every guess is tried.
        for groups in filter(None, chain.from_iterable(zip_longest(*guesses))):
            # Multiples suit a network that halves its image, and 1 suits a broadcast.
            factors = {place: n for n, group in enumerate(groups, 2) for place in group}
            variants = [_resized(base, factors), _resized(base, dict.fromkeys(groups[0], 0))]
            variants = list(map(self._within_ranges, variants))
            yield [each for each in variants if each != base and _is_affordable(each.shapes)]

    def _within_ranges(self, sample: Sample) -> Sample:
        shapes = tuple(
            tuple(
                self._ranges.get(str(dim), DimRange()).nearest(size)
                for dim, size in zip(each.dims, shape, strict=True)
            )
            for each, shape in zip(self._inputs, sample.shapes, strict=True)
        )
        return replace(sample, shapes=shapes)

    def _guesses(self, places: list[_Place]) -> list[list[list[_Place]]]:
        """Each guess lists groups of places, of which each gets a new size."""
        inputs = self._inputs
        likenesses: list[Callable[[_Place], Hashable]] = [
            lambda place: (len(inputs[place.position].dims), place.axis),
            lambda place: re.split(r"[\W\d_]", inputs[place.position].name)[0],
            lambda place: place,
        ]
        guesses = []
        for likeness in likenesses:
            alike = defaultdict(list)
            for place in places:
                alike[likeness(place)].append(place)
            if len(groups := list(alike.values())) > 1:
                for guess in (groups[1:], *([group] for group in groups)):
                    if guess not in guesses:
                        guesses.append(guess)
        return guesses


def _resized(base: Sample, factors: dict[_Place, int]) -> Sample:
    """Scale some dims, to at least 1."""
    shapes = [list(shape) for shape in base.shapes]
    for (position, axis), factor in factors.items():
        shapes[position][axis] = max(shapes[position][axis] * factor, 1)
    return replace(base, shapes=tuple(map(tuple, shapes)))


def _is_affordable(shapes: Sequence[_Shape]) -> bool:
    return sum(map(prod, shapes)) <= _MOST_ELEMENTS


def _described(port: Input) -> _Input:
    if port.dtype is None:
        raise CannotRun(f"its input {port.name!r} has a type that cannot be made up")
    dims = ("", "") if port.dims is None else port.dims
    dims = tuple(dim if isinstance(dim, int) or re.search(r"[^\W\d]", dim) else "" for dim in dims)
    return _Input(port.name, port.dtype, dims, port.is_sequence)


def _pinned(original: Sequence[Input], inputs: Sequence[_Input]) -> dict[object, int]:
    """The sizes that the user pinned, by the dim's name and by its place."""
    declared = {port.name: port.dims for port in original}
    sizes: dict[object, int] = {}
    for each in inputs:
        pairs = zip(declared.get(each.name) or (), each.dims, strict=False)
        for axis, (dim, size) in enumerate(pairs):
            if isinstance(size, int) and isinstance(dim, str):
                sizes[dim] = sizes[len(each.dims), axis] = size
    sizes.pop("", None)
    return sizes


def _shapes(
    inputs: Sequence[_Input],
    sizes: _Sizes,
    pinned: dict[object, int],
    ranges: Mapping[str, DimRange],
) -> tuple[_Shape, ...]:
    chosen: dict[object, int] = {}

    def size(name: str, rank: int, axis: int) -> int:
        return ranges.get(name, DimRange()).nearest(any_size(name, rank, axis))

    def any_size(name: str, rank: int, axis: int) -> int:
        if name.isdecimal():
            return int(name)
        if name in pinned:
            return pinned[name]
        if "+" in name or "*" in name:  # Exporters write "past + seq".
            terms = [term.split("*") for term in name.split("+")]
            return sum(prod(size(factor.strip(), rank, axis) for factor in term) for term in terms)
        is_uniform = len(sizes.others) == 1
        if is_uniform and (rank, axis) in pinned:
            fresh = pinned[rank, axis]
        elif sizes.past is not None and "past" in name:
            fresh = sizes.past
        elif axis == 0:
            fresh = sizes.batch
        elif (rank, axis) == (4, 1) and sizes.others[0] >= 32:
            fresh = 3  # The colours of an image.
        else:
            fresh = sizes.others[len(chosen) % len(sizes.others) - 1]
        return chosen.setdefault(name or (rank, axis), fresh)

    return tuple(
        tuple(
            dim if isinstance(dim, int) else size(dim, len(each.dims), axis)
            for axis, dim in enumerate(each.dims)
        )
        for each in inputs
    )


def _values(
    port: _Input, shape: _Shape, generator: np.random.Generator, is_signed: bool, integers: _Shape
) -> Any:
    family = kind(port.dtype)
    values: Any
    if "mask" in port.name.lower() and family != "string":
        # Padding at the end of every row but the first, and never a whole row of it.
        values = np.ones(shape)
        if len(shape) > 1 and shape[-1] > 1:
            values[1:, ..., -1] = 0
    elif family in ("float", "complex"):
        values = generator.standard_normal(shape, np.float32)
        values = values if is_signed else 0.1 + 0.8 * generator.random(shape, np.float32)
    else:
        low, high = (0, 2) if family == "bool" else integers
        values = generator.integers(low, high, shape)
    return np.array(np.asarray(values, str) if family == "string" else values, port.dtype)
