"""What a fold did, and why it left what it left."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any


class Cause(StrEnum):
    """Why a node stayed although it looked foldable."""

    NO_KERNEL = "no_kernel"
    DECLINED = "declined"
    OVER_BUDGET = "over_budget"
    PINNED = "pinned"
    """The op is never folded: it is random, say, or marks quantization."""
    SKIPPED = "skipped"
    INVALID = "invalid"
    FAILED = "failed"


@dataclass(frozen=True)
class Kept:
    """A node that stayed although its inputs are constant, or because of a fault."""

    node: str
    op: str
    domain: str
    cause: Cause
    reason: str
    traceback: str = ""
    """Set if a kernel or a rule crashed."""
    install: str = ""
    """A distribution that is not loaded, and has kernels for such ops."""


@dataclass(frozen=True)
class ShapeStop:
    """A node at which shape inference stops: its inputs have shapes, and an output has none."""

    node: str
    op: str
    domain: str
    waiting: int
    """How many nodes read a tensor whose rank is unknown because of it. None counts twice."""
    reason: str
    """Why its shape rule declined, or that there is none."""
    has_rule: bool = False
    """Whether a shape rule, or a kernel's `infer`, exists for the op."""
    install: str = ""
    """A distribution that is not loaded, and has shape rules for such ops."""


@dataclass(frozen=True)
class Blocker:
    """What a compiler cannot plan ahead: a branch, a loop, or a node whose data decide a dim."""

    node: str
    op: str
    domain: str
    is_control_flow: bool
    inputs: tuple[str, ...] = ()
    """The model's inputs that decide it."""
    dims: tuple[str, ...] = ()
    """The names of the input dims that decide it."""
    remedy: str = ""
    """The command's options that would settle it, if there are any."""


@dataclass(frozen=True)
class Rewrites:
    """What one kind of rewrite did."""

    name: str
    plugin: str
    applied: int
    """How many nodes it replaced."""
    removed: int
    """How many fewer nodes that left, with those that lost their readers. It may be negative."""


@dataclass(frozen=True)
class Traced:
    """What a traced rule made of one node."""

    rule: str
    """The name by which it was asked for."""
    node: str
    op: str
    outcome: str
    """Why it declined, or "applied"."""


@dataclass(frozen=True)
class Check:
    """The outcome of running both models. If they could not be compared, `detail` says why.

    A mismatch is not an outcome: it raises `FoldError`.
    """

    passed: bool
    detail: str
    largest_difference: float | None = None


@dataclass(frozen=True)
class Files:
    """What saving a model did to its folder."""

    written: tuple[Path, ...] = ()
    """The model file, and then any data files."""
    unneeded: tuple[Path, ...] = ()
    """Files that the replaced model needed and the new one does not. They are still there."""


@dataclass(frozen=True, repr=False)
class Report:
    """The outcome of a fold. Op counts take in subgraphs and leave out constants."""

    ops_before: Mapping[str, int]
    ops_after: Mapping[str, int]
    bytes_before: int
    bytes_after: int
    seconds: float
    kept: tuple[Kept, ...] = ()
    notes: tuple[str, ...] = ()
    """Advice, and changes that the user should know of."""
    problems: tuple[str, ...] = ()
    """The registry's problems."""
    check: Check | None = None
    written: tuple[str, ...] = ()
    """The paths of the model file and then of any data files."""
    unneeded: tuple[str, ...] = ()
    """The paths of the replaced model's data files that were kept although the new one has no use
    for them."""
    shape_stops: tuple[ShapeStop, ...] = ()
    """The nodes at which shapes stop, that with the most nodes waiting first."""
    rewrites: tuple[Rewrites, ...] = ()
    """Each kind of rewrite that applied, that which removed the most nodes first."""
    trace: tuple[Traced, ...] = ()
    blockers: tuple[Blocker, ...] = ()

    @property
    def nodes_before(self) -> int:
        return sum(self.ops_before.values())

    @property
    def nodes_after(self) -> int:
        return sum(self.ops_after.values())

    def to_dict(self) -> dict[str, Any]:
        """The report as data that `json.dump` takes."""
        return {"nodes_before": self.nodes_before, "nodes_after": self.nodes_after, **asdict(self)}

    def __repr__(self) -> str:
        return (
            f"<Report: {self.nodes_before} -> {self.nodes_after} nodes, "
            f"{self.bytes_before:,} -> {self.bytes_after:,} bytes, {len(self.kept)} kept>"
        )
