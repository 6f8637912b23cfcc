"""Elementwise ops, reductions and matrix products."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce

import numpy as np

from gekernel_core import NotChanged, guards
from gekernel_core.folding import Evaluator, Node, NotConstant, Value
from gekernel_tensorflow._attributes import flag, text
from gekernel_tensorflow._shapes.layers import transposed_operands
from gekernel_tensorflow._tensors import DType

_SAME_NAME = """Abs Add BitwiseAnd BitwiseOr BitwiseXor Ceil Cos Equal Exp Floor FloorDiv
    FloorMod Greater GreaterEqual Invert IsFinite IsInf IsNan LeftShift Less LessEqual Log
    LogicalAnd LogicalNot LogicalOr Maximum Minimum Mul Neg NotEqual Pow RealDiv Reciprocal Relu
    RightShift Round Rsqrt Sigmoid Sign Sin Sqrt Square SquaredDifference Sub Tanh TruncateDiv
    TruncateMod"""
_KERNELS = {name: name for name in _SAME_NAME.split()}
_KERNELS |= {"AddV2": "Add", "Mod": "TruncateMod", "Rint": "Round"}
_COMMUTATIVE = ("Add", "Mul", "LogicalAnd", "LogicalOr")


def dtype_of(value: Value) -> DType:
    if value.dtype is None:
        raise NotConstant
    return value.dtype


def _is_float(value: Value) -> bool:
    return guards.kind(dtype_of(value)) == "float"


def _is_constant(node: Node) -> bool:
    return all(value.constant is not None for value in node.operands)


def require_normal(node: Node) -> None:
    """TensorFlow reads a subnormal number as 0 on most CPUs, but not on all devices."""
    for value in node.operands if _is_constant(node) else ():
        dtype = dtype_of(value)
        if _is_float(value) and dtype.itemsize > 1 and dtype != np.float16:
            smallest = np.finfo(np.float64 if dtype.itemsize == 8 else np.float32).smallest_normal
            bits = np.dtype(f"u{dtype.itemsize}")
            # Without the sign and less one, which makes 0 the largest.
            sizes = (value.array.reshape(-1).view(bits) << 1) - 1
            limit = (np.array([smallest], dtype).view(bits) << 1) - 1
            if sizes.size and sizes.min() < limit[0]:
                raise NotChanged("an input holds subnormal numbers, which some devices read as 0")


def _require_wide_totals(node: Node) -> None:
    if _is_float(node.input(0)) and dtype_of(node.input(0)).itemsize < 4:
        raise NotChanged("the precision of a 16-bit total depends on the device")


def _elementwise(kernel: str, node: Node, ge: Evaluator) -> Value:
    operands = node.operands
    require_normal(node)
    if kernel in _COMMUTATIVE and operands[1].constant is None and operands[0].constant:
        operands.reverse()  # A kernel looks for its neutral element in input 1.
    x, *others = operands
    if x.shape is None and all(value.shape == () for value in others):
        # Beside scalars the shape cannot change, so a no-op on a scalar is one at any rank.
        ge.run(kernel, Value(dtype=x.dtype, shape=()), *others)
        return x
    return ge.run(kernel, *operands)


def _div(node: Node, ge: Evaluator) -> Value:
    return _elementwise("RealDiv" if _is_float(node.input(0)) else "TruncateDiv", node, ge)


def _pow(node: Node, ge: Evaluator) -> Value:
    if not _is_float(node.input(1)) and (node.input(1).array < 0).any():
        raise NotChanged("TensorFlow refuses negative powers of integers")
    return _elementwise("Pow", node, ge)


def _erf(node: Node, ge: Evaluator) -> Value:
    x = node.input(0).array
    if x.dtype == np.float64 and (abs(x) > 1e150).any():
        raise NotChanged("where a float64's square overflows, TensorFlow gives NaN on some devices")
    return _elementwise("Erf", node, ge)


def _add_n(node: Node, ge: Evaluator) -> Value:
    if len(node.inputs) > 1:
        require_normal(node)
        if len({value.known_shape for value in node.operands}) > 1 or not _is_constant(node):
            raise NotConstant
    if len(node.inputs) > 2:
        _require_wide_totals(node)
    return reduce(partial(ge.run, "Add"), node.operands)


def _bias_add(node: Node, ge: Evaluator) -> Value:
    x, bias = node.operands
    if not _is_constant(node):
        raise NotConstant
    require_normal(node)
    rank = len(x.known_shape)
    axis = 1 if text(node, "data_format", "NHWC") == "NCHW" else rank - 1
    if rank < 2 or bias.shape != (x.known_shape[axis],):
        raise NotChanged(f"the bias {bias.desc} does not fit {x.desc}")
    return ge.run("Add", x, ge.run("Reshape", bias, [*bias.static_shape, *[1] * (rank - 1 - axis)]))


def _cast(node: Node, ge: Evaluator) -> Value:
    x, target = node.input(0), dtype_of(node.results[0])
    source = dtype_of(x)
    if source == target:
        ge.require("Cast")
        return x
    if x.constant is not None:
        if flag(node, "Truncate"):
            raise NotChanged("no kernel truncates a mantissa")
        if any(t.kind == "V" and t.name != "bfloat16" for t in (source, target)):
            raise NotChanged("TensorFlow's rounding of types under 16 bits is not followed")
        if target != np.float16:
            require_normal(node)
        if guards.kind(target) == "float" and target.itemsize == 2 and source.itemsize > 2:
            x = ge.run("Cast", x, dst_type=np.dtype(np.float32))  # TensorFlow rounds twice.
    return ge.run("Cast", x, dst_type=target)


def _reduction(kernel: str, node: Node, ge: Evaluator) -> Value:
    x, axes = node.operands
    keep = flag(node, "keep_dims")
    if not axes.ints or (x.shape is not None and x.shape == node.results[0].shape):
        # With one element to each total, TensorFlow passes on even the sign of a zero.
        with suppress(NotConstant):
            if all(x.known_shape[axis] == 1 for axis in guards.axes(axes.ints, len(x.known_shape))):
                ge.require(kernel)
                return x
    if kernel == "ReduceProd" and x.elements is not None and not keep and x.elements.ndim == 1:
        guards.axes(axes.ints, 1)
        return reduce(partial(ge.run, "Mul"), ge.run_all("Unpack", x))
    if x.constant is None:
        raise NotConstant
    require_normal(node)
    if kernel in ("ReduceSum", "ReduceProd", "ReduceMean"):
        _require_wide_totals(node)
    return ge.run(kernel, x, axes.ints, keep_dims=keep)


def _cumulative(node: Node, ge: Evaluator) -> Value:
    require_normal(node)
    _require_wide_totals(node)
    exclusive, reverse = flag(node, "exclusive"), flag(node, "reverse")
    return ge.run(node.type, *node.operands, exclusive=exclusive, reverse=reverse)


def _matmul(node: Node, ge: Evaluator) -> Value:
    if not _is_constant(node):
        raise NotConstant
    if node.results[0].shape is None or node.results[0].dtype != dtype_of(node.input(0)):
        raise NotChanged("needs matrices of the result's dtype")
    require_normal(node)
    _require_wide_totals(node)
    first, second = transposed_operands(node)
    return ge.run("MatMul", *node.operands, transpose_x1=first, transpose_x2=second)


TABLE: dict[str, Callable[[Node, Evaluator], Value]] = {
    **{name: partial(_elementwise, kernel) for name, kernel in _KERNELS.items()},
    **{
        name: partial(_reduction, f"Reduce{name}")
        for name in ("All", "Any", "Max", "Mean", "Min", "Prod", "Sum")
    },
    **dict.fromkeys(("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"), _matmul),
    "AddN": _add_n,
    "BiasAdd": _bias_add,
    "Cast": _cast,
    "Cumprod": _cumulative,
    "Cumsum": _cumulative,
    "Div": _div,
    "Erf": _erf,
    "Pow": _pow,
}
