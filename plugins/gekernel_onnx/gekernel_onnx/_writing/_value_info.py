"""Writes what was inferred of each tensor into the output. Runtimes act on it, so it is proved."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from onnx import GraphProto, TypeProto, ValueInfoProto, helper

from gekernel_core.folding import DimNames, Graph, Node, Options, Value
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._ops.loops import empty_stacks
from gekernel_onnx._schema import _opsets, _ports
from gekernel_onnx._schema._attributes import subgraphs
from gekernel_onnx._schema._dtypes import DType, to_onnx

# What PyTorch, tf2onnx, onnx's own inference and Paddle call a dim that they do not know.
_PLACEHOLDER = re.compile(r"|unk__?\d+|.+_dim_\d+|.*DynamicDimension\.\d+", re.DOTALL)


class Written(NamedTuple):
    """One graph of the output, with the names of the values that its nodes give."""

    graph: Graph
    proto: GraphProto
    results: Sequence[tuple[Value, str]]
    erased: Sequence[int] = ()
    """The positions of the outputs that come from a shape barrier."""


def record_bytes(graph: GraphProto) -> int:
    """About what the `value_info` of a graph and its subgraphs takes."""
    if not graph.value_info:
        return 0
    own = sum([record.ByteSize() + 2 for record in graph.value_info])
    return own + sum(record_bytes(body) for node in graph.node for body in subgraphs(node))


def keep_needed_records(written: Written) -> None:
    """Hand on the recorded types that a runtime may be unable to infer, without their shapes."""
    outputs = {port.name for port in written.proto.output}
    for value, name in written.results:
        if value.record is None or name in outputs:
            continue
        is_foreign = written.graph.source.is_foreign
        node = value.producer
        if is_foreign or (node is not None and _is_custom(node)):
            record = _copied(value, name, written.proto)
            if not is_foreign:
                _strip_shapes(record.type)


class ValueInfoWriter:
    """Records the shapes of all graphs, with one set of names for their dims.

    Args:
        graphs: Those of the output, the main one first.
        options: The user's.
    """

    def __init__(self, graphs: Sequence[Written], options: Options) -> None:
        self._graphs = graphs
        ports = [port for each in graphs for port in (*each.proto.input, *each.proto.output)]
        declared = (dim.dim_param for port in ports for dim in port.type.tensor_type.shape.dim)
        dims = DimNames(
            [value.shape for value in graphs[0].graph.inputs],
            declared,
            trusting=options.trust_shapes,
        )
        # tract takes `unk__N` for unknown, and any other name for a claim that it must prove.
        plain = partial(dims.identify, prefix="unk__")
        self._format = dims.spell if options.formulas else plain
        self._types: dict[tuple[DType, Shape | None], TypeProto] = {}

    def write(self) -> None:
        # After no iterations these ports decide the dims of a loop's result, so they stay.
        deciding = {
            (node.bodies[0], position)
            for each in self._graphs
            for node in each.graph.nodes
            if node.bodies
            for position in empty_stacks(node)
        }
        for graph, proto, results, erased in self._graphs:
            # A runtime infers a body from its declared inputs, and would disagree with the records.
            if graph.source.is_foreign or any(
                map(_ports.has_wrong_shape, proto.input, graph.inputs)
            ):
                continue
            self._record_values(results, proto)
            for position, (port, value) in enumerate(
                zip(proto.output, graph.outputs, strict=False)
            ):
                if (graph, position) not in deciding and position not in erased:
                    self._refine_output(port, value)

    def _record_values(self, results: Iterable[tuple[Value, str]], proto: GraphProto) -> None:
        outputs = {port.name for port in proto.output}
        kept = {record.name: record for record in proto.value_info}
        for value, name in results:
            if name in outputs or (value.dtype is None and value.record is None):
                continue
            if value.record is None:
                proto.value_info.add(name=name, type=self._type(value))
                continue
            record = kept[name] if name in kept else _copied(value, name, proto)
            if value.dtype is None:
                _strip_shapes(record.type)
            else:
                record.type.CopyFrom(self._type(value))

    def _refine_output(self, port: ValueInfoProto, value: Value) -> None:
        """Fill in the dims that the exporter left open. A name that the author chose stays."""
        if (shape := self._shape(value)) is None or not port.type.HasField("tensor_type"):
            return
        _ports.restate_rank(port.type.tensor_type, len(shape))
        for dim, size in zip(port.type.tensor_type.shape.dim, shape, strict=True):
            if _ports.static_size(dim) is None and _PLACEHOLDER.fullmatch(_ports.symbol_name(dim)):
                written = self._format(size)
                setattr(dim, "dim_value" if isinstance(written, int) else "dim_param", written)

    def _shape(self, value: Value) -> Shape | None:
        return value.shape if all(map(_fits_int64, value.shape or ())) else None

    def _type(self, value: Value) -> TypeProto:
        assert value.dtype is not None
        key = value.dtype, self._shape(value)
        if key not in self._types:
            dims = None if key[1] is None else list(map(self._format, key[1]))
            self._types[key] = helper.make_tensor_type_proto(to_onnx(value.dtype), dims)
        return self._types[key]


def _is_custom(node: Node) -> bool:
    return _opsets.schema(node.type, node.domain, node.version) is None


def _fits_int64(dim: object) -> bool:
    return not isinstance(dim, int) or dim < 2**63


def _copied(value: Value, name: str, graph: GraphProto) -> ValueInfoProto:
    record = graph.value_info.add()
    record.CopyFrom(value.record)
    record.name = name
    return record


def _strip_shapes(kind: TypeProto) -> None:
    if kind.HasField("tensor_type"):
        kind.tensor_type.ClearField("shape")
    elif kind.HasField("sequence_type"):
        _strip_shapes(kind.sequence_type.elem_type)
    elif kind.HasField("optional_type"):
        _strip_shapes(kind.optional_type.elem_type)
