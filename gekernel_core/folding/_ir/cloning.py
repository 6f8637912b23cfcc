"""Copies a body that has not been folded yet."""

from dataclasses import replace

from gekernel_core.folding._ir.graph import Graph, Node, Value


def clone(graph: Graph, mapping: dict[Value, Value]) -> Graph:
    """A copy with values of its own. It reads `mapping[value]` where the graph reads `value`."""
    own = [*graph.inputs, *graph.constants, *(v for node in graph.nodes for v in node.results)]
    mapping.update({value: replace(value) for value in own if value not in mapping})

    def mapped(value: Value) -> Value:
        return mapping.get(value, value)

    def copied(node: Node) -> Node:
        return replace(
            node,
            inputs=[value and mapped(value) for value in node.inputs],
            outputs=[value and mapped(value) for value in node.outputs],
            bodies=[clone(body, dict(mapping)) for body in node.bodies],
            after=tuple(map(mapped, node.after)),
            origin=node.origin or node,
        )

    return Graph(
        list(map(copied, graph.nodes)),
        list(map(mapped, graph.outputs)),
        list(map(mapped, graph.constants)),
        list(map(mapped, graph.inputs)),
        graph.source,
    )
