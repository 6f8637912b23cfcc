"""Finds the index tensors whose elements are an affine function of their position."""

from dataclasses import dataclass

import numpy as np

from gekernel_core import Dim
from gekernel_core.folding import Builder, Node, Value, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._ops.common import VIEWS
from gekernel_onnx._ops.indexing import slice_bounds
from gekernel_onnx._schema._dtypes import INT64, Array

ORDERINGS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual")

_DEEPEST = 8
_SMALL = 2**31
# Arithmetic in int32, or a Cast to it, may well wrap.
_FOLLOWED_IN_INT32 = (*VIEWS, "Expand", "Range", "Slice")
_FOLLOWED = (*_FOLLOWED_IN_INT32, "Add", "Cast", "Mul", "Sub")


@dataclass(frozen=True)
class Affine:
    """A tensor that holds `offset + sum(strides[k] * i[k])` at `i`, unless that wraps.

    An axis of size 1 has the stride 0.
    """

    shape: Shape
    strides: Shape
    offset: int | Dim

    @classmethod
    def of(cls, shape: Shape, strides: Shape, offset: int | Dim) -> "Affine":
        pairs = zip(shape, strides, strict=True)
        return cls(shape, tuple(0 if size == 1 else stride for size, stride in pairs), offset)

    @property
    def is_uniform(self) -> bool:
        return all(stride == 0 for stride in self.strides)

    @property
    def extremes(self) -> tuple[int | Dim, int | Dim] | None:
        """The least and the greatest element, unless the numbers are so large that one may wrap."""
        least = greatest = self.offset
        for size, stride in zip(self.shape, self.strides, strict=True):
            if not isinstance(stride, int) or abs(stride) >= _SMALL:
                return None
            least += min(stride, 0) * (size - 1)
            greatest += max(stride, 0) * (size - 1)
        return (least, greatest) if abs(Dim.bounds(self.offset)[0]) < _SMALL else None

    def scaled(self, factor: int | Dim) -> "Affine":
        strides = tuple(stride * factor for stride in self.strides)
        return Affine(self.shape, strides, self.offset * factor)

    def plus(self, other: "Affine") -> "Affine":
        """The sum with a tensor of the same shape."""
        strides = tuple(a + b for a, b in zip(self.strides, other.strides, strict=True))
        return Affine(self.shape, strides, self.offset + other.offset)

    def broadcast_to(self, shape: Shape) -> "Affine | None":
        """`None` if an axis that counts may be repeated, as one is that turns out to be 1."""
        added = len(shape) - len(self.shape)
        axes = zip(self.shape, shape[added:], self.strides, strict=True)
        if any(old != new and stride != 0 for old, new, stride in axes):
            return None
        return Affine(shape, (0,) * added + self.strides, self.offset)

    def reshaped(self, shape: Shape) -> "Affine | None":
        """`None` unless only axes of size 1 come or go."""
        if without_ones(shape) != without_ones(self.shape):
            return None
        strides = iter([s for s, size in zip(self.strides, self.shape, strict=True) if size != 1])
        return Affine(shape, tuple(0 if d == 1 else next(strides) for d in shape), self.offset)


def without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def affine(value: Value, build: Builder, depth: int = _DEEPEST) -> Affine | None:
    """What a value holds, if that is known and affine."""
    if value.dtype not in (INT64, np.dtype(np.int32)) or value.shape is None or depth == 0:
        return None
    if value.elements is not None and not without_ones(value.shape):
        return Affine(value.shape, (0,) * len(value.shape), value.dims[0])
    # The producer comes first, so that a large table need not be computed.
    node = build.match(value, *(_FOLLOWED if value.dtype == INT64 else _FOLLOWED_IN_INT32))
    found = node and _computed(node, build, depth - 1)
    return found or (_fitted(value.array) if value.constant else None)


def coordinates(indices: Value, build: Builder) -> list[Affine] | None:
    """Each coordinate of the index tuples along a value's last axis, if all are affine."""
    if not indices.shape or not isinstance(count := indices.shape[-1], int):
        return None
    shape, concat = indices.shape[:-1], build.match(indices, "Concat")
    if (
        concat
        and len(concat.inputs) == count
        and all(part.shape == (*shape, 1) for part in concat.operands)
    ):
        parts = [affine(part, build) for part in concat.operands]
    elif count == 1:
        parts = [affine(indices, build)]
    elif indices.constant is not None and indices.dtype == INT64:
        parts = [_fitted(indices.array[..., k]) for k in range(count)]
    else:
        return None
    found = [each for part in parts if (each := part and part.reshaped(shape))]
    return found if len(found) == count else None


def compared(node: Node, build: Builder) -> bool | None:
    """What one of the `ORDERINGS` gives at every position, if its operands decide that."""
    a, b = (each.extremes if each else None for each in (affine(x, build) for x in node.operands))
    if a is None or b is None:
        return None
    # Each is `a < b`, or its negation.
    if node.type in ("Greater", "LessOrEqual"):
        a, b = b, a
    is_strict = node.type in ("Greater", "Less")
    if Dim.less(a[1], b[0]) == 1:
        return is_strict
    return not is_strict if Dim.less(a[0], b[1]) == 0 else None


def _computed(node: Node, build: Builder, depth: int) -> Affine | None:
    shape, x = node.results[0].known_shape, affine(node.input(0), build, depth)
    if x is None:
        return None
    if node.type in (*VIEWS, "Cast"):
        return x.reshaped(shape)
    if node.type == "Expand":
        return x.broadcast_to(shape)
    if node.type == "Slice":
        return _sliced(x, node)
    if node.type == "Range":
        step = affine(node.input(2), build, depth)
        return step and Affine.of(shape, (step.offset,), x.offset)
    y = affine(node.input(1), build, depth)
    x, y = x.broadcast_to(shape), y and y.broadcast_to(shape)
    if x is None or y is None:
        return None
    if node.type != "Mul":
        return x.plus(y if node.type == "Add" else y.scaled(-1))
    x, y = (y, x) if x.is_uniform else (x, y)
    # How large a multiple of a size is would not show in its bounds.
    return x.scaled(y.offset) if y.is_uniform and x.offset == 0 else None


def _sliced(x: Affine, node: Node) -> Affine | None:
    strides, offset = list(x.strides), x.offset
    for axis, (start, _, step) in slice_bounds(node).items():
        if step < 0 or not isinstance(start, int) or (start < 0 and strides[axis] != 1):
            return None
        skipped = shapes.slice_length(x.shape[axis], 0, start, 1) if start < 0 else start
        offset += strides[axis] * skipped
        strides[axis] *= step
    return Affine.of(node.results[0].known_shape, tuple(strides), offset)


def _fitted(array: Array) -> Affine | None:
    if array.size == 0:
        return None
    array = array.astype(INT64, copy=False)
    offset, strides = int(array.flat[0]), []
    for axis, size in enumerate(array.shape):
        steps = np.diff(array, axis=axis)
        strides.append(int(steps.flat[0]) if size > 1 else 0)
        if (steps != strides[-1]).any():
            return None
    return Affine(array.shape, tuple(strides), offset)
