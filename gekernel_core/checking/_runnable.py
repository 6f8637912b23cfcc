"""What a front end tells the check about a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeAlias

from gekernel_core._types.dtypes import DType

Feed: TypeAlias = Mapping[str, Any]
"""By input name, an array, or a list of arrays for a sequence."""
Outputs: TypeAlias = Mapping[str, Any]
"""By output name, an array, a list of outputs, a dict of scalars, or `None` for an absent value."""
Shapes: TypeAlias = Mapping[str, Sequence[int | str | None]]
"""By tensor, its sizes, names and formulas, with `None` for a dim of which nothing is claimed."""


@dataclass(frozen=True)
class Input:
    """An input of a model, as it is declared."""

    name: str
    dtype: DType | None
    """That of the tensor, or of a sequence's items. `None` for a type that has no arrays."""
    dims: tuple[int | str, ...] | None
    """Sizes, and the names of dynamic dims, which may be empty. `None` for an unknown rank."""
    is_sequence: bool = False
    is_optional: bool = False
    """The user's feeds may leave it out."""
    has_default: bool = False
    """It is fed only if the user's feeds have it."""


class Mode(Enum):
    """How a model is run."""

    PLAIN = auto()
    """Node by node, with the runtime's optimisations off."""
    OPTIMISED = auto()
    """With the runtime's default optimisations."""
    PERTURBED = auto()
    """As `PLAIN`, but each run adds other seeded errors of a few ulps to the inexact ops. This
    measures how far rounding can move the outputs."""
    SHAPES = auto()
    """As `PLAIN`, but a run gives the shape of each tensor of `written_shapes`, as an array."""


class Runnable(ABC):
    """A model and the means to run it. It is pickled, and loaded in a child process."""

    @abstractmethod
    def load(self, mode: Mode) -> Callable[[Feed], Outputs]:
        """A function that runs the model. Import the runtime here.

        Both may raise any exception. If the original does not load in a mode other than `PLAIN`,
        the check does without that mode. A `FoldError` ends the fold.
        """

    def written_shapes(self) -> Shapes:
        """What a folded model records of its tensors, in the order in which they are computed."""
        return {}


class CannotRun(Exception):
    """A model could not be run, or not repeatably. The message says why, and calls it "it"."""


class Died(CannotRun):
    """The runtime aborted, or was stopped at the time limit."""
