"""What a graph's outputs need, of all that the forward pass has met or made."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from gekernel_core.folding._ir.graph import Graph, Node, Value

Item: TypeAlias = Value | Node | Graph


@dataclass
class Visited:
    """All that the forward pass met or made, live or not."""

    nodes: dict[Graph, list[Node]] = field(default_factory=dict)
    constant_scope: dict[Value, Graph] = field(default_factory=dict)
    """Every constant, with the outermost graph in which it can be used."""
    captured: dict[Node, tuple[Value, ...]] = field(default_factory=dict)
    """The constants that an evaluated node reads in its bodies, or in a sequence."""

    def within(self, nodes: Iterable[Node]) -> Iterator[Node]:
        """These nodes, and those that were visited in their bodies."""
        for node in nodes:
            yield node
            for body in node.bodies:
                yield from self.within(self.nodes[body])


class Liveness:
    """Marks what is needed. It goes on to a value's producer only if it `is_computed`."""

    def __init__(self, visited: Visited, is_computed: Callable[[Value], bool]) -> None:
        self.live: set[Item] = set()
        self._visited = visited
        self._is_computed = is_computed

    def mark(self, roots: Iterable[Item]) -> list[Item]:
        """What these need, themselves included, and was not live before."""
        live, found, pending = self.live, [], list(roots)
        while pending:
            item = pending.pop()
            if isinstance(item, Value) and item.replacement is not None:
                item = item.resolved()
            if item in live:
                continue
            live.add(item)
            found.append(item)
            if isinstance(item, Value):
                if item.producer is not None and self._is_computed(item):
                    pending.append(item.producer)
                elif item.constant is not None:
                    pending += item.after
            elif isinstance(item, Node):
                pending += (*filter(None, item.inputs), *item.after, *item.beside, *item.bodies)
            else:
                pending += item.outputs
                pending += [node for node in self._visited.nodes[item] if node.essential]
        return found


class LiveBody(NamedTuple):
    """The nodes that must run, in order, and the constants and outer values that they read."""

    nodes: list[Node]
    captured: list[Value]


def live_body(body: Graph, visited: Visited) -> LiveBody:
    """What is left of a body that has been visited, before dead code elimination has run."""
    inside = set(visited.within(visited.nodes[body]))

    def is_computed(value: Value) -> bool:
        return value.constant is None and value.producer in inside

    liveness = Liveness(visited, is_computed)
    found = liveness.mark([body])
    inputs = {value for each in found if isinstance(each, Graph) for value in each.inputs}
    return LiveBody(
        [node for node in visited.nodes[body] if node in liveness.live],
        [v for v in found if isinstance(v, Value) and not is_computed(v) and v not in inputs],
    )
