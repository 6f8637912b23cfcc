"""Seeded inputs. Nothing says which ones a model accepts, so there is a series to try."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from onnx import GraphProto, TypeProto, ValueInfoProto

from gekernel_core import guards
from gekernel_onnx._check._feeds import Feed, required_inputs
from gekernel_onnx._check._runtime import CannotRun
from gekernel_onnx._dtypes import DType, to_numpy

_Shape: TypeAlias = tuple[int, ...]
_MOST_ELEMENTS = 2**28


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


@dataclass
class _Input:
    name: str
    dtype: DType
    dims: list[int | str]
    """A size, or the name of a dynamic dim, which may be empty."""
    is_sequence: bool


def samples(original: GraphProto, folded: GraphProto) -> Iterator[Iterator[Feed]]:
    """For each choice of sizes, feeds of several styles. Inputs with defaults keep those."""
    inputs = [_described(port) for port in required_inputs(folded)]
    pinned = _pinned(original, inputs)
    choices = list(dict.fromkeys(_shapes(inputs, sizes, pinned) for sizes in _SIZES))
    choices = [shapes for shapes in choices if sum(map(prod, shapes)) <= _MOST_ELEMENTS]
    if not choices:
        raise CannotRun("its inputs are too large to make up; give them with --feeds")
    # If only one size runs, other values at that size are still worth a run.
    for seed, shapes in enumerate(choices * 2):
        yield _feeds(inputs, shapes, seed)


def _described(port: ValueInfoProto) -> _Input:
    kind: TypeProto = port.type
    if kind.HasField("optional_type"):
        kind = kind.optional_type.elem_type
    is_sequence = kind.HasField("sequence_type")
    tensor = (kind.sequence_type.elem_type if is_sequence else kind).tensor_type
    dtype = to_numpy(tensor.elem_type)
    if dtype is None:
        raise CannotRun(f"its input {port.name!r} has a type that cannot be made up")
    dims: list[int | str] = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param
        for dim in tensor.shape.dim
    ]
    dims = [dim if isinstance(dim, int) or re.search(r"[^\W\d]", dim) else "" for dim in dims]
    return _Input(port.name, dtype, dims if tensor.HasField("shape") else ["", ""], is_sequence)


def _pinned(original: GraphProto, inputs: Sequence[_Input]) -> dict[object, int]:
    """The sizes that the user pinned, by the dim's name and by its place."""
    declared = {port.name: port.type.tensor_type.shape.dim for port in original.input}
    sizes: dict[object, int] = {}
    for each in inputs:
        for axis, (dim, size) in enumerate(zip(declared[each.name], each.dims, strict=False)):
            if isinstance(size, int) and not (dim.HasField("dim_value") and dim.dim_value == size):
                sizes[dim.dim_param] = sizes[len(each.dims), axis] = size
    sizes.pop("", None)
    return sizes


def _shapes(
    inputs: Sequence[_Input], sizes: _Sizes, pinned: dict[object, int]
) -> tuple[_Shape, ...]:
    chosen: dict[object, int] = {}

    def size(name: str, rank: int, axis: int) -> int:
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


def _feeds(inputs: Sequence[_Input], shapes: Sequence[_Shape], seed: int) -> Iterator[Feed]:
    for is_signed, integers in _STYLES:
        generator = np.random.default_rng(seed)
        feed: Feed = {}
        for each, shape in zip(inputs, shapes, strict=True):
            count = 3 if each.is_sequence else 1
            values = [_values(each, shape, generator, is_signed, integers) for _ in range(count)]
            if each.dtype.kind == "b" and prod(shape) == 1:
                values[0][...] = seed % 2  # So that both branches of an If get their turn.
            feed[each.name] = values if each.is_sequence else values[0]
        yield feed


def _values(
    port: _Input, shape: _Shape, generator: np.random.Generator, is_signed: bool, integers: _Shape
) -> Any:
    kind = guards.kind(port.dtype)
    values: Any
    if "mask" in port.name.lower() and kind != "string":
        # Padding at the end of every row but the first, and never a whole row of it.
        values = np.ones(shape)
        if len(shape) > 1 and shape[-1] > 1:
            values[1:, ..., -1] = 0
    elif kind in ("float", "complex"):
        values = generator.standard_normal(shape, np.float32)
        values = values if is_signed else 0.1 + 0.8 * generator.random(shape, np.float32)
    else:
        low, high = (0, 2) if kind == "bool" else integers
        values = generator.integers(low, high, shape)
    return np.array(np.asarray(values, str) if kind == "string" else values, port.dtype)
