"""Stores once a constant that several bodies fold alike, such as both branches of an If.

CSE cannot merge such nodes, since neither is in the other's scope. Nor are they hoisted: a node
that the size planner keeps must not run unless its branch is taken. Only their results move.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from gekernel_core.folding._evaluation.lazy import LazyConstant
from gekernel_core.folding._ir.fingerprint import fingerprint, is_conclusive
from gekernel_core.folding._ir.graph import Graph, Node, NotConstant, Value
from gekernel_core.folding._ir.liveness import Visited


class SharedFolds:
    """Value numbering of folded nodes across all scopes."""

    def __init__(self, main: Graph, visited: Visited) -> None:
        self._main = main
        self._scopes = visited.constant_scope
        self._captured = visited.captured
        self._first: dict[Value, Value] = {}
        self._copies: defaultdict[Node, list[Node]] = defaultdict(list)
        self._rewired: list[tuple[list[Any], int, Value]] = []
        if len(visited.nodes) > 1:
            self._number()

    def canonical(self, value: Value) -> Value:
        """The first of the results that are equal to this one."""
        value = value.resolved()
        first = self._first.get(value, value)
        # A lazy constant may have been withdrawn since.
        return first if first.constant and value.constant else value

    def reads(self, node: Node) -> list[Value]:
        """The canonical values that must exist if a folded node is kept."""
        return [self.canonical(value) for value in (*node.operands, *self._captured.get(node, ()))]

    def copies(self, node: Node) -> Sequence[Node]:
        """The later nodes that compute the same."""
        return self._copies.get(node, ())

    def merge(self, stored: list[Value]) -> list[Value]:
        """Keep one of each set of equal constants, in the innermost graph around them all."""
        if not self._first:
            return stored
        paths = dict(_paths(self._main, ()))
        nodes = [node for graph in paths for node in graph.nodes]
        awaited = {value for node in nodes for value in (*node.after, *node.beside)}
        awaited.update(value for each in stored for value in each.after)
        equals = defaultdict(list)
        for value in stored:
            if value not in awaited:
                equals[self.canonical(value)].append(value)
        merged = {value: each[0] for each in equals.values() if len(each) > 1 for value in each}
        for graph in paths:
            graph.constants = [value for value in graph.constants if value not in merged]
        for values in equals.values():
            if len(values) > 1:
                levels = zip(*(paths[self._scopes[value]] for value in values), strict=False)
                common = [graphs[0] for graphs in levels if len(set(graphs)) == 1]
                common[-1].constants.append(values[0])
        for node in nodes:
            self._rewire(node.inputs, merged)
        for graph in paths:
            self._rewire(graph.outputs, merged)
        return [value for value in stored if merged.get(value, value) is value]

    def restore(self) -> None:
        """Undo `merge`, so that another plan can be tried."""
        while self._rewired:
            ports, position, value = self._rewired.pop()
            ports[position] = value

    def _rewire(self, ports: list[Any], merged: dict[Value, Value]) -> None:
        for position, value in enumerate(ports):
            if value in merged:
                self._rewired.append((ports, position, value))
                ports[position] = merged[value]

    def _number(self) -> None:
        firsts: dict[Hashable, Node] = {}
        for node in dict.fromkeys(value.producer for value in self._scopes if _is_large(value)):
            if node is None or node.key is None or not all(map(_can_move, node.results)):
                continue
            operands = [value and self._key(value) for value in node.inputs]
            first = firsts.setdefault((node.key, len(node.outputs), *operands), node)
            if first is not node:
                self._copies[first].append(node)
                pairs = zip(node.results, first.results, strict=True)
                self._first.update(pair for pair in pairs if _is_large(pair[0]))

    def _key(self, value: Value) -> Hashable:
        value = self.canonical(value)
        constant = value.constant
        if constant is None or isinstance(constant, LazyConstant) or _is_large(value):
            return value
        try:
            return fingerprint(constant)
        except NotConstant:
            return value


def _is_large(value: Value) -> bool:
    """A small constant stays in its body, where a runtime's shape inference can read it."""
    return value.constant is not None and not is_conclusive(value.constant)


def _can_move(value: Value) -> bool:
    return not (value.unique or value.after or value.device or value.replacement)


def _paths(graph: Graph, around: tuple[Graph, ...]) -> Iterator[tuple[Graph, tuple[Graph, ...]]]:
    """Each live graph, with all from the main graph down to it."""
    path = (*around, graph)
    yield graph, path
    for node in graph.nodes:
        for body in node.bodies:
            yield from _paths(body, path)
