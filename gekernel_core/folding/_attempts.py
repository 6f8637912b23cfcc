"""The one loop that tries a fold again, until its output fits and loads."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from math import inf
from pathlib import Path

from gekernel_core._errors import FoldError
from gekernel_core.folding._context import FoldContext, Rewrite
from gekernel_core.folding._ir.graph import Value
from gekernel_core.folding._model import Model
from gekernel_core.folding._passes.canonicalize import simplify
from gekernel_core.folding._report import Cause
from gekernel_core.folding._restrictions import Restrictions, RewriteSite, Verdict
from gekernel_core.folding._rewriting.legalization import harmful_rewrites
from gekernel_core.folding._sizing.planner import Plan, SizePlanner


def fold_until_settled(context: FoldContext, target: Path | None) -> tuple[FoldContext, Plan]:
    """The last attempt, whose model holds the output, and its plan."""
    while True:
        simplify(context)
        _allow_for_expansions(context)
        plan = SizePlanner(context, target).plan()
        model, restrictions = _next_attempt(context, plan)
        if model is None:
            return context, plan
        context = FoldContext.begin(
            model, context.registry, context.options, context.scratch, restrictions
        )


def _allow_for_expansions(context: FoldContext) -> None:
    """The user asked for them, so only an explicit size limit counts what they add."""
    model, counted = context.model, set[Value]()
    if context.options.max_growth is None:
        expansions = (each for each in context.applied if each.rule and each.rule.kind == "expand")
        model.given_bytes += sum(max(_growth(each, model, counted), 0) for each in expansions)


def _next_attempt(context: FoldContext, plan: Plan) -> tuple[Model | None, Restrictions]:
    """A newly opened model and what it must do without, or no model if the output stands."""
    model, stricter = context.model, _tightened(context, plan.excess)
    if stricter != context.restrictions and (reopened := model.reopened()):
        return reopened, stricter
    if plan.excess <= 0:
        return model.revised(), stricter
    if smaller := model.retreat():
        return smaller, replace(stricter, largest_change=inf)
    growth = plan.nbytes - model.nbytes - model.given_bytes
    raise FoldError(
        f"the least that the model can grow by is {growth:,} bytes; raise --max-growth to that"
    )


def _tightened(context: FoldContext, excess: int) -> Restrictions:
    old = context.restrictions
    if harmful := harmful_rewrites(context):
        return replace(old, disabled=context.disabled | harmful, refits=old.refits + 1)
    if excess <= 0 or context.disabled != old.disabled:
        return replace(old, disabled=context.disabled)
    if (size := context.growth.next_size_class()) is not None:
        return replace(old, largest_change=size)
    costliest = _costliest_rewrites(context.applied, excess, context.model)
    return replace(old, disabled=costliest | context.disabled)


def _costliest_rewrites(
    applied: Sequence[Rewrite], excess: int, model: Model
) -> dict[RewriteSite, Verdict]:
    """Those of the rules that added most, if doing without them would save `excess` bytes."""
    growth: Counter[str] = Counter()
    counted: set[Value] = set()
    sites = []
    for rewrite in applied:
        if not rewrite.old.bodies and (added := _growth(rewrite, model, counted)) > 0:
            sites.append(RewriteSite.of(rewrite.rule, rewrite.old))
            growth[sites[-1].rule] += added
    verdicts = {}
    for rule, nbytes in growth.most_common() if growth.total() >= excess else ():
        if excess > 0:
            reason = f"{rule} would add about {nbytes:,} bytes to the model"
            verdicts[rule] = Verdict(Cause.OVER_BUDGET, reason)
        excess -= nbytes
    return {site: verdicts[site.rule] for site in sites if site.rule in verdicts}


def _growth(rewrite: Rewrite, model: Model, counted: set[Value]) -> int:
    """The bytes of the new nodes and constants, less those of the old node."""
    _, old, new = rewrite
    read = (*old.results, *(value for node in new for value in node.operands))
    constants = {value.resolved() for value in read} - counted
    counted |= constants
    made = [v for v in constants if v.constant and v.producer is None and v.source is None]
    return sum(map(model.size_of, made)) + sum(map(model.size_of, new)) - model.size_of(old)
