"""What it would add to the model to fold the nodes that the minimum cut keeps."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf

from gekernel_core.folding._ir.graph import Node, Value
from gekernel_core.folding._ir.walks import reachable

# Each bound that is tried on a group is at most this share of the last, so there are few.
_NEXT_BOUND = 0.75


@dataclass(frozen=True)
class Group:
    """Nodes that fold together or not at all, and the net bytes that folding them adds."""

    nodes: Collection[Node]
    growth: int


class KeptNodes:
    """Nodes whose results are known, but larger than what they read.

    Args:
        nodes: Those nodes.
        wanted: The constants that the rest of the model needs.
        size: The bytes that a constant or a node takes.
        reads: The values that a node needs.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        wanted: Collection[Value],
        size: Callable[[Value | Node], int],
        reads: Callable[[Node], Sequence[Value]],
    ) -> None:
        self._reads = {node: reads(node) for node in nodes}
        self._wanted = set(wanted)
        self._size = size
        self._readers: defaultdict[Value, list[Node]] = defaultdict(list)
        for node, values in self._reads.items():
            for value in values:
                self._readers[value].append(node)

    def groups(self) -> Iterator[Group]:
        """The connected components."""
        grouped: set[Node] = set()
        for first in self._reads:
            if first not in grouped:
                nodes = reachable([first], self._neighbours)
                grouped.update(nodes)
                yield self._priced(nodes)

    def prefix(self, group: Group, room: int, allowance: int) -> Group | None:
        """The most of a group, from its start, that can fold in `room` while its end stays.

        A second fold has a fresh `allowance`, and must not get further. So the small constants that
        the end reads count in full, whether they are new or not, and the end must not fit later.
        """
        sizes = {self._size(value) for node in group.nodes for value in node.results}
        bound = inf
        for size in sorted(sizes, reverse=True):
            if size > bound * _NEXT_BOUND and not size <= room < bound:
                continue
            bound = size
            end = self._end(group, size)
            start = self._priced({node: None for node in group.nodes if node not in end})
            if not start.nodes or group.growth - start.growth <= allowance:
                continue
            old = {v for node in end for v in self._reads[node] if v.producer not in self._reads}
            small = [self._size(value) for value in old if value.constant is not None]
            small += map(self._size, self._freed(start.nodes))
            if start.growth + sum(each for each in small if each <= allowance) <= room:
                return start
        return None

    def _priced(self, nodes: Collection[Node]) -> Group:
        stored = [v for node in nodes for v in node.results if self._is_needed_beyond(v, nodes)]
        gone: list[Node | Value] = [*nodes, *self._freed(nodes)]
        return Group(nodes, sum(map(self._size, stored)) - sum(map(self._size, gone)))

    def _freed(self, nodes: Collection[Node]) -> list[Value]:
        return [
            value
            for value in {value for node in nodes for value in self._reads[node]}
            if value.constant is not None
            and value.producer not in self._reads
            and not self._is_needed_beyond(value, nodes)
        ]

    def _is_needed_beyond(self, value: Value, nodes: Collection[Node]) -> bool:
        return value in self._wanted or any(each not in nodes for each in self._readers[value])

    def _end(self, group: Group, bound: int) -> set[Node]:
        """The nodes that must stay if no result of more than `bound` bytes is stored."""

        def large(values: Iterable[Value]) -> list[Node]:
            folded = (value for value in values if value.producer in self._reads)
            return [x.producer for x in folded if x.producer and self._size(x) > bound]

        wanted = (value for node in group.nodes for value in node.results if value in self._wanted)
        return set(reachable(large(wanted), lambda node: large(self._reads[node])))

    def _neighbours(self, node: Node) -> list[Node]:
        """The nodes that feed it or that it feeds."""
        before = [value.producer for value in self._reads[node]]
        after = [reader for value in node.results for reader in self._readers[value]]
        return [each for each in (*before, *after) if each and each in self._reads]
