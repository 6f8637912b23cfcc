"""Dead code elimination: reduces the visited graph to what its outputs need."""

from collections.abc import Set
from dataclasses import dataclass, field

from gekernel_core.folding._ir.graph import Graph, Node, Value


@dataclass
class Visited:
    """All that the forward pass met or made, live or not."""

    nodes: dict[Graph, list[Node]] = field(default_factory=dict)
    constant_scope: dict[Value, Graph] = field(default_factory=dict)
    """Every constant, with the outermost graph in which it can be used."""


def eliminate_dead_code(main: Graph, visited: Visited, unfolded: Set[Node]) -> list[Value]:
    """Leave in each graph its live nodes and constants, and return all of the latter.

    The `unfolded` nodes run in the model although their results are known.
    """
    live: set[Node] = set()
    needed: set[Value] = set()
    graphs: list[Graph] = []
    pending: list[Value | Node | Graph] = [main]
    while pending:
        item = pending.pop()
        if isinstance(item, Value):
            if item.constant is None or item.producer in unfolded:
                if item.producer is not None:
                    pending.append(item.producer)
            elif item not in needed:
                needed.add(item)
                item.after = _resolved(item.after)
                pending += item.after
        elif isinstance(item, Graph):
            graphs.append(item)
            item.outputs = [value.resolved() for value in item.outputs]
            pending += item.outputs
            pending += (node for node in visited.nodes[item] if node.essential)
        elif item not in live:
            live.add(item)
            item.inputs = [value and value.resolved() for value in item.inputs]
            item.after = _resolved(item.after)
            pending += (*item.operands, *item.after, *item.bodies, *_resolved(item.beside))
    for graph in graphs:
        graph.nodes = [node for node in visited.nodes[graph] if node in live]
        graph.constants = []
    stored = [
        value for value in visited.constant_scope if value in needed and value.producer not in live
    ]
    for value in stored:
        visited.constant_scope[value].constants.append(value)
    return stored


def _resolved(values: tuple[Value, ...]) -> tuple[Value, ...]:
    return values and tuple(dict.fromkeys(value.resolved() for value in values))
