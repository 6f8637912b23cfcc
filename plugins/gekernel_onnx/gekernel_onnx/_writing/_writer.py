"""Builds the output message from a copy of the input, so that all else in it survives."""

from collections.abc import Iterator, MutableSequence, Sequence
from copy import deepcopy

from onnx import (
    GraphProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    ValueInfoProto,
    helper,
)

from gekernel_core.folding import Graph, Names, Node, Target, Unsupported, Value
from gekernel_onnx._loadability._barriers import ShapeBarriers
from gekernel_onnx._loadability._load_errors import LoadError
from gekernel_onnx._loadability._output_isolation import Declarations
from gekernel_onnx._loadability._unproved_sizes import (
    drop_unproved_sizes,
    open_body_ports,
    would_be_acted_on,
)
from gekernel_onnx._reading._reader import Reader
from gekernel_onnx._schema import _opsets, _ports
from gekernel_onnx._schema._attributes import subgraphs
from gekernel_onnx._schema._dtypes import to_onnx
from gekernel_onnx._schema._functions import Functions, all_nodes
from gekernel_onnx._storage import Storage
from gekernel_onnx._writing._stand_ins import append_copy
from gekernel_onnx._writing._value_info import Written, keep_needed_records

# A constant that needs a second name is stored twice up to this size, and passed on above it.
_WORTH_A_COPY = 256
_REBUILT = ("node", "initializer", "sparse_initializer", "value_info")


def shell_of(model: ModelProto) -> ModelProto:
    """The model without what the writer rebuilds. All else survives, unknown fields too."""
    shell = deepcopy(model)
    for field in _REBUILT:
        shell.graph.ClearField(field)
    # Protobuf frees nothing of a message until all of it goes.
    return deepcopy(shell)


class Writer:
    """Writes the reader's graph, as it now stands, into `output`. `shell` is that of `model`.

    Each node with a load error reads the offending inputs through a shape barrier.
    """

    def __init__(
        self,
        model: ModelProto,
        shell: ModelProto,
        reader: Reader,
        storage: Storage,
        errors: Sequence[LoadError],
        target: Target,
    ) -> None:
        self.output = deepcopy(shell)
        self.corrected_outputs: list[str] = []
        self.opened_outputs: list[str] = []
        self.graphs: list[Written] = []
        self._reader = reader
        self._storage = storage
        self._target = target
        self._identities: list[str] = []
        self._dims_are_pinned = reader.interface.pins_shapes
        self._names: dict[Value, str] = {}
        self._inputs = list(zip(reader.interface.inputs, reader.graph.inputs, strict=True))
        self._version = reader.opsets.get(_opsets.ONNX)
        # Under IR 3 an initializer must be an input, which only the main graph can afford.
        self._is_ir3 = model.ir_version < 4
        self._refused = {error.node: error.inputs for error in errors}
        self._erased = {body: error.returned for error in errors for body in error.node.bodies}
        self._barriers = ShapeBarriers(reader.graph, self._version, target)
        main = self.output.graph
        _replace(main.input, reader.interface.inputs)
        _replace(main.output, reader.interface.outputs)
        self._graph(reader.graph, main, None)
        main.initializer.extend(self._barriers.constants.values())
        if self._is_ir3:
            self._list_initializers_as_inputs(main)
        Functions(model).drop_unused(model, self.output)
        made = (node for node in reader.graph.all_nodes() if node.origin and node.version)
        opsets = {node.domain or _opsets.ONNX: node.version for node in made} | reader.opsets
        for domain in sorted(opsets.keys() - _opsets.versions(model.opset_import).keys()):
            written = "" if domain == _opsets.ONNX else domain
            self.output.opset_import.add(domain=written, version=opsets[domain])

    def unsupported_extras(self) -> Iterator[Unsupported]:
        """The nodes that the target lacks, and that the reader's graph does not show."""
        target = self._target
        for name in self._identities if target.lacks("Identity") else ():
            yield Unsupported("Identity", name, "an output needs it for its name")
        for op_type, name in self._barriers.ops:
            if target.lacks(op_type):
                yield Unsupported(op_type, name, "a shape barrier needs it, for the model to load")
        # A target that supports a function's own op never reads its body.
        for function in Functions(self.output).called_by(self.output.graph.node):
            for node in all_nodes(function.node):
                if target.avoids(op := target.name(f"{node.domain}::{node.op_type}")):
                    reason = f"it is in the function {function.name}, which is kept"
                    yield Unsupported(op, node.name or "".join(node.output[:1]), reason)

    def _graph(self, graph: Graph, proto: GraphProto, outer: Names | None) -> None:
        is_main = outer is None
        constants = graph.constants
        if self._is_ir3:
            nested = [v for node in graph.all_nodes() for b in node.bodies for v in b.constants]
            constants = [*constants, *nested] if is_main else []
        results = [value for node in graph.nodes for value in node.results]
        wanted = [port.name for port in proto.output]
        wanted += self._reader.interface.kept_names if is_main else ()
        names = Names(self._captured(graph) if graph.source.is_foreign else outer)
        for value in (*graph.inputs, *graph.opaque):
            self._name(value, names)
        declarations = Declarations(graph, proto.output, self._inputs)
        output_names, copies = self._name_outputs(
            graph, proto, wanted, {*constants, *results}, names, declarations
        )
        for value in (*constants, *results):
            self._name(value, names)

        erased = [i for i in self._erased.get(graph, ()) if graph.outputs[i].dtype is not None]
        written = Written(graph, proto, [(value, self._names[value]) for value in results], erased)
        self.graphs.append(written)
        for field in _REBUILT:
            proto.ClearField(field)
        for port, value in zip(proto.input, graph.inputs, strict=True):
            port.name = self._names[value]
        for value in (*graph.opaque, *constants):
            self._constant(value, self._names[value], proto)
        node_names = Names()
        for node in graph.nodes:
            self._node(node, proto, names, node_names)
        for name, value in copies.items():
            self._copy(value, name, proto, names)
        for port, name, value in zip(proto.output, output_names, graph.outputs, strict=False):
            port.name = name
            self._declare_output(port, value, declarations, is_main)
        for position in erased:
            port = proto.output[position]
            port.name = self._barriers.append(proto, graph.outputs[position], port.name)
            if port.type.HasField("tensor_type"):
                port.type.tensor_type.ClearField("shape")
        keep_needed_records(written)

    def _captured(self, graph: Graph) -> Names:
        """The only names that an unknown op's graph must avoid: the outer ones that it reads."""
        names = Names()
        read = [*graph.outputs, *(value for node in graph.all_nodes() for value in node.operands)]
        for name in {self._names[value] for value in read if value in self._names}:
            names.claim(name)
        return names

    def _name(self, value: Value, names: Names) -> None:
        if value not in self._names:
            self._names[value] = names.claim(value.name)

    def _name_outputs(
        self,
        graph: Graph,
        proto: GraphProto,
        wanted: Sequence[str],
        local: set[Value],
        names: Names,
        declarations: Declarations,
    ) -> tuple[list[str], dict[str, Value]]:
        """The name of each output, and the values that must be passed on under a second name."""
        ports = list(zip(wanted, graph.outputs, strict=True))
        own = {*graph.inputs, *graph.opaque}
        isolated = {
            port.name
            for port, value in zip(proto.output, graph.outputs, strict=False)
            if not graph.source.is_foreign
            and _opsets.identity_takes(port.type, self._version)
            and declarations.needs_isolation(port, value)
        }
        given: dict[str, str] = {}
        copies = {}
        # A value that is an output under its own name keeps that name.
        for name, value in sorted(ports, key=lambda port: port[0] != port[1].name):
            if name in given:
                continue
            if value in own and value.name == name:
                given[name] = self._names[value]
                continue
            given[name] = names.claim(name)
            if value in local and value not in self._names and name not in isolated:
                self._names[value] = given[name]
            else:
                copies[given[name]] = value
        return [given[name] for name in wanted], copies

    def _constant(self, value: Value, name: str, graph: GraphProto) -> None:
        source = value.source
        is_annotated = isinstance(source, NodeProto) and (
            source.doc_string or source.metadata_props
        )
        if isinstance(source, SparseTensorProto):
            graph.sparse_initializer.append(source)
            graph.sparse_initializer[-1].values.name = name
        elif is_annotated and not self._target.avoids("Constant"):
            graph.node.append(source)
            graph.node[-1].output[0] = name
            graph.node[-1].ClearField("name")
        else:
            tensor = graph.initializer.add()
            if isinstance(source, NodeProto) and source.attribute[0].HasField("t"):
                source = source.attribute[0].t
            if isinstance(source, TensorProto):
                tensor.CopyFrom(source)
            else:
                assert value.constant is not None
                self._storage.fill(tensor, value.constant)
            tensor.name = name

    def _node(self, node: Node, graph: GraphProto, names: Names, node_names: Names) -> None:
        passed = {
            position: self._barriers.append(graph, x, self._names[x])
            for position in self._refused.get(node, ())
            if (x := node.inputs[position]) and x.dtype is not None
        }
        proto = graph.node.add()
        proto.CopyFrom(node.source)
        for field, values in ((proto.input, node.inputs), (proto.output, node.outputs)):
            omitted = [""] * (len(field) - len(values))
            field[:] = [self._names[value] if value else "" for value in values] + omitted
        for position, name in passed.items():
            proto.input[position] = name
        if proto.name:
            proto.name = node_names.claim(proto.name)
        if node.bodies:
            for body, inner in zip(node.bodies, subgraphs(proto), strict=True):
                self._graph(body, inner, names)
                open_body_ports(node, body, inner)

    def _copy(self, value: Value, name: str, graph: GraphProto, names: Names) -> None:
        small = value.constant is not None and value.constant.nbytes <= _WORTH_A_COPY
        kind = helper.make_tensor_type_proto(to_onnx(value.dtype), None)
        can_pass_on = value.constant is None or _opsets.identity_takes(kind, self._version)
        if (small and not self._is_ir3) or not can_pass_on:
            self._constant(value, name, graph)
            return
        ports, scope = (self._names[value], name), None if self._is_ir3 else names
        has_identity = not self._target.lacks("Identity")
        if has_identity or not append_copy(graph, value, ports, self._target, self._version, scope):
            graph.node.append(helper.make_node("Identity", ports[:1], ports[1:]))
            self._identities.append(name)

    def _declare_output(
        self, port: ValueInfoProto, value: Value, declarations: Declarations, is_main: bool
    ) -> None:
        # A wrong shape that went unnoticed while it was computed would now stop the model loading.
        wrong = _ports.has_wrong_shape(port, value)
        if wrong:
            declarations.drop_unproved(port)
        if wrong or self._dims_are_pinned:
            _ports.restate_shape(port, value)
        if wrong and is_main:
            self.corrected_outputs.append(port.name)
        if is_main and would_be_acted_on(port, value, declarations):
            drop_unproved_sizes(port, value)
            self.opened_outputs.append(port.name)

    def _list_initializers_as_inputs(self, graph: GraphProto) -> None:
        graph.input.extend(
            helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
            for tensor in graph.initializer
        )


def _replace(field: MutableSequence[ValueInfoProto], ports: Sequence[ValueInfoProto]) -> None:
    del field[:]
    field.extend(ports)
