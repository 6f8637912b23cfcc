"""Large results, which are computed only once something needs their bytes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np

from gekernel_core._plugins.rulebook import OpRules
from gekernel_core._types.dtypes import Array
from gekernel_core.folding._evaluation.budget import WorkBudget
from gekernel_core.folding._evaluation.dispatch import Dispatcher
from gekernel_core.folding._evaluation.scratch import Scratch
from gekernel_core.folding._ir.constants import LARGE, ArrayConstant, Constant
from gekernel_core.folding._ir.graph import Node, NotConstant, Value

# What may stay in memory beside the inputs and outputs of the node that is being computed.
_CACHE_BYTES = 16 * 2**20


class LazyConstant(Constant):
    """A node's output that is not computed yet. It is withdrawn if the kernel then declines."""

    def __init__(self, value: Value, materializer: "Materializer") -> None:
        assert value.dtype is not None and value.producer is not None
        super().__init__(value.dtype, value.static_shape)
        self.node = value.producer
        self.result: Constant | None = None
        self._materializer = materializer

    def store(self) -> None:
        """Compute the result and keep it until the model is written, or raise `NotConstant`."""
        self._built()
        self._materializer.store(self.node)

    def array(self) -> Array:
        # A front end reads text and small constants to size its output. The graph must hold still.
        sizing = self.dtype.hasobject or self.nbytes <= LARGE
        return (self._result() if sizing else self._built()).array()

    def chunks(self, size: int = 2**22) -> Iterator[bytes]:
        return self._built().chunks(size)

    def _built(self) -> Constant:
        """The result. If there is none, withdraws what was declined and raises `NotConstant`."""
        try:
            return self._result()
        except NotConstant:
            self._materializer.withdraw()
            raise

    def _result(self) -> Constant:
        if self.result is None:
            self._materializer.build(self.node)
        if self.result is None:
            raise NotConstant
        return self.result


class Materializer:
    """Computes lazy constants, with one node's inputs and outputs and a small cache in memory.

    What leaves the cache is spilled to a file if it is still needed, and otherwise dropped. If it
    then has to be computed a second time, it is kept.
    """

    def __init__(self, dispatcher: Dispatcher, scratch: Scratch, budget: WorkBudget) -> None:
        self._dispatcher = dispatcher
        self._scratch = scratch
        self._budget = budget
        self._rules: dict[Node, OpRules] = {}
        self._depth: dict[Node, int] = {}
        self._built_before: set[Node] = set()
        self._declined: set[Node] = set()
        self._to_withdraw: list[Node] = []
        self._cache: dict[Node, int] = {}
        """The nodes whose results are in memory, oldest first, with the bytes that they hold."""
        self._cached_bytes = 0

    def defer(self, node: Node, rules: OpRules) -> None:
        """Make the node's outputs lazy constants."""
        self._rules[node] = rules
        self._depth[node] = 1 + max((self._depth[each] for each in _sources(node)), default=0)
        for value in node.results:
            value.constant = LazyConstant(value, self)

    def build(self, target: Node) -> None:
        """Compute a node, and before it those of its ancestors that are not computed yet."""
        schedule = self._schedule(target)
        readers = Counter(source for node in schedule for source in _sources(node))
        spilled: list[Node] = []
        has_failed = False
        with closing(self._scratch.another()) as spill:
            try:
                for node in schedule:
                    sources = _sources(node)
                    if node in self._declined or not self._declined.isdisjoint(sources):
                        self._decline(node)
                    elif not has_failed:
                        spilled += self._make_room(sources, readers, spill)
                        self._compute(node)
                    has_failed |= node in self._declined
                    readers.subtract(list(sources))
            finally:
                for node in spilled:
                    self._drop(node)

    def store(self, node: Node) -> None:
        """Keep a computed node's results to the end of the fold."""
        if node in self._cache:
            self._move(node, self._scratch)

    def withdraw(self) -> None:
        """Make the outputs of the nodes that declined ordinary values again."""
        while self._to_withdraw:
            for value in self._to_withdraw.pop().results:
                value.constant = None

    def _schedule(self, target: Node) -> list[Node]:
        """Depth first and the deepest operand first, so that few results wait for their reader."""
        schedule: dict[Node, None] = {}
        pending = [(target, False)]
        while pending:
            node, is_ready = pending.pop()
            if is_ready or node in self._declined:
                schedule[node] = None
            elif node not in schedule:
                pending.append((node, True))
                missing = [lazy.node for lazy in _lazy(node.operands) if lazy.result is None]
                pending += ((each, False) for each in sorted(missing, key=self._depth.__getitem__))
        return list(schedule)

    def _make_room(
        self, sources: Iterable[Node], readers: Counter[Node], spill: Scratch
    ) -> list[Node]:
        """Shrink the cache around the next node's `sources`. Gives the nodes that it spilled."""
        in_use = {node: self._cache.pop(node) for node in sources if node in self._cache}
        most = _CACHE_BYTES + sum(in_use.values())
        spilled = []
        while self._cached_bytes > most:
            oldest = next(iter(self._cache))
            if readers[oldest]:
                self._move(oldest, spill)
                spilled.append(oldest)
            else:
                self._drop(oldest)
        self._cache.update(in_use)
        return spilled

    def _compute(self, node: Node) -> None:
        results = self._dispatcher.evaluate(node, self._rules[node])
        if results is None or any(result.constant is None for result in results):
            self._decline(node)
            return
        self._drop(node)
        held = 0
        for output, result in zip(node.outputs, results, strict=True):
            if output is not None and isinstance(output.constant, LazyConstant):
                output.constant.result = ArrayConstant(array := result.array)
                held += _held_bytes(array)
        self._cache[node] = held
        self._cached_bytes += held
        # A small result of stored operands is as quick to compute again as to read from a file.
        if node in self._built_before and (held > LARGE or self._depth[node] > 1):
            self.store(node)
        self._built_before.add(node)

    def _move(self, node: Node, scratch: Scratch) -> None:
        self._cached_bytes -= self._cache.pop(node)
        for lazy in _lazy(node.results):
            assert lazy.result is not None
            lazy.result = scratch.keep(lazy.result.array())
            self._budget.count_scratch(lazy.nbytes)

    def _drop(self, node: Node) -> None:
        self._cached_bytes -= self._cache.pop(node, 0)
        for lazy in _lazy(node.results):
            lazy.result = None

    def _decline(self, node: Node) -> None:
        if node not in self._declined:
            self._declined.add(node)
            self._to_withdraw.append(node)


def lazy_bytes(values: Iterable[Value]) -> int:
    """The size of those of the values that have to be computed."""
    return sum([lazy.nbytes for lazy in set(_lazy(values))])


def _lazy(values: Iterable[Value]) -> list[LazyConstant]:
    return [value.constant for value in values if isinstance(value.constant, LazyConstant)]


def _sources(node: Node) -> dict[Node, None]:
    return dict.fromkeys(lazy.node for lazy in _lazy(node.operands))


def _held_bytes(array: Array) -> int:
    """A view keeps the whole of its base alive."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array.nbytes
