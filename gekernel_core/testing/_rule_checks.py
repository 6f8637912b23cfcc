"""The checks of op rules. Each yields the rules that answered on its case."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from gekernel_core._plugins.opset import RuleInfo
from gekernel_core._plugins.result import Status
from gekernel_core._types.tensor import Tensor
from gekernel_core.folding import Graph, Value
from gekernel_core.folding._ir.cloning import clone
from gekernel_core.testing._case import Case
from gekernel_core.testing._case_graph import CaseGraph, views
from gekernel_core.testing._rule_trial import RuleTrial, require_true
from gekernel_core.testing._runner import Check, Violation

_EVERYTHING = ("kernel", "infer", "lower", "rewrite", "expand")


def true_shapes(trial: RuleTrial) -> Iterator[RuleInfo | None]:
    for case, built, given in variants(trial, alone=True):
        trial.bench.fold(built.graph, {"infer"}, given, is_valid=is_valid(case))
        require_true(built.graph.outputs, case, built, given)
        if any(y.dtype is not None or y.shape is not None for y in built.graph.outputs):
            yield trial.rules.infer


def true_lowering(trial: RuleTrial) -> Iterator[RuleInfo | None]:
    for case, built, given in variants(trial, alone=True):
        report = trial.bench.fold(built.graph, {"infer", "lower"}, given, is_valid=is_valid(case))
        require_true(built.graph.outputs, case, built, given)
        if not (built.graph.nodes or is_valid(case)):
            raise Violation(f"given {given}, it answered, but the case expects {case.expected!r}")
        if not built.graph.nodes:
            yield trial.rules.lower
        elif case is trial.case and is_valid(case) and not built.feeds:
            reasons = "".join(f": {kept.reason}" for kept in report.kept)
            raise Violation(f"given {given}, it declined{reasons}")


def true_rewrites(trial: RuleTrial) -> Iterator[RuleInfo | None]:
    for case, built, given in variants(trial, alone=False):
        report = trial.bench.fold(built.graph, _EVERYTHING, given, is_valid=is_valid(case))
        applied = [each.name for each in report.rewrites]
        if applied and is_valid(case):
            given = f"{given}, after {' and '.join(applied)}"
            require_true(built.graph.outputs, case, built, given)
            outputs = computed(
                trial, built.graph, built.feeds, given, {"kernel", "lower", "expand"}
            )
            require_true(outputs, case, built, given)
            yield from (rule for rule in trial.bench.own.rules if rule.name in applied)


def rule_check(
    run: Callable[[RuleTrial], Iterable[object]],
    requirement: str,
    judged: Callable[[RuleTrial], Sequence[RuleInfo]],
) -> Check[RuleTrial]:
    """A check that, if a rule declined every case, runs again to hear why."""

    def reasons(trial: RuleTrial, rule: RuleInfo) -> list[str]:
        with trial.bench.tracing(rule) as outcomes:
            list(run(trial))
        return outcomes

    return Check(run, requirement, judged, reasons)


RULE_CHECKS = (
    rule_check(
        true_shapes,
        "what a shape rule says is true of the outputs, however little it is told",
        lambda trial: [trial.rules.infer] if trial.rules.infer else [],
    ),
    rule_check(
        true_lowering,
        "a lowering gives the outputs, and bypasses only a no-op",
        lambda trial: [trial.rules.lower] if trial.rules.lower else [],
    ),
    rule_check(
        true_rewrites,
        "what a rewrite builds computes the outputs of the original",
        lambda trial: trial.rules.rewrites,
    ),
)


def variants(trial: RuleTrial, *, alone: bool) -> Iterator[tuple[Case, CaseGraph, str]]:
    """Each size and view of the case. If it is `alone`, the nodes that feed it are left out."""
    for case in trial.cases():
        node = case.alone() if alone else case
        source = "" if case is trial.case else " (a size for which the kernel gave the outputs)"
        for view in views(node):
            built = CaseGraph(node, view, trial.bench.version_of)
            yield case, built, f"{built}{source}"


def computed(
    trial: RuleTrial,
    rewritten: Graph,
    feeds: Mapping[Value, Tensor],
    given: str,
    kinds: Collection[str],
) -> list[Value]:
    """The outputs of a graph on these inputs."""
    inputs = {value: Value.of(x, value.name) for value, x in feeds.items()}
    copy = clone(rewritten, dict(inputs), {})
    graph = Graph(copy.nodes, copy.outputs, [*copy.constants, *inputs.values()])
    report = trial.bench.fold(graph, kinds, given)
    for node in graph.nodes:
        reason = next((kept.reason for kept in report.kept), "it declined")
        raise Violation(f"given {given}, its {node.type} node cannot be computed: {reason}")
    return graph.outputs


def is_valid(case: Case) -> bool:
    return not isinstance(case.expected, Status)
