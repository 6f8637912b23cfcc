"""Reads definitions backwards: as rewrites of the nodes in which their patterns may end."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import islice

from gekernel_core._errors import NotChanged
from gekernel_core._plugins.definition import Fusion
from gekernel_core._plugins.opset import RuleInfo
from gekernel_core.folding._context import FoldContext
from gekernel_core.folding._diagnostics import NeedsUses
from gekernel_core.folding._ir.graph import Node, Value
from gekernel_core.folding._notation import Notation
from gekernel_core.folding._rewriting.builder import Builder
from gekernel_core.folding._rewriting.matching import Default, Match, Matcher
from gekernel_core.folding._rewriting.patterns import Pattern

_NEAREST = 32


class Fusions:
    """The rewrites for those of these rules that are fusions in one of the groups."""

    def __init__(
        self, context: FoldContext, rules: Sequence[RuleInfo], groups: Collection[str]
    ) -> None:
        self._is_traced = bool(context.options.trace)
        self._by_root: defaultdict[tuple[str, str], list[_Rewrite]] = defaultdict(list)
        if (notation := context.model.notation) is None:
            return
        rewrites = [
            _Rewrite(rule, rule.function, notation, context)
            for rule in rules
            if isinstance(rule.function, Fusion) and rule.group in groups
        ]
        # A group that the user has named wins over the general one, and then the larger pattern.
        rewrites.sort(key=lambda each: (each.rule.group == "fuse", -len(each.fusion.terms)))
        for rewrite in rewrites:
            for op_type in rewrite.pattern.root_types:
                self._by_root[notation.domain, op_type].append(rewrite)

    def at(self, node: Node) -> list[RuleInfo]:
        """Those that may match. Most arithmetic is no match, which a short walk shows."""
        if not (found := self._by_root.get((node.domain, node.type))):
            return []
        if self._is_traced:
            return [each.rule for each in found]
        nearby = _types_before(node, found[0].pattern.symbols)
        return [each.rule for each in found if each.pattern.landmarks <= nearby]


def _types_before(root: Node, arithmetic: Collection[str]) -> set[str]:
    """The types of the nearest nodes that only arithmetic parts from the root."""
    nodes = [root]
    for node in islice(nodes, _NEAREST):
        if node.type in arithmetic:
            nodes += [x.producer for x in node.inputs if x and x.producer and not x.constant]
    return {node.type for node in nodes}


class _Rewrite:
    """A fusion as the function of a rule, for one attempt at a fold."""

    def __init__(
        self, rule: RuleInfo, fusion: Fusion, notation: Notation, context: FoldContext
    ) -> None:
        self.__name__, self.__module__ = fusion.__name__, fusion.__module__
        self.rule = rule._replace(function=self)
        self.fusion, self.pattern = fusion, Pattern(fusion, notation)
        self._context = context

    def __call__(self, root: Node, build: Builder) -> Value:
        claims, served = self._context.claims, self.rule.versions
        if root.domain == self.rule.domain and served and root.version not in served:
            raise NotChanged(f"it does not serve version {root.version} of {root.domain}")
        if outer := claims.enclosing(root):
            raise NotChanged(f"it is part of a larger pattern, which ends at {outer.label}")
        matcher, refusal = Matcher(self.pattern, build._may_change), None
        for match in matcher.matches(root):
            try:
                fused = self._fused(match, build)
            except NotChanged as error:
                refusal = refusal or error
                continue
            except NeedsUses:
                claims.add(root, match.nodes)
                claims.undecided.add(root)
                raise
            claims.add(root, match.nodes)
            return self._built(fused, root, build)
        raise refusal or NotChanged(matcher.reason)

    def _fused(self, match: Match, build: Builder) -> Node:
        """The node that would stand for a match, with the outputs that it would replace."""
        fusion, bound = self.fusion, match.bound
        inputs = [bound[each] for each in fusion.inputs]
        while inputs and inputs[-1] is None:
            inputs.pop()
        attrs = {each.name: bound[each] for each in fusion.attrs if bound[each] is not None}
        fused = Node(self.rule.type, self.rule.domain, inputs, [], attrs=attrs)
        fused.outputs = [bound[each] for each in self.pattern.outputs]
        if inner := next((x for x in fused.operands if x.producer in match.nodes), None):
            raise NotChanged(f"its input {inner.name!r} is computed within the pattern")
        if len({y for y in fused.results if y.producer in match.nodes}) < len(fused.results):
            raise NotChanged("an operand is missing, so the model does not compute each output")
        if fusion.when and not fusion.when(fused, build):
            given = ", ".join(str(x.desc or "a tensor of unknown dtype") for x in fused.operands)
            raise NotChanged(f"the pattern is there, but its condition does not hold for {given}")
        for node in match.nodes:
            if not build.is_local(node):
                raise NotChanged(f"the {node.type} node {node.label!r} is outside the body")
            if node.outputs[0] not in fused.outputs and not build.goes_with(node, match.nodes):
                raise NotChanged(f"the {node.type} node {node.label!r} has other readers")
        uses, root = build._uses(), bound[self.pattern.root]
        # The op will stand at the root, so no reader of another output may come before that.
        for value in (y for y in fused.results if y is not root):
            others = [node for node in build.readers(value) if node not in match.nodes]
            if not uses.is_confined(value, uses.graph_of[root.producer]):
                raise NotChanged(f"{value.name!r} is read within a body")
            if any(self._context.table.has(y) for node in others for y in node.results):
                raise NotChanged(f"{value.name!r} is read before the pattern ends")
        return fused

    def _built(self, fused: Node, root: Node, build: Builder) -> Value:
        attrs = self.fusion.attrs_of(fused) if self.fusion.attrs_of else fused.attrs
        inputs = [
            build.constant(x.array, x.name) if isinstance(x, Default) else x for x in fused.inputs
        ]
        op_type = f"{fused.domain}::{fused.type}"
        outputs = build.node_with_outputs(op_type, len(fused.outputs), *inputs, **attrs)
        replacements = dict(zip(fused.results, outputs, strict=True))
        result = replacements.pop(root.results[0])
        build._side_outputs = replacements
        return result
