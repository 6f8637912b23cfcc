"""One call of the library, which a rule may decline, price or restate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, TypeAlias

import numpy as np

from gekernel_core import NotChanged, TensorDesc

Array: TypeAlias = np.ndarray[Any, Any]
Rule: TypeAlias = Callable[["Call"], None]

# Work is estimated from shapes, in steps of about a microsecond, so every machine folds alike.
MOST_STEPS = 1_000_000
ELEMENT = 0.04
"""What numpy spends on an element. This also bounds the memory."""
PRODUCT = 0.0002
"""What BLAS spends on a multiply-add."""
SLOW_PRODUCT = 0.004
"""The same without BLAS, as for integers."""


@dataclass
class Call:
    """A node that fits its definition. `attrs` holds the defaults of its own op set."""

    type: str
    domain: str
    """As the onnx package spells it."""
    version: int
    inputs: list[Array | None]
    attrs: dict[str, Any]
    outputs: list[TensorDesc]
    """What ONNX's inference expects."""
    computes: bool
    """Whether values matter. If so they must be finite, and narrow floats are widened."""
    takes_empty: bool = False
    takes_non_finite: bool = False
    is_exact: Callable[[Array], Array] = field(default=np.isfinite)
    """Marks the elements of a float result that may be kept. No overflow is among them."""
    may_overflow: bool = False
    """Whether the op does arithmetic in an integer dtype."""
    masks: Sequence[int] = ()
    """The inputs that may hold -inf."""
    finish: Callable[[Array], Array] = field(default=np.asarray)
    """Turns a result of the restated call into that of the node."""
    steps: float = 0

    def __getitem__(self, position: int) -> Array:
        array = self.optional(position)
        if array is None:
            raise NotChanged(f"needs input {position}")
        return array

    def optional(self, position: int) -> Array | None:
        return self.inputs[position] if position < len(self.inputs) else None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the first output."""
        shape = self.outputs[0].static_shape
        if shape is None:
            raise NotChanged("the size of the result is not known in advance")
        return shape

    @property
    def size(self) -> int:
        return prod(self.shape)

    def spend(self, steps: float) -> None:
        """Decline if the call would take too long with this work added."""
        self.steps += steps
        require(self.steps <= MOST_STEPS, "too large for onnx.reference, which would be slow")

    def require_shape(self, position: int, *allowed: Sequence[int]) -> None:
        """Decline unless an input is omitted or has one of the shapes; numpy would broadcast it."""
        array = self.optional(position)
        if array is not None and array.shape not in map(tuple, allowed):
            raise NotChanged(f"input {position} has the unexpected shape {list(array.shape)}")

    def require_broadcast(self, position: int, shape: tuple[int, ...]) -> None:
        """Decline unless an input is omitted or broadcasts to `shape` without enlarging it."""
        array = self.optional(position)
        if array is not None and np.broadcast_shapes(array.shape, shape) != shape:
            raise NotChanged(f"input {position} does not broadcast to {list(shape)}")

    def require_choice(self, name: str, *allowed: object) -> None:
        """Decline unless an attr is absent or among `allowed`."""
        if name in self.attrs and self.attrs[name] not in allowed:
            raise NotChanged(f"does not take {name}={self.attrs[name]!r:.40}")


def require(condition: object, reason: str) -> None:
    if not condition:
        raise NotChanged(reason)


def require_within(indices: Array, low: int, high: int) -> None:
    """Decline unless `low <= index < high` throughout; numpy would count from the end."""
    require(((indices >= low) & (indices < high)).all(), "an index is out of range")


def table(*rows: tuple[str, Rule]) -> dict[str, Rule]:
    """Rules by op type, from rows that list several types."""
    return {name: rule for names, rule in rows for name in names.split()}
