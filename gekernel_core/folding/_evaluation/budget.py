"""The limits on what a fold computes. They follow from sizes, so every machine folds alike."""

from collections.abc import Sequence
from functools import cached_property

from gekernel_core._errors import NotChanged
from gekernel_core._plugins.registry import Registry
from gekernel_core._plugins.result import Result
from gekernel_core._types.op import OpDesc
from gekernel_core._types.tensor import Tensor
from gekernel_core.folding._ir.constants import LARGE
from gekernel_core.folding._ir.graph import Graph

# A step is about a nanosecond; see `Kernel.estimate_cost`.
_BASE_STEPS = 2 * 10**9
_STEPS_PER_MODEL_BYTE = 256
_STEPS_PER_SCRATCH_BYTE = 2
# A call this cheap costs no more than visiting its node, so shapes fold whatever has been spent.
_FREE_STEPS = 2**16

_INTERMEDIATE_BYTES = 64 * 2**20
_WIDEST_CAST = 16
_LARGEST_OPERANDS = 3

_EAGER_BYTES = 32 * 2**20
_EAGER_PER_MODEL_BYTE = 4
_ALWAYS_EAGER = 1024

_FREE_TRIAL_NODES = 2000
_TRIALS_PER_NODE = 32


class OverBudget(NotChanged):
    """A change would take more work than the fold has left, or make the model too large."""


class WorkBudget:
    """What one pass over a model of `nbytes`, which may grow by `allowance`, can still spend."""

    def __init__(self, registry: Registry, graph: Graph, nbytes: int, allowance: int) -> None:
        largest = _INTERMEDIATE_BYTES + _WIDEST_CAST * nbytes + allowance
        self.result_bytes = min(largest, registry.max_result_bytes)
        """The most that the results of one node may take, even as intermediates."""
        self.operand_bytes = _LARGEST_OPERANDS * largest
        """The most that the computed operands of one node may take together."""
        self._registry = registry
        self._limit = self._left = _BASE_STEPS + _STEPS_PER_MODEL_BYTE * (nbytes + allowance)
        self._eager_left = _EAGER_BYTES + _EAGER_PER_MODEL_BYTE * nbytes
        self._largest = self._text_left = largest
        self._graph = graph
        self._trial_nodes = 0
        self._refusal: OverBudget | None = None

    @property
    def eager_bytes(self) -> int:
        """A larger result is computed only when needed. It drops once the others pile up."""
        return LARGE if self._eager_left > 0 else _ALWAYS_EAGER

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> Result:
        """As `Registry.compute`, but raises `OverBudget` instead of doing too much."""
        self._refusal = None
        result = self._registry.compute(op, inputs, admit=self._spend)
        if self._refusal is not None:
            raise self._refusal
        for tensor in result.outputs:
            if tensor.array.dtype.hasobject:
                self._count_text(tensor)
        return result

    def admits_trial(self, body: Graph) -> bool:
        """Whether a trial may copy a body. Trials within trials multiply, so they are counted."""
        if self._trial_nodes >= self._most_trial_nodes:
            return False
        self._trial_nodes += sum(1 for _ in body.all_nodes())
        return True

    @cached_property
    def _most_trial_nodes(self) -> int:
        return _FREE_TRIAL_NODES + _TRIALS_PER_NODE * sum(1 for _ in self._graph.all_nodes())

    def count_eager(self, nbytes: int) -> None:
        """Count a result that was computed before it was known to be needed.

        Raises `OverBudget` once there are far too many. Only a result whose size was not known
        beforehand, or a loop's, gets that far: any other is deferred.
        """
        if nbytes > max(self._eager_left + self._largest, _ALWAYS_EAGER):
            raise OverBudget(
                f"its result takes {nbytes:,} bytes, and the fold already holds far more than the "
                "model may grow"
            )
        self._eager_left -= nbytes

    def count_scratch(self, nbytes: int) -> None:
        """Count a write to a scratch file as work, which bounds the disk too."""
        self._left -= _STEPS_PER_SCRATCH_BYTE * nbytes

    def _count_text(self, tensor: Tensor) -> None:
        """An array holds a repeated string once, but the output would hold every copy."""
        length = sum(map(len, tensor.array.flat))
        if length > max(self._text_left, _ALWAYS_EAGER):
            raise OverBudget(
                f"its result holds {length:,} bytes of text, and the fold has "
                f"{max(self._text_left, 0):,} left of its {self._largest:,}"
            )
        self._text_left -= length

    def _spend(self, steps: int) -> None:
        if steps <= _FREE_STEPS:
            return
        if steps > self._left:
            self._refusal = OverBudget(
                f"computing it takes {steps:,} steps of work, and the fold has "
                f"{max(self._left, 0):,} left of its {self._limit:,}"
            )
            raise self._refusal
        self._left -= steps
