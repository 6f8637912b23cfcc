"""Optional groups of rewrites: whether those asked for exist, and whether "fuse" would help."""

from contextlib import suppress

from gekernel_core._errors import FoldError, NotChanged, ParamInvalid, suggestion
from gekernel_core._plugins.opset import RuleInfo
from gekernel_core._plugins.registry import Registry
from gekernel_core.folding._diagnostics import Diagnostics, Failure, NeedsUses
from gekernel_core.folding._ir.graph import Node
from gekernel_core.folding._ir.uses import Uses
from gekernel_core.folding._model import Model
from gekernel_core.folding._options import Options
from gekernel_core.folding._passes.cse import ValueTable
from gekernel_core.folding._passes.dce import Visited
from gekernel_core.folding._rewriting.builder import Surroundings
from gekernel_core.folding._rewriting.driver import Rewriter
from gekernel_core.folding._sizing.growth import GrowthLimit

_FLAGS = {"fuse": "--fuse", "unroll": "--unroll-loops"}
_PLUGINS = {"fuse": "gekernel-onnx-fusions", "unroll": "gekernel-onnx"}


def require_groups(model: Model, registry: Registry, options: Options) -> list[str]:
    """Raise `FoldError` for a group that no plugin has. Gives notes on those of other domains."""
    domains = {node.domain for node in model.graph.all_nodes()} if options.groups else ()
    at_hand = {group for domain in domains for group in registry.groups(domain)}
    notes = []
    for group in options.groups:
        if group in at_hand:
            continue
        flag, known = _FLAGS.get(group, f"--group {group}"), registry.groups()
        if group in known:
            notes.append(f"{flag} changes nothing: no plugin has such rewrites for these ops.")
        elif group in _PLUGINS:
            raise FoldError(
                f"{flag} needs the plugin {_PLUGINS[group]}, which is not loaded; install it from "
                "where you got gekernel-core"
            )
        else:
            listed = f"The groups are {', '.join(known)}." if known else "Install one that has it."
            raise FoldError(f"{flag}: no plugin has that group.{suggestion(group, known)} {listed}")
    return notes


def fusion_advice(
    model: Model, registry: Registry, options: Options, limit: GrowthLimit
) -> list[str]:
    """A note on the first node of the folded graph that `--fuse` would rewrite."""
    if "fuse" in options.groups:
        return []
    surroundings = Surroundings(model, options.skip_ops, ValueTable(), limit)
    rewriter = Rewriter(surroundings, (), Diagnostics(strict=False), Visited(), limit)

    def applies(rule: RuleInfo, node: Node) -> bool:
        with suppress(Failure, NotChanged, ParamInvalid):
            try:
                return rewriter.propose(rule, node) is not None
            except NeedsUses:
                surroundings.uses = Uses(model.graph)
                return applies(rule, node)
        return False

    for node in model.graph.all_nodes():
        rules = registry.find_rules(node.type, domain=node.domain, version=node.version).rewrites
        fusions = [rule for rule in rules if rule.group == "fuse"]
        is_open = fusions and not node.pinned and node.type not in options.skip_ops
        if is_open and model.accepts(node) and any(applies(rule, node) for rule in fusions):
            return [
                f"--fuse would remove more, starting with the {node.type} node {node.label!r}. It "
                "may change rounding."
            ]
    return []
