"""Spells symbolic dims for people and for model files."""

import keyword
from collections import Counter
from collections.abc import Iterable

from gekernel_core import _dims as dims
from gekernel_core._dims import Dim, _Atom, _Int

_LONGEST_EXPRESSION = 80
_SUM, _PRODUCT, _ATOM = range(3)


class DimNames:
    """Gives each dim a number, an input's dim name, an expression, or a short name of its own.

    Two dims get one name only if they are equal. So where several input dims share a name but are
    not known to be equal, each gets one that is derived from it, such as `batch_1`.

    Args:
        inputs: The shapes of the model's inputs. A dim's name is the one given to `Dim.size`.
        reserved: Other names that the model uses, and that no dim may be given by chance.
    """

    def __init__(
        self, inputs: Iterable[Iterable[int | Dim] | None], reserved: Iterable[str] = ()
    ) -> None:
        atoms = dict.fromkeys(dims._lone_atom(dim) for shape in inputs for dim in shape or ())
        symbols = [atom for atom in atoms if atom is not None and atom.name]
        self._input_names = Counter(atom.name for atom in symbols)
        self._taken = {*self._input_names, *reserved}
        self._numbers: Counter[str] = Counter()
        self._atoms = {
            atom: atom.name if self._input_names[atom.name] == 1 else self._fresh(atom.name)
            for atom in symbols
        }
        self._spelled: dict[Dim, int | str] = {}

    def spell(self, dim: int | Dim) -> int | str:
        """The dim as a number or as text. The same dims, in the same order, give the same text."""
        if isinstance(dim, int):
            return dim
        if dim not in self._spelled:
            plain = dims.nominal(dim)
            if plain == dim:
                self._spelled[dim] = self._name(dim)
            else:
                # A number would be acted on, and a formula does not hold in every corner.
                self._spelled[dim] = (
                    self._fresh("") if isinstance(plain, int) else self.spell(plain)
                )
        return self._spelled[dim]

    def _name(self, dim: Dim) -> str:
        atom = dims._lone_atom(dim)
        if atom is not None and not _is_formula(atom):
            return self._name_of(atom)
        text = self._expression(dim)[0]
        is_fit = "\0" not in text and len(text) <= _LONGEST_EXPRESSION
        return text if is_fit and text not in self._input_names else self._fresh("")

    def _name_of(self, atom: _Atom) -> str:
        if atom not in self._atoms:
            operands = atom.args if atom.function is dims._broadcast else ()
            names = {each.name if (each := dims._lone_atom(x)) else "" for x in operands}
            self._atoms[atom] = self._fresh(names.pop() if len(names) == 1 else atom.name)
        return self._atoms[atom]

    def _fresh(self, stem: str) -> str:
        name = stem
        while not name or name in self._taken:
            self._numbers[stem] += 1
            name = f"{stem if stem.isidentifier() else 'dim'}_{self._numbers[stem]}"
        self._taken.add(name)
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
        return text, binding

    def _factor(self, atom: _Atom) -> tuple[str, int]:
        if not _is_formula(atom):
            name = self._name_of(atom)
            # A name such as "batch size" cannot stand in an expression, which this mark spoils.
            return name if name.isidentifier() and not keyword.iskeyword(name) else "\0", _ATOM
        operands = [self._expression(arg) for arg in atom.args]
        if atom.function in _OPERATORS:
            left, right = (_bound(operand, _ATOM) for operand in operands)
            return f"{left} {_OPERATORS[atom.function]} {right}", _PRODUCT
        ordered = sorted((text for text, _ in operands), key=lambda text: text.isdigit())
        return f"{'min' if atom.function is Dim.minimum else 'max'}({', '.join(ordered)})", _ATOM


_OPERATORS = {dims._floordiv: "//", dims._mod: "%"}


def _is_formula(atom: _Atom) -> bool:
    """Whether the atom has a readable form. What run-time data decides gets a name instead."""
    if atom.function is dims._broadcast:
        return atom.bounds[0] > 0  # Then it is the largest; but 0 and 1 broadcast to 0.
    is_readable = atom.function in (*_OPERATORS, Dim.minimum, Dim.maximum)
    return is_readable and not any(map(dims.is_arbitrary, atom.args))


def _bound(operand: tuple[str, int], binding: int) -> str:
    return operand[0] if operand[1] >= binding else f"({operand[0]})"
