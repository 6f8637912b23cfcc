"""What the families of ops share."""

from collections.abc import Callable, Sequence
from functools import wraps
from itertools import groupby
from typing import TypeAlias

import numpy as np
from onnx import defs

from gekernel_core import Dim, NotChanged, OpSet, guards
from gekernel_core.folding import Builder, Evaluator, Node, NotConstant, Value, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._schema._dtypes import INT64, Array, DType
from gekernel_onnx._schema._opsets import ONNX

Lowering: TypeAlias = Callable[[Node, Evaluator], Value]

VIEWS = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")

_MOST_DIMS = 64
_EXACT_IN_FLOAT64 = 2**53


def standard_ops() -> OpSet:
    """An empty set of rules for the op sets that the installed onnx package knows."""
    return OpSet(ONNX, versions=range(1, defs.onnx_opset_version() + 1))


def flag(node: Node, name: str, default: bool = False) -> bool:
    """An attribute that is 0 or 1. Runtimes disagree on whether any other number is true."""
    value = node.attrs.get(name, default)
    if value not in (0, 1):
        raise NotChanged(f"the attribute {name!r} must be 0 or 1")
    return bool(value)


def operand(node: Node, position: int, name: str) -> list[int] | None:
    """A list of integers that is an attribute in older op sets and an input in newer ones."""
    if name in node.attrs:
        return list(node.attrs[name])
    value = node.optional(position)
    return None if value is None else value.ints


def permutation(node: Node, rank: int) -> list[int]:
    """The order of a Transpose's axes. By default it reverses them."""
    return list(node.attrs.get("perm", range(rank)[::-1]))


def is_known(value: Value) -> bool:
    """Whether a value is constant or partly known."""
    return value.constant is not None or value.elements is not None


def constant_operands(node: Node) -> list[Value]:
    """The inputs of an op that is never a no-op, and so is of interest only if all are constant."""
    values = node.operands
    if any(value.constant is None for value in values):
        raise NotConstant
    return values


def scalar(value: Value, ge: Evaluator) -> Value:
    """A scalar, which exporters also write as a vector of one."""
    if value.shape not in ((), (1,)):
        raise NotChanged(f"needs a scalar, got {value.desc}")
    return ge.run("Reshape", value, []) if value.shape else value


def shared_dtype(node: Node) -> DType | None:
    """The dtype of an op whose inputs all have that of its output."""
    return next((value.dtype for value in node.operands if value.dtype is not None), None)


def same_shape(node: Node) -> Shape | None:
    return node.input(0).shape


def broadcast(node: Node) -> Shape:
    return shapes.broadcast(*[value.known_shape for value in node.operands])


def spelled(node: Node, position: int) -> Shape:
    """The shape that an input's elements spell."""
    dims = node.input(position).dims
    if len(dims) > _MOST_DIMS or len(node.input(position).known_shape) != 1:
        raise NotChanged(f"input {position} is not a shape")
    return shapes.sizes(dims)


def size_in(value: Value) -> int | Dim:
    """The size that a scalar, or a vector of one, holds. It is unknown if the value is."""
    try:
        dims = value.dims
    except NotConstant:
        return Dim.size()
    return shapes.sizes(dims)[0] if len(dims) == 1 else Dim.size()


def dims_vector(dims: Sequence[int | Dim], build: Builder) -> Value:
    """A vector of these dims. Declines unless the model already computes each that is a symbol."""
    parts = []
    for is_static, run in groupby(dims, lambda dim: isinstance(dim, int)):
        if is_static:
            parts.append(build.constant([dim for dim in run if isinstance(dim, int)]))
        else:
            parts += (_dim_vector(dim, build) for dim in run if isinstance(dim, Dim))
    return build.node("Concat", *parts, axis=0) if len(parts) > 1 else parts[0]


def _dim_vector(dim: Dim, build: Builder) -> Value:
    if vector := build.find([dim], INT64):
        return vector
    if number := build.find(dim, INT64):
        return build.node("Unsqueeze", number, [0])
    raise NotChanged("a size that it needs is not computed anywhere")


def output_shape(node: Node) -> tuple[int, ...]:
    """The static shape that inference found, having resolved what ONNX means by 0, -1 and so on."""
    try:
        return node.results[0].static_shape
    except NotConstant:
        constant_operands(node)
        raise NotChanged(
            "its arguments do not fit its input, or runtimes disagree on them"
        ) from None


def declining(
    diverges: Callable[[Node, Array], bool], subject: str
) -> Callable[[Lowering], Lowering]:
    """Make a lowering decline the constant results on which runtimes diverge.

    There the standard is silent, or onnxruntime departs from it.
    """

    def decorate(lowering: Lowering) -> Lowering:
        @wraps(lowering)
        def checked(node: Node, ge: Evaluator) -> Value:
            result = lowering(node, ge)
            if result.constant and node.input(0).constant and result not in node.inputs:
                with np.errstate(all="ignore"):
                    if diverges(node, result.array):
                        raise NotChanged(f"runtimes disagree on {subject}")
            return result

        return checked

    return decorate


def has_nan(node: Node, result: Array) -> bool:
    return guards.kind(result.dtype) == "float" and bool(np.isnan(result).any())


def has_large_integers(node: Node, result: Array) -> bool:
    """onnxruntime computes these in float64."""
    if result.dtype.kind not in "iu" or result.itemsize < 8:
        return False
    operands = [value.array for value in node.operands]
    largest = max(abs(x.astype(float)).max(initial=0) for x in (*operands, result))
    return bool(max(largest, abs(operands[0].astype(float)).sum()) >= _EXACT_IN_FLOAT64)
