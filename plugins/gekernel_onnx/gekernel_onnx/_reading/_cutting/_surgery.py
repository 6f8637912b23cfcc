"""Removes from a model all that lies outside a cut. The check does the same to the original."""

from collections.abc import Callable, Iterator, MutableSequence, Sequence
from typing import TypeVar

from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto

from gekernel_core.folding import Names
from gekernel_onnx._reading._interface import TRAINING
from gekernel_onnx._reading._tensor_names import defined_names
from gekernel_onnx._schema._attributes import subgraphs
from gekernel_onnx._schema._functions import Functions, all_nodes
from gekernel_onnx._schema._opsets import is_runtime_domain

_T = TypeVar("_T")


def cut(
    model: ModelProto, inputs: Sequence[ValueInfoProto], outputs: Sequence[ValueInfoProto]
) -> ModelProto:
    """Change the model to compute `outputs` from `inputs` and those of its own that it needs."""
    graph, fed = model.graph, {port.name for port in inputs}
    calls = ModelProto(graph=GraphProto(node=graph.node)) if model.functions else model
    _rename_results(graph, fed)
    needed = _needed(graph, [port.name for port in outputs])
    _keep(graph.node, lambda node: not needed.isdisjoint(node.output))
    stored = needed - fed
    _keep(graph.initializer, lambda tensor: tensor.name in stored)
    _keep(graph.sparse_initializer, lambda sparse: sparse.values.name in stored)
    _keep(graph.input, lambda port: port.name in needed or port.name in fed)
    _keep(graph.value_info, lambda port: port.name not in fed)
    _keep(graph.quantization_annotation, lambda each: each.tensor_name in needed)
    listed = {port.name for port in graph.input}
    graph.input.extend(port for port in inputs if port.name not in listed)
    graph.ClearField("output")
    graph.output.extend(outputs)
    Functions(model).drop_unused(calls, model)
    return model


def _rename_results(graph: GraphProto, fed: set[str]) -> None:
    """A node may stay for its other outputs, and must not define the fed name a second time."""
    names = Names()
    for each in (graph, *(body for node in all_nodes(graph.node) for body in subgraphs(node))):
        for name in defined_names(each):
            names.claim(name)
    for node in graph.node:
        if not fed.isdisjoint(node.output):
            node.output[:] = [names.claim(name) if name in fed else name for name in node.output]


def _needed(graph: GraphProto, outputs: list[str]) -> set[str]:
    """The names that the outputs depend on. What a cut leaves dead goes, whatever its op."""
    producers = {name: at for at, node in enumerate(graph.node) for name in node.output}
    unread = set(producers.values())
    parameters = {
        each.tensor_name: [entry.value for entry in each.quant_parameter_tensor_names]
        for each in graph.quantization_annotation
    }
    needed, pending = set(), outputs
    while pending:
        if (name := pending.pop()) and name not in needed:
            needed.add(name)
            pending += parameters.get(name, ())
            if (position := producers.get(name)) in unread:
                unread.remove(position)
                pending += _reads(graph.node[position])
    return needed


def _reads(node: NodeProto) -> Iterator[str]:
    yield from node.input
    if node.domain == TRAINING or not is_runtime_domain(node.domain):
        # Such an op may name a value in an attribute.
        for attribute in node.attribute:
            yield from (text.decode(errors="replace") for text in (attribute.s, *attribute.strings))
    for body in subgraphs(node):
        read = {name for inner in body.node for name in _reads(inner)}
        yield from read.union(port.name for port in body.output) - defined_names(body)


def _keep(field: MutableSequence[_T], is_wanted: Callable[[_T], bool]) -> None:
    for position in reversed(range(len(field))):
        if not is_wanted(field[position]):
            del field[position]
