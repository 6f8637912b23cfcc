"""The checks of definitions. They need no expected values: a definition is its own oracle."""

from collections.abc import Callable, Iterator

import numpy as np

from gekernel_core._plugins.opset import RuleInfo
from gekernel_core._types.dtypes import kind
from gekernel_core._types.tensor import Tensor
from gekernel_core.folding import Graph, Node, Value
from gekernel_core.folding._ir.cloning import clone
from gekernel_core.testing._case_graph import CaseGraph, View, leaves
from gekernel_core.testing._rule_checks import computed, is_valid, rule_check, variants
from gekernel_core.testing._rule_trial import RuleTrial, require_true
from gekernel_core.testing._runner import Violation
from gekernel_core.testing._trial import require_equal

_NEAR = 1.1
"""What a near miss multiplies a constant by."""


def true_definition(trial: RuleTrial) -> Iterator[RuleInfo | None]:
    for case, built, given in variants(trial, alone=True):
        trial.bench.fold(built.graph, {"expand"}, given, is_valid=is_valid(case))
        require_true(built.graph.outputs, case, built, given)
        if not built.graph.nodes:
            yield trial.rules.expand


def finds_its_expansion(trial: RuleTrial) -> Iterator[RuleInfo]:
    if (built := _expansion(trial)) is None or not _fuses(trial, built, _copy(built), f"{built}"):
        return
    assert trial.bench.host and trial.bench.host.notation
    operators = trial.bench.host.notation.operators
    for position, node in enumerate(built.graph.nodes):
        if node.type in (operators["+"], operators["*"]):
            given = f"{built}, with the operands of {_place(position, node)} swapped"
            if not _fuses(trial, built, _edited(built, position, _swap), given):
                raise Violation(f"given {given}, it found nothing")
    yield from _fusions(trial)


def leaves_near_misses(trial: RuleTrial) -> Iterator[RuleInfo]:
    if (built := _expansion(trial)) is None:
        return
    edits = {"another constant in": _detune, "swapped operands in": _swap, "a reader of": _expose}
    for position, node in enumerate(built.graph.nodes):
        for name, edit in edits.items():
            given = f"{built}, with {name} {_place(position, node)}"
            _fuses(trial, built, _edited(built, position, edit), given)
    yield from _fusions(trial)


def _fusions(trial: RuleTrial) -> list[RuleInfo]:
    """Those that make the case's op, if that is defined."""
    rules = trial.bench.own.rules if trial.rules.expand else ()
    op = trial.case.op.domain, trial.case.op.type
    return [rule for rule in rules if rule.kind == "fuse" and (rule.domain, rule.type) == op]


DEFINITION_CHECKS = (
    rule_check(
        true_definition,
        "a definition gives the outputs, and true shapes however little it is told",
        lambda trial: [trial.rules.expand] if trial.rules.expand else [],
    ),
    rule_check(
        finds_its_expansion,
        "a fusion finds its definition's expansion, in each order of the operands",
        _fusions,
    ),
    rule_check(
        leaves_near_misses,
        "a fusion leaves a near miss alone, or else computes the same",
        _fusions,
    ),
)


def _expansion(trial: RuleTrial) -> CaseGraph | None:
    """The case's node on run-time inputs, expanded."""
    if not is_valid(trial.case):
        return None
    case = trial.case.alone()
    built = CaseGraph(case, View(leaves(case)), trial.bench.version_of)
    report = trial.bench.fold(built.graph, {"expand", "expansion"}, built)
    return built if report.rewrites else None


def _fuses(trial: RuleTrial, built: CaseGraph, graph: Graph, given: str) -> bool:
    """Whether the op takes the place of nodes. If it does, it must compute what they did."""
    fused = clone(graph, {value: value for value in built.feeds}, {})
    if not trial.bench.fold(fused, {"expand", "fuse"}, given, is_valid=False).rewrites:
        return False
    got, wanted = (
        [Tensor(y.array) for y in computed(trial, each, built.feeds, given, {"expand"})]
        for each in (fused, graph)
    )
    tolerance = 1e-2 if wanted[0].dtype.itemsize < 4 else 1e-5
    require_equal(got, wanted, given, tolerance, tolerance)
    return True


def _copy(built: CaseGraph) -> Graph:
    return clone(built.graph, {value: value for value in built.feeds}, {})


def _edited(built: CaseGraph, position: int, edit: Callable[[Graph, Node], None]) -> Graph:
    graph = _copy(built)
    edit(graph, graph.nodes[position])
    return graph


def _place(position: int, node: Node) -> str:
    return f"the {node.type} that is node {position} of its expansion"


def _swap(graph: Graph, node: Node) -> None:
    if len(node.operands) == 2 and node.input(0).dtype == node.input(1).dtype:
        node.inputs.reverse()


def _detune(graph: Graph, node: Node) -> None:
    for position, x in enumerate(node.inputs):
        if x and x.constant and kind(x.constant.dtype) == "float":
            graph.constants.append(Value.of(np.asarray(x.array * _NEAR, x.dtype), x.name))
            node.inputs[position] = graph.constants[-1]


def _expose(graph: Graph, node: Node) -> None:
    graph.outputs += node.results
