"""What the fusions ask about their operands."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from math import prod
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from gekernel_core import NotChanged
from gekernel_core.folding import Builder, Constant, Node, NotConstant, Value

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

OPSETS = range(7, 30)
"""Before op set 7 ops broadcast by other rules, and a later one than 29 may revise them."""

ONNX_FLOATS: dict[DType | None, int] = {
    np.dtype(np.float32): 1,
    np.dtype(np.float16): 10,
    np.dtype(np.float64): 11,
    np.dtype(ml_dtypes.bfloat16): 16,
}
"""The float types that ONNX computes with, and their numbers in a Cast."""

VIEWS = ("Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
"""The ops that only rearrange the elements of their first input."""

MOST_VALUES = 64

_INVERSES = ("Sub", "Div")
_BLOCK_BYTES = 2**20


class Step(NamedTuple):
    """An Add, Sub, Mul or Div of a variable and a constant.

    A sign of -1 marks the operand that is subtracted, or divided by.
    """

    x: Value
    constant: Value
    x_sign: int
    constant_sign: int

    @classmethod
    def of(cls, node: Node) -> "Step":
        """Declines unless just one of the operands is constant."""
        first, second = node.operands
        if (first.constant is None) == (second.constant is None):
            raise NotChanged("needs one constant operand")
        sign = -1 if node.type in _INVERSES else 1
        return cls(first, second, 1, sign) if second.constant else cls(second, first, sign, 1)


def constant_of(value: Value) -> Constant:
    if value.constant is None:
        raise NotConstant
    return value.constant


def blocks(constant: Constant, row_size: int = 1) -> Iterator[Array]:
    """The elements as matrices of a few rows each, so that a weight is never in memory whole."""
    row_bytes = row_size * constant.dtype.itemsize
    for chunk in constant.chunks(max(_BLOCK_BYTES // row_bytes, 1) * row_bytes):
        yield np.frombuffer(chunk, constant.dtype).reshape(-1, row_size)


def is_one_element(value: Value) -> bool:
    return prod(value.static_shape) == 1


def broadcasts_to(value: Value, target: Value) -> bool:
    """Whether broadcasting provably leaves the shape of `target` as it is."""
    if value.shape is None or target.shape is None:
        return value.shape == ()
    pairs = zip(reversed(value.shape), reversed(target.shape), strict=False)
    return len(value.shape) <= len(target.shape) and all(dim in (1, own) for dim, own in pairs)


def freed_bytes(value: Value | None, build: Builder) -> int:
    """How much of a constant's size leaves the file once one of its readers is gone.

    That is less than all of it if it is computed from smaller constants, or from ones that stay.
    """
    if value is None or build.use_count(value) > 1:
        return 0
    most, freed = constant_of(value).nbytes, 0
    pending, seen = deque([value]), {value}
    while pending and freed < most:
        source = pending.popleft()
        if source.producer is None:
            freed += source.constant.nbytes if source.constant else 0
            continue
        for operand in map(Value.resolved, source.producer.operands):
            if operand not in seen and not build.use_count(operand):
                seen.add(operand)
                pending.append(operand)
    return min(freed, most)


def reachable(start: Value, neighbours: Callable[[Value], Iterable[Value]]) -> Iterator[Value]:
    """The nearest values, breadth first. They are few, so that a fold takes linear time."""
    found = [start]
    for value in islice(found, MOST_VALUES):
        yield value
        nearest = islice(neighbours(value), MOST_VALUES - len(found))
        found += (each for each in nearest if each not in found)


def tolerance(dtype: DType) -> float:
    """The relative error that still counts as rounding: the last third of the digits."""
    return float(float(ml_dtypes.finfo(dtype).eps) ** (2 / 3))


def require_no_cancellation(term: Array, total: Array, dtype: DType) -> None:
    """Adding a large number and taking it away again is a way to round, and must stay."""
    rounding = abs(term) * float(ml_dtypes.finfo(dtype).eps)
    if (rounding > tolerance(dtype) * np.maximum(abs(total), 1)).any():
        raise NotChanged("large terms cancel, which rounds the value between them")
