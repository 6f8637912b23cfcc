"""Symbolic integers: polynomials over the sizes that are not known until run time."""

from collections.abc import Callable, Iterable
from itertools import count
from math import inf, prod
from operator import attrgetter
from typing import Any, TypeAlias

_Bounds: TypeAlias = tuple[float, float]
_Monomial: TypeAlias = tuple["_Atom", ...]
_Int: TypeAlias = "int | Dim"

# A larger expression becomes a plain symbol, which bounds the cost of every operation.
_MAX_WEIGHT = 48
# Far past any size. Coefficients, divisors and bounds stay below it, so none outgrows a float.
_HUGE = 2**128

_serials = count()
_order = attrgetter("key")


class _Atom:
    """A symbol, equal only to itself, or a function of dims that arithmetic cannot expand."""

    __slots__ = ("args", "bounds", "function", "hash", "key", "name", "usually", "weight")

    def __init__(
        self,
        bounds: _Bounds,
        function: Callable[..., _Int] | None = None,
        args: tuple[_Int, ...] = (),
        name: str = "",
    ) -> None:
        self.bounds = bounds
        self.function = function
        self.args = args
        self.name = name
        self.usually: tuple[_Int, bool] | None = None
        self.weight: int = 1 + sum([arg._weight for arg in args if isinstance(arg, Dim)])
        # Symbols sort by age, so that a fold orders them alike on every run.
        self.key: tuple[Any, ...] = (
            (function.__name__, *map(_key, args)) if function else ("", next(_serials))
        )
        self.hash = hash(self.key)

    def __hash__(self) -> int:
        return self.hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, _Atom) and self.key == other.key)

    def __repr__(self) -> str:
        if self.function:
            return f"{self.function.__name__.lstrip('_')}{self.args}"
        return self.name or f"d{self.key[1]}"


class Dim:
    """An integer that is known only at run time, such as `batch` or `past + seq`.

    `+`, `-`, `*`, `//` and `%` work as on integers, and give an `int` when the symbols cancel.
    `a == b` means *provably* equal; for the run-time comparisons there are `equal` and `less`. The
    static methods take any mix of `int` and `Dim`. Make a symbol with `size` or `unknown`.
    """

    __slots__ = ("_bounds", "_hash", "_terms", "_weight")

    _terms: dict[_Monomial, int]
    _bounds: _Bounds
    _weight: int
    _hash: int

    @staticmethod
    def size(name: str = "") -> "Dim":
        """A new symbol that is zero or more. Its `name` is a label: it equals no other symbol."""
        return _of_atom(_Atom((0, inf), name=name))

    @staticmethod
    def usually(formula: _Int, *, unless_empty: bool = False) -> "Dim":
        """A new size that is `formula`, except in a corner on which runtimes differ.

        No fold relies on the formula: it is how the size is spelled in a written shape. If the
        corner is that some tensor is empty, pass `unless_empty`; it is then spelled only on trust.
        """
        atom = _Atom((0, inf))
        atom.usually = formula, unless_empty
        return _of_atom(atom)

    @staticmethod
    def unknown() -> "Dim":
        """A new symbol of any sign."""
        return _of_atom(_Atom((-inf, inf)))

    @staticmethod
    def bounds(x: _Int) -> _Bounds:
        """The least and the greatest value that `x` might have; either may be infinite."""
        return x._bounds if isinstance(x, Dim) else (x, x)

    @staticmethod
    def less(a: _Int, b: _Int) -> _Int:
        """1 where `a < b`, else 0."""
        difference = a - b
        low, high = Dim.bounds(difference)
        if high < 0 or low >= 0:
            return int(high < 0)
        return _applied(Dim.less, (difference, 0), (0, 1))

    @staticmethod
    def equal(a: _Int, b: _Int) -> _Int:
        """1 where `a` and `b` are equal at run time, else 0."""
        if a == b:
            return 1
        difference = a - b
        low, high = Dim.bounds(difference)
        if low > 0 or high < 0 or isinstance(difference, int):
            return int(difference == 0)
        return _applied(Dim.equal, _unordered(a, b), (0, 1))

    @staticmethod
    def select(condition: _Int, a: _Int, b: _Int) -> _Int:
        """`a` where the condition is not 0, else `b`."""
        if isinstance(condition, int) or a == b:
            return b if condition == 0 else a
        if condition == Dim.less(a, b):
            return Dim.minimum(a, b)
        if condition == Dim.less(b, a):
            return Dim.maximum(a, b)
        return _applied(Dim.select, (condition, a, b), _hull(a, b))

    @staticmethod
    def minimum(a: _Int, b: _Int) -> _Int:
        """The smaller of two."""
        if (ordered := _ordered(a, b)) is not None:
            return ordered[0]
        low, high = map(min, Dim.bounds(a), Dim.bounds(b))
        return _applied(Dim.minimum, _unordered(a, b), (low, high))

    @staticmethod
    def maximum(a: _Int, b: _Int) -> _Int:
        """The larger of two."""
        if (ordered := _ordered(a, b)) is not None:
            return ordered[1]
        low, high = map(max, Dim.bounds(a), Dim.bounds(b))
        return _applied(Dim.maximum, _unordered(a, b), (low, high))

    @staticmethod
    def broadcast(a: _Int, b: _Int) -> _Int:
        """The size that two sizes broadcast to, given that they do."""
        if a == b or b == 1:
            return a
        if a == 1:
            return b
        for size in (b, a) if isinstance(b, int) else (a, b):
            low, high = Dim.bounds(size)
            if low > 1 or high < 1:
                return size
        old, new = _broadcast_operands(a), _broadcast_operands(b)
        # A size gives way only when it is 1. Another that is then 1 too never matters.
        new = tuple([x for x in new if not any(_is_one_with(x, other) for other in old)])
        old = tuple([x for x in old if not any(_is_one_with(x, other) for other in new)])
        return _broadcast(*old, *new)

    @staticmethod
    def nonzero_or(a: _Int, b: _Int) -> _Int:
        """The size `a`, or the size `b` where `a` is 0."""
        if isinstance(a, Dim) and a != b and len(a._terms) == 1:
            (factors,) = a._terms
            if all(f.bounds[0] > 0 or _substituted(b, f, 0) == 0 for f in factors):
                return a
        is_cut_from_a = isinstance(b, Dim) and b._bounds[0] >= 0 and _is_never_negative(a - b)
        return a if is_cut_from_a else _nonzero_or(a, b)

    @staticmethod
    def truncated_quotient(a: _Int, b: int) -> _Int:
        """`a / b` rounded towards zero, as C divides. `b` must be positive."""
        low, high = Dim.bounds(a)
        if low >= 0 or high <= 0:
            return a // b if low >= 0 else -(-a // b)
        bounds = (low if low == -inf else -(-low // b), high if high == inf else high // b)
        return _applied(Dim.truncated_quotient, (a, b), bounds)

    def __add__(self, other: _Int) -> _Int:
        return self if other == 0 else _sum([*self._terms.items(), *_terms(other)])

    __radd__ = __add__

    def __neg__(self) -> _Int:
        return self * -1

    def __sub__(self, other: _Int) -> _Int:
        if other == 0:
            return self
        return _sum([*self._terms.items(), *_scaled(other, -1)])

    def __rsub__(self, other: int) -> _Int:
        return -self + other

    def __mul__(self, other: _Int) -> _Int:
        if isinstance(other, int):
            return (
                self if other == 1 else _of_terms([(m, c * other) for m, c in self._terms.items()])
            )
        return _of_terms(
            (tuple(sorted(m + n, key=_order)), c * d)
            for m, c in self._terms.items()
            for n, d in _terms(other)
        )

    __rmul__ = __mul__

    def __floordiv__(self, other: _Int) -> _Int:
        return _floordiv(self, other)

    def __rfloordiv__(self, other: int) -> _Int:
        return _floordiv(other, self)

    def __mod__(self, other: _Int) -> _Int:
        return _mod(self, other)

    def __rmod__(self, other: int) -> _Int:
        return _mod(other, self)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Dim) and self._terms == other._terms)

    def __hash__(self) -> int:
        return self._hash

    def __bool__(self) -> bool:
        raise TypeError("the truth of a Dim is not known until run time")

    def __repr__(self) -> str:
        return " + ".join(
            "*".join(
                map(repr, monomial if coefficient == 1 and monomial else (coefficient, *monomial))
            )
            for monomial, coefficient in self._terms.items()
        )


def is_arbitrary(x: _Int) -> bool:
    """Whether `x` comes from run-time data, not from sizes, so that arithmetic on it may wrap."""
    return any(atom.bounds[0] == -inf for monomial, _ in _terms(x) for atom in monomial)


def is_symbol(x: _Int) -> bool:
    """Whether `x` is one symbol, and no expression."""
    atom = _lone_atom(x)
    return atom is not None and atom.function is None


def next_serial() -> int:
    """A number above that of every symbol so far, and below that of every later one."""
    return next(_serials)


def is_newer(x: _Int, serial: int) -> bool:
    """Whether `x` holds a symbol that was made after `next_serial` gave `serial`."""
    return any(
        any(is_newer(arg, serial) for arg in atom.args) if atom.function else atom.key[1] > serial
        for monomial, _ in _terms(x)
        for atom in monomial
    )


def unknown_like(formula: "_Int | None") -> Dim:
    """A new symbol of any sign, which is spelled as `formula` if there is one."""
    atom = _Atom((-inf, inf))
    atom.usually = None if formula is None else (formula, False)
    return _of_atom(atom)


def formula_of(x: Dim) -> "_Int | None":
    """What `x` is in terms of sizes alone, if that is known."""
    atom = _lone_atom(x)
    formula = atom.usually[0] if atom and atom.usually and is_arbitrary(x) else x
    return None if is_arbitrary(formula) else formula


def symbol_name(x: _Int) -> str:
    """The name that was given to `Dim.size`, if `x` is such a symbol."""
    atom = _lone_atom(x)
    return "" if atom is None else atom.name


def magnitude(x: _Int) -> int:
    """The sum of the sizes of the coefficients."""
    return sum(abs(coefficient) for _, coefficient in _terms(x))


def _terms(x: _Int) -> Iterable[tuple[_Monomial, int]]:
    return x._terms.items() if isinstance(x, Dim) else [((), x)]


def _new(terms: dict[_Monomial, int], bounds: _Bounds, weight: int) -> Dim:
    dim = Dim()
    dim._terms, dim._bounds, dim._weight = terms, bounds, weight
    dim._hash = hash(frozenset(terms.items()))
    return dim


def _of_atom(atom: _Atom) -> Dim:
    return _new({(atom,): 1}, atom.bounds, atom.weight)


def _of_terms(pairs: Iterable[tuple[_Monomial, int]]) -> _Int:
    sums: dict[_Monomial, int] = {}
    for monomial, coefficient in pairs:
        sums[monomial] = sums.get(monomial, 0) + coefficient
    terms = {monomial: coefficient for monomial, coefficient in sums.items() if coefficient}
    if not any(terms):
        return terms.get((), 0)
    low: float = 0
    high: float = 0
    weight = 0
    for monomial, coefficient in terms.items():
        if abs(coefficient) > _HUGE:
            return Dim.size() if _are_sizes(terms) else Dim.unknown()
        bounds: _Bounds = (coefficient, coefficient)
        for atom in monomial:
            corners = [x * y if x and y else 0 for x in bounds for y in atom.bounds]
            bounds = _widened(min(corners), max(corners))
            weight += atom.weight
        low, high = low + bounds[0], high + bounds[1]
    if weight > _MAX_WEIGHT:
        return _abbreviated(_new(terms, (low, high), weight), (0 if low >= 0 else -inf, inf))
    return _new(terms, (low, high), weight)


def _scaled(x: _Int, scale: int) -> list[tuple[_Monomial, int]]:
    return [(monomial, coefficient * scale) for monomial, coefficient in _terms(x)]


def _sum(pairs: Iterable[tuple[_Monomial, int]]) -> _Int:
    """A sum in its shorter form, so that `s - min(s, 1)` is `max(s - 1, 0)`."""
    total = _of_terms(pairs)
    # The other form of a long sum might be abbreviated, which loses what is known of it.
    if isinstance(total, int) or total._weight > _MAX_WEIGHT // 2:
        return total
    for monomial in total._terms if sum(map(bool, total._terms)) > 1 else ():
        if len(monomial) == 1 and (expanded := _expanded(monomial[0])) is not None:
            other = _exchanged(total, monomial, expanded)
            if isinstance(other, int) or other._weight < total._weight:
                return other
    return total


def _exchanged(x: _Int, monomial: _Monomial, other: _Int) -> _Int:
    """`x` with `other` in place of one of its monomials."""
    terms = dict(_terms(x))
    scale = terms.pop(monomial)
    return _of_terms([*terms.items(), *_scaled(other, scale)])


def _expanded(atom: _Atom) -> "_Int | None":
    """The atom as a difference, of which one side may cancel in a sum."""
    if atom.function not in (_mod, Dim.minimum, Dim.maximum):
        return None
    x, number = sorted(atom.args, key=lambda arg: isinstance(arg, int))
    if not isinstance(number, int) or is_arbitrary(x):
        return None
    if atom.function is _mod:
        return _remainder(x, number) if number > 0 and x is atom.args[0] else None
    if atom.function is Dim.minimum:
        return _of_terms([*_terms(x), *_scaled(Dim.maximum(x - number, 0), -1)])
    offset = dict(_terms(x)).get((), 0)
    least = Dim.minimum(x - offset, number - offset)
    return _of_terms([*_terms(x - offset + number), *_scaled(least, -1)])


def _are_sizes(terms: dict[_Monomial, int]) -> bool:
    """Whether no coefficient and no factor is negative."""
    return min(terms.values()) > 0 and all(atom.bounds[0] >= 0 for each in terms for atom in each)


def _widened(low: float, high: float) -> _Bounds:
    """Bounds that hold these, and are infinite or within `_HUGE`."""
    return -inf if low < -_HUGE else min(low, _HUGE), inf if high > _HUGE else max(high, -_HUGE)


def _applied(function: Callable[..., _Int], args: tuple[_Int, ...], bounds: _Bounds) -> _Int:
    if bounds[0] == bounds[1]:
        return int(bounds[0])
    dim = _of_atom(_Atom(bounds, function, args))
    return dim if dim._weight <= _MAX_WEIGHT else _abbreviated(dim, bounds)


def _abbreviated(dim: Dim, bounds: _Bounds) -> Dim:
    """A new symbol for an expression that is too large. Its formula may yet spell out short."""
    atom = _Atom(bounds)
    if dim._weight <= 4 * _MAX_WEIGHT:
        atom.usually = dim, False
    return _of_atom(atom)


def _lone_atom(x: _Int) -> _Atom | None:
    (monomial, coefficient), *others = _terms(x)
    return monomial[0] if not others and coefficient == 1 and len(monomial) == 1 else None


def _key(x: _Int) -> tuple[Any, ...]:
    return tuple(sorted([(tuple(map(_order, monomial)), c) for monomial, c in _terms(x)]))


def _broadcast(*sizes: _Int) -> _Int:
    """Broadcasting is associative and idempotent, so one set of operands stands for any chain."""
    operands = {each for size in sizes for each in _broadcast_operands(size)} - {1}
    ordered = tuple(sorted(operands, key=_key))
    if len(ordered) < 2 or isinstance(ordered[0], int):
        return ordered[0] if ordered else 1
    lows, highs = zip(*map(Dim.bounds, ordered), strict=True)
    return _applied(_broadcast, ordered, (max(min(lows), 0), max(highs)))


def _broadcast_operands(size: _Int) -> tuple[_Int, ...]:
    atom = _lone_atom(size)
    return atom.args if atom and atom.function is _broadcast else (size,)


def _is_one_with(size: _Int, other: _Int) -> bool:
    """Whether `size` is 1 whenever `other` is."""
    if size == other:
        return True
    own, atom = _lone_atom(size), _lone_atom(other)
    if atom is None or (own is not None and own.function is None):
        return False
    return _substituted(size, atom, 1) == 1


def _nonzero_or(a: _Int, b: _Int) -> _Int:
    if a == b or Dim.equal(a, 0) == 0:
        return a
    if isinstance(a, int):
        return b
    low = min(Dim.bounds(b)[0], 1) if a._bounds[0] >= 0 else a._bounds[0]
    return _applied(_nonzero_or, (a, b), (low, _hull(a, b)[1]))


def _substituted(x: _Int, atom: _Atom, value: int) -> _Int:
    """`x` where `atom` is `value`. No atom's function substitutes, so this is linear in `x`."""
    # If sizes broadcast to 0, so do they with any others; if to 1, each of them is 1.
    operands = set(atom.args) if atom.function is _broadcast else set()

    def factor(each: _Atom) -> _Int:
        if each == atom:
            return value
        if each.function is None:
            return _of_atom(each)
        args = each.args
        if operands and each.function is _broadcast and operands <= set(args):
            args = (value, *(arg for arg in args if arg not in operands))
        return each.function(*(_substituted(arg, atom, value) for arg in args))

    return sum(prod(map(factor, monomial), start=c) for monomial, c in _terms(x))


def _unordered(a: _Int, b: _Int) -> tuple[_Int, _Int]:
    return (a, b) if _key(a) <= _key(b) else (b, a)


def _ordered(a: _Int, b: _Int) -> tuple[_Int, _Int] | None:
    """The smaller and the larger, if that is the same at every size."""
    (low_a, high_a), (low_b, high_b) = Dim.bounds(a), Dim.bounds(b)
    if high_a <= low_b or high_b <= low_a:
        return (a, b) if high_a <= low_b else (b, a)
    difference = b - a
    if _is_never_negative(difference):
        return a, b
    return (b, a) if _is_never_negative(-difference) else None


def _is_never_negative(x: _Int) -> bool:
    """By its bounds, or since a minimum is at most, and a maximum at least, either operand."""
    if Dim.bounds(x)[0] >= 0:
        return True
    return any(
        Dim.bounds(_exchanged(x, monomial, operand))[0] >= 0
        for monomial, scale in _terms(x)
        if len(monomial) == 1
        and monomial[0].function is (Dim.maximum if scale > 0 else Dim.minimum)
        for operand in monomial[0].args
    )


def _hull(a: _Int, b: _Int) -> _Bounds:
    (low_a, high_a), (low_b, high_b) = Dim.bounds(a), Dim.bounds(b)
    return min(low_a, low_b), max(high_a, high_b)


def _divided(a: _Int, b: _Int) -> tuple[_Int, _Int]:
    """A quotient and a rest with `a == quotient * b + rest`, taking out the terms that divide."""
    if a == b:
        return 1, 0
    (divisor, scale), *others = _terms(b)
    if others:
        return 0, a
    quotient, rest = [], []
    for monomial, coefficient in _terms(a):
        if coefficient % scale or any(monomial.count(f) < divisor.count(f) for f in divisor):
            rest.append((monomial, coefficient))
            continue
        factors = list(monomial)
        for factor in divisor:
            factors.remove(factor)
        quotient.append((tuple(factors), coefficient // scale))
    return _of_terms(quotient), _of_terms(rest)


def _floordiv(a: _Int, b: _Int) -> _Int:
    if b in (0, 1):
        return a if b == 1 else Dim.unknown()
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    quotient, rest = _divided(a, b)
    if rest == 0:
        return quotient
    if isinstance(rest, int) and isinstance(b, int):
        return quotient + rest // b
    if isinstance(b, int) and b > 0:
        # One form for equal quotients: `((h - 1) // 2 + 2) // 2` is `(h + 3) // 4`.
        offset = dict(_terms(rest)).get((), 0)
        inner = _lone_atom(rest - offset)
        if (
            inner
            and inner.function is _floordiv
            and isinstance(by := inner.args[1], int)
            and 0 < by * b <= _HUGE
        ):
            return quotient + _floordiv(inner.args[0] + offset * by, by * b)
        quotient, rest = quotient + offset // b, rest - offset // b * b
    low, high = Dim.bounds(rest)
    if isinstance(b, int) and b > 0:
        bounds = (low if low == -inf else low // b, high if high == inf else high // b)
    else:
        bounds = (0, high) if low >= 0 and Dim.bounds(b)[0] >= 0 else (-inf, inf)
    return quotient + _applied(_floordiv, (rest, b), bounds)


def _mod(a: _Int, b: _Int) -> _Int:
    if b == 0:
        return Dim.unknown()
    rest = _divided(a, b)[1]
    if rest == 0:
        return 0
    if isinstance(rest, int) and isinstance(b, int):
        return rest % b
    low, high = Dim.bounds(b)
    if Dim.bounds(rest)[0] >= 0 and Dim.bounds(rest)[1] < low:
        return rest
    return _applied(_mod, (rest, b), (min(low + 1, 0), max(high - 1, 0)))


def _remainder(a: _Int, b: int) -> _Int:
    """`a % b` in terms of a quotient. Where it pads a size to a multiple, that is rounded up."""
    if any(scale > 0 for monomial, scale in _terms(a) if monomial):
        return _of_terms([*_terms(a), *_scaled(a // b, -b)])
    inner = _lone_atom(-a)
    size = inner.args[0] if inner and inner.function is _mod and inner.args[1] == b else -a
    return _of_terms([*_scaled((size + b - 1) // b, b), *_scaled(size, -1)])
