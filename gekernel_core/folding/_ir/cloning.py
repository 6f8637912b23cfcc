"""Copies a body that has not been folded yet."""

from collections.abc import Mapping
from dataclasses import replace

from gekernel_core.folding._ir.graph import Graph, Node, Value


def clone(graph: Graph, mapping: Mapping[Value, Value], shared: Mapping[Value, Value]) -> Graph:
    """A copy with values of its own. It reads `mapping[value]` where the graph reads `value`.

    `shared` maps the constants, of this graph or of one within it, that the copy leaves out.
    """
    values = {**mapping, **shared}
    own = [*graph.inputs, *graph.constants, *(v for node in graph.nodes for v in node.results)]
    values.update({value: replace(value) for value in own if value not in values})

    def mapped(value: Value) -> Value:
        return values.get(value, value)

    def copied(node: Node) -> Node:
        return replace(
            node,
            inputs=[value and mapped(value) for value in node.inputs],
            outputs=[value and mapped(value) for value in node.outputs],
            bodies=[clone(body, values, shared) for body in node.bodies],
            after=tuple(map(mapped, node.after)),
            origin=node.origin or node,
        )

    return Graph(
        list(map(copied, graph.nodes)),
        list(map(mapped, graph.outputs)),
        [mapped(value) for value in graph.constants if value not in shared],
        list(map(mapped, graph.inputs)),
        graph.source,
        graph.opaque,
    )
