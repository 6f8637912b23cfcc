"""A product of two matrices and the Add after it, as one Gemm."""

import numpy as np

from gekernel_core.folding import Builder, Node, Value
from gekernel_onnx_fusions._values import VIEWS, broadcasts_to

# The standard also allows integers and bfloat16, for which runtimes have a MatMul at most.
_DTYPES = tuple(map(np.dtype, ("float16", "float32", "float64")))
_DEQUANTIZERS = ("DequantizeLinear", "DequantizePacked")


def fuse_matmul_and_add(node: Node, build: Builder) -> Value | None:
    """Replace `a @ b + c` by `Gemm(a, b, c)`, or give `c` to a Gemm that has none."""
    first, second = node.operands
    for product, addend in ((first, second), (second, first)):
        matmul = build.match(product, "MatMul", "Gemm")
        if matmul is None or product.constant or not fits_gemm(matmul):
            continue
        if not broadcasts_to(addend, product) or _is_quantized(addend):
            continue
        if build.match(product, matmul.type, single_use=True):
            if matmul.type == "Gemm":
                return build.copy(matmul, *matmul.operands, addend, beta=None)[0]
            return build.node("Gemm", *matmul.operands, addend)
    return None


def fits_gemm(product: Node) -> bool:
    """Whether the node multiplies two float matrices, and does nothing else."""
    return (
        len(product.operands) == 2
        and all(
            len(x.shape or ()) == 2 and x.dtype is not None and x.dtype in _DTYPES
            for x in product.operands
        )
        and not any(map(_is_quantized, product.operands))
    )


def _is_quantized(value: Value) -> bool:
    """Runtimes turn a MatMul of dequantized values into an integer one, and would miss a Gemm."""
    source = value.producer
    while source is not None and source.type in ("Cast", *VIEWS) and source.operands:
        source = source.operands[0].producer
    return source is not None and source.type in _DEQUANTIZERS
