"""Finds names that are not UTF-8, for which protobuf would hand out `bytes` in place of `str`.

ONNX's schema is proto2, whose parser lets any bytes pass as a string. That of proto3 does not, so
one more parse, under a proto3 outline of the schema, checks every name with no loop in Python.
"""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from onnx import ModelProto

from gekernel_core import FoldError

_Field = descriptor_pb2.FieldDescriptorProto
# Free text, which is only copied. Some exporters write it in the local encoding.
_FREE_TEXT = {"doc_string", "producer_name", "producer_version", "metadata_props", "external_data"}


def require_utf8_names(model: bytes, label: object) -> None:
    """Refuse a serialized model, which is known to parse, if a name in it is not UTF-8."""
    try:
        _outline().FromString(model)
    except (DecodeError, UnicodeDecodeError):
        raise FoldError(
            f"{label} is damaged: it holds a name that is not UTF-8; export or download it again"
        ) from None


@cache
def _outline() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="outline.proto", syntax="proto3")
    found: list[Any] = [ModelProto.DESCRIPTOR]
    for message in found:
        outline = file.message_type.add(name=f"M{found.index(message)}")
        for field in message.fields:
            kind = field.type
            if field.name in _FREE_TEXT or kind not in (_Field.TYPE_STRING, _Field.TYPE_MESSAGE):
                continue
            # Declared as single, the elements of a list merge into one, which saves memory.
            entry = outline.field.add(name=field.name, number=field.number, type=kind)
            entry.label = _Field.LABEL_OPTIONAL
            if inner := field.message_type:
                found += [] if inner in found else [inner]
                entry.type_name = f".M{found.index(inner)}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("M0"))
