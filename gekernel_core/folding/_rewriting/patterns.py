"""A definition in the form in which it is matched: sums and products have no order or grouping."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from numbers import Real
from typing import Any, TypeAlias, TypeVar

from gekernel_core._plugins.definition import Call, Fusion, Input, Term
from gekernel_core.folding._notation import Notation

_T = TypeVar("_T")
Signed: TypeAlias = tuple[_T, int]
"""An operand, with -1 if it is subtracted or divided by."""

SUM, PRODUCT = ("+", "-"), ("*", "/", "**", "neg", "reciprocal")
_POWERS = (-2, -1, 2, 3, 4)


@dataclass(eq=False)
class Chain(Term):
    """A sum or a product of any length."""

    op: str
    """The op type that the definition ends it with."""
    symbols: tuple[str, ...]
    operands: list[Signed[Any]] = field(default_factory=list)
    numbers: list[Signed[float]] = field(default_factory=list)

    @property
    def is_product(self) -> bool:
        return self.symbols is PRODUCT

    @property
    def neutral(self) -> int:
        return 1 if self.is_product else 0

    @property
    def divides(self) -> bool:
        return self.is_product and any(sign < 0 for _, sign in (*self.operands, *self.numbers))

    def total(self, numbers: list[Signed[float]]) -> float:
        total: float = self.neutral
        for number, sign in numbers:
            total = total * number**sign if self.is_product else total + number * sign
        return total

    def may_lack(self, operand: Any) -> bool:
        """Whether the operand is an input whose default changes nothing."""
        return isinstance(operand, Input) and operand.default == self.neutral


def opened(symbol: str, operands: list[Any], power: object) -> list[Signed[Any]]:
    """An operator's operands as those of a chain. `power` is the second, if that is a number."""
    first = operands[0]
    if symbol == "**":
        times = next((each for each in _POWERS if each == power), 0)
        return [(first, 1 if times > 0 else -1)] * abs(times)
    if symbol == "neg":
        return [(first, 1), (-1, 1)]
    if symbol == "reciprocal":
        return [(first, -1)]
    return [(first, 1), (operands[1], -1 if symbol in ("-", "/") else 1)]


class Pattern:
    """A fusion's terms for one format. Each `Call` has an op type, and arithmetic is `Chain`s."""

    def __init__(self, fusion: Fusion, notation: Notation) -> None:
        self.notation = notation
        self.symbols = {op_type: symbol for symbol, op_type in notation.operators.items()}
        self._uses = Counter(t for call in fusion.terms for t in getattr(call, "terms", ()))
        self._uses.update(fusion.outputs)
        self._compiled = cache(self._compile)
        self.root = self._compiled(fusion.root)
        self.outputs = list(map(self._compiled, fusion.outputs))
        self.root_types = self._types(self.root)
        """The op types that a match may end in."""
        self.landmarks = _landmarks(self.root)
        """The ops that only arithmetic parts from the root. A match has them all."""

    def _compile(self, term: Term) -> Term:
        if not isinstance(term, Call):
            return term
        op_type = self.notation.operators.get(term.op, term.op)
        for symbols in (SUM, PRODUCT):
            if operands := self._opened(term, symbols):
                chain = Chain(op_type, symbols)
                self._extend(chain, operands)
                # Those that say least about a node are tried last.
                chain.operands.sort(key=lambda each: not isinstance(each[0], Call | Chain))
                return chain
        attrs = {name: self._argument(each) for name, each in term.attrs.items()}
        return Call(op_type, tuple(map(self._argument, term.inputs)), attrs)

    def _argument(self, given: Any) -> Any:
        return self._compiled(given) if isinstance(given, Term) else given

    def _opened(self, term: Any, symbols: tuple[str, ...]) -> list[Signed[Any]]:
        symbol = self.symbols.get(term.op, term.op) if isinstance(term, Call) else ""
        if symbol not in symbols:
            return []
        last = term.inputs[-1]
        return opened(symbol, term.inputs, last if isinstance(last, Real) else None)

    def _extend(self, chain: Chain, operands: list[Signed[Any]], outer: int = 1) -> None:
        for operand, sign in operands:
            # A term that is used twice is a value of its own in the graph too.
            if (inner := self._opened(operand, chain.symbols)) and self._uses[operand] == 1:
                self._extend(chain, inner, sign * outer)
            elif isinstance(operand, Real):
                chain.numbers.append((float(operand), sign * outer))
            else:
                chain.operands.append((self._argument(operand), sign * outer))

    def _types(self, term: Term) -> set[str]:
        if not isinstance(term, Chain):
            return {term.op} if isinstance(term, Call) else set()
        needed = [operand for operand, _ in term.operands if not term.may_lack(operand)]
        types = {self.notation.operators[symbol] for symbol in term.symbols}
        return types | self._types(needed[0]) if len(needed) == 1 and not term.numbers else types


def _landmarks(term: Any) -> set[str]:
    if isinstance(term, Chain):
        return {op for operand, _ in term.operands for op in _landmarks(operand)}
    return {term.op} if isinstance(term, Call) else set()
