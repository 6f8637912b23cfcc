"""Emits the nodes that a rewrite made as NodeDefs, which run where and when the old node did."""

from collections.abc import Sequence
from typing import Any

from tensorboard.compat.proto.attr_value_pb2 import AttrValue
from tensorboard.compat.proto.node_def_pb2 import NodeDef
from tensorboard.compat.proto.types_pb2 import DataType

from gekernel_core import NotChanged, ParamInvalid
from gekernel_core.folding import Graph, Node, Value
from gekernel_tensorflow import _ops
from gekernel_tensorflow._reading._reader import Reader
from gekernel_tensorflow._schema._attributes import recast, set_attrs
from gekernel_tensorflow._schema._signatures import DOMAIN, Signature
from gekernel_tensorflow._schema._tensors import to_tensorflow


def draft(op: str, *inputs: Value, count: int = 1, **attrs: Any) -> Node:
    """A node that is yet to be emitted."""
    return Node(op, DOMAIN, [*inputs], [Value() for _ in range(count)], attrs=attrs)


class Emitter:
    """Emits the replacement of one node."""

    def __init__(self, old: Node, reader: Reader) -> None:
        self._old = old
        self._reader = reader

    def replacement(self, graph: Graph) -> None:
        """Raises `NotChanged` or `ParamInvalid` if TensorFlow would not take the nodes."""
        old = self._old
        waits = old.results[0].after
        if old.ordered:
            waits = (*old.after, *(wait for value in old.operands for wait in value.after))
        for value in graph.constants:
            self.constant(value, waits)
        made = {*graph.constants, *(value for node in graph.nodes for value in node.results)}
        for position, (before, value) in enumerate(zip(old.results, graph.outputs, strict=True)):
            if value not in made and (_unmet(waits, [value]) or before.device != value.device):
                graph.nodes.append(draft("Identity", value, T=before.dtype))
                graph.outputs[position] = graph.nodes[-1].results[0]
        for node in graph.nodes:
            if node.type in _ops.KNOWN and node.type not in _ops.PURE | _ops.STATEFUL:
                raise ParamInvalid(f"a rewrite cannot make {node.type} nodes")
            self.node(node, waits, "" if node.results == graph.outputs else node.type)
        for before, value in zip(old.results, graph.outputs, strict=True):
            if before.dtype is None and old.name in self._reader.named:
                # Its name may need an Identity.
                if value.dtype is None and getattr(value.producer, "name", "") != old.name:
                    raise NotChanged("the dtype of an output is unknown")
                before.dtype = value.dtype

    def constant(self, value: Value, waits: Sequence[Value]) -> Value:
        if not to_tensorflow(value.dtype):
            raise ParamInvalid(f"a GraphDef has no constants of {value.dtype}")
        if value.name != self._old.name:
            value.name = f"{self._old.name}/{value.name}"
        value.device = self._old.source.device
        # A constant without control dependencies lies outside every loop and branch.
        value.after = tuple(waits)
        return value

    def node(self, node: Node, waits: Sequence[Value], role: str = "") -> Node:
        """Emit a node that runs after `waits`. Unless it has a `role`, it takes the old name."""
        old = self._old
        if node.domain != DOMAIN or None in node.inputs:
            raise ParamInvalid(f"a GraphDef has no {node.domain}::{node.type} with these inputs")
        if node.source is None:
            proto = recast(old.source, node.type)
            set_attrs(proto, node.attrs, keeps_others=True)
        else:
            proto = recast(node.source, node.type)
            proto.attr.pop("_output_shapes", None)
            set_attrs(proto, {k: v for k, v in node.attrs.items() if k != "_output_shapes"})
        if signature := _ops.KNOWN.get(node.type):
            _derive_attrs(proto, node, signature)
        proto.name = self._reader.names.claim(f"{old.name}/{role}") if role else old.name
        proto.device = old.source.device
        node.after, node.beside = _unmet(waits, node.operands), old.beside
        self._reader.adopt(node, proto, may_merge=bool(role or old.key))
        return node


def _unmet(waits: Sequence[Value], inputs: Sequence[Value]) -> tuple[Value, ...]:
    implied = {wait for value in inputs for wait in (value, *value.after)}
    return tuple(wait for wait in waits if wait not in implied)


def _derive_attrs(proto: NodeDef, node: Node, signature: Signature) -> None:
    """Set the attrs that follow from the ports, as TensorFlow's Python functions do."""
    found: dict[str, int] = {}
    for (name, fixed, is_list, count), values in signature.arguments(node.operands):
        types = [0 if v.dtype is None else to_tensorflow(v.dtype) for v in values]
        if count:
            proto.attr[count].i = len(values)
        if is_list and not count:
            if all(types):
                proto.attr[name].CopyFrom(AttrValue(list={"type": types}))
            continue
        for number in filter(None, types):
            if number != (wanted := found.setdefault(name, number) if name else fixed):
                raise ParamInvalid(
                    f"a rewrite gave {node.type} an input of {DataType.Name(number)} where it "
                    f"takes {DataType.Name(wanted)}"
                )
    for name, number in found.items():
        proto.attr[name].type = number
    for each in signature.outputs:
        if each.count_attr and each.count_attr not in proto.attr:
            proto.attr[each.count_attr].i = len(node.outputs)
    if any(each.type_attr and each.type_attr not in proto.attr for each in signature.inputs):
        raise NotChanged(f"the dtype of an input of {node.type} is unknown")
    ports = len(signature.output_types(proto))
    if not signature.fits(proto, len(node.inputs)) or len(node.outputs) > max(ports, 1):
        raise ParamInvalid(f"a rewrite gave {node.type} ports or attrs that it does not take")
