"""The standard's composite ops, as exporters spell them out.

Where the model's op set lacks one, its pattern stays whole, since converters recognise it.
"""

from collections.abc import Callable
from math import pi, sqrt
from typing import Any, TypeAlias

import numpy as np

from gekernel_core import NotChanged, OpSet
from gekernel_core.folding import Builder, Node
from gekernel_onnx_fusions._discrete import require_continuous
from gekernel_onnx_fusions._values import OPSETS

Term: TypeAlias = Any
"""What a definition computes with: a tensor, a captured attr or a number."""

_Pattern: TypeAlias = Callable[..., Term]

ops = OpSet("ai.onnx", versions=OPSETS)

# Runtimes lack these ops for other types, or normalize a float64 in float32.
_DTYPES = (np.dtype(np.float32), np.dtype(np.float16))


def _suits_runtimes(node: Node, build: Builder) -> bool:
    if (dtype := node.input(0).known_dtype) not in _DTYPES:
        raise NotChanged(f"runtimes may have no {node.type} for {dtype}")
    require_continuous(node.results[0], build)
    return True


def _normalizes_last_axes(node: Node, build: Builder) -> bool:
    x, *weights = node.operands
    rank, axes = len(x.known_shape), node.get_ints("axes")
    if not axes or axes != list(range(rank - len(axes), rank)):
        raise NotChanged(f"it normalizes the axes {axes}, which are not the last of {rank}")
    normalized = x.known_shape[axes[0] :]
    if 0 in normalized or any(each.shape != normalized for each in weights):
        raise NotChanged(f"its weights must have the shape {list(normalized)}")
    return _suits_runtimes(node, build)


def _norm_attrs(node: Node) -> dict[str, Any]:
    return {"axis": -len(node.get_ints("axes")), "epsilon": node.get_float("epsilon")}


def _norm(op_type: str) -> Callable[[_Pattern], _Pattern]:
    return ops.fusion(op_type, group="fuse", when=_normalizes_last_axes, attrs=_norm_attrs)


def _activation(op_type: str, **attrs: Any) -> Callable[[_Pattern], _Pattern]:
    return ops.fusion(
        op_type, group="fuse", when=_suits_runtimes, attrs=lambda node: {**node.attrs, **attrs}
    )


@_norm("RMSNormalization")
def rms_norm(op: Any, x: Term, scale: Term = 1, *, axes: Term, epsilon: Term) -> Term:
    root = op.Sqrt(op.ReduceMean(x**2, axes=axes) + epsilon)
    return x / root * scale


@_norm("LayerNormalization")
def layer_norm(
    op: Any, x: Term, scale: Term = 1, bias: Term = 0, *, axes: Term, epsilon: Term
) -> Term:
    centred = x - op.ReduceMean(x, axes=axes)
    return rms_norm(op, centred, scale, axes=axes, epsilon=epsilon) + bias


@_activation("Gelu")
def gelu(op: Any, x: Term) -> Term:
    return x * 0.5 * (1 + op.Erf(x / sqrt(2)))


@_activation("Gelu", approximate="tanh")
def gelu_by_tanh(op: Any, x: Term) -> Term:
    return x * 0.5 * (1 + op.Tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))


@_activation("Gelu", approximate="tanh")
def gelu_by_tanh_factored(op: Any, x: Term) -> Term:
    return x * 0.5 * (1 + op.Tanh(sqrt(2 / pi) * x * (1 + 0.044715 * x**2)))


@_activation("HardSigmoid")
def hard_sigmoid(op: Any, x: Term, *, alpha: Term, beta: Term) -> Term:
    return op.Clip(x * alpha + beta, 0, 1)


@_activation("HardSigmoid", alpha=1 / 6, beta=0.5)
def hard_sigmoid_by_relu6(op: Any, x: Term) -> Term:
    return op.Clip(x + 3, 0, 6) / 6


@_activation("HardSwish")
def hard_swish(op: Any, x: Term) -> Term:
    return x * op.HardSigmoid(x, alpha=1 / 6, beta=0.5)


@_activation("HardSwish")
def hard_swish_by_relu6(op: Any, x: Term) -> Term:
    return x * hard_sigmoid_by_relu6(op, x)


@_activation("Mish")
def mish(op: Any, x: Term) -> Term:
    return x * op.Tanh(op.Softplus(x))
