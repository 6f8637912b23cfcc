"""A node's attributes as plain Python values."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, NodeProto, SparseTensorProto, TensorProto, helper

from gekernel_core import NotChanged, Tensor
from gekernel_core.folding import Value
from gekernel_onnx._storage import Storage

_ATTRIBUTE = NodeProto.DESCRIPTOR.fields_by_name["attribute"]
_LITERAL_DTYPES = {"int": np.int64, "float": np.float32, "string": object}


class Attributes(Mapping[str, Any]):
    """Decodes an attribute when it is first asked for, so that a tensor stays unread until then."""

    def __init__(self, protos: Sequence[AttributeProto], storage: Storage) -> None:
        self._protos = {proto.name: proto for proto in protos}
        self.signature = tuple([(proto.name, proto.type) for proto in protos])
        self._storage = storage
        self._values: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            proto = self._protos[name]
            if proto.ref_attr_name or proto.type == AttributeProto.UNDEFINED:
                raise NotChanged(f"the attribute {name!r} has no type or no value")
            self._values[name] = self._plain(helper.get_attribute_value(proto))
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._protos)

    def __len__(self) -> int:
        return len(self._protos)

    def _plain(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._plain(item) for item in value]
        if isinstance(value, bytes):
            return value.decode(errors="surrogateescape")
        if isinstance(value, TensorProto):
            constant = self._storage.constant(value)
            if constant is None:
                raise NotChanged("a tensor attribute has a type that is not understood")
            return Tensor(constant.array())
        if isinstance(value, SparseTensorProto):
            value = deepcopy(value)
            self._storage.complete(value)
        return value


def attributes_of(node: NodeProto) -> list[AttributeProto]:
    """A node's attributes."""
    # Reading `node.attribute` when it is empty ties half a KiB to the node for good.
    for field, value in node.ListFields():
        if field is _ATTRIBUTE:
            found: list[AttributeProto] = value[:]
            return found
    return []


def subgraphs(node: NodeProto) -> list[GraphProto]:
    """The graphs among a node's attributes, in order."""
    return graphs_among(node.attribute[:])


def graphs_among(attributes: Sequence[AttributeProto]) -> list[GraphProto]:
    return [
        graph
        for attribute in attributes
        for graph in ([attribute.g] if attribute.HasField("g") else attribute.graphs[:])
    ]


def literal(node: NodeProto, outputs: Sequence[str], storage: Storage) -> Value | None:
    """The value of a Constant node, unless it is sparse or not understood."""
    attributes = node.attribute[:]
    if len(attributes) != 1 or len(outputs) != 1:
        return None
    (attribute,), (name,) = attributes, outputs
    if attribute.name == "value" and attribute.HasField("t"):
        constant = storage.constant(attribute.t)
        return None if constant is None else Value.of(constant, name, node)
    dtype = _LITERAL_DTYPES.get(attribute.name.removeprefix("value_").removesuffix("s"))
    if dtype is None:
        return None
    try:
        content = np.array(Attributes([attribute], storage)[attribute.name], dtype)
    except (NotChanged, TypeError, ValueError):
        return None
    return Value.of(content, name, node)
