"""What the families of ops share: checked access to ranks, attributes and scalars."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from gekernel_core import DataType, Dim, NotChanged, OpSet
from gekernel_core.folding import Node, NotConstant, shapes
from gekernel_core.folding.shapes import Shape

DType: TypeAlias = np.dtype[Any]
Size: TypeAlias = int | Dim
Shapes: TypeAlias = list[Shape | None]

FLOAT32 = np.dtype(np.float32)
INT32 = np.dtype(np.int32)

_FLOAT_TYPES = {1: DataType.DT_FLOAT, 10: DataType.DT_FLOAT16, 16: DataType.DT_BF16}


def contrib_ops() -> OpSet:
    """An empty set of rules for the only version of com.microsoft that exists."""
    return OpSet("com.microsoft", versions=1)


def dtype_at(node: Node, position: int, default: DType | None = None) -> DType | None:
    """An input's dtype, or `default` if the input is omitted."""
    value = node.optional(position)
    return default if value is None else value.dtype


def input_dtype(position: int) -> Callable[[Node], DType | None]:
    """The dtype rule of an op whose outputs all have the dtype of this input."""
    return lambda node: dtype_at(node, position)


def named_dtype(name: str, default: int) -> Callable[[Node], DType | None]:
    """The dtype rule of an op with an attribute that gives ONNX's number for a float type."""

    def rule(node: Node) -> DType | None:
        dtype = _FLOAT_TYPES.get(integer(node, name, default))
        return None if dtype is None else dtype.dtype

    return rule


def same_shape(node: Node) -> Shape | None:
    return node.input(0).shape


def ranked(node: Node, position: int, *ranks: int) -> Shape:
    """The shape of an input that must have one of these ranks. One rank is itself knowledge."""
    value = node.input(position)
    if value.shape is None and len(ranks) == 1:
        return shapes.unknown(ranks[0])
    if len(value.known_shape) not in ranks:
        raise NotChanged(f"input {position} needs a rank of {' or '.join(map(str, ranks))}")
    return value.known_shape


def at_least(node: Node, position: int, rank: int) -> Shape:
    """The shape of an input that must have this rank or a higher one."""
    shape = node.input(position).known_shape
    if len(shape) < rank:
        raise NotChanged(f"input {position} needs a rank of {rank} or more")
    return shape


def integer(node: Node, name: str, default: int | None = None) -> int:
    """An integer attribute, which is required unless it has a default."""
    value = node.attrs.get(name, default)
    if not isinstance(value, int):
        raise NotChanged(f"the attribute {name!r} must be an integer")
    return value


def positive(node: Node, name: str, default: int | None = None) -> int:
    value = integer(node, name, default)
    if value < 1:
        raise NotChanged(f"the attribute {name!r} must be positive")
    return value


def flag(node: Node, name: str, default: bool = False) -> bool:
    """An attribute that is 0 or 1. Kernels disagree on whether any other number is true."""
    value = integer(node, name, default)
    if value not in (0, 1):
        raise NotChanged(f"the attribute {name!r} must be 0 or 1")
    return bool(value)


def integers(node: Node, name: str) -> list[int]:
    """An attribute that lists integers. It is empty if it is left out."""
    values = node.attrs.get(name, [])
    if not isinstance(values, list | tuple) or not all(isinstance(v, int) for v in values):
        raise NotChanged(f"the attribute {name!r} must be a list of integers")
    return list(values)


def size_in(node: Node, position: int) -> Size:
    """The size that a one-element input holds, or a new symbol if that is not known."""
    with suppress(NotConstant):
        if len(elements := node.input(position).dims) == 1:
            return shapes.sizes(elements)[0]
    return Dim.size()
