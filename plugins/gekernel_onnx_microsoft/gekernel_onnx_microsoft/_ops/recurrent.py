"""Layers that carry a state from one step to the next."""

from gekernel_core import Dim, NotChanged
from gekernel_core.folding import Node, shapes
from gekernel_onnx_microsoft._ops.common import (
    FLOAT32,
    Shapes,
    at_least,
    contrib_ops,
    dtype_at,
    flag,
    integer,
    positive,
    ranked,
)

ops = contrib_ops()

_CONVOLUTION_EXTRAS = ("input_channels", "state_length", "state_update_capacity")


@ops.shape("DynamicQuantizeLSTM", pure=True)
def _lstm(node: Node) -> Shapes:
    length, batch, _ = ranked(node, 0, 3)
    directions = 2 if node.attrs.get("direction") == "bidirectional" else 1
    state = (directions, batch, positive(node, "hidden_size"))
    return [(length, *state), state, state]


def _kept_states(node: Node) -> tuple[int, ...]:
    """The leading axis of a state that holds the last few steps, and not just one."""
    return (positive(node, "state_window"),) if integer(node, "state_window", 0) else ()


@ops.shape(
    "LinearAttention",
    dtype=lambda node: [dtype_at(node, 0), dtype_at(node, 3, dtype_at(node, 0))],
    pure=True,
)
def _linear_attention(node: Node) -> Shapes:
    batch, length, width = ranked(node, 0, 3)
    heads, kv_heads = positive(node, "q_num_heads"), positive(node, "kv_num_heads")
    value_size = ranked(node, 2, 3)[2] // kv_heads
    return [
        (batch, length, max(heads, kv_heads) * value_size),
        (*_kept_states(node), batch, kv_heads, width // heads, value_size),
    ]


@ops.shape("GatedDeltaNet", dtype=lambda node: [dtype_at(node, 0), FLOAT32, FLOAT32], pure=True)
def _gated_delta_net(node: Node) -> Shapes:
    """Without a value, the query holds Q, K and V side by side, and the state tells their sizes."""
    if node.optional(2) is None:
        state = ranked(node, 6, 4)
        return [(*ranked(node, 0, 2, 3)[:-1], *state[1:3]), state]
    value = ranked(node, 2, 3, 4)
    if node.optional(6):
        return [value, ranked(node, 6, 4)]
    batch = ranked(node, 3, 1)[0] - 1 if node.optional(3) else Dim.size()
    return [value, shapes.sizes((batch, *value[-2:], ranked(node, 0, len(value))[-1]))]


@ops.shape("CausalConvWithState", pure=True)
def _causal_convolution(node: Node) -> Shapes:
    if any(integer(node, name, 0) for name in _CONVOLUTION_EXTRAS):
        raise NotChanged(f"{', '.join(_CONVOLUTION_EXTRAS)} are understood only at 0")
    x = at_least(node, 0, 3)
    if node.optional(3):
        return [x, node.input(3).shape]
    if integer(node, "ndim", 1) != 1 or integer(node, "state_channels_last", -1) != -1:
        return [x, None]
    history = (ranked(node, 1, 3)[2] - 1) * positive(node, "dilation", 1)
    state = (history, *x[2:]) if flag(node, "channels_last") else (x[1], history)
    return [x, shapes.sizes((*_kept_states(node), x[0], *state))]
