"""Optional groups of rewrites: whether those asked for exist, and whether others would help."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import cache

from gekernel_core._errors import FoldError, NotChanged, ParamInvalid, suggestion
from gekernel_core._plugins.opset import RuleInfo
from gekernel_core._plugins.registry import Registry
from gekernel_core.folding._context import FoldContext
from gekernel_core.folding._diagnostics import Failure, NeedsUses
from gekernel_core.folding._ir.graph import Node
from gekernel_core.folding._ir.uses import Uses
from gekernel_core.folding._model import Model
from gekernel_core.folding._options import Options
from gekernel_core.folding._rewriting.driver import Rewriter
from gekernel_core.folding._rewriting.fusion import Fusions

_FLAGS = {"fuse": "--fuse", "unroll": "--unroll-loops", "finite": "--assume-finite"}
_CAVEATS = {"fuse": "It may change rounding.", "finite": "A fully masked row then gives NaN."}
_MOST_MISSES = 64
"""Advice is not worth a search for a pattern that has failed to match so often."""


def require_groups(model: Model, registry: Registry, options: Options) -> list[str]:
    """Raise `FoldError` for a group that no plugin has. Gives notes on those of other domains."""
    domains = {node.domain for node in model.graph.all_nodes()} if options.groups else ()
    at_hand = {group for domain in domains for group in registry.groups(domain)}
    if options.groups and model.notation:
        at_hand.update(rule.group for rule in registry.rules if rule.group and rule.kind == "fuse")
    notes = []
    for group in options.groups:
        if group in at_hand:
            continue
        flag, known = _FLAGS.get(group, f"--group {group}"), registry.groups()
        if group in known:
            notes.append(f"{flag} changes nothing: no plugin has such rewrites for these ops.")
        elif plugin := model.plugin_for("group", "", group):
            raise FoldError(
                f"{flag} needs the plugin {plugin}, which is not loaded; install it from "
                "where you got gekernel-core"
            )
        else:
            listed = f"The groups are {', '.join(known)}." if known else "Install one that has it."
            raise FoldError(f"{flag}: no plugin has that group.{suggestion(group, known)} {listed}")
    return notes


def group_advice(context: FoldContext) -> list[str]:
    """For each group worth advising, a note on the first node that it would rewrite."""
    return [
        f"{_FLAGS[group]} would remove more, starting with the {node.type} node {node.label!r}. "
        + caveat
        for group, caveat in _CAVEATS.items()
        if group not in context.options.groups and (node := _first_rewritten(context, group))
    ]


def _first_rewritten(context: FoldContext, group: str) -> Node | None:
    model, registry, options = context.model, context.registry, context.options
    context = replace(context)  # So that the attempt's own findings stay as they are.
    rewriter, uses = Rewriter(context), cache(lambda: Uses(model.graph))
    standard = registry._rulebook.all(model.notation.domain) if model.notation else ()
    patterns = Fusions(context, standard, [group])
    misses = Counter[str]()

    def applies(rule: RuleInfo, node: Node) -> bool:
        with suppress(Failure, NotChanged, ParamInvalid):
            try:
                proposal = rewriter.propose(rule, node)
            except NeedsUses:
                with context.using(uses()):
                    proposal = rewriter.propose(rule, node)
            misses[rule.name] += 1
            return proposal is not None and not any(map(model.target.lacks, proposal[1]))
        # It matched in vain, so the model most likely lacks the op, and will at every other match.
        misses[rule.name] = _MOST_MISSES
        return False

    for node in model.graph.all_nodes():
        rules = registry.find_rules(node.type, domain=node.domain, version=node.version).rewrites
        offered = [rule for rule in patterns.at(node) if misses[rule.name] < _MOST_MISSES]
        offered += [rule for rule in rules if rule.group == group]
        is_open = offered and not node.pinned and node.type not in options.skip_ops
        if is_open and model.accepts(node) and any(applies(rule, node) for rule in offered):
            return node
    return None
