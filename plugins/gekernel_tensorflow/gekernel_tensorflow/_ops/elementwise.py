"""Arithmetic, activations, casts and selections."""

from functools import partial, reduce

import numpy as np

from gekernel_core import NotChanged, guards
from gekernel_core.folding import Evaluator, Node, NotConstant, Value
from gekernel_core.folding.shapes import Shape
from gekernel_tensorflow._ops.common import (
    Family,
    broadcast,
    is_float,
    require_normal,
    require_wide_totals,
    same,
)

ops = Family()

UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor Invert
    Log Log1p Neg Reciprocal Relu Relu6 Rint Round Rsqrt Selu Sigmoid Sign Sin Sinh Softplus
    Softsign Sqrt Square Tan Tanh"""
_BINARY = """Add AddV2 Atan2 BitwiseAnd BitwiseOr BitwiseXor Div DivNoNan FloorDiv FloorMod
    LeftShift Maximum Minimum Mod Mul MulNoNan Pow RealDiv RightShift SquaredDifference Sub
    TruncateDiv TruncateMod Xdivy Xlogy"""
GRADIENTS = """EluGrad ReciprocalGrad Relu6Grad ReluGrad RsqrtGrad SeluGrad SigmoidGrad
    SoftplusGrad SqrtGrad TanhGrad"""

ops.declare(UNARY, "T", allocates=True)(same)
ops.declare(_BINARY, "T T", allocates=True)(broadcast)
ops.declare(GRADIENTS, "T T", allocates=True)(same)
ops.declare("LeakyRelu", "T", "T=FLOAT", "alpha", allocates=True)(same)
ops.declare("IsFinite IsInf IsNan", "T", "=BOOL", allocates=True)(same)
ops.declare("Greater GreaterEqual Less LessEqual", "T T", "=BOOL", allocates=True)(broadcast)
ops.declare("LogicalNot", "=BOOL", "=BOOL", allocates=True)(same)
ops.declare("LogicalAnd LogicalOr", "=BOOL =BOOL", "=BOOL", allocates=True)(broadcast)
ops.declare("ClipByValue", "T T T")(same)
ops.declare("Bucketize", "T", "=INT32", "boundaries", allocates=True)(same)
ops.declare("AsString", "T", "=STRING", "precision scientific shortest width fill")(same)
ops.declare("StringToHashBucketFast", "=STRING", "=INT64", "num_buckets", allocates=True)(same)
ops.declare("FakeQuantWithMinMaxArgs", "=FLOAT", "=FLOAT", "min max num_bits narrow_range")(same)
ops.declare(
    "FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel",
    "=FLOAT =FLOAT =FLOAT",
    "=FLOAT",
    "num_bits narrow_range",
)(same)


@ops.declare("Equal NotEqual", "T T", "=BOOL", "incompatible_shape_error", allocates=True)
def _compared(node: Node) -> Shape:
    operands = {value.known_shape for value in node.operands} - {()}
    if len(operands) > 1 and not node.get_bool("incompatible_shape_error", True):
        raise NotChanged("shapes that do not broadcast give a scalar")
    return broadcast(node)


_SAME_NAME = """Abs Add BitwiseAnd BitwiseOr BitwiseXor Ceil Cos Equal Exp Floor FloorDiv
    FloorMod Greater GreaterEqual Invert IsFinite IsInf IsNan LeftShift Less LessEqual Log
    LogicalAnd LogicalNot LogicalOr Maximum Minimum Mul Neg NotEqual RealDiv Reciprocal Relu
    RightShift Round Rsqrt Sigmoid Sign Sin Sqrt Square SquaredDifference Sub Tanh TruncateDiv
    TruncateMod"""
_RENAMED = {"AddV2": "Add", "Div": "TruncateDiv", "Mod": "TruncateMod", "Rint": "Round"}
_COMMUTATIVE = ("Add", "Mul", "LogicalAnd", "LogicalOr")


@ops.lower(*_SAME_NAME.split(), *_RENAMED)
def _elementwise(node: Node, ge: Evaluator) -> Value:
    operands, kernel = node.operands, _RENAMED.get(node.type, node.type)
    if node.type == "Div" and is_float(operands[0]):
        kernel = "RealDiv"
    require_normal(node)
    if kernel in _COMMUTATIVE and operands[1].constant is None and operands[0].constant:
        operands.reverse()  # A kernel looks for its neutral element in input 1.
    return ge.run(kernel, *operands)


@ops.lower("Pow")
def _pow(node: Node, ge: Evaluator) -> Value:
    if not is_float(node.input(1)) and (node.input(1).array < 0).any():
        raise NotChanged("TensorFlow refuses negative powers of integers")
    return _elementwise(node, ge)


@ops.lower("Erf")
def _erf(node: Node, ge: Evaluator) -> Value:
    x = node.input(0).array
    if x.dtype == np.float64 and (abs(x) > 1e150).any():
        raise NotChanged("where a float64's square overflows, TensorFlow gives NaN on some devices")
    return _elementwise(node, ge)


ops.declare("AddN", "T*N")(same)


@ops.lower("AddN")
def _add_n(node: Node, ge: Evaluator) -> Value:
    if len(node.inputs) > 1:
        require_normal(node)
        if len({value.known_shape for value in node.operands}) > 1 or not node.has_only_constants:
            raise NotConstant
    if len(node.inputs) > 2:
        require_wide_totals(node)
    return reduce(partial(ge.run, "Add"), node.operands)


ops.declare("BiasAdd", "T T", attrs="data_format", allocates=True)(same)


@ops.lower("BiasAdd")
def _bias_add(node: Node, ge: Evaluator) -> Value:
    x, bias = node.operands
    if not node.has_only_constants:
        raise NotConstant
    require_normal(node)
    rank = len(x.known_shape)
    axis = 1 if node.get_str("data_format", "NHWC") == "NCHW" else rank - 1
    if rank < 2 or bias.shape != (x.known_shape[axis],):
        raise NotChanged(f"the bias {bias.desc} does not fit {x.desc}")
    return ge.run("Add", x, ge.run("Reshape", bias, [*bias.static_shape, *[1] * (rank - 1 - axis)]))


ops.declare("Cast", "SrcT", "DstT", "Truncate")(same)


@ops.lower("Cast")
def _cast(node: Node, ge: Evaluator) -> Value:
    x, target = node.input(0), node.results[0].known_dtype
    source = x.known_dtype
    if source == target:
        return ge.bypass("Cast", x)
    if x.constant is not None:
        if node.get_bool("Truncate", False):
            raise NotChanged("no kernel truncates a mantissa")
        if any(t.kind == "V" and t.name != "bfloat16" for t in (source, target)):
            raise NotChanged("TensorFlow's rounding of types under 16 bits is not followed")
        if target != np.float16:
            require_normal(node)
        if guards.kind(target) == "float" and target.itemsize == 2 and source.itemsize > 2:
            x = ge.run("Cast", x, dst_type=np.dtype(np.float32))  # TensorFlow rounds twice.
    return ge.run("Cast", x, dst_type=target)


ops.declare("Select", "=BOOL T T")(lambda node: node.input(1).shape)
ops.declare("SelectV2", "=BOOL T T")(broadcast)


@ops.lower("Select", "SelectV2")
def _select(node: Node, ge: Evaluator) -> Value:
    condition, a, b = node.operands
    if condition.constant is not None and condition.constant.nbytes:
        chosen = a if condition.array.all() else None if condition.array.any() else b
        shape = node.results[0].shape
        if chosen is not None and shape is not None and chosen.shape == shape:
            return ge.bypass("SelectV2", chosen)
    if node.type == "Select":
        # The old op lines its condition up with the first dims.
        shape, given = a.static_shape, condition.static_shape
        if b.static_shape != shape or given not in (shape, shape[:1], ()):
            raise NotChanged("the shapes of the condition and the choices do not fit")
        if given != shape and condition.constant is not None:
            condition = ge.run("Reshape", condition, [*given, *[1] * (len(shape) - len(given))])
    return ge.run("SelectV2", condition, a, b)
