"""Puts nodes in an order in which they can run."""

from collections.abc import Iterator

from gekernel_core import FoldError
from gekernel_core.folding import Node, Value


def in_running_order(nodes: list[Node]) -> list[Node]:
    """The nodes with each after its producers, and otherwise as they were."""
    waiting = set(nodes)
    ordered = []
    for first in nodes:
        if first not in waiting:
            continue
        path = {first: _reads(first)}
        while path:
            node = next(reversed(path))
            producer = next((v.producer for v in path[node] if v.producer in waiting), None)
            if producer is None:
                path.popitem()
                waiting.remove(node)
                ordered.append(node)
            elif producer in path:
                raise FoldError(
                    f"the {producer.type} node {producer.label!r} depends on its own output; "
                    "an ONNX graph may not have a cycle, so export the model again"
                )
            else:
                path[producer] = _reads(producer)
    return ordered


def _reads(node: Node) -> Iterator[Value]:
    yield from node.operands
    for body in node.bodies:
        yield from body.outputs
        for inner in body.nodes:
            yield from _reads(inner)
