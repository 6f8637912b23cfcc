"""Makes the nodes that take another's place."""

from collections.abc import Collection, Sequence

import numpy as np
from tensorboard.compat.proto.node_def_pb2 import NodeDef

from gekernel_core.folding import Graph, Node, Value
from gekernel_tensorflow import _ops
from gekernel_tensorflow._attributes import Attributes
from gekernel_tensorflow._reader import Port, Reader, merge_key
from gekernel_tensorflow._tensors import to_numpy, to_tensorflow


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


class Builder:
    """Collects the replacement of one node."""

    def __init__(self, old: Node, reader: Reader, skip_ops: Collection[str]) -> None:
        self.graph = Graph()
        self._old = old
        self._reader = reader
        self._skip_ops = skip_ops

    def producer(self, value: Value, *op_types: str) -> Node | None:
        """The node that computes `value`, if it is of one of these types and may be passed over."""
        node = value.producer
        if node is None or node.type not in op_types or node.type in self._skip_ops or node.pinned:
            return None
        here = value.constant is None and value.device == self._old.source.device
        return node if here and node in self._reader.rows else None

    def constant(self, ints: Sequence[int] | int, role: str, after: Sequence[Value] = ()) -> Value:
        array = np.array(ints, np.int64)
        fits = bool((abs(array) < 2**31).all())
        value = Value.of(array.astype(np.int32) if fits else array, f"{self._old.name}/{role}")
        value.device = self._old.source.device
        # A constant without control dependencies lies outside every loop and branch.
        value.after = tuple(after)
        self.graph.constants.append(value)
        return value

    def argument(self, ints: Sequence[int], role: str) -> Value:
        """A constant that exists whenever the old node's inputs do."""
        return self.constant(ints, role, self._old.results[0].after)

    def node(
        self,
        op: str,
        *inputs: Value,
        after: Sequence[Value] | None = None,
        role: str = "",
        **indices: Value,
    ) -> Value:
        """Add a node of the old one's type `T`. Unless it has a `role`, it takes the old name.

        It waits for `after`, or else for all that the old node did. `indices` set type attrs.
        """
        old = self._old
        proto = recast(old.source, op)
        proto.attr["T"].type = old.source.attr["T"].type
        for name, value in indices.items():
            proto.attr[name].type = to_tensorflow(value.dtype)
        if role:
            proto.name = self._reader.names.claim(f"{old.name}/{role}")
        result = Value(proto.name, to_numpy(proto.attr["T"].type), source=Port(proto, 0))
        result.device = proto.device
        node = Node(
            op, _ops.DOMAIN, [*inputs], [result], proto.name, old.version, Attributes(proto)
        )
        node.source, node.beside = proto, old.beside
        node.key = merge_key(proto) if role or old.key else None
        implied = {wait for value in inputs for wait in (value, *value.after)}
        waits = old.results[0].after if after is None else after
        node.after = tuple(wait for wait in waits if wait not in implied)
        self._reader.rows[node] = _ops.PURE[op]
        self.graph.nodes.append(node)
        return result

    def identities(self, *inputs: Value, after: Sequence[Value]) -> Sequence[Value]:
        """Add an IdentityN under the old name, which gives an input for each of the old outputs."""
        old = self._old
        proto = recast(old.source, "IdentityN")
        proto.attr["T"].list.type.extend(_ops.output_types(old.source))
        results = [
            Value(old.name, value.dtype, source=Port(proto, port), device=proto.device)
            for port, value in enumerate(inputs)
        ]
        node = Node("IdentityN", _ops.DOMAIN, [*inputs], [*results], old.name, old.version)
        node.attrs, node.source = Attributes(proto), proto
        node.after, node.beside = tuple(after), old.beside
        self._reader.rows[node] = _ops.PURE["IdentityN"]
        self.graph.nodes.append(node)
        return results

    def giving(self, *outputs: Value) -> Graph:
        self.graph.outputs = list(outputs)
        return self.graph
