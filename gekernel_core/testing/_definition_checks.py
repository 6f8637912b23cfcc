"""The checks of definitions. They need no expected values: a definition is its own oracle."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import cast

import numpy as np

from gekernel_core._plugins.definition import Fusion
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
    for rule, built in _expansions(trial):
        if not _fuses(trial, built, built.graph, f"{built}"):
            continue
        assert trial.bench.host and trial.bench.host.notation
        operators = trial.bench.host.notation.operators
        for position, node in enumerate(built.graph.nodes):
            if node.type in (operators["+"], operators["*"]):
                given = f"{built}, with the operands of {_place(position, node)} swapped"
                if not _fuses(trial, built, _edited(built, position, _swap), given):
                    raise Violation(f"given {given}, it found nothing")
        yield rule


def leaves_near_misses(trial: RuleTrial) -> Iterator[RuleInfo]:
    edits = {"another constant in": _detune, "swapped operands in": _swap, "a reader of": _expose}
    for rule, built in _expansions(trial):
        for (position, node), (name, edit) in product(enumerate(built.graph.nodes), edits.items()):
            given = f"{built}, with {name} {_place(position, node)}"
            _fuses(trial, built, _edited(built, position, edit), given)
        yield rule


def _fusions(trial: RuleTrial) -> list[RuleInfo]:
    """Those that make the case's op, if that is defined, with the attrs that they capture."""
    rules = trial.bench.own.rules if trial.rules.expand else ()
    op = trial.case.op.domain, trial.case.op.type
    fusions = (rule for rule in rules if rule.kind == "fuse" and (rule.domain, rule.type) == op)
    return [rule for rule in fusions if not cast(Fusion, rule.function).attrs_of]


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


def _expansions(trial: RuleTrial) -> Iterator[tuple[RuleInfo, CaseGraph]]:
    """The case's node on run-time inputs, expanded by the formula of each fusion."""
    for rule in _fusions(trial) if is_valid(trial.case) else ():
        case, formula = trial.case.alone(), cast(Fusion, rule.function).definition
        built = CaseGraph(case, View(leaves(case)), trial.bench.version_of)
        expansion = rule._replace(kind="expand", function=formula, group=None)
        if trial.bench.fold(built.graph, {"expand"}, built, expansion=expansion).rewrites:
            yield rule, built


def _fuses(trial: RuleTrial, built: CaseGraph, graph: Graph, given: str) -> bool:
    """Whether the op takes the place of nodes. If it does, it must compute what they did."""
    fused = _copy(graph, built)
    if not trial.bench.fold(fused, {"expand", "fuse"}, given, is_valid=False).rewrites:
        return False

    def outputs(of: Graph) -> list[Tensor]:
        return [Tensor(y.array) for y in computed(trial, of, built.feeds, given, {"expand"})]

    try:
        wanted = outputs(graph)
    except Violation:
        return True  # An edit may leave no valid model, as swapping a Conv's operands does.
    tolerance = 1e-2 if wanted[0].dtype.itemsize < 4 else 1e-5
    require_equal(outputs(fused), wanted, given, tolerance, tolerance)
    return True


def _copy(graph: Graph, built: CaseGraph) -> Graph:
    return clone(graph, {value: value for value in built.feeds}, {})


def _edited(built: CaseGraph, position: int, edit: Callable[[Graph, Node], None]) -> Graph:
    graph = _copy(built.graph, built)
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
