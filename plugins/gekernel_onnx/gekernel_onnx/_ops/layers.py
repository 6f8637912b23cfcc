"""MatMul, convolutions, BatchNormalization, recurrent ops, Attention and Dropout."""

import numpy as np

from gekernel_core import Dim, NotChanged
from gekernel_core.folding import Builder, Evaluator, Node, NotConstant, Value, shapes
from gekernel_core.folding.shapes import Shape, Window
from gekernel_onnx._ops.common import shared_dtype, standard_ops
from gekernel_onnx._schema._opsets import RECURRENT, misinfers_scores

ops = standard_ops()

_INITIAL_STATES = (5, 6)
_REARRANGING = ("Expand", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Unsqueeze")
_STEPS_BACK = 6
_HAS_TRAINING_MODE = 14


@ops.shape("MatMul", dtype=shared_dtype)
def _product_shape(node: Node) -> Shape:
    return shapes.matmul(node.input(0).known_shape, node.input(1).known_shape)


@ops.lower("MatMul")
def _matmul(node: Node, ge: Evaluator) -> Value:
    return ge.run("MatMul", *node.operands)


@ops.shape("Einsum", dtype=shared_dtype)
def _contracted(node: Node) -> Shape:
    return shapes.einsum(node.attrs["equation"], [value.known_shape for value in node.operands])


@ops.shape("Conv", "DeformConv", dtype=shared_dtype)
@ops.shape("ConvInteger", dtype=lambda node: np.dtype(np.int32))
@ops.shape("QLinearConv", dtype=lambda node: node.input(7).dtype)
def _convolved(node: Node) -> Shape:
    x, weights = _convolution_operands(node)
    return (x[0], weights[0], *shapes.windowed(x[2:], weights[2:], node.attrs))


@ops.shape("ConvTranspose", dtype=shared_dtype)
def _deconvolved(node: Node) -> Shape:
    x, weights = _convolution_operands(node)
    rank = len(x) - 2
    extras = node.attrs.get("output_padding", [0] * rank)
    spatial = node.attrs.get("output_shape", [])
    if not spatial and len(extras) == rank:
        axes = zip(x[2:], shapes.windows(weights[2:], node.attrs), extras, strict=True)
        spatial = [_spread(node, *axis) for axis in axes]
    if len(spatial) != rank:
        raise NotChanged("its attributes do not fit the rank of its input")
    return shapes.sizes((x[0], weights[1] * node.attrs.get("group", 1), *spatial))


def _convolution_operands(node: Node) -> tuple[Shape, Shape]:
    x = node.input(0).shape
    weights = node.input(3 if node.type == "QLinearConv" else 1).known_shape
    x = shapes.unknown(len(weights)) if x is None else x
    if not len(x) == len(weights) > 2:
        raise NotChanged("the input and the weights need one rank, of 3 or more")
    return x, weights


def _spread(node: Node, size: int | Dim, window: Window | None, extra: int) -> int | Dim:
    """The size that a transposed convolution gives. It is unknown where runtimes differ."""
    if window is None or extra < 0:
        return Dim.size()
    if not node.attrs.get("auto_pad", "").startswith("SAME"):
        return Dim.maximum(window.spread(size) + extra, 0)
    return (
        Dim.size() if extra or Dim.less(window.extent, window.stride) != 0 else size * window.stride
    )


@ops.rewrite("BatchNormalization")
def _normalize_constant_batch(node: Node, build: Builder) -> list[Value] | None:
    """Fold a training BatchNormalization of constants, if nothing reads its statistics."""
    is_training = node.attrs.get("training_mode", (node.version or 0) < _HAS_TRAINING_MODE) == 1
    if not is_training or len(node.outputs) == 1 or node.attrs.get("spatial", 1) != 1:
        return None
    x, scale, bias = node.operands[:3]
    if not (x.constant and scale.constant and bias.constant) or len(x.static_shape) < 2:
        return None
    batch, channels, *rest = x.static_shape
    if 0 in x.static_shape or any(map(build.use_count, node.results[1:])):
        return None
    # With the whole batch in one instance, this is an InstanceNormalization.
    swap = [1, 0, *range(2, 2 + len(rest))]
    y = build.compute("Reshape", build.compute("Transpose", x, perm=swap), [1, channels, -1])
    epsilon = node.attrs.get("epsilon", 1e-5)
    y = build.compute("InstanceNormalization", y, scale, bias, epsilon=epsilon)
    y = build.compute("Transpose", build.compute("Reshape", y, [channels, batch, *rest]), perm=swap)
    return [y, *(Value() for _ in node.outputs[1:])]


@ops.rewrite(*RECURRENT)
def _omit_zero_states(node: Node, build: Builder) -> list[Value | None] | None:
    """Omit a recurrent op's initial states of zeros, and so the nodes that size them."""
    inputs = [
        None if value and position in _INITIAL_STATES and _is_zeros(value, build) else value
        for position, value in enumerate(node.inputs)
    ]
    return None if inputs == node.inputs else build.copy(node, *inputs)


def _is_zeros(value: Value, build: Builder) -> bool:
    """Only computed zeros count: stored ones cost nothing at run time."""
    for _ in range(_STEPS_BACK):
        node = build.match(value, "ConstantOfShape", *_REARRANGING)
        if node is None or value.constant is not None:
            return False
        if node.type == "ConstantOfShape":
            return "value" not in node.attrs or not any(node.attrs["value"].array.tobytes())
        value = node.input(0)
        if value.constant is not None:
            return not any(value.array.tobytes())
    return False


@ops.rewrite("Attention")
def _add_present_outputs(node: Node, build: Builder) -> list[Value] | None:
    """Give an Attention that has a past and outputs its scores the present outputs too.

    Without them, ONNX's inference leaves the past out of the scores' length.
    """
    if not misinfers_scores(node):
        return None
    return build.node_with_outputs("Attention", len(node.outputs), *node.inputs, **node.attrs)


@ops.lower("Dropout")
def _dropout(node: Node, ge: Evaluator) -> list[Value]:
    x, training = node.input(0), node.optional(2)
    if training is not None and training.array.any():
        raise NotChanged("it is random in training mode")
    if len(node.outputs) == 1:
        return [ge.bypass("Identity", x)]
    if x.constant is None:
        raise NotConstant
    if (node.version or 0) < 12:
        raise NotChanged("runtimes disagree on the mask before op set 12")
    return [ge.run("Identity", x), ge.run("Fill", x.static_shape, np.True_)]


@ops.rewrite("Dropout")
def _remove_dropout(node: Node, build: Builder) -> list[Value] | None:
    """Remove a Dropout that is not in training, if nothing reads its mask."""
    training = node.optional(2)
    if len(node.results) != 2 or (training is not None and training.array.any()):
        return None
    mask = node.results[1]
    return None if build.use_count(mask) else [node.input(0), Value(mask.name)]
