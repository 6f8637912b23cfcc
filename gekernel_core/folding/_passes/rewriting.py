"""The rewrite driver. A replacement takes effect only after it has been visited and checked."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from gekernel_core._dims import Dim, is_symbol
from gekernel_core._errors import NotChanged, ParamInvalid
from gekernel_core._opset import RuleInfo
from gekernel_core._rulebook import OpRules
from gekernel_core.folding._diagnostics import Diagnostics, Failure, NeedsUses, call
from gekernel_core.folding._ir.graph import Graph, Node, Value
from gekernel_core.folding._passes.builder import Builder, Surroundings
from gekernel_core.folding._passes.dce import Visited
from gekernel_core.folding._passes.growth import GrowthLimit, GrowthMeter, OverBudget
from gekernel_core.folding._passes.unrolling import Unrolling
from gekernel_core.folding._report import Cause

_Visit: TypeAlias = Callable[[Graph], list[Node]]
"""Folds a replacement into the graph, and gives the nodes that this has added."""

_DEEPEST = 24
"""How often in a row a node's replacement may be replaced again."""
_MOST_REWRITES = 64
_REWRITES_PER_NEW_NODE = 4


class Rewrite(NamedTuple):
    """A rewrite that took effect. `rule` is `None` for one of the front end's own."""

    rule: RuleInfo | None
    old: Node
    new: list[Node]


@dataclass
class _Chain:
    """All the rewrites that follow from one node of the input."""

    root: Node
    allowance: int
    rules: list[RuleInfo | None] = field(default_factory=list)
    """Those that are under way, outermost first."""


class _Runaway(Exception):
    """Rewrites that do not end. It unwinds to the node at which they began."""

    def __init__(self, chain: _Chain) -> None:
        authors = [str(rule or "the front end") for rule in chain.rules]
        repeated = [each for each in dict.fromkeys(authors) if authors.count(each) > 1]
        super().__init__(f"{' and '.join(repeated or authors[:1])} kept rewriting its own result")


class Rewriter:
    """Applies the first rewrite that suits a node.

    Args:
        surroundings: What builders may look at.
        groups: The optional groups that the user asked for.
        diagnostics: Where faults go.
        visited: What the forward pass has made of the graphs.
        limit: What unrolling may add to the model.
    """

    def __init__(
        self,
        surroundings: Surroundings,
        groups: Collection[str],
        diagnostics: Diagnostics,
        visited: Visited,
        limit: GrowthLimit,
    ) -> None:
        self.applied: list[Rewrite] = []
        self.waiting: set[Node] = set()
        """The nodes with a rewrite that needs use counts."""
        self.under_way: set[Node] = set()
        """The nodes whose replacements are being visited, and must not be merged with them."""
        self._surroundings = surroundings
        self._groups = {None, *groups}
        self._diagnostics = diagnostics
        self._visited = visited
        self._limit = limit
        self._unrollings: list[Unrolling | None] = [None]
        self._chains: dict[Node, _Chain] = {}
        inputs = surroundings.model.graph.inputs
        self._input_dims = {dim for value in inputs for dim in value.shape or () if is_symbol(dim)}

    def rewrite(self, node: Node, rules: OpRules, visit: _Visit, undo: Callable[[], None]) -> bool:
        """Whether the node was replaced. `undo` takes back all that `visit` has done."""
        candidates = [rule for rule in rules.rewrites if rule.group in self._groups]
        for rule in (*candidates, None):
            applied = len(self.applied)
            try:
                if rule is not None and (node.bodies or rule.group == "unroll"):
                    if self._unroll(rule, node, visit):
                        return True
                elif proposal := self.propose(rule, node):
                    self._visit(rule, node, visit, *proposal)
                    self._commit(rule, node, proposal[0])
                    return True
                else:
                    continue
            except NeedsUses:
                self.waiting.add(node)
            except NotChanged as refusal:
                cause = Cause.OVER_BUDGET if isinstance(refusal, OverBudget) else Cause.DECLINED
                self._diagnostics.add(node, cause, str(refusal))
            except (Failure, ParamInvalid) as error:
                self._diagnostics.add_fault(node, error)
            except _Runaway as error:
                if node in self._chains:
                    raise
                self._diagnostics.add_fault(node, Failure(str(error)))
            undo()
            del self.applied[applied:]
        return False

    def propose(self, rule: RuleInfo | None, node: Node) -> tuple[Graph, list[Node]] | None:
        """The replacement that a rule would make, and its new nodes. Nothing changes yet."""
        if rule is None:
            simpler = self._surroundings.model.rewrite(node)
            return None if simpler is None else (simpler, [] if node.bodies else simpler.nodes)
        try:
            return _built(rule, node, Builder(node, self._surroundings))
        except NotChanged:
            return None

    def _unroll(self, rule: RuleInfo, node: Node, visit: _Visit) -> bool:
        """Apply a rule that may copy a body many times. The report says why unrolling declined."""
        meter = GrowthMeter(node, self._surroundings.model, self._visited)
        step = partial(self._visit, rule, node, visit)
        unrolling = Unrolling(self._limit, meter, step, self._unrollings[-1])
        self._unrollings.append(unrolling)
        try:
            proposal = _built(rule, node, Builder(node, self._surroundings, unrolling))
        except NotChanged as refusal:
            if str(refusal) and (rule.group or unrolling.has_begun):
                raise
            return False
        finally:
            self._unrollings.pop()
        if proposal is None:
            return False
        added = step(*proposal)
        if unrolling.has_begun or rule.group == "unroll":
            unrolling.finish(added, proposal[0].outputs)
        self._commit(rule, node, Graph(unrolling.nodes + proposal[0].nodes, proposal[0].outputs))
        return True

    def _visit(
        self, rule: RuleInfo | None, node: Node, visit: _Visit, replacement: Graph, new: list[Node]
    ) -> list[Node]:
        chain = self._chains.get(node) or _Chain(
            node, _MOST_REWRITES + _REWRITES_PER_NEW_NODE * len(new)
        )
        for each in new:
            each.origin = node.origin or node
            self._chains[each] = chain
        try:
            with self._step(chain, rule, node):
                return visit(replacement)
        finally:
            for each in new:
                del self._chains[each]

    def _commit(self, rule: RuleInfo | None, node: Node, replacement: Graph) -> None:
        for each in replacement.nodes:
            if each.must_fold and each.results[0].resolved().constant is None:
                raise NotChanged(f"{rule} needs a {each.type} of constants that does not fold")
        pairs = zip(node.outputs, replacement.outputs, strict=True)
        results = {old: value.resolved() for old, value in pairs if old is not None}
        for old, value in results.items():
            self._verify(rule or "the front end's rewrite", node, old, value)
        for old, value in results.items():
            old.replacement = value
        node.essential = False
        self.applied.append(Rewrite(rule, node, replacement.nodes))

    @contextmanager
    def _step(self, chain: _Chain, rule: RuleInfo | None, node: Node) -> Iterator[None]:
        chain.rules.append(rule)
        chain.allowance -= 1
        if chain.allowance < 0 or len(chain.rules) > _DEEPEST:
            raise _Runaway(chain)
        uses, self._surroundings.uses = self._surroundings.uses, None
        self.under_way.add(node)
        try:
            yield
        finally:
            self.under_way.remove(node)
            self._surroundings.uses = uses
            chain.rules.pop()

    def _verify(self, author: object, node: Node, old: Value, new: Value) -> None:
        """Hold a replacement to the dtype and the shape of the value that it replaces."""
        if new.producer is node:
            raise Failure(f"{author} replaced an output by one of the node's own")
        if old.contradicts(new):
            raise Failure(f"{author} gave {new.desc} in place of {old.desc}")
        for pair in zip(old.shape or (), new.shape or (), strict=False):
            if pair[0] != pair[1] and all(map(self._is_given, pair)):
                raise NotChanged(f"{author} gave the shape {new.shape} in place of {old.shape}")

    def _is_given(self, dim: int | Dim) -> bool:
        return isinstance(dim, int) or dim in self._input_dims


def _built(rule: RuleInfo, node: Node, build: Builder) -> tuple[Graph, list[Node]] | None:
    answer = call(rule, rule.function, node, build)
    return None if answer is None else build._finish(_outputs(rule, node, answer))


def _outputs(rule: RuleInfo, node: Node, answer: Any) -> list[Value]:
    """A rewrite's answer, if it is a value for each of the node's outputs."""
    values = list(answer) if isinstance(answer, list | tuple) else [answer]
    if len(values) == len(node.outputs):
        pairs = list(zip(node.outputs, values, strict=True))
        if all(old is None or isinstance(value, Value) for old, value in pairs):
            return [Value() if old is None else value for old, value in pairs]
    count = len(node.outputs)
    raise Failure(f"{rule} gave {answer!r:.80}, not a Value for each of {count} output(s)")
