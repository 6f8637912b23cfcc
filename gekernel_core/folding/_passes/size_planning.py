"""Decides which known results are written, so that the model stays within its size limit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gekernel_core.folding._ir.graph import Node, Value
from gekernel_core.folding._model import Model
from gekernel_core.folding._passes.dce import Visited, eliminate_dead_code
from gekernel_core.folding._passes.mincut import nodes_to_keep

# Constants up to the first size are stored without question; if they alone overrun, up to the next.
_FREE_SIZES = (1024, 128, 0)


@dataclass(frozen=True)
class Plan:
    """The constants to write, the size of the output, and why each known result is left out."""

    stored: Sequence[Value]
    nbytes: int
    left: dict[Node, str]


@dataclass(frozen=True)
class _Group:
    """Nodes that fold together or not at all, and the net bytes that folding them adds."""

    nodes: Sequence[Node]
    growth: int


class SizePlanner:
    """Fits a visited model into its own size plus `allowance` bytes."""

    def __init__(self, model: Model, visited: Visited, allowance: int, target: Path | None) -> None:
        self._model = model
        self._target = target
        self._visited = visited
        self._allowance = allowance
        self.limit = model.nbytes + allowance
        self._size = cache(model.size_of)

    def fit(self) -> Plan:
        """Build the model's output. The plan is over the limit only if nothing would fit."""
        everything = plan = self._apply({})
        for free in _FREE_SIZES if everything.nbytes > self.limit else ():
            kept = nodes_to_keep(everything.stored, self._size, free)
            plan = self._apply(dict.fromkeys(kept, ""))
            if plan.nbytes <= self.limit:
                groups = list(self._groups(kept, everything.stored))
                room = self.limit - plan.nbytes
                plan = self._apply(self._leave(groups, room))
                # Growth is an estimate, and only the built output tells.
                return plan if plan.nbytes <= self.limit else self._apply(self._leave(groups, None))
        return plan

    def _apply(self, left: dict[Node, str]) -> Plan:
        stored = eliminate_dead_code(self._model.graph, self._visited, left.keys())
        return Plan(stored, self._model.apply(self._target), left)

    def _groups(self, kept: Set[Node], wanted: Sequence[Value]) -> Iterator[_Group]:
        ordered = [node for node in self._model.graph.all_nodes() if node in kept]
        readers: defaultdict[Value, list[Node]] = defaultdict(list)
        for node in ordered:
            for value in node.operands:
                readers[value].append(node)
        stored_anyway = set(wanted)
        grouped: set[Node] = set()
        for first in ordered:
            if first in grouped:
                continue
            nodes = _connected(first, kept, readers)
            grouped.update(nodes)
            results = [v for node in nodes for v in node.results if v in stored_anyway]
            freed = {
                value
                for node in nodes
                for value in node.operands
                if value.constant is not None
                and value.producer not in kept
                and value not in stored_anyway
                and all(reader in nodes for reader in readers[value])
            }
            growth = sum(map(self._size, results)) - sum(map(self._size, [*nodes, *freed]))
            yield _Group(list(nodes), growth)

    def _leave(self, groups: Sequence[_Group], room: int | None) -> dict[Node, str]:
        """Admit groups, the smallest first, and give the reason for each that stays.

        Those of one size class are admitted all or none. Otherwise a second fold, which has a fresh
        allowance, would admit some more.
        """
        classes: defaultdict[int, list[_Group]] = defaultdict(list)
        bounds = sorted({min(size, self._allowance) for size in (*_FREE_SIZES, self._allowance)})
        for position, group in enumerate(sorted(groups, key=lambda group: group.growth)):
            rank = sum(group.growth > bound for bound in bounds)
            classes[rank if rank < len(bounds) else rank + position].append(group)
        left = {}
        for members in classes.values():
            growth = sum(group.growth for group in members)
            if room is not None and growth <= room:
                room -= growth
                continue
            company = f"with {len(members) - 1} like it, " if len(members) > 1 else ""
            for group in members:
                reason = (
                    f"folding it would add {group.growth:,} bytes; {company}that is "
                    f"{max(growth - (room or 0), 1):,} over the budget"
                )
                left.update(dict.fromkeys(group.nodes, reason))
        return left


def _connected(
    first: Node, kept: Set[Node], readers: defaultdict[Value, list[Node]]
) -> dict[Node, None]:
    """The kept nodes that feed or are fed by `first`, at any remove."""
    found = {first: None}
    pending = [first]
    while pending:
        node = pending.pop()
        before = [value.producer for value in node.operands]
        after = [reader for value in node.results for reader in readers[value]]
        for neighbour in (*before, *after):
            if neighbour is not None and neighbour in kept and neighbour not in found:
                found[neighbour] = None
                pending.append(neighbour)
    return found
