"""The ops on offer. Every revision of each is checked against an oracle by a test."""

from collections.abc import Iterator

ONNX, ML = "ai.onnx", "ai.onnx.ml"
NEWEST = 29
NEWEST_BY_DOMAIN = {ONNX: NEWEST, ML: 5}
ANY = "any"
"""The op only moves elements, so their values do not matter."""

# By the kind of the first input, then by the first op set served.
_OPS = {
    "float": {
        1: """Conv ConvTranspose GlobalAveragePool GlobalMaxPool Hardmax LRN LpNormalization
            ReduceL2 ReduceLogSum ReduceLogSumExp Softplus Softsign""",
        2: "GlobalLpPool LpPool",
        6: "Elu HardSigmoid InstanceNormalization LeakyRelu Selu",
        7: "Acos Asin Atan AveragePool BatchNormalization GRU Gemm LSTM PRelu RNN Tan",
        9: "Acosh Asinh Atanh Cosh MaxUnpool MeanVarianceNormalization Shrink Sinh",
        10: "NonMaxSuppression RoiAlign ThresholdedRelu",
        11: "Det",
        12: "Celu NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss",
        14: "HardSwish",
        16: "GridSample",
        17: "DFT LayerNormalization STFT",
        18: "Col2Im Mish",
        19: "DeformConv",
        20: "AffineGrid Gelu",
        21: "GroupNormalization",
        23: "Attention RMSNormalization RotaryEmbedding",
        24: "Swish",
        27: "CausalConvWithState LinearAttention",
        28: "SwiGLU",
        29: "Expm1 GeGLU GroupedMatMul Log1p LogCumSumExp",
    },
    "int, uint, float": {
        1: "ArgMax ArgMin MaxPool ReduceL1 ReduceSumSquare TopK",
        7: "Upsample",
        10: "Resize",
        12: "Einsum",
    },
    "int, uint": {
        10: "ConvInteger MatMulInteger",
        17: "BlackmanWindow HammingWindow HannWindow",
    },
    "uint": {29: "Pack Unpack"},
    "string": {20: "StringConcat StringSplit"},
    ANY: {
        1: "DepthToSpace SpaceToDepth",
        9: "Compress EyeLike NonZero OneHot Scatter",
        10: "ReverseSequence",
        11: "ScatterElements Unique",
        18: "CenterCropPad",
        24: "TensorScatter",
        26: "BitCast",
    },
}
# Those of `ai.onnx.ml`. Of the others, SVMClassifier has ties and probabilities that the standard
# leaves open, and the rest take or give maps.
_ML_OPS = {
    "int, float": {
        1: """Binarizer FeatureVectorizer LinearClassifier LinearRegressor Normalizer SVMRegressor
            Scaler TreeEnsembleClassifier TreeEnsembleRegressor""",
    },
    "float": {5: "TreeEnsemble"},
    ANY: {1: "ArrayFeatureExtractor CategoryMapper Imputer LabelEncoder OneHotEncoder"},
}
_WITHDRAWN_AFTER = {
    "Scatter": 10,
    "Upsample": 9,
    "TreeEnsembleClassifier": 4,
    "TreeEnsembleRegressor": 4,
}

IN_FLOAT64 = frozenset(
    """Acos Acosh AffineGrid Asin Asinh Atan Atanh Attention CausalConvWithState Celu Conv
    ConvTranspose Cosh Det Einsum Elu Expm1 GRU GeGLU Gelu Gemm GlobalLpPool GroupedMatMul LRN
    LSTM LinearAttention LinearClassifier LinearRegressor Log1p LogCumSumExp LpPool Mish RNN
    ReduceLogSum ReduceLogSumExp SVMRegressor Selu Sinh SoftmaxCrossEntropyLoss Softplus
    SwiGLU Swish Tan""".split()  # noqa: SIM905
)
"""These call BLAS or a transcendental function, whose float32 results depend on the CPU.

DFT and STFT are left out, since ONNX's operator tests expect the rounding noise of float32.
"""

# Before these releases of onnx, its code for the op is missing, wrong or far slower than priced.
_REPAIRED_IN = {
    (1, 20): "RotaryEmbedding",
    (1, 21): "CenterCropPad DFT STFT",
    (1, 23): """Attention CausalConvWithState Conv ConvInteger GRU LSTM Mish OneHot RNN Softplus
        TensorScatter""",
    (1, 24): """AveragePool ConvTranspose GlobalLpPool LRN LpNormalization LpPool
        NegativeLogLikelihoodLoss Resize Scatter ScatterElements SoftmaxCrossEntropyLoss Unique
        Upsample""",
}
OLDEST_ONNX = {name: release for release, names in _REPAIRED_IN.items() for name in names.split()}


def rows() -> Iterator[tuple[str, str, str, range]]:
    """Each op's domain, type, dtypes and op sets."""
    for domain, ops in ((ONNX, _OPS), (ML, _ML_OPS)):
        for dtypes, by_version in ops.items():
            for first, names in by_version.items():
                for name in names.split():
                    last = _WITHDRAWN_AFTER.get(name, NEWEST_BY_DOMAIN[domain])
                    yield domain, name, dtypes, range(first, last + 1)
