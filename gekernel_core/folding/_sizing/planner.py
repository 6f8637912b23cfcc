"""Decides which known results are written, so that the model stays within its size limit."""

from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gekernel_core.folding._context import FoldContext
from gekernel_core.folding._evaluation.lazy import LazyConstant
from gekernel_core.folding._ir.graph import Node, NotConstant, Value
from gekernel_core.folding._passes.dce import eliminate_dead_code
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
    limit: int

    @property
    def excess(self) -> int:
        return self.nbytes - self.limit


class SizePlanner:
    """Fits a visited model into its own size plus the allowance."""

    def __init__(self, context: FoldContext, target: Path | None) -> None:
        model, options = context.model, context.options
        self._model = model
        self._target = target
        self._visited = context.visited
        self._progress = options.progress
        self._allowance = options.allowance(model.nbytes)
        self._limit = model.nbytes + model.given_bytes + self._allowance
        if options.max_growth is None:
            self._limit -= model.record_bytes
        self._size = cache(model.size_of)
        self._shared = SharedFolds(model.graph, context.visited)

    def plan(self) -> Plan:
        """Build the model's output. The plan is over the limit only if nothing would fit."""
        while True:
            plan = self._fit()
            if plan.excess > 0 or self._materialize(plan.stored):
                return plan

    def _materialize(self, stored: Sequence[Value]) -> bool:
        """Compute the large results among these. Whether none of their kernels declined."""
        lazy = [value.constant for value in stored if isinstance(value.constant, LazyConstant)]
        # A lazy constant may have been withdrawn already, if the front end read it.
        complete = all(value.constant is not None for value in stored)
        for done, constant in enumerate(lazy, 1):
            try:
                constant.store()
            except NotConstant:
                complete = False
            self._progress("computing weights", done, len(lazy))
        return complete

    def _fit(self) -> Plan:
        everything = plan = self._apply({})
        if everything.excess <= 0:
            return everything
        wanted = [self._shared.canonical(value) for value in everything.stored]
        for free in _FREE_SIZES:
            kept = nodes_to_keep(wanted, self._size, free, self._shared.reads)
            plan = self._apply(dict.fromkeys(kept, ""))
            if plan.excess <= 0:
                return self._filled(kept, wanted, -plan.excess)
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
            if plan.excess <= 0:
                return plan
        return self._apply(self._leave(groups, -1)[0])

    def _apply(self, left: dict[Node, str]) -> Plan:
        left = left | {
            copy: why for node, why in left.items() for copy in self._shared.copies(node)
        }
        self._shared.restore()
        stored = eliminate_dead_code(self._model.graph, self._visited, left.keys())
        stored = self._shared.merge(stored)
        return Plan(stored, self._model.apply(self._target), left, self._limit)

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
