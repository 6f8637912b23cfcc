"""An op as an expression in a format's own ops, traced from a Python function."""

from collections.abc import Callable, Iterator, Mapping, Sequence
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

    @property
    def terms(self) -> "list[Term]":
        """Those that it reads."""
        return []

    def __neg__(self) -> "Term":
        return Call("neg", (self,))

    def __bool__(self, other: object = None) -> bool:
        raise TypeError(
            "a definition cannot branch on a tensor or a captured attr, or compare one; "
            "use ops such as op.Where and op.Equal"
        )

    # By default `x == 0` would be False, and the definition would mean something else.
    __eq__ = __lt__ = __gt__ = __le__ = __ge__ = __bool__
    __hash__ = object.__hash__


@dataclass(eq=False)
class Argument(Term):
    name: str
    default: Any = Parameter.empty


class Input(Argument):
    """A positional parameter of a definition."""


class Attr(Argument):
    """A keyword parameter, which a fusion captures."""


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
        arguments = (*self.inputs, *self.attrs.values())
        listed = [attr for each in arguments for attr in attrs_in(each)]
        return [each for each in arguments if isinstance(each, Term)] + listed


@dataclass(eq=False)
class Output(Term):
    call: Call
    position: int

    @property
    def terms(self) -> list[Term]:
        return [self.call]


def attrs_in(argument: Any) -> list[Attr]:
    """Those in a list, as in `axes=[axis]`."""
    items = argument if isinstance(argument, list | tuple) else ()
    return [each for each in items if isinstance(each, Attr)]


class _Ops:
    """The `op` of a definition: `op.Erf(x)` is a term."""

    def __getattr__(self, op_type: str) -> Callable[..., Term]:
        return lambda *inputs, **attrs: Call(op_type, inputs, attrs)


class Definition:
    """`function(op, *inputs, **attrs)`. As a rewrite, it replaces a node by its expansion."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._signature = signature(function)
        _, *self.parameters = self._signature.parameters.values()
        self.__name__, self.__module__ = function.__name__, function.__module__

    def __call__(self, node: "Node", build: "Builder") -> "list[Value]":
        return build._expand(self, node)

    def trace(self, inputs: Sequence[Input | None], attrs: Mapping[str, Any]) -> list[Term]:
        """The outputs. Declines unless the function takes these arguments."""
        defaults = [p.default for p in self.parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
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


class Fusion:
    """A definition to be read backwards. The folder makes a rewrite of it."""

    def __init__(
        self,
        op_type: str,
        definition: Definition,
        when: "Condition | None",
        attrs: "AttrsRule | None",
    ) -> None:
        self.__name__, self.__module__ = definition.__name__, definition.__module__
        self.definition, self.when, self.attrs_of = definition, when, attrs
        declared = definition.parameters
        if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in declared):
            raise TypeError(f"{op_type}: to be fused, it must name each input and attr")
        self.inputs = [Input(p.name, p.default) for p in declared if p.kind is not p.KEYWORD_ONLY]
        self.attrs = [Attr(p.name, p.default) for p in declared if p.kind is p.KEYWORD_ONLY]
        self.outputs = definition.trace(self.inputs, {each.name: each for each in self.attrs})
        self.root = max(self.outputs, key=lambda output: len(subterms(output)))
        """The output that is computed last."""
        self.terms = subterms(self.root)
        if obstacle := next(self._obstacles(), None):
            raise TypeError(f"{op_type}: {obstacle}")

    def _obstacles(self) -> Iterator[str]:
        """Why the pattern could never match."""
        for each in (*self.inputs, *self.attrs):
            if each not in self.terms:
                yield f"no match could tell {each.name!r}, which is not used"
        calls = {each for each in self.terms if isinstance(each, Call)}
        if any(call.output_count > 1 for call in calls):
            yield "to be fused, it may use only ops of one output"
        if len(calls.intersection(self.outputs)) < len(self.outputs):
            yield "to be fused, one output must be computed from the others"
        for call in calls:
            if call.op[0].isupper() and subterms(call).isdisjoint(self.inputs):
                yield f"op.{call.op} reads no input, so a model has a constant there; write that"

    def __call__(self, node: "Node", build: "Builder") -> None:
        raise NotChanged("a fusion runs at the root of its pattern, not at a node of its op")


def subterms(root: Term) -> set[Term]:
    """A term and all that it is computed from."""
    found, pending = set(), [root]
    while pending:
        if (term := pending.pop()) not in found:
            found.add(term)
            pending += term.terms
    return found
