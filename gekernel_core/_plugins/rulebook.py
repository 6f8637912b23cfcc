"""A registry's op rules. Those of a domain are loaded when the domain is first asked about."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from copy import copy
from pkgutil import resolve_name
from threading import RLock
from typing import Any, NamedTuple, TypeAlias

from gekernel_core._errors import GekernelError
from gekernel_core._plugins.entries import PluginInfo, Problem
from gekernel_core._plugins.opset import OpSet, RuleInfo, as_domain
from gekernel_core._plugins.ranking import Ranking

OpSets: TypeAlias = OpSet | Sequence[OpSet] | str


class OpRules(NamedTuple):
    """All that serves one op at one version."""

    pure: bool = False
    infer: RuleInfo | None = None
    enter: RuleInfo | None = None
    lower: RuleInfo | None = None
    rewrites: tuple[RuleInfo, ...] = ()
    expand: RuleInfo | None = None
    """The op's definition. It is a rewrite that runs only where the op must go."""


class Offer(NamedTuple):
    """The rules of one `register` call for one domain, or the name under which to import them."""

    domain: str
    source: OpSet | str
    plugin: PluginInfo | None = None


def offers(ops: OpSets, domain: str | None) -> list[Offer]:
    """Validate the arguments of a `register` call."""
    if not isinstance(ops, str):
        return [Offer(each.domain, each) for each in _op_sets(ops)]
    if not isinstance(domain, str):
        raise TypeError(f"say which domain {ops!r} serves: register({ops!r}, domain=...)")
    return [Offer(as_domain(domain), ops)]


def names_of(rule: RuleInfo) -> tuple[str, ...]:
    """What a user may call a rule: `name`, or `Type.name` for one op's use of a shared function."""
    if rule.kind == "fuse":
        return rule.name, rule.function_name
    return () if rule.kind == "pure" else (rule.name, f"{rule.type}.{rule.name}")


def _op_sets(ops: object) -> list[OpSet]:
    sets: list[Any] = list(ops) if isinstance(ops, list | tuple) else [ops]
    for each in sets:
        if not isinstance(each, OpSet):
            raise TypeError(f"{each!r:.80} is not a gekernel_core.OpSet")
    return sets


class Rulebook:
    """The rules in use, and the offers that no node has needed yet."""

    def __init__(self, report: Callable[[Problem], None]) -> None:
        self._report = report
        self._waiting: defaultdict[str, list[Offer]] = defaultdict(list)
        self._rules = Ranking(_role, report)
        self._found: dict[tuple[str, str, int | None], OpRules] = {}
        self._skipped: frozenset[str] = frozenset()
        self._lock = RLock()

    def without(self, names: Collection[str]) -> "Rulebook":
        """A view that lacks the rules of these names. What they override serves again."""
        view = copy(self)
        view._skipped, view._found = self._skipped.union(names), {}
        return view

    def offer(self, offer: Offer) -> None:
        """Take note of a plugin's rules, without importing them."""
        self._waiting[offer.domain].append(offer)

    def add(self, offer: Offer) -> None:
        """Add rules now. Raises `GekernelError`, and adds none, if one has a rival."""
        with self._lock:
            self._load(offer.domain)
            self._rules.add(_rules_of(offer))
            self._found = {}

    def find(self, op_type: str, domain: str, version: int | None) -> OpRules:
        if (found := self._found.get((domain, op_type, version))) is not None:
            return found
        with self._lock:
            self._load(domain)
            rules = list(filter(self._is_in_use, self._rules.serving(domain, op_type, version)))
            first = {rule.kind: rule for rule in reversed(rules)}
            found = self._found[domain, op_type, version] = OpRules(
                "pure" in first or "lower" in first,
                first.get("infer"),
                first.get("enter"),
                first.get("lower"),
                tuple(rule for rule in rules if rule.kind == "rewrite"),
                first.get("expand"),
            )
        return found

    def all(self, domain: str | None = None) -> tuple[RuleInfo, ...]:
        with self._lock:
            for each in sorted(self._waiting) if domain is None else [domain]:
                self._load(each)
            rules = filter(self._is_in_use, self._rules)
            return tuple(rule for rule in rules if domain in (None, rule.domain))

    def _is_in_use(self, rule: RuleInfo) -> bool:
        return not self._skipped or self._skipped.isdisjoint(names_of(rule))

    def _load(self, domain: str) -> None:
        for offer in self._waiting.pop(domain, ()):
            assert offer.plugin is not None
            try:
                for rule in _rules_of(offer):
                    self._rules.offer(rule)
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                self._report(Problem.of(offer.plugin, f"its {domain} rules are not loaded", error))


def _role(rule: RuleInfo) -> str | None:
    """Shape rules and lowerings conflict as kernels do. Rewrites and purity add up."""
    return None if rule.kind in ("rewrite", "fuse", "pure") else rule.kind


def _rules_of(offer: Offer) -> list[RuleInfo]:
    source = offer.source
    sets = _op_sets(resolve_name(source) if isinstance(source, str) else source)
    ours = [each for each in sets if each.domain == offer.domain]
    if not ours:
        raise GekernelError(f"{source} has no OpSet of the domain {offer.domain!r}")
    return [rule._replace(plugin=offer.plugin) for each in ours for rule in each.rules]
