"""What is left of a body that has been visited, before dead code elimination has run."""

from typing import NamedTuple

from gekernel_core.folding._ir.graph import Graph, Node, Value
from gekernel_core.folding._passes.dce import Visited


class LiveBody(NamedTuple):
    """The nodes that must run, in order, and the constants and outer values that they read."""

    nodes: list[Node]
    captured: list[Value]


def live_body(body: Graph, visited: Visited) -> LiveBody:
    needed = dict.fromkeys(value.resolved() for value in body.outputs)
    nodes = []
    for node in reversed(visited.nodes[body]):
        computed = [value for value in node.results if value in needed and value.constant is None]
        if computed or node.essential:
            nodes.append(node)
            for value in computed:
                del needed[value]
            needed.update(dict.fromkeys(value.resolved() for value in node.operands))
            for inner in node.bodies:
                needed.update(dict.fromkeys(live_body(inner, visited).captured))
    inputs = set(body.inputs)
    return LiveBody(nodes[::-1], [value for value in needed if value not in inputs])
