"""What the passes of one attempt at a fold share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from gekernel_core._plugins.opset import RuleInfo
from gekernel_core._plugins.registry import Registry
from gekernel_core.folding._diagnostics import Diagnostics
from gekernel_core.folding._evaluation.budget import WorkBudget
from gekernel_core.folding._evaluation.dispatch import Dispatcher
from gekernel_core.folding._evaluation.expansion import ExpandingInference
from gekernel_core.folding._evaluation.scratch import Scratch
from gekernel_core.folding._fuel import Action, Fuel
from gekernel_core.folding._ir.claims import Claims
from gekernel_core.folding._ir.graph import Node
from gekernel_core.folding._ir.liveness import Visited
from gekernel_core.folding._ir.uses import Uses
from gekernel_core.folding._model import Model
from gekernel_core.folding._options import Options
from gekernel_core.folding._passes.control import ControlForwarding
from gekernel_core.folding._passes.cse import ValueTable
from gekernel_core.folding._restrictions import Restrictions
from gekernel_core.folding._sizing.growth import GrowthLimit


class Rewrite(NamedTuple):
    """A rewrite that took effect. `rule` is `None` for one of the front end's own."""

    rule: RuleInfo | None
    old: Node
    new: list[Node]


@dataclass(eq=False)
class FoldContext:
    """The fields are what an attempt is given, and the other attributes what it finds out."""

    model: Model
    registry: Registry
    options: Options
    restrictions: Restrictions
    scratch: Scratch
    budget: WorkBudget
    growth: GrowthLimit
    trial_depth: int = 0
    """How many trials this one is within. A trial sees nothing of the graphs around its body."""

    def __post_init__(self) -> None:
        self.diagnostics = Diagnostics(self.options.strict, self.options.trace)
        self.fuel = Fuel(None if self.trial_depth else self.restrictions.fuel)
        self.visited = Visited()
        self.table = ValueTable()
        self.claims = Claims()
        self.control = ControlForwarding()
        self.inference = ExpandingInference(
            self.model, self.registry, self.diagnostics, self.budget
        )
        self.dispatcher = Dispatcher(
            self.model, self.registry, self.diagnostics, self.budget, self.fuel
        )
        self.applied: list[Rewrite] = []
        self.disabled = dict(self.restrictions.disabled)
        """With the rewrites that this attempt has found not to end."""
        self.must_fold: set[Node] = set()
        """The new nodes whose rewrite is taken back unless they fold."""
        self.unexpanded: dict[Node, str] = {}
        """Why a node whose op the target lacks was not expanded."""
        self.uses: Uses | None = None
        """Only while they are true: after dead code is gone, and outside a replacement."""

    @classmethod
    def begin(
        cls,
        model: Model,
        registry: Registry,
        options: Options,
        scratch: Scratch,
        restrictions: Restrictions,
    ) -> Self:
        allowance = options.allowance(model.nbytes)
        budget = WorkBudget(registry, model.graph, model.nbytes + model.given_bytes, allowance)
        growth = GrowthLimit(allowance, restrictions.largest_change)
        return cls(model, registry, options, restrictions, scratch, budget, growth)

    def may_step(self, action: Action, node: Node, rule: RuleInfo | None) -> bool:
        """Whether there is fuel for a step. Folding what a rewrite needs folded is part of that."""
        return node in self.must_fold or self.fuel.spend(action, node, rule)

    def for_trial(self) -> Self:
        """A context for folding a copy of a body. Only its work counts towards this one."""
        options = replace(self.options, strict=False, fuse=False, unroll_loops=False, groups=())
        depth = self.trial_depth + 1
        return replace(self, options=options, growth=GrowthLimit(0), trial_depth=depth)

    @contextmanager
    def using(self, uses: Uses | None) -> Iterator[None]:
        """Within the block, rewrites have these use lists."""
        outer, self.uses = self.uses, uses
        try:
            yield
        finally:
            self.uses = outer
