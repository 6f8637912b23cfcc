"""Fusions among Add, Sub, Mul and Div."""

from collections.abc import Callable, Iterator
from math import prod

import ml_dtypes
import numpy as np

from gekernel_core import NotChanged, guards
from gekernel_core.folding import Builder, Node, Value
from gekernel_onnx_fusions._values import (
    ONNX_FLOATS,
    VIEWS,
    Array,
    DType,
    Step,
    blocks,
    broadcasts_to,
    constant_of,
    freed_bytes,
    is_one_element,
    require_no_cancellation,
    tolerance,
)

_BLOCK_ELEMENTS = 2**16
# Reading a computed constant builds it, even a mask that is too large to be stored.
_MOST_BYTES_TO_COMPUTE = 2**18


def remove_add_of_zeros(node: Node, build: Builder) -> Value | None:
    """Remove an Add or Sub of zeros, although the sum would turn -0.0 into 0.0."""
    first, second = node.operands
    for x, term in [(first, second), (second, first)][: 1 + (node.type == "Add")]:
        if broadcasts_to(term, x) and _is_zeros(term, build):
            return x
    return None


def _is_zeros(value: Value, build: Builder) -> bool:
    while source := build.match(value, "ConstantOfShape", "Expand", "Tile", *VIEWS):
        if source.type == "ConstantOfShape":
            return "value" not in source.attrs or not (source.attrs["value"].array != 0).any()
        value = source.input(0)
    if value.constant is None or value.constant.dtype.hasobject:
        return False
    if value.producer is not None and value.constant.nbytes > _MOST_BYTES_TO_COMPUTE:
        return False
    return not any((block != 0).any() for block in blocks(value.constant))


def fuse_reciprocal_into_div(node: Node, build: Builder) -> Value | None:
    """Replace `x * (1 / y)` by `x / y`."""
    first, second = node.operands
    for x, factor in ((first, second), (second, first)):
        inverse = build.match(factor, "Reciprocal", "Div")
        if inverse is None or factor.dtype not in ONNX_FLOATS or factor.constant:
            continue
        *numerator, y = inverse.operands
        if all(_is_one(each, y) for each in numerator) and build.match(
            factor, inverse.type, single_use=True
        ):
            return build.node("Div", x, y)
    return None


def _is_one(value: Value, beside: Value) -> bool:
    if value.constant is None or not (is_one_element(value) and broadcasts_to(value, beside)):
        return False
    return bool(value.array.item() == 1)


def merge_constant_factors(node: Node, build: Builder) -> Value:
    """Replace `(x * a) * b` by `x * (a * b)` for constants `a` and `b`, and likewise with Div."""
    return _merge(node, build, "Mul", "Div", _check_product)


def merge_constant_terms(node: Node, build: Builder) -> Value:
    """Replace `(x + a) + b` by `x + (a + b)` for constants `a` and `b`, and likewise with Sub."""
    return _merge(node, build, "Add", "Sub", _check_sum)


def _merge(
    node: Node,
    build: Builder,
    op_type: str,
    inverse: str,
    check: Callable[[Value, Value, int, int, DType], None],
) -> Value:
    """Reassociate two steps, so that their constants meet."""
    outer = Step.of(node)
    earlier = build.producer(outer.x, op_type, inverse)
    inner = Step.of(earlier)
    a, b = inner.constant, outer.constant
    dtype = constant_of(a).dtype
    is_integer = dtype.kind in "iu" and "Div" not in (node.type, earlier.type)
    if b.dtype != dtype or not (is_integer or dtype in ONNX_FLOATS):
        raise NotChanged(f"{dtype} arithmetic cannot be reordered")
    guards.broadcast(a.static_shape, b.static_shape)
    size = prod(np.broadcast_shapes(a.static_shape, b.static_shape))
    if not 0 < size <= max(prod(a.static_shape), prod(b.static_shape)):
        raise NotChanged("the constants would broadcast to a larger one")
    build.producer(outer.x, earlier.type, single_use=True)
    build.charge(size * dtype.itemsize - freed_bytes(a, build) - freed_bytes(b, build))

    a_sign, b_sign = inner.constant_sign * outer.x_sign, outer.constant_sign
    # `x - a - b` is `x - (a + b)`.
    sign = -1 if a_sign == b_sign == -1 else 1
    a_sign, b_sign = a_sign * sign, b_sign * sign
    with np.errstate(all="ignore"):
        check(a, b, a_sign, b_sign, dtype)

    def combine(make: Callable[..., Value], *signed: tuple[int, Value]) -> Value:
        (_, first), (last_sign, last) = sorted(signed, key=lambda pair: -pair[0])
        return make(op_type if last_sign > 0 else inverse, first, last)

    merged = combine(build.compute, (a_sign, a), (b_sign, b))
    merged.name = b.name
    return combine(build.node, (inner.x_sign * outer.x_sign, inner.x), (sign, merged))


def _check_product(a: Value, b: Value, a_sign: int, b_sign: int, dtype: DType) -> None:
    for x, y in _pairs(a, b):
        product = y / x if a_sign < 0 else x / y if b_sign < 0 else x * y
        _require_in_range(product, dtype)
        if dtype in ONNX_FLOATS:
            is_tiny = abs(product) < float(ml_dtypes.finfo(dtype).smallest_normal)
            if (is_tiny & (x != 0) & (y != 0)).any():
                raise NotChanged(f"the merged constant would underflow {dtype}")


def _check_sum(a: Value, b: Value, a_sign: int, b_sign: int, dtype: DType) -> None:
    error = largest = 0.0
    for x, y in _pairs(a, b):
        total = a_sign * x + b_sign * y
        _require_in_range(total, dtype)
        if dtype in ONNX_FLOATS:
            require_no_cancellation(x, total, dtype)
            kept = total.astype(dtype).astype(np.float64) - a_sign * x
            error, largest = max(error, abs(kept - b_sign * y).max()), max(largest, abs(y).max())
    # In `(1 - p) + 1e-8`, the small term is there to keep the result from 0.
    if error and error > tolerance(dtype) * largest:
        raise NotChanged("the second term would be lost beside the first")


def _pairs(a: Value, b: Value) -> Iterator[tuple[Array, ...]]:
    """The broadcast elements of two constants in float64, a block at a time."""
    yield from np.nditer(
        [a.array, b.array],
        ["external_loop", "buffered"],
        op_dtypes=[np.float64, np.float64],
        casting="unsafe",
        buffersize=_BLOCK_ELEMENTS,
    )


def _require_in_range(numbers: Array, dtype: DType) -> None:
    if dtype in ONNX_FLOATS:
        fits = abs(numbers) <= float(ml_dtypes.finfo(dtype).max)
    else:
        limits = np.iinfo(dtype)
        fits = (float(limits.min) <= numbers) & (numbers < float(limits.max + 1))
    if not fits.all():
        raise NotChanged(f"the merged constant would not be a finite {dtype}")
