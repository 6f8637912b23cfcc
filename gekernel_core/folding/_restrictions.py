"""What an attempt at a fold must do without, because an earlier one showed it to do harm."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from gekernel_core._plugins.opset import RuleInfo
from gekernel_core.folding._ir.graph import Node
from gekernel_core.folding._report import Cause


class RewriteSite(NamedTuple):
    """A rule and a node of the input, both by name, which outlasts a reopening of the model."""

    rule: str
    node: str

    @classmethod
    def of(cls, rule: RuleInfo | None, node: Node) -> "RewriteSite":
        return cls(str(rule), (node.origin or node).label)


class Verdict(NamedTuple):
    cause: Cause
    reason: str


@dataclass(frozen=True)
class Restrictions:
    """The first attempt has none."""

    largest_change: float = inf
    """The most bytes that one change may add, if the size planner cannot take it back."""
    disabled: Mapping[RewriteSite, Verdict] = field(default_factory=dict)
    refits: int = 0
    """How many attempts have ended with an op that the target lacks, and that a rewrite made."""
    fuel: int | None = None
    """How many steps it may take, in the search for the one that fails a check."""
