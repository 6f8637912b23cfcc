"""Which fusion is tried on which op. The report counts each under the name of its function."""

from gekernel_core import OpSet
from gekernel_onnx_fusions import _arithmetic, _clipping, _composites, _gemm, _layers, _transposes
from gekernel_onnx_fusions._discrete import unless_discrete
from gekernel_onnx_fusions._values import OPSETS

_ops = OpSet("ai.onnx", versions=OPSETS)
OPS = [_composites.ops, _ops]

# The fusions of one op are tried in this order. The first two change no rounding.
_ops.rewrite("Add", "Sub", group="fuse")(_arithmetic.remove_add_of_zeros)
_ops.rewrite(*_clipping.CLIPS, group="fuse")(_clipping.merge_clips)
for _fusion, *_types in (
    (_gemm.fuse_matmul_and_add, "Add"),
    (_layers.fuse_batch_normalization, "BatchNormalization"),
    (_layers.fuse_scale_into_weights, "Mul", "Div"),
    (_layers.fuse_shift_into_bias, "Add", "Sub"),
    (_arithmetic.merge_constant_factors, "Mul", "Div"),
    (_arithmetic.merge_constant_terms, "Add", "Sub"),
    (_arithmetic.fuse_reciprocal_into_div, "Mul"),
    (_transposes.softmax_between_transposes, "Transpose"),
    (_transposes.fuse_transpose_into_gemm, "Gemm"),
):
    _ops.rewrite(*_types, group="fuse")(unless_discrete(_fusion))
_ops.rewrite(*_transposes.REDUCTIONS, group="fuse")(
    unless_discrete(_transposes.reduce_before_transpose)
)
