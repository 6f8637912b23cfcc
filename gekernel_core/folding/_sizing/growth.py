"""Holds to the size limit what the size planner cannot take back, such as an unrolled loop."""

from collections.abc import Iterable
from functools import cached_property
from math import inf

from gekernel_core.folding._evaluation.budget import OverBudget
from gekernel_core.folding._ir.graph import Node, Value
from gekernel_core.folding._ir.liveness import Liveness, Visited
from gekernel_core.folding._model import Model

# Changes of one size class are made all or none. Otherwise a second fold, which has a fresh
# allowance, would make some more.
_SIZE_CLASSES = (1024, 0, -inf)
_FREE_COPIES = 10_000
_BYTES_PER_COPY = 16
# What a format may spend on numbering a name, and on declaring an input or output of a body.
_SUFFIX_BYTES = 3
_PORT_BYTES = 24


class GrowthLimit:
    """Admits each change that adds at most the allowance, and at most `each` bytes."""

    def __init__(self, allowance: int, each: float = inf) -> None:
        self._allowance = allowance
        self._each = each
        self._largest = -inf
        self.most_copies = _FREE_COPIES + allowance // _BYTES_PER_COPY
        """How many nodes one unrolling may copy, although most of them may then fold away."""

    def require(self, growth: int, change: str) -> None:
        if growth > self._allowance:
            excess = f"more than the {self._allowance:,} bytes that the model may grow by"
            raise OverBudget(f"{change} would add {excess}; raise --max-growth")
        if growth > self._each:
            raise OverBudget(
                f"{change} would, with the other changes, make the model too large; raise "
                "--max-growth"
            )

    def admit(self, growth: int, change: str) -> None:
        self.require(growth, change)
        self._largest = max(self._largest, growth)

    def next_size_class(self) -> float | None:
        """The `each` for another attempt, if what was admitted may be why the model is too big."""
        return next((size for size in _SIZE_CLASSES if size < self._largest), None)


class GrowthMeter:
    """Estimates the net bytes that the replacement of a node adds, while it is being built."""

    def __init__(self, old: Node, model: Model, visited: Visited) -> None:
        self._model = model
        self._visited = visited
        self._new: set[Node] = set()
        self._liveness = Liveness(visited, lambda v: v.constant is None and v.producer in self._new)
        self._old = old
        self._added = 0

    @property
    def growth(self) -> int:
        return self._added - self._freed

    @cached_property
    def _freed(self) -> int:
        inner = (node for body in self._old.bodies for node in body.all_nodes())
        return sum(map(self._own_size, (self._old, *inner)))

    def add(self, nodes: Iterable[Node]) -> None:
        """Take note of visited nodes. They cost nothing unless they turn out to be needed."""
        self._new.update(self._visited.within(nodes))

    def need(self, values: Iterable[Value]) -> None:
        """Count what computes these values."""
        for item in self._liveness.mark(values):
            if isinstance(item, Node):
                names = len(item.inputs) + len(item.outputs) + bool(item.name)
                self._added += self._own_size(item) + _SUFFIX_BYTES * names
            elif isinstance(item, Value) and item.constant is not None:
                self._added += self._constant_size(item)

    def _constant_size(self, value: Value) -> int:
        node = value.producer
        if node is None:
            return self._model.size_of(value) if value.source is None else 0
        # The size planner stores the result or keeps the node, whichever is smaller.
        is_new = node in self._new
        return min(self._model.size_of(value), self._own_size(node) + _PORT_BYTES) if is_new else 0

    def _own_size(self, node: Node) -> int:
        """Without the nodes and the weights of its bodies."""
        if not node.bodies:
            return self._model.size_of(node)
        return _PORT_BYTES * sum(len(body.inputs) + len(body.outputs) for body in node.bodies)
