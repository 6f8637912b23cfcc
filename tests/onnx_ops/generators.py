"""For each lowered op, a function from a `Draw` to a `Case`."""

from onnx_ops import computing, moving
from onnx_ops.cases import effort

_FAMILIES = {
    computing.unary: "Abs BitwiseNot Ceil Cos Erf Exp Floor Identity IsInf IsNaN Log Neg Not "
    "Reciprocal Relu Round Sigmoid Sign Sin Size Sqrt Tanh",
    computing.binary: "Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater "
    "GreaterOrEqual Less LessOrEqual Mod Mul Or Pow Sub Xor",
    computing.variadic: "Max Mean Min Sum",
    computing.cast: "Cast CastLike",
    computing.clip: "Clip",
    moving.concat: "Concat",
    moving.constant_of_shape: "ConstantOfShape",
    computing.cumulative: "CumProd CumSum",
    moving.dropout: "Dropout",
    moving.expand: "Expand",
    moving.flatten: "Flatten",
    moving.gather: "Gather GatherElements",
    moving.gather_nd: "GatherND",
    computing.matmul: "MatMul",
    moving.pad: "Pad",
    computing.range_: "Range",
    computing.reduction: "ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum",
    moving.reshape: "Reshape",
    moving.scatter_nd: "ScatterND",
    moving.shape_: "Shape",
    moving.slice_: "Slice",
    computing.softmax: "LogSoftmax Softmax",
    moving.split: "Split",
    moving.squeeze: "Squeeze",
    moving.tile: "Tile",
    moving.transpose: "Transpose",
    moving.trilu: "Trilu",
    moving.unsqueeze: "Unsqueeze",
    computing.where: "Where",
}
GENERATORS = {op: generate for generate, ops in _FAMILIES.items() for op in ops.split()}


def effort_for(op):
    """Ops that share a generator share most of their code too, and so need fewer examples each."""
    return effort(0.16 if GENERATORS[op] in (computing.unary, computing.binary) else 0.6)
