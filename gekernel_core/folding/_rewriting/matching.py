"""Finds a pattern at a node, by backtracking within a bound."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from math import prod
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from gekernel_core._errors import NotChanged
from gekernel_core._plugins.definition import Attr, Call, Input, Term
from gekernel_core._types.dtypes import DType, kind
from gekernel_core.folding._ir.graph import MAX_ELEMENTS, Node, Value
from gekernel_core.folding._rewriting.patterns import PRODUCT, Chain, Pattern, Signed, opened

_MOST_STEPS = 2000
_SIX_DIGITS = 5e-6
_FLOAT32 = np.dtype(np.float32)


class Default(Value):
    """A new vector for an input that the graph does without, such as a scale of ones."""


class Match(NamedTuple):
    """What each term stands for, and the nodes that this has taken."""

    bound: Mapping[Term, Any] = {}
    nodes: tuple[Node, ...] = ()

    @property
    def last(self) -> Node | None:
        return self.nodes[-1] if self.nodes else None

    def binding(self, term: Term, found: Any) -> "Match":
        return Match({term: found, **self.bound}, self.nodes)

    def taking(self, *nodes: Node) -> "Match":
        return Match(self.bound, (*self.nodes, *nodes))


class Matcher:
    """One search. Each method yields every way to extend a match, and notes why there is none."""

    def __init__(self, pattern: Pattern, may_change: Callable[[Node], bool]) -> None:
        self.reason = "it has other operands"
        """Why the match that got furthest failed."""
        self._pattern = pattern
        self._may_change = may_change
        self._furthest = -1
        self._steps = 0

    def matches(self, root: Node) -> Iterator[Match]:
        found = self._term(self._pattern.root, root.results[0], Match())
        return (match for match in found if root in match.nodes)

    def _miss(self, match: Match, wanted: object, found: object, at: Node | None) -> None:
        if (progress := len(match.bound)) > self._furthest:
            where = f" at {at.label}" if at else ""
            self._furthest = progress
            self.reason = f"expected {_shown(wanted)}, found {_shown(found)}{where}"

    def _term(self, term: Any, found: Any, match: Match) -> Iterator[Match]:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise NotChanged(f"no match was found in {_MOST_STEPS:,} steps")
        if not isinstance(term, Term):
            if _agrees(term, found):
                yield match
            else:
                self._miss(match, term, found, match.last)
        elif isinstance(term, Attr):
            yield from self._attr(term, _plain(found), match)
        elif not isinstance(found, Value):
            self._miss(match, "a tensor", found, match.last)
        elif match.bound.get(term) is found:
            yield match
        elif isinstance(term, Chain):
            yield from self._chain(term, found, match)
        elif isinstance(term, Call):
            yield from self._call(term, found, match)
        elif term in match.bound:
            self._miss(match, f"{match.bound[term].name!r} again", repr(found.name), match.last)
        else:
            yield match.binding(term, found)

    def _attr(self, attr: Attr, found: Any, match: Match) -> Iterator[Match]:
        if isinstance(found, Value) or found is None or not _fits_attr(found):
            self._miss(match, f"a constant for {attr.name}", found, match.last)
        elif attr in match.bound:
            yield from self._term(match.bound[attr], found, match)
        else:
            yield match.binding(attr, found)

    def _producer(self, value: Value) -> Node | None:
        node = None if value.constant else value.producer
        is_plain = node and node.domain == self._pattern.notation.domain and len(node.outputs) == 1
        return node if node and is_plain and self._may_change(node) else None

    def _unexpected(self, op_type: str, value: Value, match: Match) -> None:
        node = None if value.constant else value.producer
        if node is None:
            self._miss(match, op_type, value, match.last)
        else:
            found = node.type if self._producer(value) else f"a {node.type} that must stay"
            self._miss(match, op_type, found, node)

    def _call(self, call: Call, value: Value, match: Match) -> Iterator[Match]:
        node, notation = self._producer(value), self._pattern.notation
        if node is None or node.type != call.op:
            return self._unexpected(call.op, value, match)
        wanted = notation.arguments(node, call.inputs, call.attrs)
        found = notation.arguments(node, [x and x.resolved() for x in node.inputs], node.attrs)
        matches: Iterator[Match] = iter([match.binding(call, value)])
        for name in sorted({**wanted, **found}, key=lambda key: isinstance(wanted.get(key), Term)):
            matches = self._argument(wanted.get(name), found.get(name), node, matches)
        yield from matches
        return None

    def _argument(
        self, wanted: Any, found: Any, node: Node, matches: Iterator[Match]
    ) -> Iterator[Match]:
        for match in matches:
            yield from self._term(wanted, found, match.taking(node))

    def _chain(self, chain: Chain, value: Value, match: Match) -> Iterator[Match]:
        is_float = value.dtype is not None and kind(value.dtype) == "float"
        divides = any(sign < 0 for _, sign in (*chain.operands, *chain.numbers))
        if chain.symbols is PRODUCT and divides and not is_float:
            return self._miss(match, "floats", value.dtype, value.producer)
        entered = match.binding(chain, value)
        for operands, start in self._variants(chain, value, entered):
            if len(operands) == 1 and operands[0][1] > 0 and not chain.numbers:
                yield from self._term(operands[0][0], value, start)
            elif parts := self._opened(value, chain, is_float):
                # One more for the numerator of `1 / x`.
                most = len(operands) + len(chain.numbers) + chain.neutral
                for items, nodes in self._groupings(chain, is_float, parts, [], [value], most):
                    yield from self._operands(chain, operands, items, start.taking(*nodes), nodes)
            else:
                self._unexpected(chain.op, value, match)
        return None

    def _variants(
        self, chain: Chain, value: Value, match: Match
    ) -> Iterator[tuple[list[Signed[Any]], Match]]:
        """The chain's operands, and then without those that a vector of defaults can stand for."""
        yield chain.operands, match
        optional = [x for x, _ in chain.operands if chain.may_lack(x) and x not in match.bound]
        length = value.shape[-1] if optional and value.shape else None
        if value.dtype is None or not isinstance(length, int) or length > MAX_ELEMENTS**2:
            return
        for count in range(1, len(optional) + 1):
            for absent in combinations(optional, count):
                filled = {
                    x: Default.of(np.full(length, x.default, value.dtype), x.name) for x in absent
                }
                rest = [each for each in chain.operands if not any(each[0] is x for x in absent)]
                yield rest, Match({**match.bound, **filled}, match.nodes)

    def _opened(self, value: Value, chain: Chain, is_float: bool) -> list[Signed[Any]]:
        node = self._producer(value)
        symbol = self._pattern.symbols.get(node.type, "") if node else ""
        if node is None or symbol not in chain.symbols:
            return []
        operands = [each.resolved() for each in node.operands]
        parts = opened(symbol, operands, _number(operands[-1], operands[:1]))
        # Integer division rounds, so it cannot be regrouped.
        return parts if is_float or not chain.neutral or all(s > 0 for _, s in parts) else []

    def _groupings(
        self,
        chain: Chain,
        is_float: bool,
        pending: list[Signed[Any]],
        items: list[Signed[Any]],
        taken: list[Value],
        most: int,
    ) -> Iterator[tuple[list[Signed[Any]], list[Node]]]:
        """Each way to read the graph as a chain of at most so many items, with its nodes."""
        if len(pending) + len(items) > most or len(taken) > most + 1:
            return
        if not pending:
            yield items, [value.producer for value in taken if value.producer]
            return
        (first, sign), *rest = pending
        yield from self._groupings(chain, is_float, rest, [*items, (first, sign)], taken, most)
        if isinstance(first, Value) and (parts := self._opened(first, chain, is_float)):
            pending = [*((part, sign * own) for part, own in parts), *rest]
            yield from self._groupings(chain, is_float, pending, items, [*taken, first], most)

    def _operands(
        self,
        chain: Chain,
        operands: Sequence[Signed[Any]],
        items: list[Signed[Any]],
        match: Match,
        nodes: list[Node],
    ) -> Iterator[Match]:
        """Pair each operand with an item. Those that are left over must be the chain's numbers."""
        if not operands:
            yield from self._numbers(chain, items, match, nodes)
            return
        (term, sign), *rest = operands
        if len(items) < len(operands):
            return self._miss(match, f"more operands of {chain.op}", nodes[0].type, nodes[0])
        for position, (item, own) in enumerate(items):
            if isinstance(term, Attr):
                number = _number(item, _variables(nodes))
                if number is not None and (number or own == sign):
                    item = number if own == sign else chain.total([(number, -1)])
                elif isinstance(item, Value) and item.constant:
                    self._miss(match, f"one number for {term.name}", item.desc, nodes[0])
                    continue
            elif own != sign:
                continue
            others = items[:position] + items[position + 1 :]
            for extended in self._term(term, item, match):
                yield from self._operands(chain, rest, others, extended, nodes)
        return None

    def _numbers(
        self, chain: Chain, items: list[Signed[Any]], match: Match, nodes: list[Node]
    ) -> Iterator[Match]:
        numbers, variables = [], _variables(nodes)
        for item, sign in items:
            number = _number(item, variables)
            if number is None or (number == 0 and sign < 0 and chain.neutral):
                return self._miss(match, f"no more operands of {chain.op}", item, nodes[0])
            if number != chain.neutral:
                numbers.append((number, sign))
        wanted, found = chain.total(chain.numbers), chain.total(numbers)
        dtype = nodes[0].results[0].dtype
        # More numbers than were written may be there to round, or to keep a value in range.
        if len(numbers) <= len(chain.numbers) and _is_close(found, wanted, dtype, len(numbers)):
            yield match
        else:
            held = (n for n in nodes for x in n.operands if any(x is item for item, _ in items))
            if chain.neutral and len(numbers) == 1 and numbers[0][1] < 0 and wanted:
                wanted, found = 1 / wanted, numbers[0][0]
            self._miss(match.binding(Input("numbers"), None), wanted, found, next(held, nodes[0]))
        return None


def _variables(nodes: Sequence[Node]) -> list[Value]:
    """What a chain of nodes reads from outside, constants aside."""
    return [x for node in nodes for x in node.operands if not (x.constant or x.producer in nodes)]


def _number(item: Any, beside: Sequence[Value]) -> float | None:
    """A constant's one finite element, unless broadcasting it could raise the rank."""
    if not isinstance(item, Value):
        return float(item)
    constant = item.constant
    if constant is None or prod(constant.shape) != 1:
        return None
    if constant.shape and all(len(constant.shape) > len(x.shape or ()) for x in beside):
        return None
    number = np.ravel(_plain(item)).item()
    return number if isinstance(number, int | float) and np.isfinite(number) else None


def _plain(found: Any) -> Any:
    """A small constant as Python numbers. Anything else is given back."""
    if not isinstance(found, Value) or found.constant is None:
        return found
    if prod(found.constant.shape) > MAX_ELEMENTS:
        return found
    is_float = kind(found.constant.dtype) == "float"
    return (found.array.astype(float) if is_float else found.array).tolist()


def _agrees(wanted: Any, found: Any) -> bool:
    dtype = found.dtype if isinstance(found, Value) else None
    found = _plain(found)
    if isinstance(found, Value) or np.shape(wanted) != np.shape(found):
        return False
    if np.asarray(found).dtype.kind != "f" or np.asarray(wanted).dtype.kind not in "iuf":
        return bool(np.array_equal(wanted, found))
    return _is_close(found, wanted, _FLOAT32 if dtype is None else dtype)


def _is_close(found: Any, wanted: Any, dtype: DType | None, roundings: int = 1) -> bool:
    """Whether `found` is `wanted`, rounded to the dtype or to six digits."""
    if dtype is None or kind(dtype) != "float":
        return bool(np.array_equal(found, wanted))
    tolerance = _SIX_DIGITS + roundings * float(ml_dtypes.finfo(dtype).eps) / 2
    return bool(np.allclose(found, wanted, tolerance, 0))


def _fits_attr(plain: Any) -> bool:
    """Formats keep a real attr as a float32."""
    numbers = np.asarray(plain)
    with np.errstate(all="ignore"):
        return numbers.dtype.kind != "f" or _is_close(numbers.astype(_FLOAT32), numbers, _FLOAT32)


def _shown(thing: object) -> str:
    thing = _plain(thing) if isinstance(thing, Value) and thing.shape in ((), (1,)) else thing
    if isinstance(thing, Value):
        return f"the constant {thing.desc}" if thing.constant else repr(thing.name)
    if isinstance(thing, Term):
        return "an input"
    return (
        "nothing" if thing is None else f"{thing:.6g}" if isinstance(thing, float) else str(thing)
    )
