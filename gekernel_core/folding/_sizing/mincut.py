"""Finds the cheapest way to supply some constants: store each, or keep the node that makes it."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from math import inf
from typing import TypeAlias

from gekernel_core.folding._ir.graph import Node, Value

# `None` is the sink.
_Vertex: TypeAlias = Value | Node | None
_Network: TypeAlias = defaultdict[_Vertex, dict[_Vertex, float]]


def nodes_to_keep(
    needed: Sequence[Value],
    size: Callable[[Value], int],
    free: int,
    reads: Callable[[Node], Sequence[Value]],
) -> set[Node]:
    """The fewest nodes to keep so that the stored constants take the least room.

    A constant of at most `free` bytes is always stored. This is a minimum cut: a needed value leads
    to its producer, over an edge that costs its size to cut, and a kept node needs all it `reads`.
    """
    network: _Network = defaultdict(dict)

    def costly(values: Sequence[Value]) -> list[Value]:
        return [value for value in values if value.constant is not None and size(value) > free]

    roots = costly(needed)
    pending = roots[:]
    while pending:
        value = pending.pop()
        if network[value]:
            continue
        network[value][value.producer] = size(value)
        if value.producer is not None and value.producer not in network:
            operands = costly(reads(value.producer))
            network[value.producer] = dict.fromkeys(operands, inf)
            pending += operands
    source_side: set[_Vertex] = set()
    for root in roots:
        while root not in source_side:
            _augment(network, root, source_side)
    return {vertex for vertex in source_side if isinstance(vertex, Node)}


def _augment(network: _Network, root: Value, source_side: set[_Vertex]) -> None:
    """Push flow along a shortest path to the sink. With none left, all in reach is cut off."""
    parents: dict[_Vertex, _Vertex] = {root: root}
    queue: deque[_Vertex] = deque([root])
    while queue and None not in parents:
        vertex = queue.popleft()
        for neighbour, capacity in network[vertex].items():
            if capacity and neighbour not in parents and neighbour not in source_side:
                parents[neighbour] = vertex
                queue.append(neighbour)
    if None not in parents:
        source_side.update(parents)
        return
    path: list[tuple[_Vertex, _Vertex]] = []
    head: _Vertex = None
    while head is not root:
        path.append((parents[head], head))
        head = parents[head]
    flow = min(network[tail][head] for tail, head in path)
    for tail, head in path:
        network[tail][head] -= flow
        network[head][tail] = network[head].get(tail, 0) + flow
