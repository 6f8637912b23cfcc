"""A definition in the form in which it is matched: sums and products have no order or grouping."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from math import ceil
from numbers import Real
from typing import Any, TypeAlias, TypeVar

import numpy as np

from gekernel_core._plugins.definition import Call, Fusion, Input, Term
from gekernel_core.folding._notation import Notation

_T = TypeVar("_T")
Signed: TypeAlias = tuple[_T, float]
"""An operand with its sign in a sum, or its exponent in a product: 1, -1, 0.5 or -0.5."""

SUM, PRODUCT = ("+", "-"), ("*", "/", "**", "neg", "reciprocal", "sqrt")
_UNARY = ("neg", "reciprocal", "sqrt")
_POWERS = (-2, -1, -0.5, 0.5, 2, 3, 4)
_TERMS: dict[float, str] = {1: "an addition", -1: "a subtraction"}
_FACTORS = {1: "a factor", -1: "a divisor", 0.5: "a square root", -0.5: "an inverse square root"}


@dataclass(eq=False)
class Chain(Term):
    """A sum or a product of any length."""

    source: Call
    """The operator that the definition ends it with."""
    symbols: tuple[str, ...]
    operands: list[Signed[Any]] = field(default_factory=list)
    numbers: list[Signed[float]] = field(default_factory=list)

    @property
    def is_product(self) -> bool:
        return self.symbols is PRODUCT

    @property
    def neutral(self) -> int:
        return 1 if self.is_product else 0

    def rounds_integers(self, operands: Iterable[Signed[Any]]) -> bool:
        """Whether it divides or takes a root, so that only floats can be regrouped."""
        return self.is_product and any(sign != 1 for _, sign in operands)

    def role(self, sign: float) -> str:
        return (_FACTORS if self.is_product else _TERMS)[sign]

    def total(self, numbers: list[Signed[float]]) -> float:
        total: float = self.neutral
        for number, sign in numbers:
            total = total * number**sign if self.is_product else total + number * sign
        return total

    def may_lack(self, operand: Any) -> bool:
        """Whether the operand is an input whose default changes nothing."""
        return isinstance(operand, Input) and np.array_equal(operand.default, self.neutral)


def opened(symbol: str, operands: Sequence[Any], power: Any) -> list[Signed[Any]]:
    """An operator's operands as those of a chain. `power` is the second, if that is a number."""
    if len(operands) != (1 if symbol in _UNARY else 2):
        return []
    first = operands[0]
    if symbol == "neg":
        return [(first, 1), (-1, 1)]
    if symbol in ("**", "reciprocal", "sqrt"):
        power = {"reciprocal": -1, "sqrt": 0.5}.get(symbol, power)
        times = ceil(abs(power)) if power in _POWERS else 0
        return [(first, power / times) for _ in range(times)]
    return [(first, 1), (operands[1], -1 if symbol in ("-", "/") else 1)]


class Pattern:
    """A fusion's terms for one format. Each `Call` has an op type, and arithmetic is `Chain`s."""

    def __init__(self, fusion: Fusion, notation: Notation) -> None:
        self.notation = notation
        self.symbols = {op_type: symbol for symbol, op_type in notation.operators.items()}
        self._uses = Counter(t for call in fusion.terms for t in call.terms)
        self._uses.update(fusion.outputs)
        self._compiled = cache(self._compile)
        self.root = self._argument(fusion.root)
        self.outputs = list(map(self._argument, fusion.outputs))
        self.root_types = self._types(self.root)
        """The op types that a match may end in."""
        self.landmarks = _landmarks(self.root)
        """The ops that only arithmetic parts from the root. A match has them all."""

    def op_type(self, call: Call) -> str:
        return self.notation.operators.get(call.op, call.op)

    def ungrouped(self, call: Call) -> Call:
        """The call with its operands in the order in which they were written."""
        attrs = {name: self._argument(each) for name, each in call.attrs.items()}
        return Call(self.op_type(call), tuple(map(self._argument, call.inputs)), attrs)

    def _compile(self, call: Call) -> Term:
        for symbols in (SUM, PRODUCT):
            if operands := self._opened(call, symbols):
                chain = Chain(call, symbols)
                self._extend(chain, operands)
                # Those that say least about a node are tried last.
                chain.operands.sort(key=lambda each: not isinstance(each[0], Call | Chain))
                return chain
        return self.ungrouped(call)

    def _argument(self, given: Any) -> Any:
        return self._compiled(given) if isinstance(given, Call) else given

    def _opened(self, term: Any, symbols: tuple[str, ...]) -> list[Signed[Any]]:
        symbol = self.symbols.get(term.op, term.op) if isinstance(term, Call) else ""
        if symbol not in symbols or term.attrs:
            return []
        last = term.inputs[-1]
        return opened(symbol, term.inputs, last if isinstance(last, Real) else None)

    def _extend(self, chain: Chain, operands: list[Signed[Any]], outer: float = 1) -> None:
        for operand, sign in operands:
            # A root stays whole, since sqrt(a * b) is not sqrt(a) * sqrt(b). A term that is used
            # twice is a value of its own in the graph too.
            inner = self._opened(operand, chain.symbols) if abs(sign) == 1 else []
            if inner and self._uses[operand] == 1:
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
