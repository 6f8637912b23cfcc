"""Builds the output's nodes from copies of the input's, so that all else in them survives."""

from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from typing import TypeAlias

from tensorboard.compat.proto.node_def_pb2 import NodeDef

from gekernel_core.folding import Node, NotConstant, Value
from gekernel_core.folding.shapes import Shape
from gekernel_tensorflow._reading._inputs import BARRIER
from gekernel_tensorflow._reading._reader import Reader
from gekernel_tensorflow._schema._attributes import colocate, colocated, recast
from gekernel_tensorflow._schema._tensors import TOKEN, dims_of, proves, to_tensorflow
from gekernel_tensorflow._writing._entries import Entry
from gekernel_tensorflow._writing._naming import Naming

Edge: TypeAlias = tuple[Node, Value]
"""A node, and a value that it reads."""


class Writer:
    """Lists the reader's graph, as it now stands, in `entries`: each node after its inputs."""

    def __init__(self, reader: Reader, barriers: Set[Edge]) -> None:
        self.entries: dict[str, Entry] = {}
        self._reader = reader
        graph = reader.graph
        self._stored = set(graph.constants)
        self._naming = Naming(reader)
        self._names = self._naming.given
        self._anchors: dict[Value, str] = {}
        aliases = self._naming.aliases
        # A stand-in can serve as an anchor too, unless it has to stay a sink.
        self._stand_ins = {
            v[0]: n for n, v in aliases.items() if len(v) == 1 and reader.options.outputs
        }
        self._barriers: dict[Value, str] = {}
        for node in graph.nodes:
            self._node(node, barriers)
        self._constants(graph.constants)
        for node in aliases:
            self._alias(node)
        self._drop_lost_colocation()

    def _node(self, node: Node, barriers: Set[Edge]) -> None:
        self._constants([*node.operands, *node.after])
        proto = recast(node.source, node.type)
        proto.name = self._names[node]
        for value in node.operands:
            has_barrier = (node, value) in barriers
            proto.input.append(self._barrier(value) if has_barrier else self._data(value))
        proto.input.extend(self._controls(node.after))
        _drop_unproved_shapes(proto, {v.source.index_: v.shape for v in node.results})
        self.entries[proto.name] = Entry(proto)

    def _barrier(self, value: Value) -> str:
        """The importer sees neither the shape nor the value of a PlaceholderWithDefault's input."""
        if value not in self._barriers:
            source = self._data(value)
            proto = NodeDef(op="PlaceholderWithDefault", input=[source], device=value.device)
            proto.name = self._naming.fresh.claim(f"{source.partition(':')[0]}/{BARRIER}")
            proto.attr["dtype"].type = to_tensorflow(value.dtype)
            proto.attr["shape"].shape.unknown_rank = True
            self._barriers[value], self.entries[proto.name] = proto.name, Entry(proto)
        return self._barriers[value]

    def _constants(self, values: Iterable[Value]) -> None:
        """Write those that are stored, each after the constants that it waits for."""
        pending = list(values)[::-1]
        while pending:
            value = pending.pop()
            if value in self._stored and self._names[value] not in self.entries:
                first = [w for w in value.after if w in self._stored]
                if first := [w for w in first if self._names[w] not in self.entries]:
                    pending += [value, *first]
                else:
                    self._constant(value, self._names[value])

    def _constant(self, value: Value, name: str, like: NodeDef | None = None) -> None:
        if like is None:
            like = value.source.proto if value.source else NodeDef(device=value.device)
        proto = recast(like, "NoOp" if value.dtype == TOKEN else "Const")
        proto.name = name
        proto.input.extend(self._controls(value.after))
        _drop_unproved_shapes(proto, {0: value.shape})
        self.entries[name] = Entry(proto)
        if value.constant is not None and value.dtype != TOKEN:
            proto.attr["dtype"].type = to_tensorflow(value.dtype)
            with suppress(NotConstant):  # The folder notices, and plans again without it.
                self.entries[name] = Entry(proto, value.constant)

    def _alias(self, node: Node) -> None:
        values = self._naming.aliases[node]
        if len(values) == 1 and self._naming.is_copied(values[0]):
            self._constant(values[0], node.name, node.source)
            return
        proto = recast(node.source, "Identity" if len(values) == 1 else "IdentityN")
        proto.attr.pop("_output_shapes", None)
        proto.attr.pop("T", None)
        signature = self._reader.signatures.get(node)
        types = (signature and signature.output_types(node.source)) or [
            old.source.anchor_type or to_tensorflow(old.dtype if new.dtype is None else new.dtype)
            for old, new in zip(node.results, values, strict=False)
        ]
        if len(values) == 1:
            proto.attr["T"].type = types[0]
        else:
            proto.attr["T"].list.type.extend(types)
        proto.input.extend(map(self._data, values))
        self.entries[node.name] = Entry(proto)

    def _data(self, value: Value) -> str:
        if value in self._stored:
            return self._names[value]
        assert value.producer is not None
        name, port = self._names[value.producer], value.source.index_
        return f"{name}:{port}" if port > 0 else name

    def _controls(self, values: Iterable[Value]) -> list[str]:
        return list(dict.fromkeys(f"^{self._waited_on(value)}" for value in values))

    def _waited_on(self, value: Value) -> str:
        """A node that has run just when `value` exists."""
        if value in self._stored:
            return self._names[value]
        node = value.producer
        assert node is not None
        if not value.source.anchor_type:
            return self._names[node]
        if value in self._stand_ins:
            self._alias(self._stand_ins[value])
            return self._stand_ins[value].name
        if value not in self._anchors:
            proto = NodeDef(op="Identity", input=[self._data(value)], device=value.device)
            proto.name = self._naming.of_anchor(value)
            proto.attr["T"].type = value.source.anchor_type
            self._anchors[value] = proto.name
            self.entries[proto.name] = Entry(proto)
        return self._anchors[value]

    def _drop_lost_colocation(self) -> None:
        """A constant or a stand-in does not keep another node in the graph just to be beside it."""
        for entry in self.entries.values():
            targets = colocated(entry.proto)
            if not all(name in self.entries for name in targets):
                colocate(entry.proto, (name for name in targets if name in self.entries))


def _drop_unproved_shapes(proto: NodeDef, inferred: Mapping[int, Shape | None]) -> None:
    """TensorFlow believes `_output_shapes`: it checks readers against it, and folds Shape from it.

    A node may have gained readers, so the attr stays only if the fold has proved all of it.
    """
    recorded = proto.attr["_output_shapes"].list.shape if "_output_shapes" in proto.attr else ()
    if not all(proves(inferred.get(port), dims_of(each)) for port, each in enumerate(recorded)):
        del proto.attr["_output_shapes"]
