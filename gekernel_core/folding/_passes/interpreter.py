"""Runs the bodies of a node on constants, within a bound on work."""

from collections import ChainMap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from gekernel_core._errors import NotChanged
from gekernel_core._plugins.rulebook import OpRules
from gekernel_core.folding._context import FoldContext
from gekernel_core.folding._diagnostics import Diagnostics, Failure, NeedsUses
from gekernel_core.folding._evaluation.budget import OverBudget
from gekernel_core.folding._evaluation.dispatch import Dispatcher
from gekernel_core.folding._evaluation.expansion import ExpandingInference
from gekernel_core.folding._ir.graph import Contents, Graph, Node, Value
from gekernel_core.folding._ir.liveness import LiveBody, live_body
from gekernel_core.folding._report import Cause
from gekernel_core.folding._rewriting.driver import Rewriter

_BOUNDS = {"steps": 10_000, "bytes read": 2**31, "bytes written": 2**28}
"""For one node, with all that is nested in it. A step is a node, or the start of a body."""
_NODES_PER_FOLD = 4
"""How many nodes of one fold may each use up a bound."""
_DEEPEST_REWRITE = 8


class _TooMuchWork(NotChanged):
    """It stops the outermost node, and so is not blamed on an inner one."""


def is_constant(value: Value) -> bool:
    """Whether a value is a constant, or a sequence of them."""
    if value.contents is None or value.contents.items is None:
        return value.constant is not None
    return all(item.resolved().constant is not None for item in value.contents.items)


class Interpreter:
    """Evaluates the live nodes of visited bodies, with the rules and kernels that fold any node."""

    def __init__(self, context: FoldContext, rewriter: Rewriter) -> None:
        model, registry = context.model, context.registry
        self._skip_ops = context.options.skip_ops
        self._visited = context.visited
        # The nodes that run are copies, so what is said of them stays out of the report.
        self._diagnostics = diagnostics = Diagnostics(strict=False)
        self._inference = ExpandingInference(model, registry, diagnostics, context.budget)
        self._dispatcher = Dispatcher(model, registry, diagnostics, context.budget, context.fuel)
        self._rewriter = rewriter
        self._live: dict[Graph, LiveBody] = {}
        self._spent = dict.fromkeys(_BOUNDS, 0)
        self._at_start = self._spent.copy()
        self._exhausted: _TooMuchWork | None = None

    def frame(self, node: Node) -> "Frame | None":
        """What runs the bodies of a node that has been visited, if it reads only constants."""
        if not all(map(is_constant, node.operands)):
            return None
        self._live = {body: live_body(body, self._visited) for body in node.bodies}
        captured = [value for live in self._live.values() for value in live.captured]
        if not all(map(is_constant, captured)):
            return None
        sequences = [value.contents for value in (*node.operands, *captured) if value.contents]
        items = [item.resolved() for each in sequences for item in each.items or ()]
        self._visited.captured[node] = (*captured, *items)
        self._at_start, self._exhausted = self._spent.copy(), None
        return Frame(self)

    def require(self, unit: str, amount: int) -> None:
        """Decline unless this much more work is within the bounds."""
        total, bound = self._spent[unit] + amount, _BOUNDS[unit]
        if total - self._at_start[unit] > bound:
            reason = f"evaluating it takes more than {bound:,} {unit}"
        elif total > bound * _NODES_PER_FOLD:
            reason = f"this fold has used up its {bound * _NODES_PER_FOLD:,} {unit} for bodies"
        else:
            return
        self._exhausted = _TooMuchWork(reason)
        raise self._exhausted

    def live_nodes(self, body: Graph) -> list[Node]:
        if body not in self._live:
            self._live[body] = live_body(body, self._visited)
        return self._live[body].nodes

    def run_body(self, body: Graph, frame: "Frame") -> list[Value]:
        self._spend("steps", 1)
        for node in self.live_nodes(body):
            outputs = [v and Value(v.name, declared=v.declared) for v in node.outputs]
            copy = replace(
                node, inputs=[v and frame.lookup(v) for v in node.inputs], outputs=outputs
            )
            self._run(copy, frame, 0)
            frame.values.update(zip(node.results, copy.results, strict=False))
        return list(map(frame.lookup, body.outputs))

    def _spend(self, unit: str, amount: int) -> None:
        self.require(unit, amount)
        self._spent[unit] += amount

    def _run(self, node: Node, frame: "Frame", depth: int) -> None:
        """Give the node's outputs their values, or decline."""
        if node.pinned or node.type in self._skip_ops:
            raise NotChanged(_blame(node, node.pinned or "named by --skip-op"))
        self._spend("steps", 1)
        self._spend("bytes read", _nbytes(node.operands))
        rules = self._inference.rules(node)
        if not node.bodies:
            self._inference.infer(node, rules)
        expected = sum((value.desc and value.desc.nbytes) or 0 for value in node.results)
        self._spend("bytes written", expected)
        # The shape rule of an op that builds a sequence has said all that there is to say.
        if not node.results or not all(map(_is_computed, node.results)):
            for value, result in zip(
                node.outputs, self._results(node, rules, frame, depth), strict=True
            ):
                if value is not None:
                    value.dtype, value.shape = result.dtype, result.shape
                    value.constant, value.contents = result.constant, result.contents
            self._spend("bytes written", max(_nbytes(node.results) - expected, 0))
        for value in node.results:
            # Or each iteration would keep all the earlier ones in memory.
            value.producer = None

    def _results(self, node: Node, rules: OpRules, frame: "Frame", depth: int) -> Sequence[Value]:
        results = self._dispatcher.evaluate(node, rules, frame=frame)
        kept = self._diagnostics.by_node.pop(node, None)
        if self._exhausted:
            raise self._exhausted
        if kept and kept.cause is Cause.FAILED:
            raise Failure(kept.reason, kept.traceback)
        if kept and kept.cause is Cause.OVER_BUDGET:
            raise OverBudget(_blame(node, kept.reason))
        if results is None and not node.bodies and (not kept or kept.cause is Cause.NO_KERNEL):
            results = self._rewritten(node, rules, frame, depth)
        if results is None or not all(
            value is None or _is_computed(result)
            for value, result in zip(node.outputs, results, strict=True)
        ):
            raise NotChanged(_blame(node, kept.reason if kept else "it gives no constant"))
        return results

    def _rewritten(
        self, node: Node, rules: OpRules, frame: "Frame", depth: int
    ) -> Sequence[Value] | None:
        """The outputs by way of a rewrite, which is how an op reads a sequence."""
        for rule in rules.rewrites if depth < _DEEPEST_REWRITE else ():
            with suppress(NeedsUses):
                if rule.group is None and (proposal := self._rewriter.propose(rule, node)):
                    for each in proposal[0].nodes:
                        self._run(each, frame, depth + 1)
                    return proposal[0].outputs
        return None


@dataclass
class Frame:
    """The values of the bodies that are running."""

    interpreter: Interpreter
    values: ChainMap[Value, Value] = field(default_factory=ChainMap)

    def lookup(self, value: Value) -> Value:
        value = value.resolved()
        return self.values.get(value, value)

    def call(self, body: Graph, inputs: Sequence[Value]) -> list[Value]:
        if len(inputs) != len(body.inputs):
            raise NotChanged(f"the body takes {len(body.inputs)} inputs, not {len(inputs)}")
        values = self.values.new_child(dict(zip(body.inputs, inputs, strict=True)))
        return self.interpreter.run_body(body, Frame(self.interpreter, values))

    def reserve(self, body: Graph, times: int) -> None:
        self.interpreter.require("steps", times * (1 + len(self.interpreter.live_nodes(body))))


def _is_computed(value: Value) -> bool:
    return value.constant is not None or (value.contents or Contents()).items is not None


def _nbytes(values: Sequence[Value]) -> int:
    return sum(value.constant.nbytes for value in values if value.constant is not None)


def _blame(node: Node, reason: str) -> str:
    return f"the {node.type} node {node.label!r} in its body cannot be evaluated: {reason}"
