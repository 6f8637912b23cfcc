"""Keeps fusions from arithmetic in which an error in the last bit becomes an error of one."""

from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from itertools import islice
from typing import TypeAlias

from gekernel_core import NotChanged, guards
from gekernel_core.folding import Builder, Node, Value
from gekernel_onnx_fusions._layers import LAYERS

_Fusion: TypeAlias = Callable[[Node, Builder], Value | None]

_ROUNDING = ("Ceil", "Floor", "Mod", "OneHot", "Range", "Round")
_MOST_VALUES = 64


def unless_discrete(fusion: _Fusion) -> _Fusion:
    """Make a fusion decline float arithmetic on sizes, or whose result is rounded to an integer."""

    @wraps(fusion)
    def guarded(node: Node, build: Builder) -> Value | None:
        fused, result = fusion(node, build), node.results[0]
        if fused and _may_be_float(result) and (_is_of_sizes(result) or _is_rounded(result, build)):
            raise NotChanged("it computes a size, or its result is rounded to an integer")
        return fused

    return guarded


def _is_of_sizes(result: Value) -> bool:
    """Whether the value is computed from nothing but dims and constants."""

    def is_settled(value: Value) -> bool:
        return value.constant is not None or value.elements is not None

    def sources(value: Value) -> list[Value]:
        return value.producer.operands if value.producer and not is_settled(value) else []

    found = list(_reachable(result, sources))
    return len(found) < _MOST_VALUES and all(is_settled(x) or sources(x) for x in found)


def _is_rounded(result: Value, build: Builder) -> bool:
    """The search ends at a layer, whose sums runtimes round apart anyway."""

    def successors(value: Value) -> list[Value]:
        readers = (node for node in build.readers(value) if node.type not in LAYERS)
        return [each for node in readers for each in node.results if _may_be_float(each)]

    values = _reachable(result, successors)
    return any(_rounds(node, value) for value in values for node in build.readers(value))


def _rounds(reader: Node, value: Value) -> bool:
    if reader.type in ("Cast", "CastLike"):
        dtype = reader.results[0].dtype
        return dtype is None or guards.kind(dtype) in ("int", "uint")
    if reader.type in ("Resize", "Upsample"):
        return value in reader.inputs[1:]
    return reader.type in _ROUNDING


def _reachable(start: Value, neighbours: Callable[[Value], Iterable[Value]]) -> Iterator[Value]:
    """The nearest values, breadth first. They are few, so that a fold takes linear time."""
    found = [start]
    for value in islice(found, _MOST_VALUES):
        yield value
        nearest = islice(neighbours(value), _MOST_VALUES - len(found))
        found += (each for each in nearest if each not in found)


def _may_be_float(value: Value) -> bool:
    return value.dtype is None or guards.kind(value.dtype) == "float"
