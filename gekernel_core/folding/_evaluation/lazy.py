"""Large results, which are computed only once something needs their bytes."""

from collections import Counter
from collections.abc import Iterator

from gekernel_core._dtypes import Array
from gekernel_core._rulebook import OpRules
from gekernel_core.folding._evaluation.dispatch import Dispatcher
from gekernel_core.folding._evaluation.scratch import Scratch
from gekernel_core.folding._ir.constants import LARGE, ArrayConstant, Constant
from gekernel_core.folding._ir.graph import Node, NotConstant, Value


class LazyConstant(Constant):
    """A node's output that is not computed yet. It is withdrawn if the kernel then declines."""

    def __init__(self, value: Value, materializer: "Materializer") -> None:
        assert value.dtype is not None and value.producer is not None
        super().__init__(value.dtype, value.static_shape)
        self.node = value.producer
        self.result: Constant | None = None
        self._materializer = materializer

    def built(self) -> Constant:
        """The result. If there is none, withdraws what was declined and raises `NotConstant`."""
        try:
            return self._result()
        except NotConstant:
            self._materializer.withdraw()
            raise

    def array(self) -> Array:
        # A front end reads text and small constants to size its output. The graph must hold still.
        sizing = self.dtype.hasobject or self.nbytes <= LARGE
        return (self._result() if sizing else self.built()).array()

    def chunks(self, size: int = 2**22) -> Iterator[bytes]:
        return self.built().chunks(size)

    def _result(self) -> Constant:
        if self.result is None:
            self._materializer.build(self.node)
        if self.result is None:
            raise NotConstant
        return self.result


class Materializer:
    """Computes lazy constants, with only one node's inputs and outputs in memory at a time."""

    def __init__(self, dispatcher: Dispatcher, scratch: Scratch) -> None:
        self._dispatcher = dispatcher
        self._scratch = scratch
        self._order: dict[Node, int] = {}
        self._rules: dict[Node, OpRules] = {}
        self._built_before: set[Node] = set()
        self._declined: set[Node] = set()

    def defer(self, node: Node, rules: OpRules) -> None:
        self._order[node] = len(self._order)
        self._rules[node] = rules
        for value in node.results:
            value.constant = LazyConstant(value, self)

    def build(self, target: Node) -> None:
        """Compute a node, and before it those of its ancestors that are not computed yet."""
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
                        for lazy in _lazy(producer.results):
                            lazy.result = None

    def withdraw(self) -> None:
        """Make the outputs of the nodes that declined ordinary values again."""
        for node in self._declined:
            for value in node.results:
                value.constant = None

    def _plan(self, target: Node) -> tuple[list[Node], Counter[Node]]:
        readers = Counter([target])
        pending = [target]
        while pending:
            for lazy in _lazy(pending.pop().operands):
                if lazy.result is None:
                    readers[lazy.node] += 1
                    if readers[lazy.node] == 1:
                        pending.append(lazy.node)
        return sorted(readers, key=self._order.__getitem__), readers

    def _compute(self, node: Node, lasting: bool) -> None:
        broken = node in self._declined or any(
            lazy.node in self._declined for lazy in _lazy(node.operands)
        )
        results = None if broken else self._dispatcher.evaluate(node, self._rules[node])
        if results is None or any(result.constant is None for result in results):
            self._declined.add(node)
            return
        keep = self._scratch.keep if lasting else ArrayConstant
        for output, result in zip(node.outputs, results, strict=True):
            if output is not None and isinstance(output.constant, LazyConstant):
                output.constant.result = keep(result.array)


def _lazy(values: list[Value]) -> list[LazyConstant]:
    return [value.constant for value in values if isinstance(value.constant, LazyConstant)]
