"""Common subexpression elimination and value numbering, scoped by graph."""

from collections.abc import Container, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

from gekernel_core.folding._evaluation.lazy import LazyConstant
from gekernel_core.folding._evaluation.partial import name_elements
from gekernel_core.folding._ir.fingerprint import digest, fingerprint, is_conclusive
from gekernel_core.folding._ir.graph import Graph, Node, NotConstant, Value

_SHAPE_ARGUMENT_BYTES = 128


class ValueTable:
    """The first node, constant and shape vector of each kind that is in scope."""

    def __init__(self) -> None:
        self._first: dict[Hashable, Node | Value] = {}
        self._digest = cache(digest)

    @contextmanager
    def scope(self, graph: Graph) -> Iterator[None]:
        """Within the block, the graph's inputs and all that is entered are in scope."""
        outer = self.mark()
        for value in graph.inputs:
            self.define(value)
            self.number(value)
        yield
        self.rewind(outer)

    def mark(self) -> int:
        """A point that `rewind` can return to."""
        return len(self._first)

    def rewind(self, mark: int) -> None:
        """Forget what was entered since `mark`."""
        if not mark:
            self._first.clear()
        while len(self._first) > mark:
            self._first.popitem()

    def define(self, source: Node | Value) -> None:
        """Bring a node's outputs, or a graph's input, into scope."""
        self._first[source] = source

    def has(self, value: Value) -> bool:
        """Whether a computed value or an input is in scope."""
        return (value.producer or value) in self._first

    def merge(self, node: Node, unavailable: Container[Node]) -> bool:
        """Replace the node's outputs by those of an equal earlier node, if there is one."""
        if node.key is None:
            return False
        first = self._first.setdefault((node.key, _waits(node.after), *node.inputs), node)
        if first is node or not isinstance(first, Node) or first in unavailable:
            return False
        unlisted = len(first.outputs) - len(node.outputs)
        if unlisted < 0 or (unlisted and not node.open_ended):
            return False
        results, originals = node.results, first.results
        if originals and originals[0].constant and any(value.unique for value in results):
            return False
        for value, earlier in zip(results, originals, strict=not unlisted):
            value.replacement = earlier.resolved()
        return True

    def intern_constant(self, value: Value, graph: Graph) -> None:
        """Replace a constant by an earlier one with the same bits, if there is one."""
        constant = value.constant
        if constant is None or value.unique or isinstance(constant, LazyConstant):
            return
        # A runtime's shape inference does not read the constants of the graphs around a body.
        scope = graph if constant.nbytes <= _SHAPE_ARGUMENT_BYTES else None
        with suppress(NotConstant):
            key: Hashable = (fingerprint(constant), scope)
            if not is_conclusive(constant):
                # Only constants that begin alike are read to the end, and each of them once.
                first = self._first.setdefault(key, value)
                if first is value:
                    return
                assert isinstance(first, Value) and first.constant is not None
                with suppress(NotConstant):
                    self._first.setdefault(
                        _placed((key, self._digest(first.constant)), first), first
                    )
                key = (key, self._digest(constant))
            self._number(value, key)

    def number(self, value: Value) -> None:
        """Value-number a shape vector, so that a second `Shape(x)[0]` reuses the first."""
        if value.elements is None:
            name_elements(value)
        if value.elements is not None:
            self._number(value, _elements_key(value))

    def find(self, wanted: Value) -> Value | None:
        """An earlier value with the same symbolic elements."""
        first = self._first.get(_placed(_elements_key(wanted), wanted))
        return first.resolved() if isinstance(first, Value) else None

    def _number(self, value: Value, key: Hashable) -> None:
        first = self._first.setdefault(_placed(key, value), value)
        if first is not value and isinstance(first, Value):
            value.replacement = first


def _placed(key: Hashable, value: Value) -> Hashable:
    return key, value.device, _waits(value.after)


def _waits(after: tuple[Value, ...]) -> Hashable:
    # An empty set takes 216 bytes, which every node would pay.
    return after and frozenset(after)


def _elements_key(value: Value) -> Hashable:
    assert value.elements is not None
    # Floats by their text, because 0.0 equals -0.0.
    elements = tuple([repr(e) if isinstance(e, float) else e for e in value.elements.flat])
    return value.dtype, value.shape, elements
