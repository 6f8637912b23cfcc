"""The names by which `--trace` and `--skip-rule` choose rules."""

from collections.abc import Iterator, Sequence

from gekernel_core._errors import FoldError, suggestion
from gekernel_core._plugins.opset import RuleInfo
from gekernel_core._plugins.registry import Registry
from gekernel_core._plugins.rulebook import names_of
from gekernel_core.folding._options import Options
from gekernel_core.folding._report import Traced

_MOST_LISTED = 6


def require_rules(registry: Registry, options: Options) -> None:
    """Raise `FoldError` for a name that no rule has."""
    for flag, names in (("--trace", options.trace), ("--skip-rule", options.skip_rules)):
        for name in names:
            known = sorted({each for rule in registry.rules for each in names_of(rule)})
            if name not in known:
                of_op = [each for each in known if each.startswith(f"{name}.")][:_MOST_LISTED]
                hint = f" That op has {', '.join(of_op)}." if of_op else suggestion(name, known)
                raise FoldError(f"{flag} {name}: no plugin has a rule of that name.{hint}")


def shortest_name(rule: RuleInfo, registry: Registry) -> str:
    """The rule's own name, with its op type if other ops have a rule of that name."""
    plain, qualified = names_of(rule)
    is_shared = any(each.name == plain and each.type != rule.type for each in registry.rules)
    return qualified if is_shared else plain


def idle_traces(registry: Registry, options: Options, trace: Sequence[Traced]) -> Iterator[str]:
    """A note on each traced rule that tried no node."""
    for name in options.trace:
        if all(each.rule != name for each in trace):
            rules = [rule for rule in registry.rules if name in names_of(rule)]
            cause = "the model has none of its ops, or they went before its turn"
            if not rules:
                cause = "it is skipped"
            elif groups := sorted({r.group for r in rules if r.group} - {*options.groups}):
                cause = f"it runs only with --group {' or '.join(groups)}"
            yield f"--trace {name}: the rule tried no node, since {cause}."
