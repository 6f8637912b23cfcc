"""Which fusion is tried on which op. The report counts each under the name of its function."""

from gekernel_core import OpSet
from gekernel_onnx_fusions import _arithmetic, _gemm, _layers
from gekernel_onnx_fusions._discrete import unless_discrete

# Before op set 7 ops broadcast by other rules, and a later one than 29 may revise them.
OPS = OpSet("ai.onnx", versions=range(7, 30))

# The fusions of one op are tried in this order. Only the first changes no rounding.
OPS.rewrite("Add", "Sub", group="fuse")(_arithmetic.remove_add_of_zeros)
for _fusion, *_types in (
    (_gemm.fuse_matmul_and_add, "Add"),
    (_layers.fuse_batch_normalization, "BatchNormalization"),
    (_layers.fuse_scale_into_weights, "Mul", "Div"),
    (_layers.fuse_shift_into_bias, "Add", "Sub"),
    (_arithmetic.merge_constant_factors, "Mul", "Div"),
    (_arithmetic.merge_constant_terms, "Add", "Sub"),
    (_arithmetic.fuse_reciprocal_into_div, "Mul"),
):
    OPS.rewrite(*_types, group="fuse")(unless_discrete(_fusion))
