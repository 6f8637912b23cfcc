"""A NodeDef's attrs, to and from Python values."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from tensorboard.compat.proto.attr_value_pb2 import AttrValue
from tensorboard.compat.proto.node_def_pb2 import NodeDef

from gekernel_core import ParamInvalid, Tensor
from gekernel_core.folding import Value
from gekernel_tensorflow._schema._tensors import (
    dims_of,
    encoded,
    shape_proto,
    stored,
    to_numpy,
    to_tensorflow,
)


def _tensor(proto: Any) -> Tensor | None:
    constant = stored(proto)
    return Tensor(constant.array()) if constant else None


_DECODERS: dict[str, Any] = {
    "s": lambda text: text.decode(errors="surrogateescape"),
    "i": int,
    "f": float,
    "b": bool,
    "type": to_numpy,
    "shape": dims_of,
    "tensor": _tensor,
    "func": lambda function: function.name,
    "placeholder": str,
}


class Attributes(Mapping[str, Any]):
    """What a kernel or a rule in the domain `tensorflow` sees. Each attr is decoded on demand."""

    def __init__(self, proto: NodeDef) -> None:
        self._attrs = proto.attr

    def __getitem__(self, name: str) -> Any:
        if name not in self._attrs:  # Protobuf would add it.
            raise KeyError(name)
        value = self._attrs[name]
        field = value.WhichOneof("value")
        if field in ("list", None):  # Old graphs write an empty list as no value.
            return [_DECODERS[f.name](x) for f, listed in value.list.ListFields() for x in listed]
        return _DECODERS[field](getattr(value, field))

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._attrs))

    def __len__(self) -> int:
        return len(self._attrs)


def set_attrs(proto: NodeDef, given: Mapping[str, Any], keeps_others: bool = False) -> None:
    """Give a node the attrs that `Attributes` would read as these. `None` sets nothing."""
    own = Attributes(proto)
    for name in () if keeps_others else [n for n in own if n not in given and own[n] is not None]:
        del proto.attr[name]
    for name, value in given.items():
        is_plain = isinstance(value, list | str) and all(np.ndim(each) == 0 for each in value)
        if value is not None and not (is_plain and own.get(name) == value):
            proto.attr[name].CopyFrom(_attr_value(name, value))


def _attr_value(name: str, value: Any) -> AttrValue:
    if isinstance(value, AttrValue):
        return value
    if name.endswith("shape") and isinstance(value, list | tuple):
        return AttrValue(shape=shape_proto(value))
    if not isinstance(value, list | tuple):
        field, content = _field(name, value)
        return AttrValue(**{field: content})
    fields = [_field(name, each) for each in value]
    kinds = {field for field, _ in fields}
    if len(kinds) > 1:
        raise ParamInvalid(f"a rewrite gave the attr {name!r} a list of mixed types")
    return AttrValue(list={kind: [content for _, content in fields] for kind in kinds})


def _field(name: str, value: Any) -> tuple[str, Any]:
    match value:
        case bool() | np.bool_():
            return "b", bool(value)
        case int() | np.integer():
            return "i", int(value)
        case float() | np.floating():
            return "f", float(value)
        case str():
            return "s", value.encode(errors="surrogateescape")
        case bytes():
            return "s", value
        case list() | tuple():
            return "shape", shape_proto(value)
        case np.dtype() | type() if number := to_tensorflow(np.dtype(value)):
            return "type", number
        case Tensor() | np.ndarray() if (tensor := Value.of(np.asarray(value))).constant:
            return "tensor", encoded(tensor.constant)
    raise ParamInvalid(f"a rewrite gave the attr {name!r} the value {value!r:.60}")


def recast(proto: NodeDef, op: str) -> NodeDef:
    """A node of another op in this one's place: name, device, colocation and debug info stay."""
    new = NodeDef()
    new.CopyFrom(proto)
    new.op = op
    del new.input[:]
    if op != proto.op:
        new.ClearField("experimental_type")
        for name in [name for name in new.attr if name not in ("_class", "_user_specified_name")]:
            del new.attr[name]
    return new


def colocated(proto: NodeDef) -> list[str]:
    """The names of the nodes that this one must be placed with."""
    entries = map(_DECODERS["s"], proto.attr["_class"].list.s if "_class" in proto.attr else ())
    return [each.removeprefix("loc:@") for each in entries if each.startswith("loc:@")]


def colocate(proto: NodeDef, names: Iterable[str]) -> None:
    proto.attr.pop("_class", None)
    for name in names:
        proto.attr["_class"].list.s.append(f"loc:@{name}".encode())
