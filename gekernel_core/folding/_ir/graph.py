"""Values, nodes and graphs."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from gekernel_core._errors import FoldError, NotChanged
from gekernel_core._types.dims import Dim
from gekernel_core._types.dtypes import Array, DType
from gekernel_core._types.op import AttrReader
from gekernel_core._types.tensor import TensorDesc, checked_tensor
from gekernel_core.folding._ir.constants import ArrayConstant, Constant

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Shape: TypeAlias = tuple[int | Dim, ...]

MAX_ELEMENTS = 256
"""The largest tensor whose elements are followed one by one."""


class NotConstant(NotChanged):
    """A value that is needed is not known before the model runs. This is not reported."""


class _Unknown(NotConstant):
    """Holds a template and a value. Few are ever shown, and the others must not read its name."""

    def __str__(self) -> str:
        template, value = self.args
        return str(template.format(value.name))


@dataclass(frozen=True)
class Contents:
    """What is known of a sequence of tensors. `None` stands for not known."""

    dtype: DType | None = None
    items: "tuple[Value, ...] | None" = None
    """The tensors, if their number is known."""
    shape: tuple[int | Dim | None, ...] | None = None
    """Otherwise the shape of each, if they have one rank, with `None` where they may differ."""


@dataclass(eq=False, slots=True, repr=False)
class Value:
    """An edge of the graph, with what is known of it. `None` stands for not known."""

    name: str = ""
    dtype: DType | None = None
    shape: Shape | None = None
    constant: Constant | None = None
    elements: Array | None = None
    """For a partly known value: an object array of numbers and `Dim`s."""
    declared: DType | None = None
    """The dtype that the model records. It can fail a kernel's result, and decides nothing else."""
    record: Any = None
    """The front end's own: what the model records about the value."""
    source: Any = None
    """The front end's own."""
    producer: "Node | None" = None
    after: "tuple[Value, ...]" = ()
    """What must exist before it does. Write these as a constant's control dependencies."""
    device: str = ""
    """Where it is placed. A value on one device never stands for one on another."""
    contents: Contents | None = None
    """For a sequence, which has no `dtype` or `shape` of its own."""
    unique: bool = False
    """Whether, as a constant, it is kept apart from equal ones."""
    replacement: "Value | None" = None

    @classmethod
    def of(cls, content: "Constant | ArrayLike", name: str = "", source: Any = None) -> "Value":
        """A constant. Python integers, and lists of them, become int64."""
        if isinstance(content, list | tuple) and not content:
            content = np.empty(0, np.int64)
        if not isinstance(content, Constant):
            content = ArrayConstant(checked_tensor(content).array)
        return cls(name, content.dtype, content.shape, content, source=source)

    @classmethod
    def of_dims(cls, dims: "Sequence[int | Dim] | int | Dim | Array", dtype: DType) -> "Value":
        """A vector or scalar of dims: constant if they all are, else partly known."""
        elements = np.array(dims, object)
        if Dim in map(type, elements.flat):
            return cls("", dtype, elements.shape, None, elements)
        return cls.of(elements.astype(dtype))

    @property
    def array(self) -> Array:
        """The constant's elements. Raises `NotConstant` for any other value."""
        if self.constant is None:
            raise _Unknown("{!r} is not constant", self)
        return self.constant.array()

    @property
    def dims(self) -> list[int | Dim]:
        """The elements of a short integer tensor, flat. Raises `NotConstant` if there are none."""
        if self.dtype is None or self.dtype.kind not in "iu":
            raise _Unknown("{!r} is not known to hold integers", self)
        if self.elements is not None:
            return list(self.elements.flat)
        if self.constant is None or prod(self.constant.shape) > MAX_ELEMENTS**2:
            raise _Unknown("the elements of {!r} are unknown", self)
        dims: list[int | Dim] = self.constant.array().ravel().tolist()
        return dims

    @property
    def ints(self) -> list[int]:
        """As `dims`, when all of them are known."""
        dims: list[Any] = self.dims
        if Dim in map(type, dims):
            raise _Unknown("{!r} is not constant", self)
        return dims

    @property
    def known_dtype(self) -> DType:
        """The dtype. Raises `NotConstant` if it is unknown."""
        if self.dtype is None:
            raise _Unknown("the dtype of {!r} is unknown", self)
        return self.dtype

    @property
    def known_shape(self) -> Shape:
        """The shape. Raises `NotConstant` if not even the rank is known."""
        if self.shape is None:
            raise _Unknown("the rank of {!r} is unknown", self)
        return self.shape

    @property
    def static_shape(self) -> tuple[int, ...]:
        """The shape. Raises `NotConstant` unless every dim is known."""
        shape = self.known_shape
        static = tuple([dim for dim in shape if isinstance(dim, int)])
        if len(static) != len(shape):
            raise _Unknown("the shape of {!r} is not static", self)
        return static

    @property
    def desc(self) -> TensorDesc | None:
        """The description that a kernel sees, in which a symbol is an unknown dim."""
        if self.dtype is None:
            return None
        if self.shape is None:
            return TensorDesc(self.dtype)
        return TensorDesc(self.dtype, [d if isinstance(d, int) else None for d in self.shape])

    def contradicts(self, other: "Value") -> bool:
        """Whether the two provably differ in dtype, rank or a dim."""
        if self.dtype is not None and other.dtype is not None and self.dtype != other.dtype:
            return True
        if self.shape is None or other.shape is None or self.shape == other.shape:
            return False
        return len(self.shape) != len(other.shape) or 0 in map(Dim.equal, self.shape, other.shape)

    def resolved(self) -> "Value":
        """The value that stands for this one, after merges and bypasses."""
        value = self
        while value.replacement is not None:
            value = value.replacement
        return value

    def __repr__(self) -> str:
        return f"<Value {self.name!r}: {self.desc}{', constant' if self.constant else ''}>"


@dataclass(eq=False, slots=True, repr=False)
class Node(AttrReader):
    """One op. An omitted input or output is `None`. `get_int` and its family read the attrs."""

    type: str
    domain: str
    inputs: list[Value | None]
    outputs: list[Value | None]
    name: str = ""
    version: int | None = None
    attrs: Mapping[str, Any] = field(default_factory=dict)
    key: Hashable | None = None
    """Nodes with equal keys and inputs are merged. Leave it `None` unless the op is pure."""
    bodies: "Sequence[Graph]" = ()
    pinned: str = ""
    """If set, why the node is never folded, bypassed, merged or rewritten."""
    essential: bool = False
    """Whether it stays, unless it folds, even when nothing uses its outputs."""
    after: tuple[Value, ...] = ()
    """The values that must exist before it runs (control dependencies)."""
    beside: tuple[Value, ...] = ()
    """Values that stay in the graph as long as this node does, although it reads none of them."""
    ordered: bool = False
    """Whether it matters if and when it runs, so that what is folded from its outputs waits."""
    eager: bool = False
    """Whether it runs without all of its inputs, so that `after` cannot stand in for one."""
    source: Any = None
    """The front end's own."""
    open_ended: bool = False
    """Whether it may have more outputs than it lists; see `Model.add_output`."""
    origin: "Node | None" = None
    """For a node that a rewrite made: the node of the input that it stands in for."""

    def __post_init__(self) -> None:
        for value in self.outputs:
            if value is not None:
                value.producer = self

    def input(self, position: int) -> Value:
        """A required input. Declines if it is missing."""
        if position >= len(self.inputs) or (value := self.inputs[position]) is None:
            raise NotChanged(f"input {position} is missing")
        return value

    def optional(self, position: int) -> Value | None:
        """An input that may be omitted."""
        return self.inputs[position] if position < len(self.inputs) else None

    def resolve_inputs(self) -> None:
        """Read the values that stand for the inputs, after merges and bypasses."""
        for value in self.inputs:
            if value is not None and value.replacement is not None:
                self.inputs = [each and each.resolved() for each in self.inputs]
                return

    @property
    def operands(self) -> list[Value]:
        """The inputs that are not omitted."""
        return [*filter(None, self.inputs)]

    @property
    def results(self) -> list[Value]:
        """The outputs that are not omitted."""
        return [*filter(None, self.outputs)]

    @property
    def has_only_constants(self) -> bool:
        """Whether every operand is constant."""
        for value in self.inputs:  # noqa: SIM110  # A generator takes three times as long.
            if value is not None and value.constant is None:
                return False
        return True

    @property
    def reads(self) -> Iterator[Value]:
        """The operands, what it waits for, and all that its bodies read or give."""
        yield from self.operands
        yield from self.after
        for body in self.bodies:
            yield from body.outputs
            for inner in body.nodes:
                yield from inner.reads

    @property
    def label(self) -> str:
        """What to call the node in a message: its name, or that of its first output."""
        return self.name or next((value.name for value in self.results), "")

    def __repr__(self) -> str:
        return f"<Node {self.label!r}: {self.domain}::{self.type}>"


@dataclass(eq=False, slots=True)
class Graph:
    """Nodes in an order in which they can run. A body may use the values of the graphs around it.

    In a cycle, such as a loop's back edge, a node may come before the producer of an input.
    """

    nodes: list[Node] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    constants: list[Value] = field(default_factory=list)
    inputs: list[Value] = field(default_factory=list)
    source: Any = None
    """The front end's own."""
    opaque: list[Value] = field(default_factory=list)
    """Stored values that are not constants: defaults, sparse tensors, those of unknown types.
    A body that has any is never inlined."""

    def all_nodes(self) -> Iterator[Node]:
        """Every node, those of the bodies included."""
        for node in self.nodes:
            yield node
            for body in node.bodies:
                yield from body.all_nodes()

    def sort(self, is_back_edge: Callable[[Node, Node], bool] | None = None) -> None:
        """Put each node after its producers, and otherwise leave the order as it is.

        Raises `FoldError` for a cycle, unless `is_back_edge(producer, reader)` allows it.
        """
        waiting = set(self.nodes)

        def producers(node: Node) -> Iterator[Node]:
            for value in node.reads:
                source = value.producer
                if source in waiting and not (is_back_edge and is_back_edge(source, node)):
                    yield source

        def is_ready(node: Node) -> bool:
            return waiting.isdisjoint([v and v.producer for v in (*node.inputs, *node.after)])

        ordered = []
        for first in self.nodes:
            if first in waiting and not first.bodies and is_ready(first):
                ordered.append(first)
                waiting.remove(first)
            path = {first: producers(first)} if first in waiting else {}
            while path:
                producer = next(next(reversed(path.values())), None)
                if producer is None:
                    ordered.append(path.popitem()[0])
                    waiting.remove(ordered[-1])
                elif producer in path:
                    raise FoldError(
                        f"the {producer.type} node {producer.label!r} depends on its own output; "
                        "such a cycle cannot run, so export the model again"
                    )
                else:
                    path[producer] = producers(producer)
        self.nodes = ordered
