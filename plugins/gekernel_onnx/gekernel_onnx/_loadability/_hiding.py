"""Keeps onnxruntime's own optimiser from revealing a shape that was hidden from it."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace

from onnx import helper

from gekernel_core.folding import Graph, Node, NotConstant, Value, hide_shapes
from gekernel_onnx._schema import _opsets

_SHARED_CONSTANT_BYTES = 128


def hide(graph: Graph, misfits: Sequence[Node]) -> set[Node]:
    """Pin what `hide_shapes` does, and what else decides how much a runtime learns of it.

    It merges equal nodes, so the equals of a hidden node are hidden too. It also makes a constant
    of a Reshape's target that comes from a Concat with no second reader, so those readers stay.
    """
    hidden = hide_shapes(graph, misfits)
    nodes = list(graph.all_nodes())
    numbers = _value_numbers(nodes)
    reasons = {numbers[v]: node.pinned for node in nodes if node in hidden for v in node.results}
    targets = {
        numbers[target]
        for node in hidden
        if node.type == "Reshape" and (target := node.optional(1)) and target.producer
    }
    for node in nodes:
        equal = [numbers[value] for value in node.results if numbers[value] in reasons]
        read = [numbers[value] for value in node.operands if numbers[value] in targets]
        if equal or read:
            node.pinned = node.pinned or reasons[(equal or read)[0]]
            node.essential |= bool(read)
            hidden.add(node)
    exposed = _exposed_reshapes([node for node in nodes if node in hidden])
    for each in (graph, *(body for node in nodes for body in node.bodies)):
        _insert_guards(each, exposed)
    return hidden


def _exposed_reshapes(nodes: Sequence[Node]) -> set[Node]:
    """Those whose target a stale record, which the output will lack, may have kept computed."""
    influenced: set[Value] = set()
    exposed = set()
    for node in nodes:
        is_influenced = not influenced.isdisjoint(node.operands)
        influenced.update(v for v in node.results if is_influenced or _has_recorded_shape(v))
        if is_influenced and node.type == "Reshape" and _opsets.is_well_formed(node):
            source = node.input(1).producer
            if source and source.type == "Concat":
                exposed.add(node)
    return exposed


def _has_recorded_shape(value: Value) -> bool:
    return value.record is not None and value.record.type.tensor_type.HasField("shape")


def _insert_guards(graph: Graph, exposed: set[Node]) -> None:
    nodes = []
    for node in graph.nodes:
        if node in exposed:
            nodes.append(_guard(node, graph))
        nodes.append(node)
    graph.nodes = nodes


def _guard(node: Node, graph: Graph) -> Node:
    """Make a Reshape read its target through a no-op, and give that."""
    target = node.input(1)
    flat, passed = Value.of([-1], f"{target.name}/flat"), Value(f"{target.name}/Reshape")
    graph.constants.append(flat)
    source = helper.make_node("Reshape", [target.name, flat.name], [passed.name])
    source.attribute.extend(node.source.attribute)
    node.inputs[1] = passed
    return replace(
        node, inputs=[target, flat], outputs=[passed], name="", source=source, origin=node
    )


def _value_numbers(nodes: Sequence[Node]) -> dict[Value, int]:
    """Equal numbers for the values that are computed alike."""
    known: dict[Hashable, int] = {}
    numbers: dict[Value, int] = {}
    for node in nodes:
        for value in node.operands:
            if value not in numbers:
                numbers[value] = known.setdefault(_leaf(value), len(known))
        inputs = [value and numbers[value] for value in node.inputs]
        for position, value in enumerate(node.results):
            numbers[value] = known.setdefault((node.key or node, position, *inputs), len(known))
    return numbers


def _leaf(value: Value) -> Hashable:
    if value.constant is not None and value.constant.nbytes <= _SHARED_CONSTANT_BYTES:
        with suppress(NotConstant):
            return value.dtype, value.shape, tuple(value.array.flat)
    return value
