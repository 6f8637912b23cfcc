"""Fuses `y * scale + shift`, with constants for each channel, into the layer that computes `y`."""

from dataclasses import dataclass, replace
from functools import reduce

import ml_dtypes
import numpy as np

from gekernel_core import NotChanged
from gekernel_core.folding import Builder, Node, Value
from gekernel_onnx_fusions._attention import reaches_attention
from gekernel_onnx_fusions._gemm import fits_gemm
from gekernel_onnx_fusions._values import (
    ONNX_FLOATS,
    Array,
    Step,
    broadcasts_to,
    constant_of,
    freed_bytes,
    is_one_element,
    require_no_cancellation,
)
from gekernel_onnx_fusions._views import axis_before, behind_views, with_views
from gekernel_onnx_fusions._weights import Weight

_NORMALIZATIONS = ("BatchNormalization", "InstanceNormalization", "LayerNormalization")
_GEMM_TAKES_ANY_RANK = 29
_MOST_SHARERS = 64
LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul", *_NORMALIZATIONS)
_DEFAULT_EPSILON = float(np.float32(1e-5))


def fuse_batch_normalization(node: Node, build: Builder) -> Value | None:
    """Merge a BatchNormalization into the weights and bias of the layer before it."""
    _require_inference(node)
    y, views = behind_views(node.input(0), build)
    layer, parameters = _find_layer(y, build), node.operands[1:]
    if layer.axis != reduce(axis_before, views, 1):
        return None
    if any(each.shape != (layer.weight.channels,) for each in parameters):
        return None
    layer = replace(layer, shares_result=_is_scaled_alike_everywhere(layer, node, build))
    gamma, beta, mean, variance = (_vector(each, 1, 0, layer.weight) for each in parameters)
    with np.errstate(all="ignore"):
        scale = gamma / np.sqrt(variance + node.attrs.get("epsilon", _DEFAULT_EPSILON))
        y = layer.rebuild(scale, (layer.offsets() - mean) * scale + beta, parameters, build)
    return with_views(y, views, build)


def fuse_scale_into_weights(node: Node, build: Builder) -> Value | None:
    """Merge a Mul or Div by a constant into the weights and bias of the layer before it.

    A single factor also passes Reshapes and Transposes.
    """
    step = Step.of(node)
    if step.x_sign < 0:
        return None
    is_uniform = is_one_element(step.constant) and broadcasts_to(step.constant, step.x)
    y, views = behind_views(step.x, build) if is_uniform else (step.x, [])
    layer = _find_layer(y, build)
    rank = len(step.constant.static_shape) + layer.rank if is_uniform else layer.rank
    scale = _vector(step.constant, rank, layer.axis, layer.weight)
    if is_uniform and reaches_attention(node.results[0], build):
        raise NotChanged("it is the scale of an attention, by which converters recognise that")
    with np.errstate(all="ignore"):
        scale = scale**step.constant_sign
        y = layer.rebuild(scale, layer.offsets() * scale, [step.constant], build)
    return with_views(y, views, build)


def fuse_shift_into_bias(node: Node, build: Builder) -> Value:
    """Merge an Add or Sub of a constant into the bias of the layer before it."""
    step = Step.of(node)
    layer = _find_layer(step.x, build)
    if layer.needs_add:
        raise NotChanged("only a product of two matrices can take a bias")
    shift = _vector(step.constant, layer.rank, layer.axis, layer.weight) * step.constant_sign
    with np.errstate(all="ignore"):
        offsets = layer.offsets() * step.x_sign
        require_no_cancellation(offsets, offsets + shift, layer.weight.dtype)
        scale = np.full(len(shift), float(step.x_sign))
        return layer.rebuild(scale, offsets + shift, [step.constant], build)


@dataclass(frozen=True)
class _Layer:
    """A node whose output is linear in its weight, input 1, and has a bias added by channel."""

    node: Node
    weight: Weight
    bias: Value | None
    rank: int
    """The rank of the output, or the least that it can be."""
    axis: int
    """That of the output's channels."""
    add: Node | None = None
    """The Add that gives a MatMul its bias."""
    shares_result: bool = False
    """Whether the weight's other readers will all ask for the same scaled weight."""

    @property
    def needs_add(self) -> bool:
        """Whether a bias would take a new node."""
        return self.node.type == "MatMul" and self.add is None and not fits_gemm(self.node)

    def offsets(self) -> Array:
        """What the bias adds to each channel."""
        if self.bias is None:
            return np.zeros(self.weight.channels)
        rank = self.rank if self.node.type in ("Gemm", "MatMul") else 1
        beta: float = self.node.attrs.get("beta", 1.0)
        return _vector(self.bias, rank, rank - 1, self.weight) * beta

    def rebuild(self, scale: Array, offsets: Array, absorbed: list[Value], build: Builder) -> Value:
        """The layer with a scaled weight and a new bias, in place of the `absorbed` constants."""
        node, weight, dtype = self.node, self.weight.value, self.weight.dtype
        has_bias, is_scaled = self.bias is not None or offsets.any(), (scale != 1).any()
        if not (abs(offsets) <= float(ml_dtypes.finfo(dtype).max)).all():
            raise NotChanged(f"the fused bias would not be finite in {dtype}")
        for each in filter(None, (node, self.add)):
            build.producer(each.results[0], each.type, single_use=True)

        growth = len(offsets) * dtype.itemsize if has_bias else 0
        growth -= sum(freed_bytes(each, build) for each in (self.bias, *absorbed))
        if is_scaled and not self.shares_result:
            # A normalization's is as small as a bias, and shared wherever equal constants merged.
            if node.type not in _NORMALIZATIONS and build.use_count(weight) > 1:
                raise NotChanged("the weights have other readers")
            growth += constant_of(weight).nbytes - freed_bytes(weight, build)
        build.charge(growth)
        inputs = [node.input(0), self.weight.scaled(scale, build) if is_scaled else weight]
        if not has_bias:
            return _copy(node, build, *inputs)
        name = self.bias.name if self.bias else f"{weight.name}/bias"
        bias = build.constant(offsets.astype(dtype), name)
        if node.type != "MatMul":
            return _copy(node, build, *inputs, bias, *node.inputs[3:], beta=None)
        if self.add is None and fits_gemm(node):
            return build.node("Gemm", *inputs, bias)
        product = _copy(node, build, *inputs)
        product.name = node.results[0].name
        if self.add is None:
            return build.node("Add", product, bias)
        terms = [bias if each is self.bias else product for each in self.add.operands]
        return _copy(self.add, build, *terms)


def _find_layer(y: Value, build: Builder) -> _Layer:
    """The layer that computes `y`. Declines unless there is one, with constant weights."""
    if add := build.match(y, "Add"):
        step = Step.of(add)
        return replace(_read(build.producer(step.x, "MatMul")), bias=step.constant, add=add)
    return _read(build.producer(y, *LAYERS))


def _is_scaled_alike_everywhere(layer: _Layer, normalization: Node, build: Builder) -> bool:
    """Whether several layers read the weight, and only the same BatchNormalization reads each."""
    weight = layer.weight.value
    if not 1 < build.use_count(weight) <= _MOST_SHARERS:
        return False
    wanted = normalization.type, normalization.inputs[1:], normalization.attrs

    def is_alike(twin: Node) -> bool:
        readers = [each for y in twin.results for each in build.readers(y)]
        return (
            twin.type == layer.node.type
            and [(each.type, each.inputs[1:], each.attrs) for each in readers] == [wanted]
            and build.goes_with(twin, readers)
            and _read(twin).weight == layer.weight
        )

    twins = build.readers(weight)
    return len(twins) == build.use_count(weight) and all(map(is_alike, twins))


def _read(node: Node) -> _Layer:
    x, weight, bias = node.input(0), node.input(1), node.optional(2)
    weight_rank = len(constant_of(weight).shape)
    if node.type == "Conv":
        return _Layer(node, Weight(weight), bias, weight_rank, 1)
    if node.type == "ConvTranspose":
        return _Layer(node, Weight(weight, 1, node.attrs.get("group", 1)), bias, weight_rank, 1)
    rank = max(len(x.shape or ()), 1)
    if node.type == "Gemm" and weight_rank == 2:
        rank = rank if (node.version or 0) >= _GEMM_TAKES_ANY_RANK else 2
        channels = Weight(weight, 0 if node.attrs.get("transB") else 1)
        return _Layer(node, channels, bias, rank, rank - 1)
    if node.type == "MatMul" and weight_rank == 2:
        return _Layer(node, Weight(weight, 1), None, rank, rank - 1)
    if node.type in _NORMALIZATIONS and weight_rank == 1 and weight.dtype == x.dtype:
        _require_inference(node)
        axis = node.attrs.get("axis", -1) % rank if node.type == "LayerNormalization" else 1
        is_over_channels = node.type != "LayerNormalization" or axis == rank - 1
        if is_over_channels and x.known_shape[axis : axis + 1] == weight.shape:
            return _Layer(node, Weight(weight), bias, rank, axis)
    raise NotChanged("its weights do not lie along one axis of channels")


def _require_inference(normalization: Node) -> None:
    attrs = normalization.attrs
    if len(normalization.outputs) > 1 or attrs.get("training_mode") or attrs.get("spatial", 1) != 1:
        raise NotChanged("it gives statistics, is in training, or normalizes each position apart")


def _vector(value: Value, rank: int, axis: int, weight: Weight) -> Array:
    """A constant's element for each channel, in float64.

    Declines unless it is finite and, broadcast to this rank, varies along that axis alone.
    """
    constant = constant_of(value)
    dims = enumerate(constant.shape, rank - len(constant.shape))
    fits = all(dim == 1 or (at, dim) == (axis, weight.channels) for at, dim in dims)
    if not fits or len(constant.shape) > rank or constant.dtype not in ONNX_FLOATS:
        raise NotChanged(f"{value.name!r} is not one float for each channel")
    vector = constant.array().astype(np.float64).reshape(-1)
    if not np.isfinite(vector).all():
        raise NotChanged(f"{value.name!r} is not finite")
    return np.broadcast_to(vector, weight.channels)


def _copy(node: Node, build: Builder, *inputs: Value | None, **attrs: None) -> Value:
    (output,) = build.copy(node, *inputs, **attrs)
    assert output is not None
    return output
