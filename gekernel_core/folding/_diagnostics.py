"""Carries the refusals and faults of kernels and rules up to the report."""

from collections.abc import Callable, Collection
from typing import Any

from gekernel_core._errors import (
    FoldError,
    GekernelError,
    NotChanged,
    ParamInvalid,
    describe,
    listing,
)
from gekernel_core._plugins.opset import RuleInfo
from gekernel_core._plugins.registry import Registry
from gekernel_core._plugins.result import Result, Status
from gekernel_core._plugins.rulebook import names_of
from gekernel_core._types.tensor import Tensor
from gekernel_core.folding._ir.graph import Graph, Node, NotConstant
from gekernel_core.folding._report import Cause, Kept, Traced

_FAULTS = (Cause.FAILED, Cause.INVALID)


class NeedsUses(BaseException):
    """A rewrite asked for use counts before dead code was gone. It is tried again afterwards."""


class Failure(GekernelError):
    """A kernel or a rule crashed or broke its contract."""

    def __init__(self, reason: str, traceback: str = "") -> None:
        super().__init__(reason)
        self.traceback = traceback


def call(rule: RuleInfo, function: Callable[..., Any], *arguments: object) -> Any:
    """Run a rule's function. It may decline; anything else that it raises becomes a `Failure`."""
    try:
        return function(*arguments)
    except (Failure, NeedsUses, KeyboardInterrupt):
        raise
    except (NotChanged, ParamInvalid) as error:
        if not (error.args or isinstance(error, NotConstant)):
            error.args = (f"{rule} declined without a reason",)
        raise
    except BaseException as error:
        from traceback import format_exception

        trace = "".join(format_exception(error))
        raise Failure(f"{rule} raised {describe(error)}", trace) from None


def outputs_of(result: Result) -> tuple[Tensor, ...]:
    """As `Result.unwrap`, but a crash keeps its traceback."""
    if result.status is Status.FAILED:
        raise Failure(result.reason, result.traceback)
    return result.unwrap()


def unless_loaded(distribution: str, registry: Registry) -> str:
    """The distribution to advise, unless it is loaded and so has not helped."""
    return (
        "" if any(each.distribution == distribution for each in registry.plugins) else distribution
    )


class Diagnostics:
    """Why nodes stay. If `strict`, a malformed node or a failed kernel stops the fold."""

    def __init__(self, strict: bool, traced: Collection[str] = ()) -> None:
        self._strict = strict
        self._traced = traced
        self.by_node: dict[Node, Kept] = {}
        self.declined_shapes: dict[Node, str] = {}
        """Why a node's shape rule gave no answer."""
        self.wanted_plugins: dict[Node, str] = {}
        """The distribution, not loaded, whose kernel would have got further with a node."""
        self.unapplied: dict[Node, str] = {}
        """Why the model could not take a rewrite that matched."""
        self.outcomes: dict[tuple[str, Node], Traced] = {}
        """By the name of a traced rule, and the node that it tried."""

    def trace(self, rule: RuleInfo | None, node: Node, outcome: object = "applied") -> None:
        """Record what a rule made of a node, if the user asked. The last word counts."""
        for name in self._traced:
            if rule is not None and name in names_of(rule):
                said = str(outcome) or "an input is not constant"
                self.outcomes[name, node] = Traced(name, node.label, node.type, said)

    def add(
        self, node: Node, cause: Cause, reason: str, traceback: str = "", install: str = ""
    ) -> None:
        """Record why a node stays. A fault outranks whatever is said of the node later."""
        if node not in self.by_node or self.by_node[node].cause not in _FAULTS:
            self.by_node[node] = Kept(
                node.label, node.type, node.domain, cause, reason, traceback, install
            )

    def mentions(self, node: Node) -> bool:
        """Whether inference or evaluation has had something to say of the node."""
        return node in self.by_node or node in self.declined_shapes or node in self.wanted_plugins

    def summary(self, graph: Graph) -> tuple[tuple[Kept, ...], list[str]]:
        """Why the folded graph's nodes stayed, and a note on the failures at nodes that went."""
        gone = dict(self.by_node)
        kept = tuple([gone.pop(node) for node in graph.all_nodes() if node in gone])
        told = {each.reason for each in kept}
        failures = [k for k in gone.values() if k.cause is Cause.FAILED and k.reason not in told]
        return kept, [
            f"A plugin failed at {len(failures)} node(s) that went all the same, first "
            f"{first.op} node {first.node!r}: {first.reason}"
            for first in failures[:1]
        ]

    def unapplied_notes(self, graph: Graph) -> list[str]:
        """A note for each reason why rewrites matched at nodes that are still there."""
        labels: dict[str, list[str]] = {}
        for node in graph.all_nodes() if self.unapplied else ():
            if node in self.unapplied:
                labels.setdefault(self.unapplied[node], []).append(node.label)
        return [
            f"{reason[0].upper()}{reason[1:]}. It matched at {listing(map(repr, nodes), 1)}."
            for reason, nodes in labels.items()
        ]

    def add_fault(self, node: Node, error: Failure | ParamInvalid) -> None:
        traceback = error.traceback if isinstance(error, Failure) else ""
        if self._strict:
            stop = FoldError(
                f"{node.type} node {node.label!r}: {error}. Without --strict the node stays."
            )
            if traceback:
                stop.add_note(traceback)
            raise stop from None
        cause = Cause.FAILED if isinstance(error, Failure) else Cause.INVALID
        self.add(node, cause, str(error), traceback)
