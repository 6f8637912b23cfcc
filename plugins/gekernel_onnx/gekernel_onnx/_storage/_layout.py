"""Lays a model out as files, without reading any payload."""

from dataclasses import dataclass

import numpy as np
from google.protobuf.message import EncodeError
from onnx import ModelProto, TensorProto, helper

from gekernel_core import FoldError
from gekernel_core.folding import Constant, Value
from gekernel_onnx._storage._elements import Lazy, decoded, encoded, raw_size
from gekernel_onnx._storage._payloads import BYTE, SMALL, Payloads
from gekernel_onnx._storage._places import all_tensors, movable_tensors
from gekernel_onnx._storage._wire import Piece, size

PROTOBUF_LIMIT = 2**31 - 2**10
"""The largest model file. Parsers give up a few bytes short of 2 GiB."""

_PAGE = 2**16
_LONGEST_SHAPE_ARGUMENT = 2**16
# A reference to the data file takes some 100 bytes. So many of them stay within the growth limit.
_FREE_REFERENCES = 256
_BYTES_PER_REFERENCE = 2**14


@dataclass(frozen=True)
class Layout:
    """The contents of the model file and of its data file, which is not written if it is empty."""

    model: list[Piece]
    data: list[Constant]

    @property
    def nbytes(self) -> int:
        return size(self.model) + size(self.data)


def embedded(model: ModelProto, payloads: Payloads) -> Layout:
    """One file, however large."""
    try:
        return Layout(payloads.redeem(model.SerializeToString()), [])
    except EncodeError:
        pass
    # Only a message that was built in memory can be too large to serialize.
    lighter = _copy(model)
    for tensor, original in zip(all_tensors(lighter), all_tensors(model), strict=True):
        if len(tensor.raw_data) >= SMALL:
            tensor.raw_data = payloads.ticket(_raw_data(original))
    try:
        return Layout(payloads.redeem(lighter.SerializeToString()), [])
    except EncodeError:
        raise _too_large() from None


def external(model: ModelProto, payloads: Payloads, location: str) -> Layout:
    """A model file and a data file of this name."""
    model = _copy(model)
    holders: dict[Constant, list[TensorProto]] = {}
    for tensor in movable_tensors(model):
        if payload := _movable_payload(tensor, payloads):
            holders.setdefault(payload, []).append(tensor)
    most = _FREE_REFERENCES + size(holders) // _BYTES_PER_REFERENCE
    largest = set(sorted(holders, key=lambda payload: -payload.nbytes)[:most])
    # In this order each payload is as well aligned as its length allows, with no padding.
    data = sorted(filter(largest.__contains__, holders), key=lambda p: -_alignment(p.nbytes))
    offset = 0
    for payload in data:
        for tensor in holders[payload]:
            _refer(tensor, location=location, offset=offset, length=payload.nbytes)
        offset += payload.nbytes
    pieces = embedded(model, payloads).model
    if size(pieces) > PROTOBUF_LIMIT:
        raise _too_large()
    return Layout(pieces, data)


def _movable_payload(tensor: TensorProto, payloads: Payloads) -> Constant | None:
    length = raw_size(tensor.data_type, tuple(tensor.dims))
    if _may_decide_a_shape(tensor) or tensor.data_type == TensorProto.STRING:
        return None
    if tensor.HasField("raw_data"):
        raw_data = tensor.raw_data
        if payload := payloads.find(raw_data):
            return payload
        return Value.of(np.frombuffer(raw_data, BYTE)).constant if len(raw_data) >= SMALL else None
    # A typed field can be much shorter than the raw data would be.
    if length is None or not SMALL <= length <= tensor.ByteSize():
        return None
    constant = decoded(tensor, None)
    return constant and encoded(constant, tensor.data_type)


def _may_decide_a_shape(tensor: TensorProto) -> bool:
    """Shape inference does not read data files, and onnxruntime stops if it fails."""
    is_index = tensor.data_type in (TensorProto.INT32, TensorProto.INT64)
    return is_index and len(tensor.dims) == 1 and tensor.dims[0] <= _LONGEST_SHAPE_ARGUMENT


def _refer(tensor: TensorProto, **entries: object) -> None:
    if not tensor.HasField("raw_data"):
        tensor.ClearField(helper.tensor_dtype_to_field(tensor.data_type))
    tensor.ClearField("raw_data")
    tensor.ClearField("external_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))


def _alignment(length: int) -> int:
    return min(length & -length, _PAGE)


def _raw_data(tensor: TensorProto) -> Constant:
    return Lazy(BYTE, (len(tensor.raw_data),), lambda: np.frombuffer(tensor.raw_data, BYTE))


def _copy(model: ModelProto) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(model)
    return copy


def _too_large() -> FoldError:
    return FoldError(
        "the parts of the model that cannot go into a data file take more than 2 GiB; store its "
        "weights as dense initializers with raw data"
    )
