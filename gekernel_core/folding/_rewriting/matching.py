"""Finds a pattern at a node, by backtracking within a bound."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from gekernel_core._errors import NotChanged
from gekernel_core._plugins.definition import Argument, Attr, Call, Term, attrs_in
from gekernel_core.folding._ir.graph import Node, Value
from gekernel_core.folding._rewriting import literals
from gekernel_core.folding._rewriting.literals import is_float, shown
from gekernel_core.folding._rewriting.patterns import Chain, Pattern, Signed, opened

_MOST_STEPS = 2000
_LONGEST_DEFAULT = 2**16
_NODES_PER_OPERAND = 3  # As in `* (1 / sqrt(x))`.


class Default(Value):
    """A new vector for an input that the graph does without, such as a scale of ones."""


class Match(NamedTuple):
    """What each term stands for, and the nodes that this has taken."""

    bound: Mapping[Term, Any] = {}
    nodes: tuple[Node, ...] = ()

    def binding(self, term: Term, found: Any) -> "Match":
        return Match({term: found, **self.bound}, self.nodes)

    def taking(self, *nodes: Node) -> "Match":
        return Match(self.bound, (*self.nodes, *nodes))


class _Grouping(NamedTuple):
    """Some nodes of the graph, read as one sum or product of these items."""

    nodes: list[Node]
    items: list[Signed[Any]]

    def number(self, item: Any, exponent: float) -> float | None:
        """The item, if it is a number that has such a power."""
        read = (x for node in self.nodes for x in node.operands if x.producer not in self.nodes)
        number = literals.number(item, [x for x in read if x.constant is None])
        return None if exponent % 1 or (number == 0 and exponent < 0) else number

    def without(self, position: int) -> "_Grouping":
        return _Grouping(self.nodes, self.items[:position] + self.items[position + 1 :])


class Matcher:
    """One search. Each method gives every way to extend a match, or notes why there is none."""

    def __init__(self, pattern: Pattern, may_change: Callable[[Node], bool]) -> None:
        self.reason = "it has other operands"
        """Why the match that got furthest failed."""
        self._pattern = pattern
        self._may_change = may_change
        self._furthest = -1.0
        self._steps = 0

    def matches(self, root: Node) -> Iterator[Match]:
        found = self._term(self._pattern.root, root.results[0], Match())
        return (match for match in found if root in match.nodes)

    def _miss(
        self, match: Match, wanted: object, found: object, at: Node | None = None, bonus: float = 0
    ) -> Iterable[Match]:
        if (progress := len(match.bound) + bonus) > self._furthest:
            at = at or next(reversed(match.nodes), None)
            where = f" at {at.label}" if at else ""
            self._furthest = progress
            digits = 9 if shown(wanted) == shown(found) else 6
            self.reason = f"expected {shown(wanted, digits)}, found {shown(found, digits)}{where}"
        return ()

    def _term(self, term: Any, found: Any, match: Match) -> Iterable[Match]:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise NotChanged(f"no match was found in {_MOST_STEPS:,} steps")
        if attrs_in(term):
            items = literals.plain(found)
            if not isinstance(items, list | tuple) or len(items) != len(term):
                return self._miss(match, f"a list of {len(term)}", items)
            return self._pairs(list(zip(term, items, strict=True)), match)
        if not isinstance(term, Term):
            return [match] if literals.agrees(term, found) else self._miss(match, term, found)
        may_lack = isinstance(term, Argument) and term.default is None
        if found is None and may_lack and match.bound.get(term) is None:
            return [match.binding(term, None)]
        if isinstance(term, Attr):
            return self._attr(term, literals.plain(found), match)
        if not isinstance(found, Value):
            return self._miss(match, "a tensor", found)
        if match.bound.get(term) is found:
            return [match]
        if isinstance(term, Chain):
            return self._chain(term, found, match)
        if isinstance(term, Call):
            return self._call(term, found, match)
        if term in match.bound:
            return self._miss(match, f"{shown(match.bound[term])} again", found)
        return [match.binding(term, found)]

    def _attr(self, attr: Attr, found: Any, match: Match) -> Iterable[Match]:
        if not literals.fits_attr(found):
            return self._miss(match, f"a constant for {attr.name}", found)
        if attr in match.bound:
            return self._term(match.bound[attr], found, match)
        return [match.binding(attr, found)]

    def _call(self, call: Call, value: Value, match: Match) -> Iterable[Match]:
        node = self._producer(value)
        if node is None or node.type != call.op:
            return self._other_op(call.op, value, match)
        pairs = self._pattern.notation.pair_arguments(node, call.inputs, call.attrs)
        pairs.sort(key=lambda pair: isinstance(pair[0], Term))
        return self._pairs(pairs, match.binding(call, value), node)

    def _pairs(self, pairs: Sequence[tuple[Any, Any]], match: Match, *at: Node) -> Iterator[Match]:
        if not pairs:
            yield match.taking(*at)
            return
        for extended in self._term(*pairs[0], match.taking(*at)):
            yield from self._pairs(pairs[1:], extended, *at)

    def _chain(self, chain: Chain, value: Value, match: Match) -> Iterator[Match]:
        match = match.binding(chain, value)
        if chain.rounds_integers(chain.operands + chain.numbers) and not is_float(value.dtype):
            yield from self._call(self._pattern.ungrouped(chain.source), value, match)
            return
        for operands, start in _variants(chain, value, match):
            if len(operands) == 1 and operands[0][1] == 1 and not chain.numbers:
                yield from self._term(operands[0][0], value, start)
            elif value.producer and (parts := self._opened(value, chain)):
                # A product may have one more: the numerator of `1 / x`.
                most = len(operands) + len(chain.numbers) + chain.is_product
                for each in self._groupings(chain, _Grouping([value.producer], []), parts, most):
                    yield from self._operands(chain, operands, each, start.taking(*each.nodes))
            else:
                yield from self._other_op(self._pattern.op_type(chain.source), value, match)

    def _groupings(
        self, chain: Chain, settled: _Grouping, pending: list[Signed[Any]], most: int
    ) -> Iterator[_Grouping]:
        """Each pending operand is an item, or else the result of more of the same chain."""
        nodes, items = settled
        if len(pending) + len(items) > most or len(nodes) > _NODES_PER_OPERAND * most:
            return
        if not pending:
            yield settled
            return
        (x, sign), *rest = pending
        yield from self._groupings(chain, _Grouping(nodes, [*items, (x, sign)]), rest, most)
        may_open = isinstance(x, Value) and abs(sign) == 1
        if may_open and x.producer and (parts := self._opened(x, chain)):
            pending = [*((part, sign * own) for part, own in parts), *rest]
            yield from self._groupings(chain, _Grouping([*nodes, x.producer], items), pending, most)

    def _operands(
        self, chain: Chain, operands: Sequence[Signed[Any]], found: _Grouping, match: Match
    ) -> Iterator[Match]:
        """Pair each operand with an item. Those that are left over must be the chain's numbers."""
        if not operands:
            yield from self._numbers(chain, found, match)
            return
        (term, sign), *rest = operands
        known = match.bound.get(term) if isinstance(term, Attr) and abs(sign) == 1 else None
        if known and isinstance(known, int | float):
            chain = replace(chain, numbers=[*chain.numbers, (known, sign)])
            yield from self._operands(chain, rest, found, match)
            return
        for position, (item, own) in enumerate(found.items):
            if isinstance(term, Attr):
                extensions = self._captured(chain, term, (item, sign * own), found, match)
            elif own == sign:
                extensions = self._term(term, item, match)
            else:
                extensions = self._miss(match, chain.role(sign), chain.role(own), bonus=-0.5)
            for extended in extensions:
                yield from self._operands(chain, rest, found.without(position), extended)

    def _captured(
        self, chain: Chain, attr: Attr, item: Signed[Any], found: _Grouping, match: Match
    ) -> Iterable[Match]:
        if (number := found.number(*item)) is None:
            return self._miss(match, f"a constant for {attr.name}", item[0], found.nodes[0])
        return self._attr(attr, chain.total([(number, item[1])]), match)

    def _numbers(self, chain: Chain, found: _Grouping, match: Match) -> Iterable[Match]:
        numbers, last, wanted = [], found.nodes[0], chain.total(chain.numbers)
        for item, sign in found.items:
            if (number := found.number(item, sign)) is None:
                if chain.numbers:
                    return self._miss(match, wanted, item, last)
                count, noun = len(chain.operands), "factors" if chain.is_product else "terms"
                return self._miss(match, f"{count} {noun}", "more", last)
            if number != chain.neutral:
                numbers.append((number, sign))
                last = next((node for node in found.nodes if item in node.inputs), last)
        total, dtype = chain.total(numbers), last.results[0].dtype
        is_close = literals.is_close(total, wanted, dtype, len(numbers), chain.is_product)
        # More numbers than were written may be there to round, or to keep a value in range.
        if is_close and len(numbers) <= len(chain.numbers):
            return [match]
        if chain.is_product and wanted and [sign for _, sign in numbers] == [-1]:
            wanted, total = 1 / wanted, numbers[0][0]
        # All else fits, which is further than any miss among the operands.
        return self._miss(match, wanted, total, last, bonus=0.5)

    def _opened(self, value: Value, chain: Chain) -> list[Signed[Any]]:
        """The operands of the value's producer, if that is an operator of the chain."""
        node = self._producer(value)
        symbol = self._pattern.symbols.get(node.type, "") if node else ""
        if node is None or symbol not in chain.symbols:
            return []
        operands = [each.resolved() for each in node.operands]
        parts = opened(symbol, operands, literals.number(operands[-1], operands[:1]))
        return [] if chain.rounds_integers(parts) and not is_float(value.dtype) else parts

    def _producer(self, value: Value) -> Node | None:
        node = None if value.constant else value.producer
        if node is None or node.domain != self._pattern.notation.domain or len(node.outputs) != 1:
            return None
        return node if self._may_change(node) else None

    def _other_op(self, op_type: str, value: Value, match: Match) -> Iterable[Match]:
        node = None if value.constant else value.producer
        if node is None:
            return self._miss(match, op_type, value)
        found = node.type if self._may_change(node) else f"a protected {node.type}"
        return self._miss(match, op_type, found, node)


def _variants(
    chain: Chain, value: Value, match: Match
) -> Iterator[tuple[list[Signed[Any]], Match]]:
    """The chain's operands, and then without those that a vector of defaults can stand for."""
    yield chain.operands, match
    optional = [x for x, _ in chain.operands if chain.may_lack(x) and x not in match.bound]
    length = value.shape[-1] if optional and value.shape else None
    if value.dtype is None or not isinstance(length, int) or length > _LONGEST_DEFAULT:
        return
    vector = np.full(length, chain.neutral, value.dtype)
    for count in range(1, len(optional) + 1):
        for absent in combinations(optional, count):
            rest = [each for each in chain.operands if not any(each[0] is x for x in absent)]
            defaults = {x: Default.of(vector, x.name) for x in absent}
            yield rest, Match({**match.bound, **defaults}, match.nodes)
