"""An op as an expression in a format's own ops, traced from a Python function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Any, TypeAlias

from gekernel_core._errors import NotChanged

if TYPE_CHECKING:
    from gekernel_core.folding import Builder, Node, Value

Condition: TypeAlias = "Callable[[Node, Builder], bool]"
AttrsRule: TypeAlias = "Callable[[Node], Mapping[str, Any]]"


def _operator(symbol: str) -> tuple[Callable[["Term", Any], "Term"], ...]:
    return (lambda a, b: Call(symbol, (a, b))), (lambda a, b: Call(symbol, (b, a)))


class Term:
    """What a definition computes with, in place of a tensor."""

    __array_ufunc__ = None  # So that an array on the left leaves the operator to the term.
    __add__, __radd__ = _operator("+")
    __sub__, __rsub__ = _operator("-")
    __mul__, __rmul__ = _operator("*")
    __truediv__, __rtruediv__ = _operator("/")
    __pow__, __rpow__ = _operator("**")

    def __neg__(self) -> "Term":
        return Call("neg", (self,))

    def __bool__(self) -> bool:
        raise TypeError("a definition cannot branch on a tensor, or on an attr that it captures")


@dataclass(eq=False)
class Input(Term):
    name: str
    default: float | None = None


@dataclass(eq=False)
class Attr(Term):
    name: str


@dataclass(eq=False)
class Call(Term):
    """`op` is an op type or the symbol of an operator. An argument is a term or plain data."""

    op: str
    inputs: tuple[Any, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    output_count: int = 1

    def outputs(self, count: int) -> list[Term]:
        """The results of an op that has several. Only an expansion can have such an op."""
        self.output_count = count
        return [Output(self, position) for position in range(count)]

    @property
    def terms(self) -> list[Term]:
        return [each for each in (*self.inputs, *self.attrs.values()) if isinstance(each, Term)]


@dataclass(eq=False)
class Output(Term):
    call: Call
    position: int


class _Ops:
    """The `op` of a definition: `op.Erf(x)` is a term."""

    def __getattr__(self, op_type: str) -> Callable[..., Term]:
        return lambda *inputs, **attrs: Call(op_type, inputs, attrs)


class Definition:
    """`function(op, *inputs, **attrs)`. As a rewrite, it replaces a node by its expansion."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._signature = signature(function)
        self.__name__, self.__module__ = function.__name__, function.__module__

    def __call__(self, node: "Node", build: "Builder") -> "list[Value]":
        return build._expand(self, node)

    def trace(self, inputs: Sequence[Input | None], attrs: Mapping[str, Any]) -> list[Term]:
        """The outputs. Declines unless the function takes these arguments."""
        _, *declared = self._signature.parameters.values()
        defaults = [each.default for each in declared if each.kind <= each.POSITIONAL_OR_KEYWORD]
        given = [
            defaults[i] if x is None and i < len(defaults) else x for i, x in enumerate(inputs)
        ]
        try:
            if any(each is Parameter.empty for each in given):
                raise TypeError("a required input is omitted")
            self._signature.bind(None, *given, **attrs)
        except TypeError as error:
            raise NotChanged(f"it does not fit the definition {self.__name__}: {error}") from None
        answer = self._function(_Ops(), *given, **attrs)
        outputs = list(answer) if isinstance(answer, list | tuple) else [answer]
        if not outputs or not all(isinstance(each, Term) for each in outputs):
            raise TypeError(f"{self.__name__} must return what it computes from its inputs")
        return outputs

    def parameters(self) -> tuple[list[Input], list[Attr]]:
        """A term for each input and each attr."""
        _, *declared = self._signature.parameters.values()
        inputs = [
            Input(each.name, None if each.default is Parameter.empty else each.default)
            for each in declared
            if each.kind is not Parameter.KEYWORD_ONLY
        ]
        return inputs, [Attr(each.name) for each in declared[len(inputs) :]]


class Fusion:
    """A definition to be read backwards. The folder makes a rewrite of it."""

    def __init__(
        self,
        op_type: str,
        definition: Definition,
        when: "Condition | None",
        attrs: "AttrsRule | None",
    ) -> None:
        self.__name__, self.__module__ = op_type, definition.__module__
        self.when, self.attrs_of = when, attrs
        self.inputs, self.attrs = definition.parameters()
        self.outputs = definition.trace(self.inputs, {each.name: each for each in self.attrs})
        self.root = max(self.outputs, key=lambda output: len(subterms(output)))
        """The output that is computed last."""
        self.terms = subterms(self.root)
        parameters: list[Input | Attr] = [*self.inputs, *self.attrs]
        if unused := [each.name for each in parameters if each not in self.terms]:
            raise TypeError(f"{op_type}: no match could tell {unused[0]!r}, which is not used")
        calls = {each for each in self.outputs if isinstance(each, Call) and each in self.terms}
        if len(calls) < len(self.outputs):
            raise TypeError(f"{op_type}: to be fused, one output must be computed from the others")

    def __call__(self, node: "Node", build: "Builder") -> None:
        raise NotChanged("a fusion runs at the root of its pattern, not at a node of its op")


def subterms(root: Term) -> list[Term]:
    """A term and all that it is computed from, each once."""
    found = [root]
    for term in found:
        found += [*dict.fromkeys(t for t in getattr(term, "terms", ()) if t not in found)]
    return found
