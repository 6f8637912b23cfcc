"""What is known of TensorFlow's ops. Any other op is opaque: kept in order, with unknown shapes."""

from dataclasses import dataclass
from functools import cache, partial

from tensorboard.compat.proto.node_def_pb2 import NodeDef
from tensorboard.compat.proto.types_pb2 import DataType

from gekernel_tensorflow._shapes import Rule, arrays, layers

DOMAIN = "tensorflow"

MOST_OUTPUTS = 2**16


@dataclass(frozen=True)
class Op:
    rule: Rule | None
    outputs: str = "T"
    """Each output's type: `attr`, `attr=DEFAULT` or `=TYPE`, with `*attr` for a count of them."""
    inputs: int | None = None
    """How many inputs it takes, if that is fixed."""
    allocates: bool = False
    """Whether its outputs never share memory with its inputs."""


def _rows(names: str, inputs: int | None, rule: Rule | None, outputs: str = "T") -> dict[str, Op]:
    return dict.fromkeys(names.split(), Op(rule, outputs, inputs))


def _allocating(rows: dict[str, Op]) -> dict[str, Op]:
    return {name: Op(op.rule, op.outputs, op.inputs, True) for name, op in rows.items()}


UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor Invert
    Log Log1p LogSoftmax Neg Reciprocal Relu Relu6 Rint Round Rsqrt Selu Sigmoid Sign Sin Sinh
    Softmax Softplus Softsign Sqrt Square Tan Tanh OnesLike ZerosLike"""
_BINARY = """Add AddV2 Atan2 BitwiseAnd BitwiseOr BitwiseXor Div DivNoNan FloorDiv FloorMod
    LeftShift Maximum Minimum Mod Mul MulNoNan Pow RealDiv RightShift SquaredDifference Sub
    TruncateDiv TruncateMod Xdivy Xlogy"""
GRADIENTS = """EluGrad ReciprocalGrad Relu6Grad ReluGrad RsqrtGrad SeluGrad SigmoidGrad
    SoftplusGrad SqrtGrad TanhGrad"""
_SCATTERS = " ".join(f"TensorScatter{kind}" for kind in ("Add", "Max", "Min", "Update"))

PURE: dict[str, Op] = {
    **_allocating(
        _rows(UNARY, 1, arrays.same)
        | _rows(_BINARY, 2, layers.broadcast)
        | _rows(f"{GRADIENTS} BiasAdd", 2, arrays.same)
        | _rows("LeakyRelu LRN", 1, arrays.same, "T=FLOAT")
        | _rows("IsFinite IsInf IsNan LogicalNot", 1, arrays.same, "=BOOL")
        | _rows("Greater GreaterEqual Less LessEqual", 2, layers.broadcast, "=BOOL")
        | _rows("LogicalAnd LogicalOr", 2, layers.broadcast, "=BOOL")
        | _rows("Equal NotEqual", 2, layers.comparison, "=BOOL")
        | _rows("ArgMax ArgMin", 2, layers.arg_extreme, "output_type=INT64")
        | _rows("MatMul BatchMatMul BatchMatMulV2", 2, layers.matmul)
        | _rows("BatchMatMulV3", 2, layers.matmul, "Tout")
        | _rows("Conv2D Conv3D DepthwiseConv2dNative", 2, layers.convolution)
        | _rows("Conv2DBackpropInput", 3, layers.deconvolution)
        | _rows("Conv2DBackpropFilter", 3, partial(arrays.spelled, position=1))
        | _rows("AvgPool AvgPool3D MaxPool3D", 1, layers.pooling)
        | _rows("MaxPool", 1, layers.pooling, "T=FLOAT")
        | _rows("Shape", 1, arrays.ranks, "out_type=INT32")
        | _rows("ShapeN", None, arrays.ranks, "out_type=INT32*N")
        | _rows("Size", 1, arrays.scalar, "out_type=INT32")
        | _rows("Rank", 1, arrays.scalar, "=INT32")
    ),
    **_rows("NoOp", 0, None, ""),
    **_rows("Identity StopGradient PreventGradient Snapshot", 1, arrays.same),
    **_rows("IdentityN", None, arrays.each_same),
    **_rows("Cast", 1, arrays.same, "DstT"),
    **_rows("AddN", None, arrays.same),
    **_rows("Cumsum Cumprod ReverseV2", 2, arrays.same),
    **_rows(f"ClipByValue MatrixBandPart {_SCATTERS}", 3, arrays.same),
    **_rows("InvertPermutation", 1, arrays.same, "T=INT32"),
    **_rows("Sum Prod Mean Max Min", 2, layers.reduction),
    **_rows("All Any", 2, layers.reduction, "=BOOL"),
    **_rows("FusedBatchNorm", 5, layers.batch_norm, "T T T T T"),
    **_rows("FusedBatchNormV2", 5, layers.batch_norm, "T U U U U"),
    **_rows("FusedBatchNormV3", 5, layers.batch_norm, "T U U U U U"),
    **_rows("ResizeBilinear ResizeBicubic", 2, layers.resize, "=FLOAT"),
    **_rows("ResizeNearestNeighbor", 2, layers.resize),
    **_rows("Einsum", None, layers.einsum),
    **_rows("Select", 3, lambda node: node.input(1).shape),
    **_rows("SelectV2", 3, layers.broadcast),
    **_rows("Reshape", 2, arrays.reshape),
    **_rows("Squeeze", 1, arrays.squeeze),
    **_rows("ExpandDims", 2, arrays.expand_dims),
    **_rows("Transpose", 2, arrays.transpose),
    **_rows("Fill", 2, arrays.spelled),
    **_rows("BroadcastTo", 2, partial(arrays.spelled, position=1)),
    **_rows("StridedSliceGrad", 5, arrays.spelled),
    **_rows("Tile", 2, arrays.tile),
    **_rows("Pad MirrorPad", 2, arrays.pad),
    **_rows("PadV2", 3, arrays.pad),
    **_rows("Slice", 3, arrays.slice_),
    **_rows("StridedSlice", 4, arrays.strided_slice),
    **_rows("Concat ConcatV2", None, arrays.concat),
    **_rows("ConcatOffset", None, lambda node: node.input(1).shape, "shape_type=INT32*N"),
    **_rows("Pack", None, arrays.pack),
    **_rows("Unpack", 1, arrays.unpack, "T*num"),
    **_rows("Split", 2, arrays.split, "T*num_split"),
    **_rows("SplitV", 3, arrays.split_v, "T*num_split"),
    **_rows("Gather", 2, arrays.gather, "Tparams"),
    **_rows("GatherV2", 3, arrays.gather, "Tparams"),
    **_rows("GatherNd", 2, arrays.gather_nd, "Tparams"),
    **_rows("OneHot", 4, arrays.one_hot),
    **_rows("Range", 3, arrays.range_, "Tidx=INT32"),
    **_rows("UnsortedSegmentSum", 3, arrays.segments),
    **_rows("DynamicStitch", None, None),
    **_rows("ListDiff", 2, arrays.vectors, "T out_idx=INT32"),
    **_rows("BroadcastArgs", 2, arrays.vectors, "T=INT32"),
    **_rows("BroadcastGradientArgs", 2, arrays.vectors, "T=INT32 T=INT32"),
}
"""The same inputs give the same outputs, and nothing else happens."""

INPUTS = {
    **_rows("Placeholder PlaceholderV2", 0, None, "dtype"),
    **_rows("PlaceholderWithDefault", 1, None, "dtype"),
}

CONTROL_FLOW = {
    **_rows("Switch", 2, arrays.same, "T T"),
    **_rows("Merge", None, arrays.merge, "T =INT32"),
    **_rows("Enter Exit NextIteration", 1, arrays.same),
    **_rows("LoopCond", 1, arrays.scalar, "=BOOL"),
}

STATEFUL = {
    **_rows("Assert PrintV2", None, None, ""),
    **_rows("CheckNumerics EnsureShape Print", None, arrays.same),
    **_rows("RandomUniform RandomStandardNormal TruncatedNormal", 1, arrays.spelled, "dtype"),
    **_rows("RandomUniformInt", 3, arrays.spelled, "Tout"),
    **_rows("RandomShuffle", 1, arrays.same),
    **_allocating(_rows("ReadVariableOp ResourceGather", None, None, "dtype")),
    **_rows("VarHandleOp HashTableV2 MutableHashTableV2", 0, None, "=RESOURCE"),
    **_rows("FIFOQueueV2 Iterator IteratorV2 OneShotIterator", 0, None, "=RESOURCE"),
}
"""They have state or an effect, or are there in order to fail."""

BY_OUTPUT = ("Switch", "RefSwitch", "_SwitchN", "_Recv", "_HostRecv", "PlaceholderWithDefault")
"""Waiting for one of these is not waiting for an output, which may be dead or be fed."""

KNOWN = PURE | INPUTS | CONTROL_FLOW | STATEFUL | _rows("Const", 0, None, "dtype")

# An attr that a later TensorFlow adds may change what an op means.
_ATTRS_READ = """align_corners alpha axis adj_x adj_y bad_indices_policy batch_dims begin_mask beta
    bias data_format depth_radius dilations DstT dtype ellipsis_mask end_mask epsilon equation
    exclusive explicit_paddings exponential_avg_factor grad_a grad_b grad_x grad_y
    half_pixel_centers incompatible_shape_error Index index_type is_training keep_dims ksize message
    mode N new_axis_mask num num_split out_idx out_type output_type padding reverse shape_type
    shrink_axis_mask squeeze_dims SrcT strides T Ta Taxis Tb Tdim TI Tidx Tindex Tindices Tlen
    Tmultiples Tnumsegments Tout Tpaddings Tparams Tperm transpose_a transpose_b Truncate Tshape U
    use_cudnn_on_gpu validate_indices"""
PURE_ATTRS = frozenset(_ATTRS_READ.split())


def known(proto: NodeDef, inputs: int) -> Op | None:
    """The table's row, if the node is what that row describes."""
    op = KNOWN.get(proto.op)
    if op is None or not (inputs > 0 if op.inputs is None else inputs == op.inputs):
        return None
    if proto.op in PURE and any(a not in PURE_ATTRS and a[:1] != "_" for a in proto.attr):
        return None
    return op if output_types(proto) or not op.outputs else None


def output_types(proto: NodeDef) -> list[int]:
    """The `DT_*` number of each output of a known op, or nothing if an attr is missing."""
    attrs = proto.attr
    types: list[int] = []
    for name, default, count in _parsed(KNOWN[proto.op].outputs):
        listed = [default] if name not in attrs else attrs[name].list.type or [attrs[name].type]
        repeats = 1 if not count else attrs[count].i if count in attrs else 0
        if not all(listed) or not 0 < repeats <= MOST_OUTPUTS:
            return []
        if len(listed) > 1 and proto.op != "IdentityN":
            return []
        types += [*listed] * repeats
    return types


@cache
def _parsed(outputs: str) -> list[tuple[str, int, str]]:
    entries = []
    for entry in outputs.split():
        typed, _, count = entry.partition("*")
        name, _, default = typed.partition("=")
        entries.append((name, DataType.Value(f"DT_{default or 'INVALID'}"), count))
    return entries
