"""A node's fields and attributes as plain Python values."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from sys import intern
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, NodeProto, SparseTensorProto, TensorProto, helper

from gekernel_core import NotChanged, Tensor
from gekernel_core.folding import Value
from gekernel_onnx._storage import Storage

_TYPE, _DOMAIN, _OVERLOAD, _NAME, _INPUT, _OUTPUT, _ATTRIBUTE = (
    NodeProto.DESCRIPTOR.fields_by_name[name]
    for name in ("op_type", "domain", "overload", "name", "input", "output", "attribute")
)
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


class NodeFields:
    """The fields of a node's message, read all at once: protobuf is slow to give each by name."""

    __slots__ = ("attributes", "domain", "inputs", "name", "outputs", "overload", "proto", "type")

    def __init__(self, proto: NodeProto) -> None:
        get: Callable[[Any, Any], Any] = dict(proto.ListFields()).get
        self.proto = proto
        self.type: str = intern(get(_TYPE, ""))
        self.domain: str = get(_DOMAIN, "")
        self.overload: str = get(_OVERLOAD, "")
        self.name: str = get(_NAME, "")
        # Protobuf slices a list twice as fast as it iterates over one.
        self.inputs: Sequence[str] = get(_INPUT, ())[:]
        self.outputs: Sequence[str] = get(_OUTPUT, ())[:]
        self.attributes: Sequence[AttributeProto] = get(_ATTRIBUTE, ())[:]


def subgraphs(node: NodeProto) -> list[GraphProto]:
    """The graphs among a node's attributes, in order."""
    return graphs_among(node.attribute[:])


def graphs_among(attributes: Sequence[AttributeProto]) -> list[GraphProto]:
    return [
        graph
        for attribute in attributes
        for graph in ([attribute.g] if attribute.HasField("g") else attribute.graphs[:])
    ]


def literal(node: NodeFields, storage: Storage) -> Value | None:
    """The value of a Constant node, unless it is sparse or not understood."""
    if len(node.attributes) != 1 or len(node.outputs) != 1:
        return None
    (attribute,), (name,) = node.attributes, node.outputs
    if attribute.name == "value" and attribute.HasField("t"):
        constant = storage.constant(attribute.t)
        return None if constant is None else Value.of(constant, name, node.proto)
    dtype = _LITERAL_DTYPES.get(attribute.name.removeprefix("value_").removesuffix("s"))
    if dtype is None:
        return None
    try:
        content = np.array(Attributes([attribute], storage)[attribute.name], dtype)
    except (NotChanged, TypeError, ValueError):
        return None
    return Value.of(content, name, node.proto)
