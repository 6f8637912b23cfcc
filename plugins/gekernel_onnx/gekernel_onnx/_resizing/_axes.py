"""What each op does with the axes of its inputs, written with labels as an Einsum is.

- A number is the axis of the result that this one becomes. The op treats its slices apart.
- A word is an axis that the op works along, whatever its size.
- `None` is an axis whose size the node has built in.

The axes of one label must agree in size. An op without a rule has every size built in.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from gekernel_core import NotChanged, guards
from gekernel_core.folding import Node, Value
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._ops.common import flag, operand, permutation
from gekernel_onnx._ops.sequences import items
from gekernel_onnx._schema import _opsets

Label: TypeAlias = int | str | None
Labels: TypeAlias = Sequence[Label]

_TO_THE_END = 2**31 - 1


class Axes(NamedTuple):
    """The labels of a node's first few inputs."""

    inputs: Sequence[Labels]
    broadcasts: bool = False
    """Whether a dim of 1 agrees with any other."""
    outputs: Sequence[Labels] = ()
    """Those of each output, if the numbers are not simply their axes."""

    def label(self, position: int, axis: int) -> Label:
        labels = self.inputs[position] if position < len(self.inputs) else ()
        return labels[axis] if axis < len(labels) else None


_Rule: TypeAlias = Callable[[Node], Axes]
_RULES: dict[str, _Rule] = {}


def axes_of(node: Node) -> Axes:
    """Raises `NotChanged` if they are not known. The node's ports must have been inferred."""
    if not _opsets.is_well_formed(node) or node.type not in _RULES or "broadcast" in node.attrs:
        raise NotChanged("is not known to work at another size")
    return _RULES[node.type](node)


def shape_of(value: Value) -> Shape:
    """That of a tensor, or of the first in a sequence."""
    return (items(value) or [value])[0].known_shape if value.contents else value.known_shape


def _rule(types: str) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(types.split(), rule))
        return rule

    return register


def _rank(node: Node, position: int = 0) -> int:
    value = node.optional(position)
    return 0 if value is None else len(shape_of(value))


def _axis(node: Node, default: int = 0) -> int:
    return guards.axis(node.attrs.get("axis", default), _rank(node))


def _aligned(rank: int, end: int) -> Labels:
    return range(end - rank, end)


def _along(node: Node, axes: Iterable[int], *, keeps_dims: bool = True) -> list[Label]:
    """The first input's labels, for an op that works along these axes."""
    rank = _rank(node)
    worked = {guards.axis(axis, rank) for axis in axes}
    kept = [axis for axis in range(rank) if keeps_dims or axis not in worked]
    return [f"axis {axis}" if axis in worked else kept.index(axis) for axis in range(rank)]


def _fixed(labels: Labels) -> Labels:
    return [label if isinstance(label, int) else None for label in labels]


def _names_a_place(index: object, size: object) -> bool:
    """Whether an index may stand for the middle or the end of a dim, not for a few steps."""
    if not (isinstance(index, int) and isinstance(size, int)):
        return False
    return 1 < abs(index) < _TO_THE_END and 2 * (abs(index) + 1) > size


@_rule(
    "Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr "
    "BitwiseXor Cast Ceil Celu Cos Cosh Div Elu Equal Erf Exp Floor Gelu Greater "
    "GreaterOrEqual HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Less LessOrEqual Log Max "
    "Mean Min Mish Mod Mul Neg Not Or Pow PRelu Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin "
    "Sinh Softplus Softsign Sqrt Sub Sum Swish Tan Tanh ThresholdedRelu Where Xor"
)
def _elementwise(node: Node) -> Axes:
    ranks = [_rank(node, position) for position in range(len(node.inputs))]
    return Axes([_aligned(rank, max(ranks)) for rank in ranks], broadcasts=True)


@_rule("CastLike Clip Dropout SequenceAt")
def _same_axes(node: Node) -> Axes:
    return Axes([range(_rank(node))])


@_rule("QuantizeLinear DequantizeLinear")
def _quantizer(node: Node) -> Axes:
    is_per_tensor = node.input(1).shape in ((), (1,))
    labels = _fixed(_along(node, [] if is_per_tensor else [_axis(node, 1)]))
    return Axes([] if node.attrs.get("block_size") else [labels])


@_rule("Expand")
def _expand(node: Node) -> Axes:
    return Axes([_aligned(_rank(node), len(node.results[0].known_shape))], broadcasts=True)


@_rule("Transpose")
def _transpose(node: Node) -> Axes:
    return Axes([np.argsort(permutation(node, _rank(node))).tolist()])


@_rule("Squeeze")
def _squeeze(node: Node) -> Axes:
    axes = operand(node, 1, "axes")
    return Axes([_fixed(_along(node, axes, keeps_dims=False))] if axes else [])


@_rule("Unsqueeze")
def _unsqueeze(node: Node) -> Axes:
    rank = len(node.results[0].known_shape)
    new = guards.axes(operand(node, 1, "axes") or [], rank)
    return Axes([[axis for axis in range(rank) if axis not in new]])


@_rule("Concat")
def _concat(node: Node) -> Axes:
    joined, labels = _axis(node), range(_rank(node))
    sizes = [x.known_shape[joined] for x in node.operands]
    # A constant as long as another part may be meant to match it, as `zeros_like` does.
    fixed = {size for size, x in zip(sizes, node.operands, strict=True) if x.constant}
    parts = [f"size {size}" if size in fixed else f"part {n}" for n, size in enumerate(sizes)]
    return Axes([[part if axis == joined else axis for axis in labels] for part in parts])


@_rule("Split SplitToSequence")
def _split(node: Node) -> Axes:
    keeps_dims = node.optional(1) is not None or flag(node, "keepdims", True)
    return Axes([_fixed(_along(node, [_axis(node)], keeps_dims=keeps_dims))])


@_rule("Slice")
def _slice(node: Node) -> Axes:
    shape = node.input(0).known_shape
    starts, ends = (
        node.attrs.get(name) or node.input(at).dims for at, name in ((1, "starts"), (2, "ends"))
    )
    axes = guards.axes(operand(node, 3, "axes") or range(len(starts)), len(shape))
    steps = operand(node, 4, "steps") or [1] * len(axes)
    labels: list[Label] = [*range(len(shape))]
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=False):
        if _names_a_place(start, shape[axis]) or _names_a_place(end, shape[axis]):
            labels[axis] = None
        elif not (start == 0 and isinstance(end, int) and end >= _TO_THE_END and step == 1):
            labels[axis] = f"axis {axis}"
    return Axes([labels])


@_rule("Gather")
def _gather(node: Node) -> Axes:
    axis, indices, rank = _axis(node), node.input(1), _rank(node, 1)
    size = node.input(0).known_shape[axis]
    is_near_an_end = indices.shape in ((), (1,)) and indices.constant is not None
    is_free = is_near_an_end and not _names_a_place(indices.ints[0], size)
    after = range(axis + rank, _rank(node) + rank - 1)
    return Axes([[*range(axis), "taken" if is_free else None, *after], range(axis, axis + rank)])


@_rule("GatherElements")
def _gather_elements(node: Node) -> Axes:
    pairs = enumerate(zip(node.input(0).known_shape, node.input(1).known_shape, strict=False))
    labels = [axis if a == b and axis != _axis(node) else None for axis, (a, b) in pairs]
    return Axes([labels, labels])


@_rule("Tile")
def _tile(node: Node) -> Axes:
    return Axes([_along(node, [a for a, count in enumerate(node.input(1).dims) if count != 1])])


@_rule("Pad")
def _pad(node: Node) -> Axes:
    pads = node.attrs.get("pads") or node.input(1).dims
    axes = operand(node, 3, "axes") or range(_rank(node))
    return Axes([_along(node, [a for n, a in enumerate(axes) if {*pads[n :: len(axes)]} != {0}])])


@_rule("Resize Upsample")
def _resize(node: Node) -> Axes:
    mode = node.attrs.get("coordinate_transformation_mode", "")
    if mode.startswith("tf_") or node.attrs.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        return Axes([])
    axes = resized_axes(node)
    if target_of(node) is not None:
        old, new = node.input(0).known_shape, node.results[0].known_shape
        return Axes([_along(node, [axis for axis in axes if old[axis] != new[axis]])])
    scales = node.attrs.get("scales") or node.input(min(len(node.inputs) - 1, 2)).array
    return Axes([_along(node, [a for a, scale in zip(axes, scales, strict=False) if scale != 1])])


def resized_axes(node: Node) -> Sequence[int]:
    """The axes of a Resize's or an Expand's result that its target lists."""
    rank = len(node.results[0].known_shape)
    if node.type == "Expand":
        return range(rank - node.input(1).static_shape[0], rank)
    return guards.axes(node.attrs.get("axes") or range(rank), rank)


def target_of(node: Node) -> int | None:
    """The position of the input that lists the sizes of the result, if there is one."""
    position = {"Reshape": 1, "Expand": 1, "Resize": 3}.get(node.type)
    target = None if position is None else node.optional(position)
    return None if target is None or target.shape == (0,) else position


@_rule(
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
    "ReduceSum ReduceSumSquare"
)
def _reduction(node: Node) -> Axes:
    everything = () if flag(node, "noop_with_empty_axes") else range(_rank(node))
    axes = operand(node, 1, "axes") or everything
    return Axes([_along(node, axes, keeps_dims=flag(node, "keepdims", True))])


@_rule("ArgMax ArgMin")
def _arg_reduction(node: Node) -> Axes:
    return Axes([_along(node, [_axis(node)], keeps_dims=flag(node, "keepdims", True))])


@_rule("Softmax LogSoftmax Hardmax")
def _softmax(node: Node) -> Axes:
    flattens = (node.version or 0) < 13
    axes = range(_axis(node, 1), _rank(node)) if flattens else [_axis(node, -1)]
    return Axes([_along(node, axes)])


@_rule("LpNormalization TopK")
def _along_one_axis(node: Node) -> Axes:
    return Axes([_along(node, [_axis(node, -1)])])


@_rule("CumSum")
def _cumsum(node: Node) -> Axes:
    return Axes([_along(node, node.input(1).ints)])


@_rule("Trilu")
def _trilu(node: Node) -> Axes:
    return Axes([_along(node, [-2, -1])])


@_rule("LayerNormalization RMSNormalization")
def _layer_normalization(node: Node) -> Axes:
    first = min(_axis(node, -1), _rank(node) - max(_rank(node, 1), _rank(node, 2)))
    return Axes([range(first)])


@_rule(
    "AveragePool BatchNormalization Conv ConvInteger ConvTranspose DepthToSpace GlobalAveragePool "
    "GlobalLpPool GlobalMaxPool GroupNormalization InstanceNormalization LpPool LRN MaxPool "
    "QLinearConv SpaceToDepth"
)
def _image_layer(node: Node) -> Axes:
    # Further outputs are statistics of the batch, or indices that count through it.
    if len(node.outputs) > 1 or node.attrs.get("training_mode"):
        return Axes([])
    spatial = node.input(0).known_shape[2:]
    # A window as large as the image may stand for the whole image.
    window = tuple(node.attrs.get("kernel_shape", ()))
    if node.type == "Conv":
        window = node.input(1).known_shape[2:]
    is_whole = window == spatial and {*node.results[0].known_shape[2:]} == {1} != {*window}
    if is_whole or "output_shape" in node.attrs or node.attrs.get("spatial") == 0:
        return Axes([[0]])
    return Axes([[0, None, *(f"axis {axis}" for axis in range(len(spatial)))]])


@_rule("GridSample")
def _grid_sample(node: Node) -> Axes:
    image = _along(node, range(2, _rank(node)))
    # A grid as large as the image may stand for the image's own size.
    is_alike = node.input(0).known_shape[2:] == node.input(1).known_shape[1:-1]
    return Axes([image, [0, *(image[2:] if is_alike else range(2, len(image)))]])


@_rule("MatMul")
def _matmul(node: Node) -> Axes:
    a, b = _rank(node), _rank(node, 1)
    stacked = max(a, b, 2) - 2
    rows, columns = [stacked] * (a > 1), [stacked + (a > 1)] * (b > 1)
    left, right = (_aligned(max(rank - 2, 0), stacked) for rank in (a, b))
    return Axes([[*left, *rows, "inner"], [*right, "inner", *columns]], broadcasts=True)


@_rule("Gemm")
def _gemm(node: Node) -> Axes:
    a: Labels = ["inner", 0] if flag(node, "transA") else [0, "inner"]
    b: Labels = [1, "inner"] if flag(node, "transB") else ["inner", 1]
    return Axes([a, b, _aligned(_rank(node, 2), 2)], broadcasts=True)


@_rule("Einsum")
def _einsum(node: Node) -> Axes:
    given, arrow, result = node.attrs["equation"].replace(" ", "").partition("->")
    terms = given.split(",")
    if not arrow or "." in given or any(len(set(term)) < len(term) for term in terms):
        return Axes([])
    labels = [[result.index(x) if x in result else x for x in term] for term in terms]
    return Axes(labels, broadcasts=True)


@_rule("GRU LSTM RNN")
def _recurrent(node: Node) -> Axes:
    if node.attrs.get("layout"):
        return Axes([])
    time, state = None if node.optional(4) else "time", [None, 1]
    inputs: list[Labels] = [[time, 1], [], [], [], [1], state, state]
    return Axes(inputs, outputs=[[time, None, 1], state, state])
