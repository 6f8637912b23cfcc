"""The rewrite driver. A replacement takes effect only after it has been visited and checked."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

from gekernel_core._errors import NotChanged, ParamInvalid, describe
from gekernel_core._plugins.opset import RuleInfo
from gekernel_core._plugins.rulebook import OpRules
from gekernel_core._types.dims import Dim, is_symbol
from gekernel_core._types.dtypes import DType
from gekernel_core.folding._context import FoldContext, Rewrite
from gekernel_core.folding._diagnostics import Failure, NeedsUses, call
from gekernel_core.folding._evaluation.budget import OverBudget
from gekernel_core.folding._evaluation.inference import extend_outputs
from gekernel_core.folding._ir.graph import Graph, Node, NotConstant, Value
from gekernel_core.folding._report import Cause
from gekernel_core.folding._restrictions import RewriteSite, Verdict
from gekernel_core.folding._rewriting.builder import Builder, Replacement
from gekernel_core.folding._rewriting.fusion import Fusions
from gekernel_core.folding._rewriting.legalization import Legalizer
from gekernel_core.folding._rewriting.termination import Chain, Nontermination
from gekernel_core.folding._rewriting.unrolling import Unrolling
from gekernel_core.folding._sizing.growth import GrowthMeter

_Splice: TypeAlias = Callable[[Node, Graph, Graph], list[Node]]
"""Folds into a node's graph its replacement, and gives the nodes that this has added."""
_Visit: TypeAlias = Callable[[Graph], list[Node]]
"""The same, for the node at hand."""


class _Unfit(NotChanged):
    """The model cannot take a replacement. Unlike a failed match, this is reported."""


class Rewriter:
    """Applies the first rewrite that suits a node."""

    def __init__(self, context: FoldContext) -> None:
        self.waiting: set[Node] = set()
        """The nodes with a rewrite that needs use counts."""
        self.under_way: set[Node] = set()
        """The nodes whose replacements are being visited, and must not be merged with them."""
        self.legalizer = Legalizer(context)
        self._context = context
        self._groups = {None, *context.options.groups}
        groups = context.options.groups
        self._fusions = Fusions(context, context.registry.rules if groups else (), groups)
        self._diagnostics = context.diagnostics
        self._is_debugged = bool(context.options.trace) or context.fuel.is_limited
        self._unrollings: list[Unrolling | None] = [None]
        self._chains: dict[Node, Chain] = {}
        inputs = context.model.graph.inputs
        self._input_dims = {dim for value in inputs for dim in value.shape or () if is_symbol(dim)}

    def rewrite(self, node: Node, rules: OpRules, graph: Graph, splice: _Splice) -> bool:
        """Whether the node was replaced. If not, all that `splice` has done is taken back."""
        context, claims = self._context, self._context.claims
        if claims.enclosing(node) in claims.undecided:
            self.waiting.add(node)
            return False
        claims.release(node)
        nodes, visit = context.visited.nodes[graph], partial(splice, node, graph)
        count, mark, applied = len(nodes), context.table.mark(), len(context.applied)
        expansions = self.legalizer.expansions(node, rules, self.under_way)
        for rule in (*self._fusions.at(node), *rules.rewrites, None, *expansions):
            if rule is not None and rule.group not in self._groups:
                continue
            if (self._is_debugged or context.disabled) and not self._may_try(rule, node):
                continue
            try:
                if rule is not None and (node.bodies or rule.group == "unroll"):
                    if self._unroll(rule, node, visit):
                        return True
                elif proposal := self.propose(rule, node):
                    self._require_in_scope(rule, node, proposal[0])
                    self._visit(rule, node, visit, *proposal)
                    self._commit(rule, node, proposal[0])
                    return True
                else:
                    continue
            except NeedsUses:
                self.waiting.add(node)
                self._diagnostics.trace(rule, node, "the node went before its readers were counted")
            except NotChanged as refusal:
                cause = Cause.OVER_BUDGET if isinstance(refusal, OverBudget) else Cause.DECLINED
                self._diagnostics.add(node, cause, str(refusal))
                if isinstance(refusal, _Unfit):
                    self._diagnostics.unapplied[node] = str(refusal)
                self._diagnostics.trace(rule, node, refusal)
            except (Failure, ParamInvalid) as error:
                self._diagnostics.add_fault(node, error)
                self._diagnostics.trace(rule, node, error)
            except Nontermination as error:
                if error.chain.depth:
                    raise
                self._disable(error, node)
            del nodes[count:], context.applied[applied:]
            context.table.rewind(mark)
        return False

    def _may_try(self, rule: RuleInfo | None, node: Node) -> bool:
        """Whether the rule is enabled here, and there is fuel for it."""
        if verdict := self._context.disabled.get(RewriteSite.of(rule, node)):
            self._diagnostics.add(node, *verdict)
            self._diagnostics.trace(rule, node, verdict.reason)
            return False
        if has_fuel := self._context.fuel.spend("rewrite", node, rule):
            self._diagnostics.trace(rule, node, "it gave no replacement, and no reason")
        return has_fuel

    def report_nontermination(self, last_round: Sequence[Rewrite]) -> None:
        """Report the rules that, after many rounds, still rewrite what they have made."""
        for _, old, new in last_round:
            chain = self._chains.get(old)
            if chain is not None and chain.is_suspicious:
                self._disable(Nontermination(chain), new[-1] if new else old)

    def _disable(self, error: Nontermination, node: Node) -> None:
        self._diagnostics.add_fault(node, Failure(str(error)))
        # What earlier rounds have done cannot be undone, except by starting again.
        if error.chain.rounds > 1:
            for rule in error.chain.repeated():
                self._context.disabled[RewriteSite.of(rule, node)] = Verdict(
                    Cause.FAILED, str(error)
                )

    def propose(self, rule: RuleInfo | None, node: Node) -> tuple[Graph, list[Node]] | None:
        """The replacement that a rule would make, and its new nodes. Nothing changes yet.

        Raises:
            NotChanged: The rule applies, but the model cannot take its nodes.
        """
        if rule is None:
            simpler = self._context.model.rewrite(node)
            return None if simpler is None else (simpler, [] if node.bodies else simpler.nodes)
        try:
            return _built(rule, node, Builder(node, self._context))
        except _Unfit:
            raise
        except NotChanged as refusal:
            if rule.kind == "expand":
                self._context.unexpanded[node] = str(refusal)
            self._diagnostics.trace(rule, node, refusal)
            return None

    def _unroll(self, rule: RuleInfo, node: Node, visit: _Visit) -> bool:
        """Apply a rule that may copy a body many times. The report says why unrolling declined."""
        meter = GrowthMeter(node, self._context.model, self._context.visited)
        step = partial(self._visit, rule, node, visit)
        unrolling = Unrolling(self._context.growth, meter, step, self._unrollings[-1])
        self._unrollings.append(unrolling)
        try:
            proposal = _built(rule, node, Builder(node, self._context, unrolling))
        except NotChanged as refusal:
            if str(refusal) and (rule.group or unrolling.has_begun or isinstance(refusal, _Unfit)):
                raise
            self._diagnostics.trace(rule, node, refusal)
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
        chain = self._chains.get(node) or Chain(node, len(new))
        chain.admit(rule, new)
        for each in new:
            each.origin = node.origin or node
            self._chains[each] = chain
        chain.depth += 1
        self.under_way.add(node)
        try:
            with self._context.using(None):
                added = visit(replacement)
        finally:
            self.under_way.remove(node)
            chain.depth -= 1
        self.legalizer.require_admissible(rule, node, added, replacement.outputs)
        self._require_loadable(rule, new)
        return added

    def _require_in_scope(self, rule: RuleInfo | None, node: Node, replacement: Graph) -> None:
        """A replacement may read only its own values, and those that exist before the node."""
        if rule is None or self._context.trial_depth:
            return
        table, constants = self._context.table, self._context.visited.constant_scope
        own = {*node.operands, *replacement.constants}
        read = []
        for each in replacement.nodes:
            read += each.operands
            own.update(each.results)
        uses = self._context.uses
        pairs = zip(node.outputs, replacement.outputs, strict=True)
        read += (new for old, new in pairs if old and (uses is None or uses.of(old)))
        for value in map(Value.resolved, read):
            if value.producer is node:
                raise Failure(f"{rule} used an output of the node that it replaces")
            if not (value in own or value in constants or table.has(value)):
                raise Failure(
                    f"{rule} used {value!r}, which does not exist before the node; make constants "
                    "and nodes with the builder"
                )

    def _require_loadable(self, rule: RuleInfo | None, new: Sequence[Node]) -> None:
        with _blaming(rule):
            for node in new if rule else ():
                if not all(value.constant or value.replacement for value in node.results):
                    self._context.model.validate(node)

    def _commit(self, rule: RuleInfo | None, node: Node, replacement: Graph) -> None:
        for each in replacement.nodes:
            if each in self._context.must_fold and each.results[0].resolved().constant is None:
                raise _Unfit(f"{rule} needs a {each.type} of constants that does not fold")
        pairs = zip(node.outputs, replacement.outputs, strict=True)
        results = {old: value.resolved() for old, value in pairs if old is not None}
        earlier = replacement.side_outputs if isinstance(replacement, Replacement) else {}
        results |= {old: value.resolved() for old, value in earlier.items()}
        for old, value in results.items():
            self._verify(rule or "the front end's rewrite", node, old, value)
        for old, value in results.items():
            old.replacement = value
        for old in earlier:
            assert self._context.uses and old.producer
            self._context.uses.replace(old.producer, self._context.uses.graph_of[node])
        node.essential = False
        self._diagnostics.trace(rule, node)
        self._context.applied.append(Rewrite(rule, node, replacement.nodes))

    def _verify(self, author: object, node: Node, old: Value, new: Value) -> None:
        """Hold a replacement to the dtype and the shape of the value that it replaces."""
        if new.producer is node:
            raise Failure(f"{author} replaced an output by one of the node's own")
        if old.contradicts(new):
            raise Failure(f"{author} gave {new.desc} in place of {old.desc}")
        if old.dtype is None and not _may_be_equal(old.declared, new.dtype):
            raise Failure(f"{author} gave {new.dtype}, but the model declares {old.declared}")
        for pair in zip(old.shape or (), new.shape or (), strict=False):
            if pair[0] != pair[1] and all(map(self._is_given, pair)):
                raise _Unfit(f"{author} gave the shape {new.shape} in place of {old.shape}")

    def _is_given(self, dim: int | Dim) -> bool:
        return isinstance(dim, int) or dim in self._input_dims


def _built(rule: RuleInfo, node: Node, build: Builder) -> tuple[Graph, list[Node]] | None:
    inputs = node.inputs[:]
    try:
        answer = call(rule, rule.function, node, build)
    finally:
        changed, node.inputs = node.inputs, inputs
    if changed != inputs:
        raise Failure(f"{rule} changed the node's inputs in place; return build.copy(node, ...)")
    if answer is None:
        return None
    if isinstance(answer, list | tuple):
        extend_outputs(build._context.model, node, len(answer))
    outputs = _outputs(rule, node, answer)
    with _blaming(rule):
        return build._finish(outputs)


@contextmanager
def _blaming(rule: RuleInfo | None) -> Iterator[None]:
    """Lay at a rule's door what the front end says of the nodes that it made."""
    try:
        yield
    except NotConstant:
        raise
    except NotChanged as refusal:
        raise _Unfit(f"{rule} is not applied: {refusal}") from None
    except Exception as error:
        cause = error if isinstance(error, ParamInvalid) else describe(error)
        raise Failure(f"{rule} made a malformed node: {cause}") from None


def _may_be_equal(first: DType | None, second: DType | None) -> bool:
    return first is None or second is None or first == second


def _outputs(rule: RuleInfo, node: Node, answer: Any) -> list[Value]:
    """A rewrite's answer, if it is a value for each of the node's outputs."""
    values = list(answer) if isinstance(answer, list | tuple) else [answer]
    if len(values) == len(node.outputs):
        pairs = list(zip(node.outputs, values, strict=True))
        if all(old is None or isinstance(value, Value) for old, value in pairs):
            return [Value() if old is None else value for old, value in pairs]
    count = len(node.outputs)
    raise Failure(f"{rule} gave {answer!r:.80}, not a Value for each of {count} output(s)")
