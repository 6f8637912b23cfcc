"""Relu, Min, Max and Clip in a row, as one op. That may change the sign of a zero."""

from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from gekernel_core import NotChanged
from gekernel_core.folding import Builder, Node, Value
from gekernel_onnx_fusions._values import broadcasts_to, is_one_element

CLIPS = ("Clip", "Max", "Min", "Relu")

_BOUNDS_ARE_INPUTS = 11
# Runtimes have a Clip for other types only in some op sets.
_DTYPES = (np.dtype(np.float16), np.dtype(np.float32))


class _Clip(NamedTuple):
    """`min(max(x, low), high)`."""

    x: Value
    low: float
    high: float

    def __call__(self, number: float) -> float:
        return min(max(number, self.low), self.high)


def merge_clips(node: Node, build: Builder) -> Value | None:
    """Merge two of Relu, Min, Max and Clip in a row, whose bounds are scalars, into one."""
    earlier = next(filter(None, (build.match(x, *CLIPS) for x in node.operands)), None)
    if earlier is None or node.results[0].known_dtype not in _DTYPES:
        return None
    first, second = _read(earlier), _read(node)
    if second.x.producer is not earlier:
        return None
    x, bounds = first.x, (second(first(-inf)), second(first(inf)))
    if bounds == (first.low, first.high):
        return second.x
    build.producer(second.x, earlier.type, single_use=True)
    if bounds == (second.low, second.high):
        return build.copy(node, *(x if each is second.x else each for each in node.inputs))[0]
    if (node.version or 0) < _BOUNDS_ARE_INPUTS:
        return build.node("Clip", x, min=bounds[0], max=bounds[1])
    return build.node("Clip", x, *(np.array(bound, x.known_dtype) for bound in bounds))


def _read(node: Node) -> _Clip:
    x = node.input(0)
    if node.type == "Relu":
        return _Clip(x, 0, inf)
    if node.type == "Clip":
        # A bound that is left out is the largest finite number, which an infinity exceeds.
        most = float(np.finfo(node.results[0].known_dtype).max)
        low, high = node.optional(1), node.optional(2)
        return _Clip(
            x,
            _bound(low, x) if low else node.attrs.get("min", -most),
            _bound(high, x) if high else node.attrs.get("max", most),
        )
    if len(node.inputs) != 2:
        raise NotChanged("needs two operands")
    x, bound = node.operands[::-1] if x.constant else node.operands
    return (
        _Clip(x, _bound(bound, x), inf) if node.type == "Max" else _Clip(x, -inf, _bound(bound, x))
    )


def _bound(value: Value, x: Value) -> float:
    if not (is_one_element(value) and broadcasts_to(value, x) and isfinite(value.array.item())):
        raise NotChanged(f"{value.name!r} is not one finite number")
    return float(value.array.item())
