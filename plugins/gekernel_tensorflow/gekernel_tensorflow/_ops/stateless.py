"""Ops of which it is known only that they are pure and have one output."""

from gekernel_core import OpSet
from gekernel_tensorflow._schema._signatures import DOMAIN

_NAMES = """
    AdjustContrastv2 AdjustHue AdjustSaturation Angle AvgPool3DGrad AvgPoolGrad BiasAddGrad Bincount
    Bitcast Cholesky Complex ComplexAbs Conj ConjugateTranspose Conv3DBackpropFilterV2 Cross
    DepthwiseConv2dNativeBackpropFilter Dequantize Diag DiagPart Digamma Dilation2D EmptyTensorList
    Erfinv FFT FFT2D HSVToRGB IFFT IFFT2D IRFFT IRFFT2D Imag ImageProjectiveTransformV3 InTopKV2 Inv
    L2Loss LeakyReluGrad Lgamma LinSpace LowerBound MatrixDeterminant MatrixDiag MatrixDiagPartV3
    MatrixDiagV3 MatrixInverse MatrixSetDiagV3 MatrixSolve MatrixTriangularSolve MaxPool3DGrad
    MaxPoolGrad MaxPoolV2 NonMaxSuppressionV2 NonMaxSuppressionV3 QuantizeAndDequantizeV2
    QuantizeAndDequantizeV4 RFFT RFFT2D RGBToHSV Real ReduceJoin ResizeBilinearGrad
    ResizeNearestNeighborGrad SegmentMax SegmentMean SegmentMin SegmentProd SegmentSum SoftsignGrad
    SparseSegmentMean SparseSegmentSum SparseTensorDenseMatMul SparseToDense StatelessRandomNormalV2
    StatelessRandomUniformV2 StaticRegexReplace StringJoin StringLower TensorListFromTensor
    TensorListGather TensorListGetItem TensorListLength TensorListPushBack TensorListReserve
    TensorListSetItem TensorScatterSub UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd
    UpperBound Xlog1py
"""
NAMES = frozenset(_NAMES.split())

ops = OpSet(DOMAIN)
ops.pure(*sorted(NAMES))
