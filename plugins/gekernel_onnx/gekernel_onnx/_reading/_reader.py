"""Maps an ONNX model to the neutral graph, inlining local functions on the way."""

from collections import ChainMap, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from operator import not_
from typing import NamedTuple, TypeAlias

import numpy as np
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    defs,
    helper,
)

from gekernel_core import Dim, FoldError, Registry
from gekernel_core.folding import Graph, Node, Options, Value
from gekernel_onnx._reading._interface import Interface, is_differentiated
from gekernel_onnx._reading._unshared import keep_constants_apart, keep_statistics_apart
from gekernel_onnx._schema import _opsets, _ports
from gekernel_onnx._schema._attributes import (
    Attributes,
    NodeFields,
    graphs_among,
    literal,
    subgraphs,
)
from gekernel_onnx._schema._dtypes import to_numpy
from gekernel_onnx._schema._functions import Functions, all_nodes, bound_body, fits_opsets
from gekernel_onnx._storage import Storage

# A function's input that its caller omits is `None`.
_Scope: TypeAlias = ChainMap[str, Value | None]

_COMPUTING = {"compute", "compute_from_descs"}
# How many outputs these list, omitted or not, decides what they compute.
_COUNTS_OUTPUTS = ("Split", "BatchNormalization")


@dataclass
class Extras:
    """What the writer needs of a graph beyond its neutral form."""

    is_foreign: bool = False
    """Whether it belongs to an unknown op, which may give its names a meaning."""


class _Traits(NamedTuple):
    """The fields that all nodes of one kind share."""

    domain: str
    attrs: Attributes
    key: Hashable | None
    pinned: str
    essential: bool


class Reader:
    """Reads one model. Afterwards its attributes describe what it found."""

    def __init__(
        self,
        model: ModelProto,
        interface: Interface,
        storage: Storage,
        options: Options,
        registry: Registry,
    ) -> None:
        self.opsets = _opsets.versions(model.opset_import)
        self.defaults: set[Value] = set()
        self._storage = storage
        self._options = options
        self._registry = registry
        self._functions = Functions(model)
        self._calls_may_train = any(
            node.op_type == "BatchNormalization" and len(node.output) > 1
            for function in model.functions
            for node in all_nodes(function.node)
        )
        self._traits: dict[Hashable, _Traits] = {}
        self.interface = interface
        self._symbols: dict[str, Dim] = {}
        symbols = self._symbols if options.trust_shapes else None
        ranges = interface.ranges.by_name
        inputs = [_ports.input_value(port, symbols, ranges) for port in interface.inputs]
        names = [*(port.name for port in interface.outputs), *interface.kept_names]
        pinned = "a Gradient node differentiates the graph" if is_differentiated(model) else ""
        self.graph = self._graph(
            model.graph, ChainMap(), inputs, names, pinned, interface.constants
        )

    def _graph(
        self,
        proto: GraphProto,
        outer: _Scope,
        inputs: list[Value],
        output_names: Sequence[str],
        pinned: str,
        constants: Sequence[Value] = (),
    ) -> Graph:
        graph = Graph(
            constants=list(constants), inputs=inputs, source=Extras(is_foreign=bool(pinned))
        )
        scope = outer.new_child({value.name: value for value in (*inputs, *constants)})
        self._initializers(proto, graph, scope, pinned)
        self._nodes(proto.node, graph, scope, pinned, {})
        graph.sort()
        for node in graph.nodes:
            if node.type == "BatchNormalization" and len(node.outputs) > 1:
                keep_statistics_apart(node, node.operands[3:])
            elif self._calls_may_train and self.is_call(node):
                keep_statistics_apart(node, node.operands)
        for name in output_names:
            if (value := scope.get(name)) is None:
                raise FoldError(f"nothing produces the output {name!r}; export the model again")
            graph.outputs.append(value)
        local = scope.maps[0]
        for port in (*proto.value_info, *proto.output):
            if (value := local.get(port.name)) is not None:
                if value.record is None or any(_ports.declared(port.type.tensor_type) or ()):
                    value.record = port
                value.declared = to_numpy(port.type.tensor_type.elem_type)
        for port in proto.output:
            self._pin_unless_renamable(port, local.get(port.name))
        return graph

    def trust_record(self, value: Value) -> None:
        """Take a value's dtype and shape from the model's record of it, if there is one."""
        if value.record is not None:
            recorded = _ports.input_value(value.record, self._symbols, {})
            value.dtype = recorded.dtype
            value.shape = recorded.shape and tuple(
                self._after_pins(declared.dim_param, dim)
                for dim, declared in zip(
                    recorded.shape, value.record.type.tensor_type.shape.dim, strict=True
                )
            )

    def _after_pins(self, name: str, dim: int | Dim) -> int | Dim:
        """A name whose dims were pinned apart says nothing of a size."""
        size = self.interface.pinned_dims.get(name, dim)
        return Dim.size() if size is None else size

    def _pin_unless_renamable(self, port: ValueInfoProto, value: Value | None) -> None:
        """An output whose node is merged or bypassed may need an Identity to keep its name."""
        node = None if value is None else value.producer
        if node is None or node.bodies or node.pinned or node.type == "Identity":
            return
        if not _opsets.identity_takes(port.type, self.opsets.get(_opsets.ONNX)):
            node.key = None
            if not all(operand.constant for operand in node.operands):
                node.pinned = "no Identity could pass its output on"

    def _initializers(self, proto: GraphProto, graph: Graph, scope: _Scope, pinned: str) -> None:
        local = scope.maps[0]
        overridden = {value.name for value in graph.constants}
        for tensor in proto.initializer:
            if (name := tensor.name) in overridden:
                continue
            constant = self._storage.constant(tensor)
            value = local.get(name)
            if value is not None and value.source is not None:
                if constant is None or _differ(value, Value.of(constant)):
                    raise _defined_twice(name)
                continue
            if value is not None:
                self.defaults.add(value)
                value.source = tensor
            elif constant is None or pinned or name in self.interface.trained:
                value = Value(name, to_numpy(tensor.data_type), tuple(tensor.dims), source=tensor)
            else:
                value = Value.of(constant, name, tensor)
            local[name] = value
            (graph.opaque if value.constant is None else graph.constants).append(value)
        for sparse in proto.sparse_initializer:
            if (name := sparse.values.name) in overridden:
                continue
            dtype = to_numpy(sparse.values.data_type)
            value = local[name] = local.get(name) or Value(name, dtype, tuple(sparse.dims))
            value.source = sparse
            graph.opaque.append(value)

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
        literals: list[Value] = []
        ambiguous = set()
        pending: deque[tuple[NodeFields, Value | None]] = deque()
        # Outputs first, so that the nodes may come in any order.
        for node in map(NodeFields, protos[:]):
            is_literal = node.type == "Constant" and node.domain in ("", _opsets.ONNX)
            if is_literal and not pinned and (constant := literal(node, self._storage)):
                first = local.setdefault(constant.name, constant) or constant
                if first is not constant and _differ(first, constant):
                    if not isinstance(first.source, NodeProto) or first.desc != constant.desc:
                        raise _defined_twice(constant.name)
                    ambiguous.add(first)
                literals.append(first)
                pending.append((node, first))
                continue
            for name in filter(None, node.outputs):
                if name in local:
                    raise _defined_twice(name)
                local[name] = given.get(name) or Value(name)
            pending.append((node, None))
        while pending:
            node, constant = pending.popleft()
            if constant:
                if constant in ambiguous:
                    graph.nodes.append(self._redefinition(node, constant, scope))
                continue
            inputs = [self._lookup(name, scope, node.proto) for name in node.inputs]
            outputs = [local[name] if name else None for name in node.outputs]
            function = self._functions.callee(node.proto)
            if function is not None and not pinned and self._can_inline(node.proto, function):
                self._inline(node.proto, function, inputs, outputs, graph)
            else:
                graph.nodes.append(self._node(node, inputs, outputs, scope, pinned))
        own = (v for v in literals if v.constant and isinstance(v.source, NodeProto))
        graph.constants += dict.fromkeys(own)

    def _redefinition(self, fields: NodeFields, value: Value, scope: _Scope) -> Node:
        """One of several Constant nodes that give one name different values. All of them stay."""
        first, value.constant = value.producer, None
        node = self._node(fields, [], [value], scope, "runtimes disagree on a name defined twice")
        value.producer = first or node
        return node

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
        fields: NodeFields,
        inputs: list[Value | None],
        outputs: list[Value | None],
        scope: _Scope,
        pinned: str,
    ) -> Node:
        while inputs and inputs[-1] is None:
            inputs.pop()
        while outputs and outputs[-1] is None and fields.type not in _COUNTS_OUTPUTS:
            outputs.pop()
        domain = fields.domain or _opsets.ONNX
        node = Node(fields.type, domain, inputs, outputs, fields.name, self.opsets.get(domain))
        node.source = fields.proto
        bodies = self.describe(node, fields)
        if pinned:
            node.pinned, node.essential = pinned, True
        if node.type in _opsets.QUANTIZERS:
            node.pinned = node.pinned or _opsets.PINNED[node.type]
            keep_constants_apart(node)
        if bodies:
            rules = self._registry.find_rules(node.type, domain=node.domain, version=node.version)
            # An unknown op may give the names and nodes of its graphs a meaning of its own.
            is_known = rules.enter is not None or self.definition(node) is not None
            inner = pinned or ("" if is_known else f"it is inside the unknown op {node.type}")
            node.bodies = [self._body(body, scope, inner) for body in bodies]
            _require_one_meaning(node, scope)
            node.essential |= any(each.essential for body in node.bodies for each in body.nodes)
        return node

    def is_call(self, node: Node) -> bool:
        """Whether the node calls a local function."""
        return self._functions.callee(node.source) is not None

    def definition(self, node: Node) -> defs.OpSchema | None:
        """The standard's definition of the node's op, if it has one."""
        return None if self.is_call(node) else _opsets.schema(node.type, node.domain, node.version)

    def describe(self, node: Node, fields: NodeFields) -> list[GraphProto]:
        """Set the node's attrs, and what may be done to it, from its message. Gives its graphs."""
        attributes = fields.attributes
        bodies = graphs_among(attributes) if attributes else []
        traits: _Traits | None
        if bodies:
            traits = self._traits_of(node, attributes, None)
        else:
            # Layers repeat, so a model has few kinds of node.
            encoded = tuple(sorted(map(AttributeProto.SerializeToString, attributes)))
            key = (node.type, node.domain, fields.overload, encoded, *map(not_, node.outputs))
            kind = (key, node.version, *map(not_, node.inputs))
            if (traits := self._traits.get(kind)) is None:
                traits = self._traits[kind] = self._traits_of(node, attributes, key)
        node.domain, node.attrs, node.key, node.pinned, node.essential = traits
        return bodies

    def _traits_of(
        self, node: Node, attributes: Sequence[AttributeProto], key: Hashable
    ) -> _Traits:
        attrs, pinned = Attributes(attributes, self._storage), ""
        if (definition := self.definition(node)) is None:
            if node.domain == _opsets.ONNX and self._registry.find(node.type, domain=""):
                node.domain = ""
            pure = self._is_declared_pure(node)
            if not pure and self.is_call(node):
                pinned = "it calls a function that is kept"
        else:
            pure = _opsets.is_mergeable(node, definition)
            pinned = _opsets.PINNED.get(node.type, "") if node.domain == _opsets.ONNX else ""
        essential = definition is None and not pure
        return _Traits(node.domain, attrs, key if pure else None, pinned, essential)

    def _is_declared_pure(self, node: Node) -> bool:
        if self._has_kernel(node.type, node.domain, node.version):
            return True
        if self.is_call(node) and _opsets.is_runtime_domain(node.domain):
            return False
        return self._registry.find_rules(node.type, domain=node.domain, version=node.version).pure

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
            or _opsets.is_runtime_domain(call.domain)
            or _opsets.ONNX not in self.opsets | _opsets.versions(function.opset_import)
            or subgraphs(call)
            or any(default.HasField("g") or default.graphs for default in function.attribute_proto)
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
                graph.nodes.append(self._node(NodeFields(copy), [inner], [value], scope, ""))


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
    if first.constant is None or second.constant is None or first.desc != second.desc:
        return True
    if first.constant.dtype.hasobject:
        return not np.array_equal(first.array, second.array)
    return first.array.tobytes() != second.array.tobytes()


def _defined_twice(name: str) -> FoldError:
    return FoldError(f"the value {name!r} is defined twice; export the model again")
