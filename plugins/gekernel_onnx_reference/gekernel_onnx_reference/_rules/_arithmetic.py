"""Rules for elementwise ops, reductions, products and transforms."""

from math import log2, prod

import numpy as np

from gekernel_core import guards
from gekernel_onnx_reference._call import ELEMENT, PRODUCT, SLOW_PRODUCT, Call, require, table

# So many products of two 8-bit differences cannot overflow int32.
MOST_INTEGER_TERMS = 2**31 // 255**2


def _elementwise(call: Call) -> None:
    call.spend(ELEMENT * call[0].size)


def _ieee_function(call: Call) -> None:
    """IEEE 754 says what it gives at its poles, and for inf and NaN."""
    _elementwise(call)
    x, poles = call[0], {"Atanh": (-1, 1), "Expm1": (), "Log1p": (-1,)}[call.type]
    call.takes_non_finite = True
    call.is_exact = lambda y: np.isfinite(y) | ~np.isfinite(x) | np.isin(x, poles)


def _logarithm_of_sum(call: Call) -> None:
    """The logarithm of a sum of nothing, or of zeros, is exactly -inf."""
    _reduction(call)
    if not call[0].size or (call.type == "ReduceLogSum" and call[0].min() >= 0):
        call.is_exact = lambda y: y < np.inf


def _gelu(call: Call) -> None:
    call.require_choice("approximate", "none", "tanh")
    call.spend(0.3 * call[0].size)


def _prelu(call: Call) -> None:
    call.require_broadcast(1, call[0].shape)


def _reduction(call: Call) -> None:
    call.may_overflow = call.takes_empty = True
    axes = call.optional(1)
    require(axes is None or axes.ndim == 1, "the axes must be a vector")
    if call.attrs.get("axes") == []:
        del call.attrs["axes"]
    # Ways to read "no axes" differ: the identity, or the op without its sum.
    is_noop = call.attrs.get("noop_with_empty_axes") and (axes is None or not axes.size)
    require(not is_noop, "it reduces no axes, which runtimes read differently")


def _along_axis(call: Call) -> None:
    guards.axis(call.attrs["axis"], call[0].ndim)


def _hardmax(call: Call) -> None:
    x = call[0]
    axis = guards.axis(call.attrs["axis"], x.ndim)
    if call.version < 13:  # It then spans all dims from the axis on.
        call.inputs = [x.reshape(prod(x.shape[:axis]), prod(x.shape[axis:]))]
        call.attrs["axis"] = 1
        call.finish = lambda y: y.reshape(x.shape)


def _top_k(call: Call) -> None:
    call.require_choice("sorted", 1)
    call.spend(0.3 * call[0].size)


def _gemm(call: Call) -> None:
    call.require_broadcast(2, call.shape)
    depth = call[1].shape[call.attrs["transB"]]
    call.spend(PRODUCT * call.size * depth)


def _integer_matmul(call: Call) -> None:
    depth = call[0].shape[-1]
    require(depth <= MOST_INTEGER_TERMS, "the result may overflow int32")
    call.require_shape(2, (), (1,))
    call.require_shape(3, (), (1,), call[1].shape[-1:] if call[1].ndim == 2 else ())
    call.spend(SLOW_PRODUCT * call.size * depth)


def _einsum(call: Call) -> None:
    call.may_overflow = True
    equation = call.attrs["equation"].replace(" ", "")
    terms, arrow, _ = equation.partition("->")
    # Runtimes sort the labels of an implicit output with the capitals first, or last.
    require(arrow or terms in (terms.lower(), terms.upper()), "the output's order is ambiguous")
    extents: dict[str, tuple[int, ...]] = {}
    for position, term in enumerate(terms.replace("...", ".").split(",")):
        dims = call[position].shape
        spanned = len(dims) - len(term) + 1
        for label in term:
            count = spanned if label == "." else 1
            extent, dims = dims[:count], dims[count:]
            require(extents.setdefault(label, extent) == extent, "a label's sizes differ")
    require(len(call.inputs) <= 16, "it has too many operands")
    call.spend(SLOW_PRODUCT * len(call.inputs) * prod(map(prod, extents.values())))
    call.spend(ELEMENT * call.size)


def _determinant(call: Call) -> None:
    call.spend(PRODUCT * call[0].size * call[0].shape[-1])


def _taper(call: Call) -> None:
    require(call.size > 1, "a window needs two points or more")
    require(guards.kind(call.outputs[0].dtype) == "float", "an integer window depends on rounding")


def _fourier(call: Call) -> None:
    x, axis = call[0], call.optional(2)
    along = guards.axis(call.attrs.get("axis", -2) if axis is None else int(axis), x.ndim)
    require(along < x.ndim - 1 and x.shape[-1] in (1, 2), "the last dim must hold 1 or 2 parts")
    if call.attrs["onesided"]:
        wanted = 2 if call.attrs["inverse"] else 1
        require(x.shape[-1] == wanted, "a one-sided transform maps real to complex, or back")
        is_whole = not call.attrs["inverse"] or call.shape[along] // 2 + 1 == x.shape[along]
        require(is_whole, "runtimes differ on padding or cutting a one-sided spectrum")
    call.spend(ELEMENT * call.size * log2(call.size + 2) / 4)


def _short_time_fourier(call: Call) -> None:
    signal, window, length = call[0], call.optional(2), call.optional(3)
    require(signal.shape[-1] == 1, "the signal is complex")
    require(window is not None or length is not None, "needs a window or a frame length")
    if length is not None:
        call.require_shape(2, (int(length),))
    call.spend(50 * call.shape[1] + 4 * ELEMENT * call.size)


RULES = table(
    ("Acos Acosh Asin Asinh Atan Cosh Sinh Tan", _elementwise),
    ("Atanh Expm1 Log1p", _ieee_function),
    ("Celu Elu HardSigmoid HardSwish LeakyRelu Mish Selu Shrink", _elementwise),
    ("Softplus Softsign SwiGLU Swish ThresholdedRelu", _elementwise),
    ("GeGLU Gelu", _gelu),
    ("PRelu", _prelu),
    ("ReduceL1 ReduceL2 ReduceSumSquare", _reduction),
    ("ReduceLogSum ReduceLogSumExp", _logarithm_of_sum),
    ("ArgMax ArgMin LogCumSumExp", _along_axis),
    ("Hardmax", _hardmax),
    ("TopK", _top_k),
    ("Gemm", _gemm),
    ("MatMulInteger", _integer_matmul),
    ("Einsum", _einsum),
    ("Det", _determinant),
    ("BlackmanWindow HammingWindow HannWindow", _taper),
    ("DFT", _fourier),
    ("STFT", _short_time_fourier),
)
