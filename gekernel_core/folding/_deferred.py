"""Large results, which are computed only once something needs their bytes."""

from collections import Counter
from collections.abc import Iterator
from typing import IO

from gekernel_core._dtypes import Array
from gekernel_core.folding._constants import ArrayConstant, Constant
from gekernel_core.folding._dispatch import Dispatcher
from gekernel_core.folding._graph import Node, NotConstant, Value
from gekernel_core.folding._scratch import Scratch


class Deferred(Constant):
    """The promise of a node's output, withdrawn if the kernel declines after all."""

    def __init__(self, value: Value, builder: "Builder") -> None:
        assert value.dtype is not None and value.producer is not None
        super().__init__(value.dtype, value.static_shape)
        self.node = value.producer
        self.result: Constant | None = None
        self._builder = builder

    def built(self) -> Constant:
        """The result. Raises `NotConstant` if there is none to be had."""
        if self.result is None:
            self._builder.build(self.node)
        if self.result is None:
            raise NotConstant
        return self.result

    def array(self) -> Array:
        return self.built().array()

    def chunks(self, size: int = 2**22) -> Iterator[bytes]:
        return self.built().chunks(size)

    def copy_into(self, file: IO[bytes]) -> Iterator[int]:
        return self.built().copy_into(file)


class Builder:
    """Keeps the promises, with no more than a node's inputs and outputs in memory at a time."""

    def __init__(self, dispatcher: Dispatcher, scratch: Scratch) -> None:
        self._dispatcher = dispatcher
        self._scratch = scratch
        self._order: dict[Node, int] = {}
        self._built_before: set[Node] = set()

    def defer(self, node: Node) -> None:
        self._order[node] = len(self._order)
        for value in node.results:
            value.constant = Deferred(value, self)

    def build(self, target: Node) -> None:
        """Compute a node, and before it those of its ancestors that are still promises."""
        plan, readers = self._plan(target)
        passing: set[Node] = set()
        for node in plan:
            # An intermediate is let go, unless it is wanted a second time.
            lasting = node is target or node in self._built_before
            self._compute(node, lasting)
            self._built_before.add(node)
            if not lasting:
                passing.add(node)
            for producer in (value.producer for value in node.operands):
                if producer in passing:
                    readers[producer] -= 1
                    if not readers[producer]:
                        for promise in _promises(producer.results):
                            promise.result = None

    def _plan(self, target: Node) -> tuple[list[Node], Counter[Node]]:
        readers = Counter([target])
        pending = [target]
        while pending:
            for promise in _promises(pending.pop().operands):
                if promise.result is None:
                    readers[promise.node] += 1
                    if readers[promise.node] == 1:
                        pending.append(promise.node)
        return sorted(readers, key=self._order.__getitem__), readers

    def _compute(self, node: Node, lasting: bool) -> None:
        results = self._dispatcher.evaluate(node)
        if results is None or any(result.constant is None for result in results):
            for value in node.results:
                value.constant = None
            return
        keep = self._scratch.keep if lasting else ArrayConstant
        for output, result in zip(node.outputs, results, strict=True):
            if output is not None and isinstance(output.constant, Deferred):
                output.constant.result = keep(result.array)


def _promises(values: list[Value]) -> list[Deferred]:
    return [value.constant for value in values if isinstance(value.constant, Deferred)]
