"""How a format writes the terms of a definition."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from gekernel_core.folding._ir.graph import Node, Value


class Notation(ABC):
    """What a front end tells the folder, so that ops can be defined in the format's own ops."""

    domain: str
    """That of a definition's `op.Type`."""
    operators: Mapping[str, str]
    """The op type of each of "+", "-", "*", "/", "**", "neg", "reciprocal" and "sqrt"."""

    @abstractmethod
    def write(
        self, op_type: str, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> tuple[list[Value | None], dict[str, Any]]:
        """The inputs and attrs of a node of this model, given those that a definition wrote.

        Each is a `Value` with a dtype, or plain data. It may decline.
        """

    @abstractmethod
    def pair_arguments(
        self, node: Node, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> list[tuple[Any, Any]]:
        """Each input or attr that a definition wrote, with the node's own, or `None` for neither.

        Both have their defaults, and one spelling for each meaning. What is neither a `Value` nor
        plain data stays as it is. It may decline.
        """
