"""Keeps onnxruntime's own optimiser from revealing a shape that was hidden from it."""

from collections.abc import Hashable, Sequence
from contextlib import suppress

from gekernel_core.folding import Graph, Node, NotConstant, Value, hide_shapes

_SHARED_CONSTANT_BYTES = 128


def hide(graph: Graph, misfits: Sequence[Node]) -> set[Node]:
    """Pin what `hide_shapes` does, and what else decides how much a runtime learns of it.

    It merges equal nodes, so the equals of a hidden node are hidden too. It also makes a constant
    of a Reshape's target unless that has a second reader, so those readers stay.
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
    return hidden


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
