"""Nodes of every op that has a rule, sorted by the oracle that is available for them."""

import numpy as np
from onnx import TensorProto, helper

from .harness import Case

X, HALF, BYTES = "float32 B,S,16", "float16 B,S,16", "uint8 B,S,16"
IDS, TOKENS = "int32 B,S", "float32 T,16"
SCALE, ZERO = np.float32(0.5), np.uint8(0)
QUANTIZED = [SCALE, ZERO]
PAST, GROWN, BUFFER = "float32 B,2,P,8", "float32 B,2,P+S,8", "float32 B,2,T,8"
KV, GROUPED = "float32 B,S,8", {"num_heads": 2, "kv_num_heads": 1}
NCHWC = "com.microsoft.nchwc"
INT4 = helper.tensor_dtype_to_np_dtype(TensorProto.INT4)


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def case(op, inputs, *outputs, domain="com.microsoft", version=21, **attrs):
    return Case(op, inputs, list(outputs), attrs, domain, version)


def decoder():
    """The body of a search op. No loader runs it, so it need not decode."""
    ports = [helper.make_tensor_value_info(name, TensorProto.INT32, None) for name in "ab"]
    body = helper.make_graph([helper.make_node("Identity", "a", "b")], "g", ports[:1], ports[1:])
    return {"decoder": body, "eos_token_id": 0, "pad_token_id": 0}


QKV = [X, ones(16, 48), ones(48)]
QUANTIZED_QKV = [BYTES, ones(16, 48, dtype=np.uint8), ones(48), SCALE, SCALE, None, ZERO, ZERO]
NBITS = [ones(6, 1, 8, dtype=np.uint8), ones(6)]
EXPERTS = {"k": 1, "activation_type": "swiglu", "swiglu_fusion": 1}
STATISTICS = ["float32 B,S,1"] * 2
BEAMS = [np.int32([9]), None, np.int32([4]), np.int32([3]), ones(1)]
CUBE = "float32 B,S,T,4"

# fmt: off
RUN = [
    case("Attention", QKV, X, num_heads=2),
    case("Attention", [X, ones(16, 40), ones(40)], "float32 B,S,24", num_heads=2,
         qkv_hidden_sizes=[8, 8, 24]),
    case("Attention", QKV, X, "float32 2,B,2,S,8", num_heads=2),
    case("Attention", [*QKV, None, "float32 2,B,2,P,8"], X, "float32 2,B,2,P+S,8", num_heads=2),
    case("QAttention", QUANTIZED_QKV, X, num_heads=2),
    case("QAttention", [*QUANTIZED_QKV, "float32 2,B,2,P,8"], X, "float32 2,B,2,P+S,8",
         num_heads=2),
    case("MultiHeadAttention", [X, "float32 B,T,16", "float32 B,T,24"],
         "float32 B,S,24", "float32 B,2,T,8", "float32 B,2,T,12", "float32 B,2,S,T", num_heads=2),
    case("MultiHeadAttention", [X, X, X, None, None, None, PAST, PAST],
         X, GROWN, GROWN, "float32 B,2,S,P+S", num_heads=2),
    case("MultiHeadAttention", [X, PAST, PAST], X, num_heads=2),
    case("MultiHeadAttention", [X, PAST, PAST], X, PAST, PAST, "float32 B,2,S,P", num_heads=2),
    case("MultiHeadAttention", [*["float32 B,1,16"] * 3, None, None, None, PAST, PAST,
                                "int32 1 = 2", "int32 B,1,P = 0"],
         "float32 B,1,16", PAST, PAST, "float32 B,2,1,?", num_heads=2),
    case("MultiHeadAttention", [X, X, X, None, None, None, *[BUFFER] * 2, "int32 1 = 2"],
         X, BUFFER, BUFFER, num_heads=2),
    case("DecoderMaskedMultiHeadAttention",
         [*["float32 B,1,16"] * 3, None, None, PAST, PAST, "int32 1 = 2"],
         "float32 B,1,16", PAST, PAST, num_heads=2, past_present_share_buffer=1),
    case("DecoderMaskedMultiHeadAttention", ["float32 B,1,16", PAST, PAST], "float32 B,1,16",
         num_heads=2),
    case("GroupQueryAttention", [X, KV, KV, None, None, "int32 B = S-1", "int32 = S"],
         X, "float32 B,1,?,8", "float32 B,1,?,8", **GROUPED),
    case("GroupQueryAttention", ["float32 B,1,32", None, None, *["float32 B,1,P,8"] * 2,
                                 "int32 B = P", "int32 = P+1"],
         "float32 B,1,16", "float32 B,1,?,8", "float32 B,1,?,8", "float32 B,2,1,?", qk_output=1,
         **GROUPED),
    case("GroupQueryAttention", ["float32 B,3,16", *["float32 B,3,8"] * 2,
                                 *["float32 B,1,9,8"] * 2, "int32 B = 2", np.int32(3)],
         "float32 B,3,16", "float32 B,1,9,8", "float32 B,1,9,8", "float32 B,2,3,3", qk_output=1,
         **GROUPED),
    case("GroupQueryAttention", ["float32 B,1,16", *["float32 B,1,8"] * 2,
                                 *["float32 B,1,4,8"] * 2, "int32 B = 4", np.int32(5)],
         "float32 B,1,16", "float32 B,1,5,8", "float32 B,1,5,8", **GROUPED),
    case("GroupQueryAttention", ["float32 B,1,16", *["float32 B,1,8"] * 2,
                                 *["float32 B,1,P,8"] * 2, "int32 B = 19", np.int32(20)],
         "float32 B,1,16", "float32 B,1,P,8", "float32 B,1,P,8", sliding_window_cache=1,
         local_window_size=4, **GROUPED),
    case("GroupQueryAttention", [X, KV, KV, *["uint8 B,1,T,4"] * 2, "int32 B = S-1", "int32 = S",
                                 *[None] * 5, ones(1), ones(1)],
         X, "uint8 B,1,?,4", "uint8 B,1,?,4", kv_cache_bit_width=4, k_quant_type="PER_TENSOR",
         v_quant_type="PER_TENSOR", **GROUPED),
    case("GroupQueryAttention", ["float32 B,3,16", *["float32 B,3,8"] * 2, None, None,
                                 "int32 B = 2", np.int32(3)],
         "float32 B,3,16", "float32 B,1,3,8", "float32 B,1,3,8", **GROUPED),
    case("GroupQueryAttention", ["float32 B,3,16", *["float32 B,3,8"] * 2,
                                 *["float32 B,1,4,8"] * 2, "int32 B = 3", np.int32(9),
                                 *[None] * 9, "int32 B = 2"],
         "float32 B,3,16", "float32 B,1,9,8", "float32 B,1,9,8", **GROUPED),
    case("GroupQueryAttention", ["float32 B,1,16", *["float32 B,0,8"] * 2,
                                 *["float32 B,1,4,8"] * 2, "int32 B = 3", np.int32(4)],
         "float32 B,1,16", "float32 B,1,4,8", "float32 B,1,4,8", **GROUPED),
    case("LinearAttention", [X, KV, "float32 B,S,4"], "float32 B,S,8", "float32 B,1,8,4",
         q_num_heads=2, kv_num_heads=1, update_rule="linear"),
    case("LinearAttention", [KV, KV, X, "float32 B,2,8,8"], X, "float32 B,2,8,8",
         q_num_heads=1, kv_num_heads=2, update_rule="linear"),
    case("GatedDeltaNet", [*["float32 B,S,1,8"] * 2, "float32 B,S,2,4", None, None, None,
                           "float32 B,2,4,8"], "float32 B,S,2,4", "float32 B,2,4,8",
         update_rule="linear"),
    case("GatedDeltaNet", [*["float32 3,1,8"] * 2, "float32 3,2,4", np.int32([0, 1, 3])],
         "float32 3,2,4", "float32 2,2,4,8", update_rule="linear"),
    case("GatedDeltaNet", ["float32 B,S,24", *[None] * 5, "float32 B,2,4,8"],
         "float32 B,S,2,4", "float32 B,2,4,8", update_rule="linear"),
    case("LinearAttentionGate", [X, ones(16), ones(16), X], X, X),
    case("CausalConvWithState", ["float32 B,4,S", ones(4, 1, 3)], "float32 B,4,S", "float32 B,4,4",
         dilation=2),
    case("CausalConvWithState", [X, ones(16, 1, 3)], X, "float32 B,2,16", channels_last=1),
    case("CausalConvWithState", ["float32 B,4,S", ones(4, 1, 3), None, "float32 B,4,2"],
         "float32 B,4,S", "float32 B,4,2"),
    case("DynamicQuantizeLSTM", ["float32 S,B,4", ones(2, 4, 12, dtype=np.uint8),
                                 ones(2, 3, 12, dtype=np.uint8), *[None] * 5,
                                 *[ones(2), ones(2, dtype=np.uint8)] * 2],
         "float32 S,2,B,3", "float32 2,B,3", "float32 2,B,3", hidden_size=3,
         direction="bidirectional"),

    *[case(op, [X], X) for op in ("Gelu", "FastGelu", "QuickGelu", "ScaledSiLU", "Trilu")],
    *[case(op, [X], X, domain="") for op in ("MemcpyFromHost", "MemcpyToHost")],
    case("BiasGelu", [X, ones(16)], X),
    case("GatedAdd", [X, X, "float32 B,S,1"], X),
    case("Inverse", ["float32 B,1,1"], "float32 B,1,1"),
    case("RotaryEmbedding", [X, "int64 B,S", ones(16, 4), ones(16, 4)], X),
    case("RotaryEmbedding", [PAST, "int64 1", ones(16, 4), ones(16, 4)], PAST),
    case("MRotaryEmbedding", [PAST, "int64 3,B,P", ones(16, 4), ones(16, 4)], PAST,
         mrope_section=[2, 1, 1]),
    case("MoE", [TOKENS, "float32 T,2", ones(2, 32, 16), None, ones(2, 16, 16)], TOKENS, **EXPERTS),
    case("QMoE", [TOKENS, "float32 T,2", ones(2, 32, 8, dtype=np.uint8), ones(2, 32), None,
                  ones(2, 16, 8, dtype=np.uint8), ones(2, 16)], TOKENS, **EXPERTS),
    case("NGramRepeatBlock", ["int64 B,S", "float32 B,T"], "float32 B,T", ngram_size=2),
    case("QuantizeLinear", [X, SCALE], BYTES),
    case("QuantizeLinear", [X, SCALE, np.int16(0)], "int16 B,S,16"),
    case("DequantizeLinear", ["uint16 B,S", SCALE, np.uint16(0)], "float32 B,S"),
    *[case(op, ["uint8 B,1,16", *QUANTIZED, "uint8 S,1", *QUANTIZED * 2], BYTES)
      for op in ("QLinearAdd", "QLinearMul")],
    *[case(op, [BYTES, *QUANTIZED * 2], BYTES) for op in ("QLinearLeakyRelu", "QLinearSigmoid")],
    case("QLinearSoftmax", [BYTES, *QUANTIZED * 2], BYTES, opset=21),
    case("QLinearWhere", ["bool B,1,1", "uint8 S,1", *QUANTIZED, "uint8 16", *QUANTIZED * 2],
         BYTES),

    case("LayerNormalization", [X, ones(16), ones(16)], X, *STATISTICS, domain="", version=16),
    case("LayerNormalization", ["float32 B,3,4", ones(3, 4)], "float32 B,3,4",
         *["float32 B,1,1"] * 2, axis=1, domain="", version=11),
    case("LayerNormalization", [HALF, ones(16, dtype=np.float16)], HALF, *STATISTICS,
         domain="", version=16),
    case("LayerNormalization", ["float64 B,4", ones(4, dtype=float)], "float64 B,4",
         *["float64 B,1"] * 2, stash_type=11, domain="", version=16),
    case("SimplifiedLayerNormalization", [X, ones(16)], X, "float32 B,S,1", domain=""),
    case("SimplifiedLayerNormalization", ["float32 B,3,4", ones(3, 4)], "float32 B,3,4",
         "float32 B,1,?", axis=1, domain=""),
    case("SimplifiedLayerNormalization", [HALF, ones(16)], X, domain=""),
    case("SkipLayerNormalization", [X, "float32 1,S,16", ones(16)], X, *STATISTICS, X),
    case("SkipLayerNormalization", [TOKENS, TOKENS, ones(16)], TOKENS),
    case("SkipSimplifiedLayerNormalization", [HALF, HALF, "float16 16"], HALF, None, None, HALF),
    case("SkipSimplifiedLayerNormalization", [X, X, ones(16)], X, *STATISTICS, X),
    case("BranchwiseRMSNorm", [X], X, num_branches=2),
    case("GatedRMSNorm", [X, ones(8), X], X),
    case("EmbedLayerNormalization", [IDS, None, ones(9, 16), ones(9, 16), None, ones(16), ones(16)],
         X, "int32 B", X),
    case("EmbedLayerNormalization", [IDS, None, ones(9, 16), ones(9, 16), None, ones(16), ones(16)],
         X, "int32 B", mask_index_type=0),
    case("QEmbedLayerNormalization",
         [IDS, None, *[ones(9, 16, dtype=np.uint8)] * 2, None, *[ones(16, dtype=np.uint8)] * 2,
          None, SCALE, SCALE, None, SCALE, SCALE, ZERO, ZERO, None, ZERO, ZERO], X, "int32 B"),

    case("FusedMatMul", [X, "float32 B,T,16"], "float32 B,S,T", transB=1),
    case("FusedMatMul", [X, "float32 S,T"], "float32 B,16,T", transA=1),
    case("FusedMatMul", [CUBE, "float32 P,S,T,4"], "float32 S,T,B,P", transBatchA=1,
         transBatchB=1, transB=1),
    case("FusedMatMul", [CUBE, "float32 S,T,B,P"], "float32 S,T,4,P", transBatchA=1, transA=1),
    case("FusedMatMul", ["float32 16", X], "float32 B,S", transA=1, transB=1),
    case("FusedMatMul", [X, "float32 16"], "float32 B,S", transB=1),
    case("TransposeMatMul", [X, TOKENS], "float32 B,S,T", transB=1),
    case("FusedGemm", ["float32 S,B", "float32 T,S"], "float32 B,T", transA=1, transB=1,
         activation="Relu"),
    case("QGemm", ["uint8 B,S", *QUANTIZED, "uint8 T,S", *QUANTIZED], "float32 B,T", transB=1),
    case("QGemm", ["uint8 B,S", *QUANTIZED, "uint8 S,T", *QUANTIZED, None, *QUANTIZED],
         "uint8 B,T"),
    case("DynamicQuantizeMatMul", [X, "int8 16,T", SCALE], "float32 B,S,T"),
    case("MatMulIntegerToFloat", [BYTES, "int8 16,T", SCALE, SCALE], "float32 B,S,T"),
    case("MatMulInteger16", ["int16 B,S", "int16 S,T"], "int32 B,T"),
    case("MatMulNBits", [X, *NBITS], "float32 B,S,6", K=16, N=6, bits=4, block_size=16),
    case("MatMulNBits", ["float32 16", *NBITS], "float32 6", K=16, N=6, bits=4, block_size=16),
    case("MatMulBnb4", [X, ones(48, dtype=np.uint8), ones(6)], "float32 B,S,6", K=16, N=6,
         block_size=16, quant_type=1),
    case("MatMulBnb4", ["float32 B,6", ones(48, dtype=np.uint8), ones(6)], "float32 B,16", K=16,
         N=6, block_size=16, quant_type=1, transB=0),
    case("CDist", ["float32 B,S", "float32 T,S"], "float32 B,T", metric="euclidean"),

    case("FusedConv", ["float32 B,4,S,T", ones(6, 2, 3, 3)], "float32 B,6,S,T-2", group=2,
         pads=[1, 0, 1, 0], activation="Relu"),
    case("FusedConv", ["float32 B,4,S,9", ones(6, 4, 3, 3)], "float32 B,6,(S+1)//2,5",
         strides=[2, 2], auto_pad="SAME_UPPER", activation="Relu"),
    case("QLinearConv", ["uint8 B,S,T,4", *QUANTIZED, ones(6, 4, 1, 3, dtype=np.uint8),
                         *QUANTIZED * 2], "uint8 B,S,T-2,6", channels_last=1),
    case("QLinearConv", ["uint8 B,4,T", *QUANTIZED, ones(6, 4, 3, dtype=np.uint8), *QUANTIZED * 2],
         "uint8 B,6,T-4", dilations=[2]),
    case("NhwcMaxPool", ["uint8 B,S,9,4"], "uint8 B,S-1,5,4", kernel_shape=[2, 2], strides=[1, 2],
         ceil_mode=1),
    case("MaxpoolWithMask", ["float32 B,1,S,T", "int32 B,1,S,T"], "float32 B,1,S-1,T-1",
         kernel_shape=[2, 2]),
    case("QLinearAveragePool", ["uint8 B,4,S,8", *QUANTIZED * 2], "uint8 B,4,S-1,4",
         kernel_shape=[2, 2], strides=[1, 2]),
    case("QLinearAveragePool", ["uint8 B,S,T,4", *QUANTIZED * 2], "uint8 B,S-1,T-2,4",
         kernel_shape=[2, 3], channels_last=1),
    case("QLinearGlobalAveragePool", ["uint8 B,4,S,T", *QUANTIZED * 2], "uint8 B,4,1,1"),
    case("QLinearGlobalAveragePool", ["uint8 B,S,T,4", *QUANTIZED * 2], "uint8 B,1,1,4",
         channels_last=1),

    case("GatherBlockQuantized", [ones(9, 16, dtype=np.uint8), IDS, ones(9, 2)], "float32 B,S,32",
         block_size=16),
    case("GatherBlockQuantized", [ones(9, 16, dtype=np.uint8), IDS, ones(9, 1, dtype=np.float16)],
         HALF, block_size=16, bits=8),
    case("GatherBlockQuantized", [ones(16, 9, dtype=INT4), IDS, ones(1, 9)], "float32 16,B,S",
         block_size=16, gather_axis=1, quantize_axis=0),
    case("GatherPacked", [ones(9, 18, dtype=np.uint8), IDS], "float16 B,S,32", K=32, packed_type=2,
         output_dtype=10),
    case("GatherND", [X, "int32 T,2 = 0"], TOKENS),
    case("ExpandDims", [X, np.int32(-2)], "float32 B,S,1,16"),
    case("QLinearConcat", [*QUANTIZED, "uint8 B,S", *QUANTIZED, "uint8 B,T", *QUANTIZED],
         "uint8 B,S+T", axis=-1),
    case("UnfoldTensor", [X], "float32 B,S,5,4", size=4, step=3),
    case("GridSample", [CUBE, "float32 B,P,3,2"], "float32 B,S,P,3"),
]
"""onnxruntime's CPU kernel runs these."""

LOAD = [
    case("MultiHeadAttention", ["float32 B,S,2,3,8"], X, num_heads=2),
    case("MultiHeadAttention", [X, "float32 B,T,2,2,8"], X, num_heads=2),
    case("DecoderAttention", [X, X, ones(16, 16), ones(16, 32), ones(48), None, PAST, PAST,
                              *[np.True_] * 4], X, num_heads=2),
    case("LongformerAttention", [*QKV, "float32 B,S", *QKV[1:], IDS], X, num_heads=2, window=2),
    case("PackedAttention", [TOKENS, ones(16, 40), ones(40), IDS, "int32 P"], "float32 T,24",
         num_heads=2, qkv_hidden_sizes=[8, 8, 24]),
    case("PackedMultiHeadAttention", [TOKENS, TOKENS, "float32 T,24", None, IDS, "int32 P"],
         "float32 T,24", num_heads=2),
    case("PackedMultiHeadAttention", ["float32 T,2,3,8", None, None, None, IDS, "int32 P"], TOKENS,
         num_heads=2),
    case("PagedAttention", ["float16 T,32", None, None, *["float16 P,256,1,8"] * 2, "int32 S",
                            "int32 B", IDS], "float16 T,16", *["float16 P,256,1,8"] * 2, **GROUPED),
    case("SparseAttention", [X, KV, KV, *["float32 B,1,P,8"] * 2, "int32 1,2", "int32 1,1",
                             "int32", "int32 B"],
         X, *["float32 B,1,P,8"] * 2, sparse_block_size=16, **GROUPED),
    case("RemovePadding", [X, "int32 B"], "float32 ?,16", IDS, "int32 B+1", "int32 1"),
    case("RestorePadding", [TOKENS, IDS], X),
    case("GatedRelativePositionBias", [X, ones(16), "float32 1,2,S,S", ones(8, 4), ones(4),
                                       ones(1, 2, 1, 1)], "float32 B,2,S,S", num_heads=2),
    case("BiasAdd", [X, ones(16), X], X),
    case("BiasSoftmax", [X, X], X, is_inner_broadcast=0),
    case("BiasDropout", [X, ones(16)], X, "bool B,S,16"),
    case("BiasSplitGelu", [X, ones(16)], KV),
    case("SwiGLU", [X], KV),
    case("SwiGLU", [X, X], X),
    case("GemmaRotaryEmbedding", ["float32 B,S,8", *["float16 B,2,S,8"] * 4],
         *["float16 B,2,S,8"] * 2),
    case("MoEPacked", ["float16 T,32", "float32 T,2", *["uint8 2,32,18"] * 3], "float16 T,32",
         k=1, gate_type=2, up_type=2, down_type=2),
    case("GroupNorm", [CUBE, ones(4), ones(4)], CUBE, groups=2, activation=0),
    case("SkipGroupNorm", [CUBE, ones(4), ones(4), CUBE], CUBE, CUBE, groups=2, activation=0),
    case("GemmFastGelu", [X, "float32 16,T"], "float32 B,S,T"),
    case("FusedMatMulActivation", [X, TOKENS], "float32 B,S,T", transB=1, activation="Relu"),
    case("MatMulPacked", ["float16 B,S,32", "uint8 6,18"], "float16 B,S,6", K=32, N=6,
         packed_type=2),
    case("GemmFloat8", ["float8_e4m3fn B,S", "float8_e4m3fn T,S"], "float16 B,T", transB=1,
         dtype=10),
    case("QLinearReduceMean", [BYTES, *QUANTIZED * 2], "uint8 B,16", axes=[-2], keepdims=0),
    case("MatMulBlockQuantizedFp4Weight", [HALF, "uint8 T,8", "uint8 T,1", SCALE], "float16 B,S,T"),
    case("MatMulBlockQuantizedFp8Weight", [HALF, "float8_e4m3fn T,16", "float32 T,1"],
         "float16 B,S,T"),
    case("MatMulNBitsMlp", [X, X, ones(16), *NBITS, None, *NBITS], "float32 B,S,6", X, K=16, N=6,
         block_size=16, activation="silu"),
    case("MatMulNBitsQkv", [X, X, ones(16), *[*NBITS, None] * 3], "float32 B,S,6",
         *["float32 B,S,3"] * 2, X, K=16, Nq=6, Nkv=3, block_size=16),
    case("NhwcConv", [CUBE, ones(6, 1, 3, 4)], "float32 B,S,T-2,6", kernel_shape=[1, 3]),
    case("NhwcFusedConv", ["float16 B,S,T,4", "float16 6,4,1,3"], "float16 B,S,T-2,6"),
    case("Conv", ["float32 B,16,S,T", ones(32, 16, 1, 3)], "float32 B,32,S,T-2", domain=NCHWC),
    *[case(op, ["float32 B,16,S,T"], "float32 B,16,S-1,T-2", kernel_shape=[2, 3], domain=NCHWC)
      for op in ("AveragePool", "MaxPool")],
    *[case(op, ["float32 B,16,S,T"], "float32 B,16,1,1", domain=NCHWC)
      for op in ("GlobalAveragePool", "GlobalMaxPool")],
    case("ReorderInput", [CUBE], "float32 B,?,S,T", channels_last=1, domain=NCHWC),
    case("ReorderOutput", ["float32 B,16,S,T"], CUBE, channels=4, channels_last=1, domain=NCHWC),
    case("Upsample", ["float32 B,16,S,T"], "float32 B,16,2*S,3*T", scales=[1, 1, 2, 3],
         domain=NCHWC),
    case("BeamSearch", [IDS, *BEAMS], "int32 B,3,9", **decoder()),
    case("WhisperBeamSearch", [X, *BEAMS], "int32 B,3,9", **decoder()),
    *[case(op, [IDS, np.int32([9])], "int32 B,9", **decoder())
      for op in ("GreedySearch", "Sampling")],
]
"""These need a GPU, a certain CPU, bound buffers or a real decoder. The loader infers them."""

WORKED = [
    case("BeamSearch", [IDS, *BEAMS], "int32 B,3,9", "float32 B,3", **decoder()),
    case("Attention", [*QKV, None, "float32 2,B,2,T,8", None, "int32 1"],
         X, "float32 2,B,2,T,8", num_heads=2, past_present_share_buffer=1),
    case("NhwcConv", [CUBE, ones(6, 1, 3, 4)], "float32 B,?,?,6"),
    case("DecoderMaskedSelfAttention", ["float32 B,1,16", *QKV[1:], None, "float32 2,B,2,P,8", None,
                                        "int32 1"],
         "float32 B,1,16", "float32 2,B,2,P,8", num_heads=2, past_present_share_buffer=1),
    case("RelativePositionBias", [ones(32, 2), np.int64(5), "int64"], "float32 1,2,5,?",
         max_distance=8),
]
"""These have no CPU kernel, and the loader infers only a part. The rest is from the op's manual."""
# fmt: on

ALL = [*RUN, *LOAD, *WORKED]
