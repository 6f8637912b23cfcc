"""Spells symbolic dims for people and for model files."""

import keyword
import re
from collections import Counter
from collections.abc import Iterable
from functools import reduce
from math import prod

from gekernel_core._types import dims
from gekernel_core._types.dims import Dim, _Atom, _Int

_LONGEST_EXPRESSION = 160
_ARITHMETIC = re.compile(r"\w+( [-+*] \w+)+")
_SUM, _PRODUCT, _ATOM = range(3)


class DimNames:
    """Gives each dim a number, an input's dim name, an expression, or a short name of its own.

    Two dims get one name only if they are equal. So where several input dims share a name but are
    not known to be equal, each gets one that is derived from it, such as `batch_1`.

    Args:
        inputs: The shapes of the model's inputs. A dim's name is the one given to `Dim.size`.
        reserved: Other names that the model uses, and that no dim may be given by chance.
        trusting: Whether a formula need only hold for the runs in which no tensor is empty.
    """

    def __init__(
        self,
        inputs: Iterable[Iterable[int | Dim] | None],
        reserved: Iterable[str] = (),
        *,
        trusting: bool = False,
    ) -> None:
        atoms = dict.fromkeys(dims._lone_atom(dim) for shape in inputs for dim in shape or ())
        symbols = [atom for atom in atoms if atom is not None and atom.name]
        self._input_names = Counter(atom.name for atom in symbols)
        self._taken = {*self._input_names, *reserved}
        self._numbers: Counter[str] = Counter()
        self._stems: dict[str, str] = {}
        self._atoms = {
            atom: atom.name if self._input_names[atom.name] == 1 else self._fresh(atom.name)
            for atom in symbols
        }
        self._spelled: dict[Dim, int | str] = {}
        self._identifiers: dict[Dim, str] = {}
        self._unfit: dict[Dim, str] = {}
        self._formulas = _Formulas(trusting)
        self._likely = _Formulas(trusting=True)

    def spell(self, dim: int | Dim) -> int | str:
        """The dim as a number or as text. The same dims, in the same order, give the same text."""
        if isinstance(dim, int):
            return dim
        if dim not in self._spelled:
            formula = self._formulas.of(dim)
            # A runtime would act on a number, which a formula's corners do not allow.
            self._spelled[dim] = self._name(dim if isinstance(formula, int) else formula)
        return self._spelled[dim]

    def identify(self, dim: int | Dim, prefix: str) -> int | str:
        """The dim as a number, as an input's own name for it, or else as `prefix` and a number."""
        if isinstance(dim, int):
            return dim
        if dim not in self._identifiers:
            atom = dims._lone_atom(self._formulas.of(dim))
            is_given = atom is not None and self._atoms.get(atom) == atom.name
            self._identifiers[dim] = atom.name if atom and is_given else self._numbered(prefix)
        return self._identifiers[dim]

    def describe(self, dim: int | Dim) -> int | str:
        """As `spell`, but with `batch` for `batch_1`, so that unequal dims may get one name."""

        def stem(word: re.Match[str]) -> str:
            found = self._stems.get(word[0], word[0])
            return found if found.isidentifier() or word[0] == word.string else f"({found})"

        spelled = self.spell(dim)
        if isinstance(spelled, int) or spelled in self._input_names:
            return spelled
        return re.sub(r"[^\W\d]\w*", stem, spelled)

    def _name(self, dim: Dim) -> str:
        atom = dims._lone_atom(dim)
        if atom is not None and not _is_formula(atom):
            return self._name_of(atom)
        text = self._expression(dim)[0]
        if "\0" not in text and len(text) <= _LONGEST_EXPRESSION:
            return text
        return self._unfit.get(dim) or self._unfit.setdefault(dim, self._fresh(""))

    def _name_of(self, atom: _Atom) -> str:
        if atom not in self._atoms:
            # `seq_1` says more than `dim_1` of a size that is `seq` in all but odd runs.
            likely = dims._broadcast_operands(dims._of_atom(atom))
            symbols = [dims._lone_atom(self._likely.of(each)) for each in likely]
            stems = {symbol.name if symbol else "" for symbol in symbols}
            self._atoms[atom] = self._fresh(stems.pop() if len(stems) == 1 else "")
        return self._atoms[atom]

    def _fresh(self, stem: str) -> str:
        name = stem
        if not name or name in self._taken:
            name = self._numbered(f"{stem if stem.isidentifier() else 'dim'}_")
        self._taken.add(name)
        if stem in self._input_names:
            self._stems[name] = stem
        return name

    def _numbered(self, prefix: str) -> str:
        while True:
            self._numbers[prefix] += 1
            if (name := f"{prefix}{self._numbers[prefix]}") not in self._taken:
                return name

    def _expression(self, x: _Int) -> tuple[str, int]:
        """The text, and how tightly it binds."""
        terms = sorted(dims._terms(x), key=lambda t: (not t[0], t[1] < 0, [a.key for a in t[0]]))
        text, binding = "", _ATOM
        for monomial, coefficient in terms:
            factors = [self._factor(atom) for atom in monomial]
            if abs(coefficient) != 1 or not factors:
                factors.insert(0, (str(abs(coefficient)), _ATOM))
            is_alone = len(factors) == 1 and (coefficient > 0 or bool(text))
            term = " * ".join(f[0] if is_alone else _bound(f, _ATOM) for f in factors)
            if text or coefficient < 0:
                sign = "-" if coefficient < 0 else "+"
                text, binding = f"{text} {sign} {term}" if text else f"-{term}", _SUM
            else:
                text, binding = term, factors[0][1] if is_alone else _PRODUCT
            # The sum `past + 1` must not pass for an input dim of that name.
            if text in self._input_names and not text.isidentifier():
                text += "\0"
        return text, binding

    def _factor(self, atom: _Atom) -> tuple[str, int]:
        if not _is_formula(atom):
            name = self._name_of(atom)
            if name.isidentifier() and not keyword.iskeyword(name):
                return name, _ATOM
            # A name such as "batch size" cannot stand in an expression, which this mark spoils.
            return (f"({name})" if _ARITHMETIC.fullmatch(name) else "\0"), _ATOM
        operands = [self._expression(arg) for arg in atom.args]
        if atom.function in _OPERATORS:
            left, right = (_bound(operand, _ATOM) for operand in operands)
            return f"{left} {_OPERATORS[atom.function]} {right}", _PRODUCT
        ordered = sorted((text for text, _ in operands), key=lambda text: text.isdigit())
        return f"{'min' if atom.function is Dim.minimum else 'max'}({', '.join(ordered)})", _ATOM


def symbols_in(elements: Iterable[object]) -> set[Dim]:
    """The symbols of which the dims among these are made."""
    terms = [term for each in elements if isinstance(each, Dim) for term in dims._terms(each)]
    pending, found = [atom for monomial, _ in terms for atom in monomial], set()
    while pending:
        if (atom := pending.pop()).function is None:
            found.add(dims._of_atom(atom))
        else:
            pending += _parts(atom)
    return found


class _Formulas:
    """Puts the formula in place of each size that `Dim.usually` made."""

    def __init__(self, trusting: bool) -> None:
        self._trusting = trusting
        self._known: dict[_Atom, _Int] = {}

    def of(self, x: _Int) -> _Int:
        terms = dims._terms(x)
        return sum(prod(map(self._factor, monomial), start=scale) for monomial, scale in terms)

    def _factor(self, atom: _Atom) -> _Int:
        # Without recursion, since formulas form chains as long as the graph.
        pending = [atom]
        while pending:
            if waiting := [each for each in _parts(pending[-1]) if each not in self._known]:
                pending += waiting
            elif (last := pending.pop()) not in self._known:
                self._known[last] = self._resolved(last)
        return self._known[atom]

    def _resolved(self, atom: _Atom) -> _Int:
        if atom.function is None:
            formula, unless_empty = atom.usually or (None, False)
            if formula is None or (unless_empty and not self._trusting):
                return dims._of_atom(atom)
            return self.of(formula)
        args = list(map(self.of, atom.args))
        if atom.function is dims._nonzero_or and self._trusting:
            return args[0]
        if atom.function is Dim.truncated_quotient and self._trusting:
            return args[0] // args[1]
        if atom.function is not dims._broadcast:
            return atom.function(*args)
        size = reduce(Dim.broadcast, args)
        operands = dims._broadcast_operands(size)
        # 0 and 1 broadcast to 0, and any other sizes to the larger.
        return reduce(Dim.maximum, operands) if self._trusting or Dim.bounds(size)[0] > 0 else size


def _parts(atom: _Atom) -> list[_Atom]:
    formulas = atom.usually[:1] if atom.usually else atom.args
    return [each for x in formulas for monomial, _ in dims._terms(x) for each in monomial]


_OPERATORS = {dims._floordiv: "//", dims._mod: "%"}


def _is_formula(atom: _Atom) -> bool:
    """Whether the atom has a readable form. What run-time data decides gets a name instead."""
    is_readable = atom.function in (*_OPERATORS, Dim.minimum, Dim.maximum)
    return is_readable and not any(map(dims.is_arbitrary, atom.args))


def _bound(operand: tuple[str, int], binding: int) -> str:
    return operand[0] if operand[1] >= binding else f"({operand[0]})"
