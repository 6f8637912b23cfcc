"""Matrix products: fused, quantized, and with packed weights."""

from gekernel_core import NotChanged
from gekernel_core.folding import Node, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_onnx_microsoft._ops.common import (
    FLOAT32,
    INT32,
    Shapes,
    Size,
    at_least,
    contrib_ops,
    dtype_at,
    flag,
    input_dtype,
    named_dtype,
    positive,
    ranked,
)

ops = contrib_ops()


@ops.shape("DynamicQuantizeMatMul", "GemmFastGelu", pure=True)
@ops.shape("MatMulIntegerToFloat", dtype=input_dtype(2), pure=True)
@ops.shape("MatMulInteger16", dtype=lambda node: INT32, pure=True)
def _product(node: Node) -> Shape:
    return shapes.matmul(node.input(0).known_shape, node.input(1).known_shape)


@ops.shape("FusedMatMul", "FusedMatMulActivation", "TransposeMatMul", pure=True)
def _fused_product(node: Node) -> Shape:
    a, b = node.input(0).known_shape, node.input(1).known_shape
    if (flag(node, "transBatchA") or flag(node, "transBatchB")) and not len(a) == len(b) > 2:
        raise NotChanged("transBatchA and transBatchB need operands of one rank, of 3 or more")
    return shapes.matmul(_as_multiplied(node, a, "A"), _as_multiplied(node, b, "B"))


def _as_multiplied(node: Node, shape: Shape, operand: str) -> Shape:
    if flag(node, f"transBatch{operand}"):
        shape = (*shape[1:-1], shape[0], shape[-1])
    return (*shape[:-2], *reversed(shape[-2:])) if flag(node, f"trans{operand}") else shape


@ops.shape("FusedGemm", pure=True)
@ops.shape("GemmFloat8", dtype=named_dtype("dtype", 1), pure=True)
@ops.shape("QGemm", dtype=lambda node: dtype_at(node, 8, FLOAT32), pure=True)
def _gemm(node: Node) -> Shape:
    a, b = ranked(node, 0, 2), ranked(node, 3 if node.type == "QGemm" else 1, 2)
    return shapes.matmul(_as_multiplied(node, a, "A"), _as_multiplied(node, b, "B"))


@ops.shape("CDist", pure=True)
def _distances(node: Node) -> Shape:
    return ranked(node, 0, 2)[0], ranked(node, 1, 2)[0]


def _projected(node: Node, width: Size) -> Shape:
    return (*at_least(node, 0, 1)[:-1], width)


@ops.shape("MatMulNBits", "MatMulPacked", pure=True)
def _packed_product(node: Node) -> Shape:
    return _projected(node, positive(node, "N"))


@ops.shape("MatMulBnb4", pure=True)
def _bnb4_product(node: Node) -> Shape:
    return _projected(node, positive(node, "N" if flag(node, "transB", True) else "K"))


@ops.shape("MatMulBlockQuantizedFp4Weight", "MatMulBlockQuantizedFp8Weight", pure=True)
def _block_scaled_product(node: Node) -> Shape:
    return _projected(node, ranked(node, 1, 2)[0])


@ops.shape("MatMulNBitsMlp", pure=True)
def _gated_projection(node: Node) -> Shapes:
    return [_packed_product(node), node.input(0).shape]


@ops.shape("MatMulNBitsQkv", pure=True)
def _qkv_projection(node: Node) -> Shapes:
    query, key = (_projected(node, positive(node, name)) for name in ("Nq", "Nkv"))
    return [query, key, key, node.input(0).shape]
