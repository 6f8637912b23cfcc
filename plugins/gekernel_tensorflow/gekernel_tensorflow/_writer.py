"""Builds the output's nodes from copies of the input's, so that all else in them survives."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property

from tensorboard.compat.proto.node_def_pb2 import NodeDef

from gekernel_core import FoldError
from gekernel_core.folding import Names, Node, NotConstant, Value
from gekernel_tensorflow import _ops
from gekernel_tensorflow._attributes import colocated
from gekernel_tensorflow._builder import recast
from gekernel_tensorflow._entries import Entry, is_token
from gekernel_tensorflow._links import CONTROL
from gekernel_tensorflow._reader import Reader
from gekernel_tensorflow._tensors import dims_of, to_tensorflow

# A constant that needs a second name is stored twice up to this size, and passed on above it.
_WORTH_A_COPY = 256


class Writer:
    """Lists the reader's graph, as it now stands, in `entries`: each node after its inputs."""

    def __init__(self, reader: Reader, skip_ops: Collection[str]) -> None:
        self.entries: dict[str, Entry] = {}
        self._reader = reader
        self._skip_ops = skip_ops
        graph = reader.graph
        self._stored = set(graph.constants)
        self._fresh = Names(reader.names)
        self._names: dict[Node | Value, str] = {}
        self._anchors: dict[Value, str] = {}
        targets = [name for node in graph.nodes if node.beside for name in colocated(node.source)]
        wanted = [name for name in (*reader.outputs, *targets) if name in reader.nodes]
        self._wanted = dict.fromkeys(wanted)
        aliases = self._give_names()
        self._stand_ins = {n.results[0].resolved(): n for n in aliases if len(n.results) == 1}
        for node in graph.nodes:
            self._node(node)
        self._constants(graph.constants)
        for node in aliases:
            self._alias(node)
        self._drop_lost_colocation()

    def _give_names(self) -> list[Node]:
        """Name everything, and give the named nodes that need a node to stand in for them."""
        graph, wanted = self._reader.graph, self._wanted
        self._names.update((node, node.name) for node in graph.nodes)
        taken = set(self._names.values())
        aliases = []
        gone = [self._reader.nodes[name] for name in wanted if name not in taken]
        # A constant that is wanted under its own name keeps that name.
        for node in sorted(gone, key=lambda node: node.results[0].resolved().name != node.name):
            holder = self._holder(node)
            if holder is None or self._names.get(holder) in wanted:
                aliases.append(node)
            else:
                self._names[holder] = node.name
        for value in graph.constants:
            if value not in self._names:
                port = value.source.index_ if value.source else None
                is_own = port in (0, CONTROL) and value.name not in wanted
                label = f"{value.name}/output_{port}" if value.source else value.name
                self._names[value] = value.name if is_own else self._fresh.claim(label)
        return aliases

    def _holder(self, named: Node) -> Node | Value | None:
        """What can take a named node's name, because it now gives just what that node did."""
        value = named.results[0].resolved()
        if len(named.results) > 1 or named.source.device not in ("", value.device):
            return None
        if value in self._stored:
            return value
        node = value.producer
        if node is None or node.key is None or node.ordered or node.pinned:
            return None
        return node if len(node.results) == 1 and node.type not in self._skip_ops else None

    def _node(self, node: Node) -> None:
        self._constants([*node.operands, *node.after])
        proto = recast(node.source, node.type)
        proto.name = self._names[node]
        proto.input.extend([*map(self._data, node.operands), *self._controls(node.after)])
        if "_output_shapes" in proto.attr and _contradicts(proto, node.results):
            del proto.attr["_output_shapes"]  # TensorFlow would refuse to import it.
        self.entries[proto.name] = Entry(proto)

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
        proto = recast(like, "NoOp" if is_token(value) else "Const")
        proto.name = name
        proto.input.extend(self._controls(value.after))
        if "_output_shapes" in proto.attr and _contradicts(proto, [value]):
            del proto.attr["_output_shapes"]
        self.entries[name] = Entry(proto)
        if value.constant is not None and not is_token(value):
            proto.attr["dtype"].type = _type_of(value)
            with suppress(NotConstant):  # The folder notices, and plans again without it.
                self.entries[name] = Entry.of(proto, value.constant)

    def _alias(self, node: Node) -> None:
        values = [value.resolved() for value in node.results]
        constant = values[0].constant if values[0] in self._stored else None
        if len(values) == 1 and constant and constant.nbytes <= _WORTH_A_COPY:
            self._constant(values[0], node.name, node.source)
            return
        proto = recast(node.source, "Identity" if len(values) == 1 else "IdentityN")
        proto.attr.pop("_output_shapes", None)
        proto.attr.pop("T", None)
        types = _ops.output_types(node.source) if node in self._reader.rows else []
        types = types or list(map(_type_of, values))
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
        if node.type not in _ops.BY_OUTPUT or value.source.index_ == CONTROL:
            return self._names[node]
        if value in self._stand_ins:
            self._alias(self._stand_ins[value])
            return self._stand_ins[value].name
        if value not in self._anchors:
            attrs = node.source.attr
            proto = NodeDef(op="Identity", input=[self._data(value)], device=value.device)
            proto.name = self._identities.get(value) or self._fresh.claim(f"{node.name}/ready")
            typed = next((name for name in ("T", "dtype", "tensor_type") if name in attrs), None)
            proto.attr["T"].type = attrs[typed].type if typed else 0
            self._anchors[value] = proto.name
            self.entries[proto.name] = Entry(proto)
        return self._anchors[value]

    @cached_property
    def _identities(self) -> dict[Value, str]:
        """For each value, the name of an Identity of it that was bypassed."""
        taken = {*self._names.values(), *self._wanted}
        return {
            node.results[0].resolved(): name
            for name, node in reversed(self._reader.nodes.items())
            if node.type == "Identity" and name not in taken
        }

    def _drop_lost_colocation(self) -> None:
        """A constant or a stand-in does not keep another node in the graph just to be beside it."""
        for entry in self.entries.values():
            targets = colocated(entry.proto)
            kept = [f"loc:@{name}".encode() for name in targets if name in self.entries]
            if len(kept) < len(targets):
                del entry.proto.attr["_class"]
                if kept:
                    entry.proto.attr["_class"].list.s.extend(kept)


def _type_of(value: Value) -> int:
    if not (number := to_tensorflow(value.dtype)):
        raise FoldError(
            f"a kernel gave {value.dtype} for {value.name!r}, a type that TensorFlow lacks; leave "
            "the op alone with --skip-op"
        )
    return number


def _contradicts(proto: NodeDef, values: Iterable[Value]) -> bool:
    """Whether a recorded shape is provably not that of the node's output."""
    for shape, value in zip(proto.attr["_output_shapes"].list.shape, values, strict=False):
        dims = dims_of(shape)
        if dims is None or value.shape is None:
            continue
        if len(dims) != len(value.shape) or any(
            isinstance(size, int) and dim not in (None, size)
            for dim, size in zip(dims, value.shape, strict=True)
        ):
            return True
    return False
