"""Keeps fusions from arithmetic in which an error in the last bit becomes an error of one."""

from collections.abc import Callable
from functools import wraps
from typing import TypeAlias

from gekernel_core import NotChanged, guards
from gekernel_core.folding import Builder, Node, Value
from gekernel_onnx_fusions._layers import LAYERS
from gekernel_onnx_fusions._values import MOST_VALUES, reachable

_Fusion: TypeAlias = Callable[[Node, Builder], Value | None]

_ROUNDING = ("Ceil", "Floor", "Mod", "OneHot", "Range", "Round")


def unless_discrete(fusion: _Fusion) -> _Fusion:
    """Make a fusion decline float arithmetic on sizes, or whose result is rounded to an integer."""

    @wraps(fusion)
    def guarded(node: Node, build: Builder) -> Value | None:
        if fused := fusion(node, build):
            require_continuous(node.results[0], build)
        return fused

    return guarded


def require_continuous(result: Value, build: Builder) -> None:
    if _may_be_float(result) and (_is_of_sizes(result) or _is_rounded(result, build)):
        raise NotChanged("it computes a size, or its result is rounded to an integer")


def _is_of_sizes(result: Value) -> bool:
    """Whether the value is computed from nothing but dims and constants."""

    def is_settled(value: Value) -> bool:
        return value.constant is not None or value.elements is not None

    def sources(value: Value) -> list[Value]:
        return value.producer.operands if value.producer and not is_settled(value) else []

    found = list(reachable(result, sources))
    return len(found) < MOST_VALUES and all(is_settled(x) or sources(x) for x in found)


def _is_rounded(result: Value, build: Builder) -> bool:
    """The search ends at a layer, whose sums runtimes round apart anyway."""

    def successors(value: Value) -> list[Value]:
        readers = (*build.readers(value), build.returned_to(value))
        nodes = [node for node in readers if node and node.type not in LAYERS]
        found = [each for node in nodes for each in node.results]
        found += (each for node in nodes for body in node.bodies for each in body.inputs)
        return list(filter(_may_be_float, found))

    values = reachable(result, successors)
    return any(_rounds(node, value) for value in values for node in build.readers(value))


def _rounds(reader: Node, value: Value) -> bool:
    if reader.type in ("Cast", "CastLike"):
        dtype = reader.results[0].dtype
        return dtype is None or guards.kind(dtype) in ("int", "uint")
    if reader.type in ("Resize", "Upsample"):
        return value in reader.inputs[1:]
    return reader.type in _ROUNDING


def _may_be_float(value: Value) -> bool:
    return value.dtype is None or guards.kind(value.dtype) == "float"
