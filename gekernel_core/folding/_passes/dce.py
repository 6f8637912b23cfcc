"""Dead code elimination: reduces the visited graph to what its outputs need."""

from collections.abc import Container

from gekernel_core.folding._ir.graph import Graph, Node, Value
from gekernel_core.folding._ir.liveness import Liveness, Visited


def eliminate_dead_code(
    main: Graph, visited: Visited, unfolded: Container[Node] = ()
) -> list[Value]:
    """Leave in each graph its live nodes and constants, and return all of the latter.

    The `unfolded` nodes run in the model although their results are known.
    """
    liveness = Liveness(visited, lambda v: v.constant is None or v.producer in unfolded)
    liveness.mark([main])
    live = liveness.live
    for graph in filter(live.__contains__, visited.nodes):
        graph.outputs = [value.resolved() for value in graph.outputs]
        graph.nodes = [*filter(live.__contains__, visited.nodes[graph])]
        graph.constants = []
        for node in graph.nodes:
            node.resolve_inputs()
            node.after = _resolved(node.after)
    stored = [v for v in visited.constant_scope if v in live and v.producer not in live]
    for value in stored:
        value.after = _resolved(value.after)
        visited.constant_scope[value].constants.append(value)
    return stored


def _resolved(values: tuple[Value, ...]) -> tuple[Value, ...]:
    return values and tuple(dict.fromkeys(value.resolved() for value in values))
