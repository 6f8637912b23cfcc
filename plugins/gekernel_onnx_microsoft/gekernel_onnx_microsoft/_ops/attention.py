"""The Attention family, with its key-value caches and the ops that pack its inputs."""

from gekernel_core import Dim, NotChanged
from gekernel_core.folding import Node
from gekernel_core.folding.shapes import Shape
from gekernel_onnx_microsoft._ops.common import (
    INT32,
    DType,
    Shapes,
    Size,
    contrib_ops,
    dtype_at,
    flag,
    input_dtype,
    integer,
    integers,
    positive,
    ranked,
    size_in,
)

ops = contrib_ops()

# The pure ops write into a past only if the caller binds their present to it, and then the node is
# live. The others are made to update a cache in place, so they stay even if nothing reads them.


@ops.shape("Attention", pure=True)
@ops.shape("QAttention", dtype=input_dtype(2), pure=True)
def _attention(node: Node) -> Shapes:
    batch, length, _ = ranked(node, 0, 3)
    width, heads = _value_width(node), positive(node, "num_heads")
    position = 8 if node.type == "QAttention" else 4
    past = ranked(node, position, 5)[3] if node.optional(position) else 0
    room = past + length
    if flag(node, "past_present_share_buffer"):
        room = past if node.optional(position) else Dim.size()
    return [(batch, length, width), (2, batch, heads, room, width // heads)]


def _value_width(node: Node) -> Size:
    """The width of V, for an op whose weights project its input to Q, K and V side by side."""
    if not (widths := integers(node, "qkv_hidden_sizes")):
        return ranked(node, 1, 2)[1] // 3
    if len(widths) != 3 or min(widths) < 1:
        raise NotChanged("qkv_hidden_sizes needs three positive sizes")
    return widths[2]


@ops.shape("DecoderMaskedSelfAttention")
def _masked_self_attention(node: Node) -> Shapes:
    return [(*ranked(node, 0, 3)[:2], _value_width(node)), ranked(node, 4, 5)]


def _multi_head_dtypes(node: Node) -> list[DType | None]:
    """Nothing but the model's own record says which dtype the scores, the last output, have."""
    scores = [value.declared for value in node.outputs[3:4] if value]
    return [*[dtype_at(node, 0)] * 3, *scores]


@ops.shape("MultiHeadAttention", dtype=_multi_head_dtypes, pure=True)
def _multi_head(node: Node) -> Shapes:
    heads = positive(node, "num_heads")
    query = ranked(node, 0, 3) if node.optional(1) else ranked(node, 0, 3, 5)
    batch, length = query[:2]
    new, key_size, value_size = _heads_of_keys(node, query, heads)
    total = room = new
    if node.optional(6):
        total = room = ranked(node, 6, 4)[2] + new
    if node.optional(8):
        # The past is then a buffer of which only a part is filled.
        total, room = Dim.size(), ranked(node, 6, 4)[2] if node.optional(6) else Dim.size()
    return [
        (batch, length, heads * value_size),
        (batch, heads, room, key_size),
        (batch, heads, room, value_size),
        (batch, heads, length, total),
    ]


def _heads_of_keys(node: Node, query: Shape, heads: int) -> tuple[Size, Size, Size]:
    """The number of new keys, and the size of one head of a key and of a value."""
    if len(query) == 5:
        return query[1], query[4], query[4]
    if node.optional(1) is None:
        size = query[2] // (3 * heads)
        return query[1], size, size
    size = query[2] // heads
    if node.optional(2) is None:
        return ranked(node, 1, 5)[1], size, size
    if node.input(2).shape is None:
        return Dim.size(), size, Dim.size()
    value = ranked(node, 2, 3, 4)
    return (value[2], size, value[3]) if len(value) == 4 else (value[1], size, value[2] // heads)


@ops.shape("DecoderMaskedMultiHeadAttention", dtype=_multi_head_dtypes)
def _masked_multi_head(node: Node) -> Shapes:
    query, heads = ranked(node, 0, 3), positive(node, "num_heads")
    batch, length, _ = query
    caches: Shapes = [None, None]
    if flag(node, "past_present_share_buffer") and node.optional(5) and node.optional(6):
        caches = [ranked(node, 5, 4), ranked(node, 6, 4)]
    width = heads * _heads_of_keys(node, query, heads)[2]
    return [(batch, length, width), *caches, (batch, heads, length, Dim.size())]


def _grouped_dtypes(node: Node) -> list[DType | None]:
    """A cache may be quantized, and then it has a dtype of its own."""
    query = dtype_at(node, 0)
    return [query, dtype_at(node, 3, query), dtype_at(node, 4, query), query]


def _grouped_head_size(node: Node, width: Size) -> Size:
    """Without a key, the query holds the heads of Q, K and V side by side."""
    packed = 0 if node.optional(1) else 2 * positive(node, "kv_num_heads")
    return width // (positive(node, "num_heads") + packed)


def _grouped_output(node: Node, rank: int) -> Shape:
    *tokens, width = query = ranked(node, 0, rank)
    if node.optional(1):
        return query
    return (*tokens, positive(node, "num_heads") * _grouped_head_size(node, width))


@ops.shape("GroupQueryAttention", dtype=_grouped_dtypes, pure=True)
def _group_query(node: Node) -> Shapes:
    output = batch, length, width = _grouped_output(node, 3)
    heads, total = positive(node, "num_heads"), size_in(node, 6)
    room, size = total, width // heads
    if node.optional(3):
        _, _, past, size = ranked(node, 3, 4)
        # Nothing in the model says whether the past is a buffer with room to spare, or is full.
        room = past if flag(node, "sliding_window_cache") else Dim.maximum(past, total)
    elif integer(node, "kv_cache_bit_width", 0) or flag(node, "sliding_window_cache"):
        room, size = Dim.size(), Dim.size()
    present = (batch, positive(node, "kv_num_heads"), room, size)
    return [output, present, present, (batch, heads, length, total)]


@ops.shape("SparseAttention")
def _sparse(node: Node) -> Shapes:
    return [_grouped_output(node, 3), ranked(node, 3, 4), ranked(node, 4, 4)]


@ops.shape("PagedAttention", dtype=_grouped_dtypes)
def _paged(node: Node) -> Shapes:
    output = _grouped_output(node, 2)
    if integer(node, "v_head_size", 0):
        output = (output[0], positive(node, "num_heads") * positive(node, "v_head_size"))
    return [output, node.input(3).shape, node.input(4).shape if node.optional(4) else None]


@ops.shape("DecoderAttention", pure=True)
def _decoder(node: Node) -> Shapes:
    """Flags that are fed at run time decide how long the caches are."""
    query, heads = ranked(node, 0, 3), positive(node, "num_heads")
    cache = (query[1], heads, Dim.size(), query[2] // heads)
    return [query, cache, cache]


ops.shape("LongformerAttention", pure=True)(lambda node: ranked(node, 0, 3))


@ops.shape("PackedAttention", pure=True)
def _packed(node: Node) -> Shape:
    return ranked(node, 0, 2)[0], _value_width(node)


@ops.shape("PackedMultiHeadAttention", pure=True)
def _packed_multi_head(node: Node) -> Shape:
    if node.optional(2):
        return ranked(node, 0, 2)[0], ranked(node, 2, 2)[1]
    tokens, heads, _, size = ranked(node, 0, 4)
    return tokens, heads * size


@ops.shape("RemovePadding", dtype=lambda node: [dtype_at(node, 0), *[INT32] * 3], pure=True)
def _without_padding(node: Node) -> Shapes:
    batch, length, width = ranked(node, 0, 3)
    return [(Dim.size(), width), (batch, length), (batch + 1,), (1,)]


@ops.shape("RestorePadding", pure=True)
def _with_padding(node: Node) -> Shape:
    return (*ranked(node, 1, 2), ranked(node, 0, 2)[1])


@ops.shape("RelativePositionBias", pure=True)
def _position_bias(node: Node) -> Shape:
    return 1, ranked(node, 0, 2)[1], size_in(node, 1), size_in(node, 2)


@ops.shape("GatedRelativePositionBias", pure=True)
def _gated_position_bias(node: Node) -> Shape:
    batch, length = ranked(node, 6, 2) if node.optional(6) else ranked(node, 0, 3)[:2]
    return batch, positive(node, "num_heads"), length, length
