"""Finds the step of a fold that makes its check fail, by bisecting on optimisation fuel."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from shlex import quote
from sys import maxsize
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any, TypeAlias

from gekernel_core._errors import FoldError
from gekernel_core._plugins.opset import RuleInfo
from gekernel_core.folding._context import FoldContext
from gekernel_core.folding._evaluation.scratch import Scratch
from gekernel_core.folding._fuel import Step
from gekernel_core.folding._ir.graph import Graph, Node
from gekernel_core.folding._passes.canonicalize import simplify
from gekernel_core.folding._rule_names import shortest_name
from gekernel_core.folding._sizing.planner import SizePlanner

Retest: TypeAlias = Callable[[Any], bool]
"""Whether the `Runnable` of another fold fails on the input on which the first did."""

_UNEXPLAINED = "Find the op at fault with --skip-op, and report it"


class CheckFailed(FoldError):
    """The folded model differs from the original. `retesting` keeps a runtime at hand."""

    def __init__(
        self, fault: str, hint: str, retesting: Callable[[], AbstractContextManager[Retest]]
    ) -> None:
        self._fault, self._hint, self.retesting = fault, hint, retesting
        super().__init__(self.with_advice(_UNEXPLAINED))

    def with_advice(self, advice: str) -> str:
        return f"the check failed, so nothing was written: {self._fault}. {advice}{self._hint}"


class _CannotProbe(Exception):
    """The front end cannot fold the model again, or cannot hand a fold to the check."""


@contextmanager
def blaming_failed_check(context: FoldContext, target: Path | None) -> Iterator[None]:
    """If a check in the block fails, add to its message whose step it was."""
    try:
        yield
    except CheckFailed as failure:
        try:
            with failure.retesting() as retest:
                advice = _Bisection(context, target, retest).advice()
        except (_CannotProbe, OSError):
            advice = _UNEXPLAINED
        raise FoldError(failure.with_advice(advice)) from None


class _Bisection:
    def __init__(self, context: FoldContext, target: Path | None, retest: Retest) -> None:
        self._context = context
        self._folder = target and target.parent
        self._retest = retest
        self._options = replace(context.options, strict=False, trace=(), progress=lambda *_: None)
        self._has_records = False

    def advice(self) -> str:
        options = self._context.options
        deadline = monotonic() + 2 * options.check_timeout
        if (failing := self._failing_probe(maxsize)) is None:
            return _UNEXPLAINED
        passing, most_probes = -1, (len(failing.fuel.steps) + 1).bit_length()
        while (span := len(failing.fuel.steps) - passing) > 1:
            if monotonic() > deadline:
                return (
                    "The search for the rule at fault ran out of time; a larger --check-timeout "
                    f"allows more. {_UNEXPLAINED}"
                )
            options.progress("finding the fault", most_probes - span.bit_length(), most_probes)
            if probe := self._failing_probe(passing + span // 2):
                failing = probe
            else:
                passing += span // 2
        if not failing.fuel.steps:
            return (
                "It fails with no rule or kernel applied, so the front end is at fault, or a "
                "plugin that calls an op pure. Report it"
            )
        return self._described(failing, failing.fuel.steps[-1])

    def _failing_probe(self, fuel: int) -> FoldContext | None:
        """A fold that stops after so many steps, if it fails the check too."""
        old = self._context
        if (model := old.model.reopened()) is None:
            raise _CannotProbe
        with (
            TemporaryDirectory(".tmp", ".gekernel-", self._folder) as folder,
            closing(Scratch(Path(folder))) as scratch,
        ):
            restrictions = replace(old.restrictions, fuel=fuel)
            probe = FoldContext.begin(model, old.registry, self._options, scratch, restrictions)
            try:
                simplify(probe)
                SizePlanner(probe, None).plan()
                # Whatever the user chose, since they show a wrong shape where it begins.
                self._has_records = model.record_shapes(None) is not None
                runnable = model.runnable(Path(folder))
            except FoldError:
                return None
            if runnable is None:
                raise _CannotProbe
            return probe if self._retest(runnable) else None

    def _described(self, probe: FoldContext, step: Step) -> str:
        action, node, rule = step
        tensors = " or ".join(repr(value.name) for value in node.results)
        authors = _authors(probe, step)
        made_by = str(authors[0]) if authors else "the front end"
        if authors[1:]:
            made_by += f", with {' and '.join(map(str, authors[1:]))}"
        text = f"The first tensor that differs is {tensors}, of the {node.type} node {node.label!r}"
        if maker := next((each.rule for each in probe.applied if node in each.new), None):
            text += f", which {maker} added"
        text += f". {'Its shape' if action == 'infer' else 'It'} comes from {made_by}"
        if rule is not None and rule.group == "finite":
            return f"{text}. An activation is NaN on these inputs, so leave out --assume-finite"
        suspects = [] if action == "infer" else self._unchecked_shape_rules(probe, step)
        partly_known = _overridden_partial_values(probe, node)
        if relied_on := [*probe.fuel.credited(partly_known), *suspects]:
            text += f", which relied on {' and '.join(map(str, relied_on))}"
        rules = [*suspects, *(each for each in authors[:1] if isinstance(each, RuleInfo))]
        remedies = [f"--skip-op {quote(each)}" for each in sorted({n.type for n in partly_known})]
        remedies += [f"--skip-rule {quote(shortest_name(each, probe.registry))}" for each in rules]
        if action == "evaluate" or (action == "rewrite" and rule is None):
            remedies.append(f"--skip-op {quote(node.type)}")
        if not remedies:
            return f"{text}. Report it"
        return f"{text}. Fold with {' or '.join(remedies)}, and report it"

    def _unchecked_shape_rules(self, probe: FoldContext, step: Step) -> list[RuleInfo]:
        """Other plugins' shape rules upstream whose answers no run shows, as those in a body."""
        checked = set(probe.visited.nodes[probe.model.graph] if self._has_records else ())
        upstream, plugin = _ancestors(step.node), step.rule and step.rule.plugin
        rules = {
            str(rule): rule
            for action, node, rule in probe.fuel.steps
            if action == "infer" and node in upstream and node not in checked
            if rule and rule.plugin != plugin and (rule.override or rule.domain != step.node.domain)
        }
        return list(rules.values())


def _authors(probe: FoldContext, step: Step) -> list[object]:
    """The step's rule, and the lowerings and kernels that computed for it."""
    action, node, rule = step
    if action == "infer":
        kernel = probe.registry.find(node.type, domain=node.domain, version=node.version)
        describer = rule or (kernel if kernel and "infer" in kernel.overloads else None)
        return [describer] if describer else []
    if action == "evaluate":
        return probe.fuel.credited(Graph([node]).all_nodes())
    made = (new for each in probe.applied if each.old is node for new in each.new)
    return [rule or "the front end", *probe.fuel.credited(probe.must_fold.intersection(made))]


def _overridden_partial_values(probe: FoldContext, node: Node) -> list[Node]:
    """The nodes upstream that an overriding plugin evaluated in part. No fold stores that."""
    upstream = _ancestors(node)
    return [
        each
        for action, each, _ in probe.fuel.steps
        if action == "evaluate" and each in upstream
        if any(value.elements is not None for value in each.results)
        if any(getattr(author, "override", False) for author in probe.fuel.credited([each]))
    ]


def _ancestors(node: Node) -> set[Node]:
    """The nodes that it depends on, up to the constants."""
    found, pending = set(), [node]
    while pending:
        for value in pending.pop().operands:
            if value.constant is None and value.producer and value.producer not in found:
                found.add(value.producer)
                pending.append(value.producer)
    return found
