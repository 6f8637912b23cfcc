"""Rules for the ops that move, select or repack elements."""

from math import prod

import numpy as np

from gekernel_core import guards
from gekernel_onnx_reference._call import ELEMENT, Array, Call, require, require_within, table


def _rearrangement(call: Call) -> None:
    call.require_choice("mode", "DCR", "CRD")
    require(call.size == call[0].size, "the block size does not divide the dims")


def _compress(call: Call) -> None:
    call.spend(ELEMENT * call[1].size)


def _non_zero(call: Call) -> None:
    call.takes_empty = True
    x = call[0]
    require(x.ndim and not x.dtype.hasobject, "runtimes differ on a scalar and on text")
    call.spend(ELEMENT * x.size * x.ndim)


def _eye(call: Call) -> None:
    require(not call.outputs[0].dtype.hasobject, "text has no zero")


def _crop_or_pad(call: Call) -> None:
    require(not call[0].dtype.hasobject, "text has no zero")


def _one_hot(call: Call) -> None:
    indices, depth = call[0], call[1].reshape(())
    whole = [x.astype(np.int64) for x in (indices, depth)]
    require((whole[0] == indices).all() and whole[1] == depth, "an index is not a whole number")
    require(depth > 0, "the depth must be positive")
    require(call.version >= 11 or (indices >= 0).all(), "a negative index has no meaning yet")
    call.spend(ELEMENT * indices.size * int(depth))
    call.inputs[:2] = whole


def _unique(call: Call) -> None:
    x = call[0]
    require(guards.kind(x.dtype) != "complex", "complex numbers have no order")
    require((x == x).all(), "runtimes differ on NaN")
    call.spend(2 * x.size)


def _reverse_sequence(call: Call) -> None:
    batch, time = call.attrs["batch_axis"], call.attrs["time_axis"]
    require({batch, time} == {0, 1}, "the batch and time axes must be 0 and 1")
    call.require_shape(1, (call[0].shape[batch],))
    require_within(call[1], 0, call[0].shape[time] + 1)
    call.spend(3 * call[1].size)


def _scatter(call: Call) -> None:
    data, indices = call[0], call[1]
    call.type, call.version = "ScatterElements", max(call.version, 11)
    call.require_choice("reduction", "none", "add", "mul", "min", "max", "mean")
    call.require_shape(2, indices.shape)
    call.spend(5 * indices.size)
    axis = guards.axis(call.attrs["axis"], data.ndim)
    require_within(indices, -data.shape[axis], data.shape[axis])
    reduction = call.attrs.get("reduction", "none")
    if reduction == "none":
        _require_distinct(indices % data.shape[axis], axis)
        return
    kinds = ("float",) if reduction == "mean" else ("int", "uint", "float")
    require(guards.kind(data.dtype) in kinds, f"cannot reduce {data.dtype} by {reduction}")
    call.computes = call.may_overflow = True


def _require_distinct(indices: Array, axis: int) -> None:
    gaps = np.diff(np.sort(indices, axis), axis=axis)
    require(gaps.all(), "two updates go to one element, and the winner is undefined")


def _unpool(call: Call) -> None:
    require(call.optional(2) is None, "runtimes differ on what output_shape does to the indices")
    _require_distinct(call[1].ravel(), 0)
    call.spend(0.3 * call[1].size + ELEMENT * call.size)


def _tensor_scatter(call: Call) -> None:
    cache, update, starts = call[0], call[1], call.optional(2)
    axis = guards.axis(call.attrs["axis"], cache.ndim)
    call.require_shape(2, cache.shape[:1])
    require(starts is None or (starts >= 0).all(), "a write index is negative")
    call.spend(2 * prod(update.shape[: axis + 1]))


def _bit_cast(call: Call) -> None:
    require(call.outputs[0].dtype.kind != "b", "not every byte is a bool")


def _packing(call: Call) -> None:
    each = 5 if call.attrs.get("group_size", 1) > 1 else 8 * ELEMENT
    call.spend(each * max(call[0].size, call.size))


def _longest(texts: Array) -> int:
    """The library pads each text to the longest, and takes a final NUL for padding."""
    plain = all(isinstance(text, str) and "\0" not in text for text in texts.flat)
    require(plain, "the text holds a NUL or is not Unicode")
    return max(map(len, texts.flat), default=0)


def _string_concat(call: Call) -> None:
    call.spend(max(call[0].size, call[1].size, call.size))
    call.spend(ELEMENT * call.size * (_longest(call[0]) + _longest(call[1])))


def _string_split(call: Call) -> None:
    texts = call[0]
    call.spend(5 * texts.size)
    call.spend(0.2 * texts.size * _longest(texts))
    require(call.attrs.get("maxsplit", 0) >= 0, "maxsplit is negative")
    if call.attrs.get("delimiter"):
        require(all(texts.flat), "runtimes differ on how many parts empty text has")
    else:
        blanks = {char for text in texts.flat for char in text if char.isspace()}
        require(blanks <= {" "}, "runtimes differ on what white space is")
        require("maxsplit" not in call.attrs, "runtimes differ on the last part's white space")


RULES = table(
    ("DepthToSpace SpaceToDepth", _rearrangement),
    ("Compress", _compress),
    ("NonZero", _non_zero),
    ("EyeLike", _eye),
    ("CenterCropPad", _crop_or_pad),
    ("OneHot", _one_hot),
    ("Unique", _unique),
    ("ReverseSequence", _reverse_sequence),
    ("Scatter ScatterElements", _scatter),
    ("MaxUnpool", _unpool),
    ("TensorScatter", _tensor_scatter),
    ("BitCast", _bit_cast),
    ("Pack Unpack", _packing),
    ("StringConcat", _string_concat),
    ("StringSplit", _string_split),
)
