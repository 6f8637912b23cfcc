"""Rules for normalizations, losses, recurrences and attention."""

import numpy as np
from onnx import TensorProto

from gekernel_core import guards
from gekernel_onnx_reference._call import (
    ELEMENT,
    PRODUCT,
    Array,
    Call,
    require,
    require_within,
    table,
)
from gekernel_onnx_reference._table import NEWEST

_FLOATS = (TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}


def _per_channel(call: Call) -> None:
    require(call[0].ndim >= 2, "the input has no channels")
    for position in range(1, len(call.inputs)):
        call.require_shape(position, call[0].shape[1:2])


def _batch_normalization(call: Call) -> None:
    _per_channel(call)
    require(len(call.outputs) == 1 and not call.attrs.get("training_mode"), "it is in training")
    require(call.attrs.pop("spatial", 1) == 1, "its statistics are not per channel")
    call.version = NEWEST  # The library's older forms always train.


def _require_float32_statistics(call: Call) -> None:
    call.require_choice("stash_type", 1)
    require(call[0].itemsize <= 4, "runtimes differ on the precision of float64 statistics")


def _require_spread(x: Array, axes: tuple[int, ...] | None, epsilon: float = 0) -> None:
    """Decline where it matters how the variance is computed.

    ONNX's definitions subtract the mean's square from the mean square, which cancels at a large
    mean. Some runtimes do the same, and others subtract the mean first.
    """
    require(x.size, "input 0 is empty")
    wide = x.astype(np.float64)
    squares = np.square(wide)
    require((squares.sum(axes) < np.finfo(np.float32).max).all(), "the squares overflow float32")
    is_spread = wide.var(axes) + epsilon > 0.01 * squares.mean(axes)
    require(is_spread.all(), "the variance is so small that rounding decides the result")


def _instance_normalization(call: Call) -> None:
    _per_channel(call)
    _require_spread(call[0], tuple(range(2, call[0].ndim)), call.attrs["epsilon"])


def _group_normalization(call: Call) -> None:
    _per_channel(call)
    _require_float32_statistics(call)
    x, groups = call[0], call.attrs["num_groups"]
    require(x.size and groups > 0 and x.shape[1] % groups == 0, "the groups are empty or unequal")
    _require_spread(x.reshape(len(x), groups, -1), (2,), call.attrs["epsilon"])


def _rms_normalization(call: Call) -> None:
    _require_float32_statistics(call)
    guards.axis(call.attrs["axis"], call[0].ndim)
    for position in (1, 2):
        call.require_broadcast(position, call[0].shape)


def _layer_normalization(call: Call) -> None:
    _rms_normalization(call)
    x = call[0]
    _require_spread(x, tuple(range(x.ndim))[call.attrs["axis"] :], call.attrs["epsilon"])


def _lp_normalization(call: Call) -> None:
    call.require_choice("p", 1, 2)
    guards.axis(call.attrs["axis"], call[0].ndim)


def _mean_variance_normalization(call: Call) -> None:
    _require_spread(call[0], guards.axes(call.attrs["axes"], call[0].ndim) or None)


def _local_response(call: Call) -> None:
    x, size = call[0], call.attrs["size"]
    require(size > 0 and size % 2, "the size must be odd")
    call.spend(20 * x.shape[1] + ELEMENT * x.size * min(size, x.shape[1]))


def _loss(call: Call) -> None:
    (batch, classes, *rest), labels = call[0].shape, call[1]
    call.require_choice("reduction", "none", "sum", "mean")
    call.require_shape(1, (batch, *rest))
    call.require_shape(2, (classes,))
    call.spend(3 * labels.size)
    require_within(labels[labels != call.attrs.get("ignore_index")], 0, classes)


def _recurrence(call: Call) -> None:
    attrs = call.attrs
    directions = 2 if attrs["direction"] == "bidirectional" else 1
    usual = _ACTIVATIONS[call.type]
    call.require_choice("activations", usual * directions, usual * 2)
    call.require_choice("input_forget", 0)
    for name in ("clip", "activation_alpha", "activation_beta"):
        require(name not in attrs, f"onnx.reference ignores {name}")
    length, batch, width = call[0].shape
    hidden = attrs.get("hidden_size", call[2].shape[-1])
    state = (directions, batch, hidden)
    if attrs.get("layout"):
        length, batch = batch, length
        state = (batch, directions, hidden)
    rows = _GATES[call.type] * hidden
    shapes = [(directions, rows, width), (directions, rows, hidden), (directions, 2 * rows)]
    for position, shape in enumerate([*shapes, (batch,), state, state, (directions, 3 * hidden)]):
        call.require_shape(position + 1, shape)
    lengths = call.optional(4)
    require(lengths is None or (lengths == length).all(), "onnx.reference ignores sequence_lens")
    each = ELEMENT + 4 * PRODUCT * (width + hidden)
    call.spend(directions * length * (100 + each * batch * rows))


def _attention(call: Call) -> None:
    attrs, query, key, value = call.attrs, call[0], call[1], call[2]
    mask, past, lengths = call.optional(3), call.optional(4), call.optional(6)
    heads = attrs["q_num_heads"] if query.ndim == 3 else query.shape[1]
    keys = key.shape[-2] + (0 if past is None else past.shape[2])
    scores = (query.shape[0], heads, query.shape[-2], keys)
    call.spend(np.prod(scores, dtype=float) * 4 * ELEMENT)
    call.spend(
        PRODUCT * keys * (query.size + call.size) + ELEMENT * heads * (key.size + value.size)
    )
    require(query.shape[0] == key.shape[0] == value.shape[0], "the batch sizes differ")
    if query.ndim == 4:
        call.require_choice("q_num_heads", heads)
        call.require_choice("kv_num_heads", key.shape[1])
        require(key.shape[1] == value.shape[1], "the numbers of heads differ")
    require(attrs.get("scale", 1) > 0 <= attrs["softcap"], "the scale or the cap is not positive")
    call.require_choice("qk_matmul_output_mode", 0, 1, 2, 3)
    call.require_choice("softmax_precision", *_FLOATS)
    if len(call.outputs) > 3 and attrs["qk_matmul_output_mode"] == 0:
        require(not attrs["softcap"], "onnx.reference caps the raw scores")
    if attrs["is_causal"] and past is not None and query.shape[-2] == 1:
        require(key.shape[-2] == 1, "runtimes differ on what a single query may see")
    if lengths is not None:
        call.require_shape(6, scores[:1])
        require_within(lengths, 0, keys + 1)
    if mask is not None:
        require(guards.kind(mask.dtype) in ("bool", "float"), "the mask holds integers")
        if mask.dtype != bool:
            lowest = np.nextafter(mask.dtype.type(-np.inf), mask.dtype.type(0))
            require((mask != lowest).all(), "runtimes differ on whether the lowest float masks")
        width = mask.shape[-1]
        require(width == keys or 1 < width < keys, "the mask may be padded or broadcast")
        # Given one row, the library would apply the first query's causal mask to all.
        call.require_broadcast(3, (*scores[:3], width))
        call.inputs[3] = np.broadcast_to(mask, (*mask.shape[:-2], scores[2], width))
        call.masks = (3,)


def _linear_attention(call: Call) -> None:
    batch, length, width = call[0].shape
    call.spend(length * (50 + ELEMENT * batch * width * call[2].shape[-1]))


def _rotary_embedding(call: Call) -> None:
    x, cosines, positions = call[0], call[1], call.optional(3)
    tokens = (x.shape[0], x.shape[-2])
    call.require_shape(2, cosines.shape)
    if positions is None:
        call.require_shape(1, (*tokens, cosines.shape[-1]))
    else:
        call.require_shape(3, tokens)
        require(cosines.ndim == 2, "the caches must be matrices")
        require_within(positions, 0, len(cosines))


def _grouped_matmul(call: Call) -> None:
    weights, groups = call[1], call[2]
    require_within(groups, 0, len(weights))
    call.spend(ELEMENT * groups.size * weights[0].size)  # Each row gets a copy of its weights.


RULES = table(
    ("InstanceNormalization", _instance_normalization),
    ("BatchNormalization", _batch_normalization),
    ("GroupNormalization", _group_normalization),
    ("LayerNormalization", _layer_normalization),
    ("RMSNormalization", _rms_normalization),
    ("LpNormalization", _lp_normalization),
    ("MeanVarianceNormalization", _mean_variance_normalization),
    ("LRN", _local_response),
    ("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", _loss),
    ("GRU LSTM RNN", _recurrence),
    ("Attention", _attention),
    ("LinearAttention", _linear_attention),
    ("RotaryEmbedding", _rotary_embedding),
    ("GroupedMatMul", _grouped_matmul),
)
