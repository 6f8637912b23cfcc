"""Normalizations, and the embeddings that end in one."""

from gekernel_core.folding import Node
from gekernel_onnx_microsoft._ops.common import (
    FLOAT32,
    INT32,
    DType,
    Shapes,
    at_least,
    contrib_ops,
    dtype_at,
    ranked,
    same_shape,
)

ops = contrib_ops()

ops.shape("BranchwiseRMSNorm", "GatedRMSNorm", "GroupNorm", "SkipGroupNorm", pure=True)(same_shape)


@ops.shape(
    "SkipLayerNormalization",
    "SkipSimplifiedLayerNormalization",
    dtype=lambda node: [dtype_at(node, 0), FLOAT32, FLOAT32, dtype_at(node, 0)],
    pure=True,
)
def _skip_layer_norm(node: Node) -> Shapes:
    """The result, the statistics of each row, and the sum that was normalized."""
    x = at_least(node, 0, 2)
    reduced = (*x[:-1], 1)
    return [x, reduced, reduced, x]


def _embedding_dtypes(node: Node) -> list[DType | None]:
    return [dtype_at(node, 2), INT32, dtype_at(node, 2)]


@ops.shape("EmbedLayerNormalization", dtype=_embedding_dtypes, pure=True)
@ops.shape("QEmbedLayerNormalization", dtype=lambda node: [FLOAT32, INT32], pure=True)
def _embedded(node: Node) -> Shapes:
    """The result, the mask index, and the sum that was normalized."""
    batch, length = ranked(node, 0, 2)
    embedded = (batch, length, ranked(node, 2, 2)[1])
    return [embedded, (batch,), embedded]
