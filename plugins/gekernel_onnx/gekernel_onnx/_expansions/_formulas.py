"""Our own definitions: where the standard has none, or one that overflows or cancels.

Each is `formula(op, node, *inputs, **attrs)`, with the attributes' defaults filled in.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from math import log
from typing import Any, TypeAlias

import numpy as np
from onnx import TensorProto

from gekernel_core import NotChanged, guards
from gekernel_core.folding import Node
from gekernel_onnx._ops.regions import is_single

Term: TypeAlias = Any
"""What a definition computes with, in place of a tensor."""

_Formula: TypeAlias = Callable[..., Term]

FORMULAS: dict[str, _Formula] = {}


def _defines(op_type: str) -> Callable[[_Formula], _Formula]:
    return partial(FORMULAS.setdefault, op_type)


def _widened(op: Any, node: Node, x: Term, stash_type: int = TensorProto.FLOAT) -> Term:
    """An input in at least float32, in which squares and long sums fit."""
    dtype = node.input(0).known_dtype
    if guards.kind(dtype) != "float":
        raise NotChanged(f"its expansion is for floats, not {dtype}")
    is_double = dtype == np.float64 or stash_type == TensorProto.DOUBLE
    return op.Cast(x, to=TensorProto.DOUBLE if is_double else TensorProto.FLOAT)


def _axes_from(node: Node, axis: int) -> list[int]:
    rank = len(node.input(0).known_shape)
    return list(range(guards.axes([axis], rank)[0], rank))


def _per_channel(op: Any, node: Node, vector: Term, like: Term) -> Term:
    """A vector that broadcasts along axis 1 of the node's input."""
    ones = [1] * (len(node.input(0).known_shape) - 2)
    return op.Reshape(op.Cast(vector, to=like), [-1, *ones])


def _moments(op: Any, x: Term, axes: Iterable[int]) -> tuple[Term, Term, Term]:
    """The mean, what is left without it, and the variance. `E[x*x] - E[x]**2` would cancel."""
    mean = op.ReduceMean(x, axes=list(axes))
    centred = x - mean
    return mean, centred, op.ReduceMean(centred * centred, axes=list(axes))


@_defines("LayerNormalization")
def _layer_norm(
    op: Any, node: Node, x: Term, scale: Term, bias: Term = None, **attrs: Any
) -> list[Term]:
    stash_type = attrs["stash_type"]
    wide = _widened(op, node, x, stash_type)
    # Counted from the end, as converters expect them. That needs no rank.
    count = -attrs["axis"] if attrs["axis"] < 0 else len(_axes_from(node, attrs["axis"]))
    mean, centred, variance = _moments(op, wide, range(-count, 0))
    deviation = op.Sqrt(variance + attrs["epsilon"])
    y = op.Cast(centred / deviation, to=x) * scale
    statistics = [op.Cast(each, to=stash_type) for each in (mean, 1 / deviation)]
    return [y if bias is None else y + bias, *statistics]


@_defines("InstanceNormalization")
def _instance_norm(op: Any, node: Node, x: Term, scale: Term, bias: Term, epsilon: float) -> Term:
    _, centred, variance = _moments(op, _widened(op, node, x), _axes_from(node, 2))
    y = op.Cast(centred / op.Sqrt(variance + epsilon), to=x)
    return y * _per_channel(op, node, scale, x) + _per_channel(op, node, bias, x)


@_defines("GroupNormalization")
def _group_norm(op: Any, node: Node, x: Term, scale: Term, bias: Term, **attrs: Any) -> Term:
    wide = _widened(op, node, x, attrs.get("stash_type", TensorProto.FLOAT))
    _, centred, variance = _moments(op, op.Reshape(wide, [0, attrs["num_groups"], -1]), [2])
    y = op.Cast(centred / op.Sqrt(variance + attrs["epsilon"]), to=x)
    if (node.version or 0) < 21:  # It has one weight for each group.
        return op.Reshape(y * op.Unsqueeze(scale, [1]) + op.Unsqueeze(bias, [1]), op.Shape(x))
    y = op.Reshape(y, op.Shape(x))
    return y * _per_channel(op, node, scale, x) + _per_channel(op, node, bias, x)


@_defines("MeanVarianceNormalization")
def _mean_variance_norm(
    op: Any, node: Node, x: Term, axes: Sequence[int], epsilon: float = 1e-9
) -> Term:
    _, centred, variance = _moments(op, _widened(op, node, x), axes)
    return op.Cast(centred / (op.Sqrt(variance) + epsilon), to=x)


@_defines("BatchNormalization")
def _batch_norm(op: Any, node: Node, x: Term, *statistics: Term, **attrs: Any) -> Term:
    if attrs.get("training_mode") or len(node.outputs) > 1 or not attrs.get("spatial", 1):
        raise NotChanged("it is in training mode, or not spatial")
    wide = _widened(op, node, x)
    scale, bias, mean, variance = (_per_channel(op, node, each, wide) for each in statistics)
    return op.Cast((wide - mean) * (scale / op.Sqrt(variance + attrs["epsilon"])) + bias, to=x)


@_defines("Softplus")
def _softplus(op: Any, node: Node, x: Term) -> Term:
    # Where `exp` would overflow, the result is x.
    dtype = np.float16 if node.input(0).known_dtype == np.float16 else np.float32
    exp = op.Exp(op.Min(x, log(np.finfo(dtype).max) - 1))
    # Where `1 + exp` rounds to 1, the bounds of its logarithm keep the result from being 0.
    successor = exp + 1
    return op.Max(op.Min(op.Max(op.Log(successor), exp / successor), exp), x)


@_defines("Celu")
def _celu(op: Any, node: Node, x: Term, alpha: float) -> Term:
    return op.Where(op.Less(x, 0), (op.Exp(x / alpha) - 1) * alpha, x)


@_defines("HardSigmoid")
def _hard_sigmoid(op: Any, node: Node, x: Term, alpha: float, beta: float) -> Term:
    # The standard's function has Min and Max, which fewer targets have than Clip.
    return op.Clip(x * alpha + beta, 0, 1)


@_defines("Pow")
def _pow(op: Any, node: Node, x: Term, exponent: Term) -> Term:
    given = node.input(1)
    is_scalar = given.constant and is_single(given, len(node.input(0).shape or ()))
    if not is_scalar or given.array.item() not in (2, 3):
        raise NotChanged("only a square or a cube is expanded")
    return x * x if given.array.item() == 2 else x * x * x


@_defines("Clip")
def _clip(op: Any, node: Node, x: Term, low: Term = None, high: Term = None, **attrs: Any) -> Term:
    for limit, bound in ((op.Max, attrs.get("min", low)), (op.Min, attrs.get("max", high))):
        x = x if bound is None else limit(x, bound)
    return x


@_defines("Softmax")
@_defines("LogSoftmax")
def _softmax(op: Any, node: Node, x: Term, axis: int) -> Term:
    axes = [axis] if (node.version or 0) >= 13 else _axes_from(node, axis)
    wide = _widened(op, node, x)
    shifted = wide - op.ReduceMax(wide, axes=axes)
    exp = op.Exp(shifted)
    total = op.ReduceSum(exp, axes=axes)
    return op.Cast(exp / total if node.type == "Softmax" else shifted - op.Log(total), to=x)


@_defines("ReduceL1")
def _l1(op: Any, node: Node, x: Term, *axes: Term, **attrs: Any) -> Term:
    return op.ReduceSum(op.Abs(x), *axes, **attrs)


@_defines("ReduceSumSquare")
def _sum_square(op: Any, node: Node, x: Term, *axes: Term, **attrs: Any) -> Term:
    return op.ReduceSum(x * x, *axes, **attrs)


@_defines("ReduceL2")
def _l2(op: Any, node: Node, x: Term, *axes: Term, **attrs: Any) -> Term:
    return op.Cast(op.Sqrt(_sum_square(op, node, _widened(op, node, x), *axes, **attrs)), to=x)


@_defines("ReduceLogSum")
def _log_sum(op: Any, node: Node, x: Term, *axes: Term, **attrs: Any) -> Term:
    return op.Cast(op.Log(op.ReduceSum(_widened(op, node, x), *axes, **attrs)), to=x)


@_defines("ReduceLogSumExp")
def _log_sum_exp(op: Any, node: Node, x: Term, *axes: Term, **attrs: Any) -> Term:
    wide = _widened(op, node, x)
    # The shift is finite, or an infinite input would give NaN.
    largest = np.finfo(np.float64 if node.input(0).dtype == np.float64 else np.float32).max
    kept, shift = (
        op.Min(op.Max(op.ReduceMax(wide, *axes, **attrs | keepdims), -largest), largest)
        for keepdims in ({"keepdims": 1}, {})
    )
    return op.Cast(op.Log(op.ReduceSum(op.Exp(wide - kept), *axes, **attrs)) + shift, to=x)


@_defines("IsNaN")
def _is_nan(op: Any, node: Node, x: Term) -> Term:
    if (node.version or 0) < 11:  # Equal takes no floats.
        return op.Not(op.Or(op.Less(x, 1), op.Greater(x, 0)))
    return op.Not(op.Equal(x, x))


def _transposed(op: Any, node: Node, position: int, x: Term) -> Term:
    """From op set 29 on, a Gemm's operand may be a vector, or a stack of matrices."""
    rank = len(node.input(position).known_shape) if (node.version or 0) >= 29 else 2
    return x if rank < 2 else op.Transpose(x, perm=[*range(rank - 2), rank - 1, rank - 2])


@_defines("Gemm")
def _gemm(op: Any, node: Node, a: Term, b: Term, c: Term = None, **attrs: Any) -> Term:
    a = _transposed(op, node, 0, a) if attrs["transA"] else a
    b = _transposed(op, node, 1, b) if attrs["transB"] else b
    alpha, beta = attrs["alpha"], attrs["beta"]
    # The product of two float16 matrices may overflow before it is scaled down.
    is_early = abs(alpha) < 1 and node.input(0).known_dtype == np.float16
    y = op.MatMul(a * alpha if is_early else a, b)
    y = y if is_early or alpha == 1 else y * alpha
    return y if c is None or beta == 0 else y + (c if beta == 1 else c * beta)


@_defines("Sum")
def _sum(op: Any, node: Node, *terms: Term) -> Term:
    return sum(terms[1:], terms[0])
