"""Copies a body over and over for a rewrite, and folds each copy as soon as it is made."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from gekernel_core.folding._evaluation.budget import OverBudget
from gekernel_core.folding._ir.cloning import clone
from gekernel_core.folding._ir.graph import Graph, Node, Value
from gekernel_core.folding._sizing.growth import GrowthLimit, GrowthMeter

_CHANGE = "unrolling it"
_SAMPLE = 32
# A runtime's shape inference does not read the constants of the graphs around a body.
_LARGEST_SHAPE_ARGUMENT = 128


class Unrolling:
    """The state of one rewrite that unrolls.

    Args:
        limit: What the model may grow by.
        meter: What this rewrite has added.
        visit: Folds a graph into the node's own, given those of its nodes that a builder made.
        outer: The unrolling that made the node, with which this one shares its bound on work.
    """

    def __init__(
        self,
        limit: GrowthLimit,
        meter: GrowthMeter,
        visit: Callable[[Graph, list[Node]], list[Node]],
        outer: "Unrolling | None",
    ) -> None:
        self.has_begun = False
        self.nodes: list[Node] = []
        """All that have been visited for it."""
        self._limit = limit
        self._meter = meter
        self._visit = visit
        self._outermost: Unrolling = outer._outermost if outer else self
        self._copies = 0
        self._iterations_left = 0
        self._steps: list[int] = []
        """What each of the announced iterations has added."""
        self._shared: dict[Graph, dict[Value, Value]] = {}

    def reserve(self, body: Graph, times: int) -> None:
        """Announce so many iterations. Declines if that is too many."""
        self._admitted_nodes(body, times)
        self._iterations_left, self._steps = times, []

    def _admitted_nodes(self, body: Graph, times: int) -> int:
        """The number of nodes in so many copies. Declines if that is too many."""
        count = times * (1 + sum(1 for _ in body.all_nodes()))
        if self._outermost._copies + count > self._limit.most_copies:
            raise OverBudget(
                f"{_CHANGE} would copy more than {self._limit.most_copies:,} nodes; a larger "
                "--max-growth allows more"
            )
        return count

    def iterate(
        self, pending: Graph, drafts: list[Node], body: Graph, inputs: Sequence[Value]
    ) -> list[Value]:
        """Fold the nodes that were built so far and then a copy of the body. Gives its outputs."""
        self._outermost._copies += self._admitted_nodes(body, 1)
        self.has_begun = True
        constants = []
        if body not in self._shared:
            self._shared[body] = {value: replace(value) for value in _weights(body)}
            constants = list(self._shared[body].values())
        copy = clone(body, dict(zip(body.inputs, inputs, strict=True)), self._shared[body])
        both = Graph([*pending.nodes, *copy.nodes], copy.outputs, [*pending.constants, *constants])
        self.nodes += both.nodes
        self._meter.add(self._visit(both, drafts))
        outputs = [value.resolved() for value in copy.outputs]
        # A constant, such as a counter, is stored only if a later node reads it.
        before = self._meter.growth
        self._meter.need(value for value in outputs if value.constant is None)
        self._steps.append(self._meter.growth - before)
        self._iterations_left -= 1
        self._limit.require(self._meter.growth + self._still_to_come(), _CHANGE)
        return outputs

    def _still_to_come(self) -> int:
        """A low guess from the first iterations, to refuse a long loop without the others."""
        if len(self._steps) != _SAMPLE:
            return 0
        return max(self._iterations_left, 0) * min(self._steps) * 3 // 4

    def finish(self, nodes: Sequence[Node], outputs: Sequence[Value]) -> None:
        """Charge for the whole replacement, of which `nodes` were visited last."""
        self._meter.add(nodes)
        self._meter.need(outputs)
        self._limit.admit(self._meter.growth, _CHANGE)


def _weights(body: Graph) -> list[Value]:
    """The constants that all copies share."""
    nested = [v for node in body.all_nodes() for inner in node.bodies for v in inner.constants]
    large = [v for v in nested if v.constant and v.constant.nbytes > _LARGEST_SHAPE_ARGUMENT]
    return [*body.constants, *large]
