"""Makes the nodes that take another's place."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from onnx import NodeProto, helper

from gekernel_core.folding import Graph, Node, Value
from gekernel_onnx import _opsets
from gekernel_onnx._reader import Reader

# The op set from which on an op takes this list as an input, and not as an attribute.
_LIST_ARGUMENTS = {"Split": ("split", 13), "Squeeze": ("axes", 13), "Unsqueeze": ("axes", 13)}


class Builder:
    """Collects the replacement of one node."""

    def __init__(self, old: Node, reader: Reader, skip_ops: Sequence[str]) -> None:
        self._old = old
        self._reader = reader
        self._skip_ops = skip_ops
        self._graph = Graph()

    def producer(self, value: Value, *op_types: str) -> Node | None:
        """The node that computes `value`, if it is of one of these types and may be passed over."""
        node = value.producer
        if node is None or node.type not in op_types or node.type in self._skip_ops or node.pinned:
            return None
        return node if _opsets.is_well_formed(node) else None

    def is_read(self, value: Value) -> bool:
        """Whether the model, as it was given, uses the value."""
        return value in self._reader.read

    def constant(self, content: int | Sequence[int]) -> Value:
        value = Value.of(content, "shape" if isinstance(content, Sequence) else "count")
        self._graph.constants.append(value)
        return value

    def node(
        self, op_type: str, *inputs: Value | Sequence[int], outputs: int = 1, **attrs: Any
    ) -> list[Value]:
        """Add a node. It inherits the name, doc string and metadata of the one it replaces."""
        old = self._old
        name, since = _LIST_ARGUMENTS.get(op_type, ("", 0))
        if (old.version or 0) < since:
            attrs[name], inputs = inputs[-1], inputs[:-1]
        values = [each if isinstance(each, Value) else self.constant(each) for each in inputs]
        results = [Value(old.results[0].name) for _ in range(outputs)]
        proto = NodeProto()
        proto.CopyFrom(old.source)
        proto.op_type = op_type
        proto.input[:] = [value.name for value in values]
        proto.output[:] = [value.name for value in results]
        del proto.attribute[:]
        proto.attribute.extend(helper.make_attribute(key, value) for key, value in attrs.items())
        node = Node(op_type, old.domain, [*values], [*results], old.name, old.version, source=proto)
        self._reader.describe(node, pure=op_type != "SplitToSequence")
        self._graph.nodes.append(node)
        return results

    def with_inputs(self, inputs: list[Value | None]) -> Graph:
        """The same node on other inputs."""
        outputs = [value and Value(value.name) for value in self._old.outputs]
        self._graph.nodes.append(replace(self._old, inputs=inputs, outputs=outputs))
        return self.giving(*(value or Value() for value in outputs))

    def giving(self, *outputs: Value) -> Graph:
        self._graph.outputs = list(outputs)
        return self._graph
