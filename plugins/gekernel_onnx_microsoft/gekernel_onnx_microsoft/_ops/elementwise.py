"""Ops that keep or broadcast their inputs' shapes: activations, rotations, Q/DQ, expert layers."""

import numpy as np

from gekernel_core.folding import Node, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_onnx_microsoft._ops.common import (
    at_least,
    contrib_ops,
    dtype_at,
    input_dtype,
    ranked,
    same_shape,
)

ops = contrib_ops()

_LIKE_INPUT = """
    BiasAdd BiasGelu BiasSoftmax FastGelu Gelu QuickGelu ScaledSiLU GatedAdd
    RotaryEmbedding MRotaryEmbedding
    MoE MoEPacked QMoE
    QLinearLeakyRelu QLinearSigmoid QLinearSoftmax
    Inverse Trilu
"""
ops.shape(*_LIKE_INPUT.split(), pure=True)(same_shape)

# The front end keeps a Q or DQ of any domain from being folded or merged. Purity lets dead ones go.
ops.shape("DequantizeLinear", dtype=input_dtype(1), pure=True)(same_shape)
ops.shape("QuantizeLinear", dtype=lambda node: dtype_at(node, 2, np.dtype("uint8")), pure=True)(
    same_shape
)

# It is random in training mode.
ops.shape("BiasDropout", dtype=lambda node: [dtype_at(node, 0), np.dtype(bool)])(same_shape)

ops.shape("LinearAttentionGate", pure=True)(same_shape)
ops.shape("NGramRepeatBlock", dtype=input_dtype(1), pure=True)(lambda node: ranked(node, 1, 2))
ops.shape("GemmaRotaryEmbedding", dtype=input_dtype(1), pure=True)(lambda node: ranked(node, 1, 4))


@ops.shape("QLinearAdd", "QLinearMul", pure=True)
def _quantized_binary(node: Node) -> Shape:
    return shapes.broadcast(node.input(0).known_shape, node.input(3).known_shape)


@ops.shape("QLinearWhere", dtype=input_dtype(1), pure=True)
def _quantized_where(node: Node) -> Shape:
    return shapes.broadcast(*[node.input(position).known_shape for position in (0, 1, 4)])


@ops.shape("BiasSplitGelu", pure=True)
def _gated_by_half(node: Node) -> Shape:
    *rows, width = at_least(node, 0, 1)
    return (*rows, width // 2)


@ops.shape("SwiGLU", pure=True)
def _swiglu(node: Node) -> Shape | None:
    return same_shape(node) if node.optional(1) else _gated_by_half(node)
