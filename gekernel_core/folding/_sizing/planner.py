"""Decides which known results are written, so that the model stays within its size limit."""

from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gekernel_core.folding._ir.graph import Node, Value
from gekernel_core.folding._model import Model
from gekernel_core.folding._passes.dce import Visited, eliminate_dead_code
from gekernel_core.folding._sizing.fold_groups import Group, KeptNodes
from gekernel_core.folding._sizing.mincut import nodes_to_keep
from gekernel_core.folding._sizing.sharing import SharedFolds

# Constants up to the first size are stored without question; if they alone overrun, up to the next.
_FREE_SIZES = (1024, 128, 0)


@dataclass(frozen=True)
class Plan:
    """The constants to write, the size of the output, and why each known result is left out."""

    stored: Sequence[Value]
    nbytes: int
    left: dict[Node, str]


class SizePlanner:
    """Fits a visited model into its own size plus `allowance` bytes."""

    def __init__(self, model: Model, visited: Visited, allowance: int, target: Path | None) -> None:
        self._model = model
        self._target = target
        self._visited = visited
        self._allowance = allowance
        self.limit = model.nbytes + allowance
        self._size = cache(model.size_of)
        self._shared = SharedFolds(model.graph, visited)

    def fit(self) -> Plan:
        """Build the model's output. The plan is over the limit only if nothing would fit."""
        everything = plan = self._apply({})
        if everything.nbytes <= self.limit:
            return everything
        wanted = [self._shared.canonical(value) for value in everything.stored]
        for free in _FREE_SIZES:
            kept = nodes_to_keep(wanted, self._size, free, self._shared.reads)
            plan = self._apply(dict.fromkeys(kept, ""))
            if plan.nbytes <= self.limit:
                return self._filled(kept, wanted, self.limit - plan.nbytes)
        return plan

    def _filled(self, kept: Set[Node], wanted: Sequence[Value], room: int) -> Plan:
        """Spend the room that the smallest plan leaves: on whole groups, then on their starts."""
        folded = dict.fromkeys(value.producer for value in self._visited.constant_scope)
        ordered = [node for node in folded if node is not None and node in kept]
        nodes = KeptNodes(ordered, wanted, self._size, self._shared.reads)
        groups = list(nodes.groups())
        left, room = self._leave(groups, room)
        most = max(room, self._allowance)
        whole = (group for group in groups if left.keys() >= set(group.nodes))
        starts = [each for group in whole if (each := nodes.prefix(group, most, self._allowance))]
        admitted = {node for start in starts for node in start.nodes}
        admitted -= self._leave(starts, room)[0].keys()
        # Growth is an estimate, and only the built output tells.
        for fewer in (admitted, set()) if admitted else (admitted,):
            plan = self._apply({node: why for node, why in left.items() if node not in fewer})
            if plan.nbytes <= self.limit:
                return plan
        return self._apply(self._leave(groups, -1)[0])

    def _apply(self, left: dict[Node, str]) -> Plan:
        left = left | {
            copy: why for node, why in left.items() for copy in self._shared.copies(node)
        }
        self._shared.restore()
        stored = eliminate_dead_code(self._model.graph, self._visited, left.keys())
        stored = self._shared.merge(stored)
        return Plan(stored, self._model.apply(self._target), left)

    def _leave(self, groups: Sequence[Group], room: int) -> tuple[dict[Node, str], int]:
        """Admit groups, the smallest first, and none if `room` is negative.

        It gives the reason for each node that stays, and the room that is left.
        Those of one size class are admitted all or none. Otherwise a second fold, which has a fresh
        allowance, would admit some more.
        """
        classes: defaultdict[int, list[Group]] = defaultdict(list)
        bounds = sorted({min(size, self._allowance) for size in (*_FREE_SIZES, self._allowance)})
        for position, group in enumerate(sorted(groups, key=lambda group: group.growth)):
            rank = sum(group.growth > bound for bound in bounds)
            classes[rank if rank < len(bounds) else rank + position].append(group)
        left = {}
        for members in classes.values():
            growth = sum(group.growth for group in members)
            if max(growth, 0) <= room:
                room -= growth
                continue
            company = f"with {len(members) - 1} like it, " if len(members) > 1 else ""
            for group in members:
                reason = (
                    f"folding it would add {group.growth:,} bytes; {company}that is "
                    f"{max(growth - max(room, 0), 1):,} over the budget"
                )
                left.update(dict.fromkeys(group.nodes, reason))
        return left, room
