"""Which of gekernel's other plugins serves an op, so that the report can name it."""

from onnx import defs

from gekernel_onnx._schema._opsets import ONNX

# The `ge` ops that ONNX's lowerings run.
GE_OPS = {
    "gekernel-array": """BroadcastTo ConcatV2 Fill GatherElements GatherNd GatherV2 Identity PadV3
        SelectV2 SplitV TensorScatter Tile Trilu""",
    "gekernel-cast": "Cast",
    "gekernel-layout": "Transpose",
    "gekernel-math": """Abs Add BitwiseAnd BitwiseOr BitwiseXor Ceil Cos Cumprod Cumsum Equal Erf
        Exp Floor FloorMod Greater GreaterEqual Invert IsInf IsNan LeftShift Less LessEqual Log
        Log1p LogicalAnd LogicalNot LogicalOr LogicalXor MatMul Maximum Minimum Mul Neg Pow RealDiv
        Reciprocal ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu RightShift Round Sigmoid
        Sign Sin Sqrt Sub Tanh TruncateDiv TruncateMod""",
    "gekernel-range": "Range",
    "gekernel-reshape": "Reshape Squeeze Unsqueeze",
    "gekernel-shape": "Shape Size",
    "gekernel-slice": "Slice StridedSlice",
}
GROUPS = {"fuse": "gekernel-onnx-fusions"}
# onnxruntime has these in the default domain, although the standard does not, or not that early.
_RUNTIME_NORMS = ("LayerNormalization", "SimplifiedLayerNormalization")


def for_kernel(domain: str, op_type: str) -> str:
    if domain == "ge":
        return next((name for name, ops in GE_OPS.items() if op_type in ops.split()), "")
    is_standard = domain in (ONNX, "ai.onnx.ml") and defs.has(
        op_type, "" if domain == ONNX else domain
    )
    return "gekernel-onnx-reference" if is_standard else ""


def for_shape(domain: str, op_type: str) -> str:
    is_onnxruntimes = domain == "com.microsoft" or (domain == ONNX and op_type in _RUNTIME_NORMS)
    return "gekernel-onnx-microsoft" if is_onnxruntimes else ""
