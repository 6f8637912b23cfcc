"""Maps an ONNX model to the neutral graph, inlining local functions on the way."""

from collections import ChainMap
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from onnx import (
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
)

from gekernel_core import Dim, FoldError, Registry
from gekernel_core.folding import Graph, Node, Options, Value
from gekernel_onnx import _opsets, _ports
from gekernel_onnx._attributes import Attributes, literal, subgraphs
from gekernel_onnx._dtypes import to_numpy
from gekernel_onnx._functions import Functions, bound_body, fits_opsets
from gekernel_onnx._interface import Interface
from gekernel_onnx._storage import Storage

# A function's input that its caller omits is `None`.
_Scope: TypeAlias = ChainMap[str, Value | None]

_COMPUTING = {"compute", "compute_from_descs"}


@dataclass
class Extras:
    """What the writer needs of a graph beyond its neutral form."""

    opaque: list[Value] = field(default_factory=list)
    """Initializers that are not constants: defaults, sparse ones, those of unknown types."""


class Reader:
    """Reads one model. Afterwards its attributes describe what it found."""

    def __init__(
        self, model: ModelProto, storage: Storage, options: Options, registry: Registry
    ) -> None:
        self.opsets = _opsets.versions(model.opset_import)
        self.recorded: dict[Value, ValueInfoProto] = {}
        self.defaults: set[Value] = set()
        self.read: set[Value | None] = set()
        self._storage = storage
        self._options = options
        self._registry = registry
        self._functions = Functions(model)
        self._attributes: dict[Hashable, Attributes] = {}
        self.interface = interface = Interface(model, options)
        symbols: dict[str, Dim] = {}
        inputs = [_ports.input_value(port, symbols) for port in interface.inputs]
        names = [*(port.name for port in interface.outputs), *interface.kept_names]
        self.graph = self._graph(model.graph, ChainMap(), inputs, names, "")

    def _graph(
        self,
        proto: GraphProto,
        outer: _Scope,
        inputs: list[Value],
        output_names: Sequence[str],
        pinned: str,
    ) -> Graph:
        graph = Graph(inputs=inputs, source=Extras())
        scope = outer.new_child({value.name: value for value in inputs})
        self._initializers(proto, graph, scope, pinned)
        self._nodes(proto.node, graph, scope, pinned, {})
        graph.sort()
        for name in output_names:
            if (value := scope.get(name)) is None:
                raise FoldError(f"nothing produces the output {name!r}; export the model again")
            graph.outputs.append(value)
        self.read.update(graph.outputs)
        local = scope.maps[0]
        for port in (*proto.value_info, *proto.output):
            if (value := local.get(port.name)) is not None:
                value.declared = to_numpy(port.type.tensor_type.elem_type)
        self.recorded.update((v, p) for p in proto.value_info if (v := local.get(p.name)))
        return graph

    def _initializers(self, proto: GraphProto, graph: Graph, scope: _Scope, pinned: str) -> None:
        local = scope.maps[0]
        for tensor in proto.initializer:
            name = tensor.name
            constant = self._storage.constant(tensor)
            value = local.get(name)
            if value is not None and value.source is not None:
                raise _defined_twice(name)
            if value is not None:
                self.defaults.add(value)
                value.source = tensor
            elif constant is None or pinned or name in self.interface.trained:
                value = Value(name, to_numpy(tensor.data_type), tuple(tensor.dims), source=tensor)
            else:
                value = Value.of(constant, name, tensor)
            local[name] = value
            (graph.source.opaque if value.constant is None else graph.constants).append(value)
        for sparse in proto.sparse_initializer:
            name = sparse.values.name
            dtype = to_numpy(sparse.values.data_type)
            value = local[name] = local.get(name) or Value(name, dtype, tuple(sparse.dims))
            value.source = sparse
            graph.source.opaque.append(value)

    def _nodes(
        self,
        protos: Sequence[NodeProto],
        graph: Graph,
        scope: _Scope,
        pinned: str,
        given: dict[str, Value],
    ) -> None:
        """Add nodes to the graph. `given` holds the values that some of their outputs must be."""
        local = scope.maps[0]
        computing = []
        # Outputs first, so that the nodes may come in any order.
        for proto in protos:
            is_literal = proto.op_type == "Constant" and proto.domain in ("", _opsets.ONNX)
            constant = literal(proto, self._storage) if is_literal and not pinned else None
            for name in filter(None, proto.output):
                if name in local:
                    raise _defined_twice(name)
                local[name] = constant or given.get(name) or Value(name)
            if constant is None:
                computing.append(proto)
            else:
                graph.constants.append(constant)
        for proto in computing:
            inputs = [self._lookup(name, scope, proto) for name in proto.input]
            outputs = [local[name] if name else None for name in proto.output]
            function = self._functions.callee(proto)
            if function is not None and not pinned and self._can_inline(proto, function):
                self._inline(proto, function, inputs, outputs, graph)
            else:
                graph.nodes.append(self._node(proto, inputs, outputs, scope, pinned))

    def _lookup(self, name: str, scope: _Scope, reader: NodeProto) -> Value | None:
        if not name:
            return None
        for names in scope.maps:
            if name in names:
                return names[name]
        label = reader.name or next(iter(reader.output), "")
        raise FoldError(
            f"the {reader.op_type} node {label!r} reads {name!r}, which nothing defines; "
            "export the model again"
        )

    def _node(
        self,
        proto: NodeProto,
        inputs: list[Value | None],
        outputs: list[Value | None],
        scope: _Scope,
        pinned: str,
    ) -> Node:
        for ports in (inputs, outputs):
            while ports and ports[-1] is None:
                ports.pop()
        self.read.update(inputs)
        domain = proto.domain or _opsets.ONNX
        node = Node(proto.op_type, domain, inputs, outputs, proto.name, self.opsets.get(domain))
        node.source = proto
        is_call = self._functions.callee(proto) is not None
        definition = None if is_call else _opsets.schema(node.type, domain, node.version)
        if definition is None:
            if domain == _opsets.ONNX and self._registry.find(node.type, domain=""):
                node.domain = ""
            node.essential = not self._has_kernel(node.type, node.domain, node.version)
            if is_call and node.essential:
                node.pinned = "it calls a function that is kept"
        elif domain == _opsets.ONNX:
            node.pinned = _opsets.PINNED.get(node.type, "")
        if pinned:
            node.pinned, node.essential = pinned, True
        if bodies := subgraphs(proto):
            # An unknown op may give the names and nodes of its graphs a meaning of its own.
            inner = pinned or ("" if definition else f"it is inside the unknown op {node.type}")
            node.bodies = [self._body(body, scope, inner) for body in bodies]
            _require_one_meaning(node, scope)
            node.essential |= any(each.essential for body in node.bodies for each in body.nodes)
            node.attrs = Attributes(proto.attribute, self._storage)
        else:
            pure = _opsets.is_mergeable(node, definition) if definition else not node.essential
            self.describe(node, pure)
        return node

    def describe(self, node: Node, pure: bool = True) -> None:
        """Set the attrs and the merge key of a node from its message."""
        proto: NodeProto = node.source
        encoded = tuple(sorted([attribute.SerializeToString() for attribute in proto.attribute]))
        if encoded not in self._attributes:
            self._attributes[encoded] = Attributes(proto.attribute, self._storage)
        node.attrs = self._attributes[encoded]
        if pure:
            omitted = tuple([value is None for value in node.outputs])
            node.key = (node.type, node.domain, proto.overload, encoded, omitted)

    def _body(self, proto: GraphProto, scope: _Scope, pinned: str) -> Graph:
        inputs = [Value(port.name) for port in proto.input]
        return self._graph(proto, scope, inputs, [port.name for port in proto.output], pinned)

    def _has_kernel(self, op_type: str, domain: str, version: int | None) -> bool:
        entry = self._registry.find(op_type, domain=domain, version=version)
        return entry is not None and bool(entry.overloads & _COMPUTING)

    def _can_inline(self, call: NodeProto, function: FunctionProto) -> bool:
        domain = call.domain or _opsets.ONNX
        return not (
            self._options.keep_functions
            or call.op_type in self._options.skip_ops
            or self._has_kernel(call.op_type, domain, self.opsets.get(domain))
            or subgraphs(call)
            or len(call.output) > len(function.output)
            or not fits_opsets(function, self.opsets)
        )

    def _inline(
        self,
        call: NodeProto,
        function: FunctionProto,
        inputs: list[Value | None],
        outputs: list[Value | None],
        graph: Graph,
    ) -> None:
        self.opsets = _opsets.versions(function.opset_import) | self.opsets
        scope: _Scope = ChainMap(dict.fromkeys(function.input))
        scope.update(zip(function.input, inputs, strict=False))
        results = [(name, v) for name, v in zip(function.output, outputs, strict=False) if v]
        self._nodes(bound_body(function, call), graph, scope, "", dict(results))
        for name, value in results:
            inner = self._lookup(name, scope, call)
            if inner is not value:
                copy = helper.make_node("Identity", [name], [value.name])
                graph.nodes.append(self._node(copy, [inner], [value], scope, ""))


def _require_one_meaning(node: Node, scope: _Scope) -> None:
    """Runtimes let an outer value that one branch reads override the other branch's initializer."""
    if node.type != "If":
        return
    hiding = [
        (inner, outer)
        for body in node.bodies
        for inner in body.constants
        if isinstance(inner.source, TensorProto) and (outer := scope.get(inner.name))
    ]
    if not hiding:
        return
    read = {value for body in node.bodies for each in body.all_nodes() for value in each.operands}
    for inner, outer in hiding:
        if outer in read and _differ(inner, outer):
            raise FoldError(
                f"the value {inner.name!r} is defined twice, in a branch of an If and outside "
                "it, and runtimes do not take the branch's own; rename one of them"
            )


def _differ(first: Value, second: Value) -> bool:
    return second.constant is None or not np.array_equal(first.array, second.array)


def _defined_twice(name: str) -> FoldError:
    return FoldError(f"the value {name!r} is defined twice; export the model again")
