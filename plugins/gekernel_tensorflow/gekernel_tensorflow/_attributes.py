"""A NodeDef's attrs, as Python values."""

from collections.abc import Iterator, Mapping
from typing import Any

from tensorboard.compat.proto.node_def_pb2 import NodeDef

from gekernel_core import NotChanged, Tensor
from gekernel_core.folding import Node
from gekernel_tensorflow._tensors import dims_of, stored, to_numpy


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
    """What a kernel in the domain `tensorflow` sees. Each attr is decoded on demand."""

    def __init__(self, proto: NodeDef) -> None:
        self._attrs = proto.attr

    def __getitem__(self, name: str) -> Any:
        if name not in self._attrs:  # Protobuf would add it.
            raise KeyError(name)
        value = self._attrs[name]
        field = value.WhichOneof("value")
        if field == "list":
            return [_DECODERS[f.name](x) for f, listed in value.list.ListFields() for x in listed]
        return field and _DECODERS[field](getattr(value, field))

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._attrs))

    def __len__(self) -> int:
        return len(self._attrs)


def integer(node: Node, name: str, default: int = 0) -> int:
    return int(_typed(node, name, "i", default))


def flag(node: Node, name: str, default: bool = False) -> bool:
    return bool(_typed(node, name, "b", default))


def text(node: Node, name: str, default: str = "") -> str:
    return str(_typed(node, name, "s", default))


def integers(node: Node, name: str) -> list[int]:
    return list(node.source.attr[name].list.i) if name in node.source.attr else []


def colocated(proto: NodeDef) -> list[str]:
    """The names of the nodes that this one must be placed with."""
    entries = Attributes(proto)["_class"] if "_class" in proto.attr else None
    if not isinstance(entries, list):
        return []
    located = [each for each in entries if isinstance(each, str) and each.startswith("loc:@")]
    return [each.removeprefix("loc:@") for each in located]


def _typed(node: Node, name: str, field: str, default: object) -> Any:
    attrs = node.source.attr
    if name not in attrs:
        return default
    if attrs[name].WhichOneof("value") != field:
        raise NotChanged(f"the attr {name!r} is of the wrong type")
    return node.attrs[name]
