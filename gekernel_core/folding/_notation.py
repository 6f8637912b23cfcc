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
    """The op type of each of "+", "-", "*", "/", "**", "neg" and "reciprocal"."""

    @abstractmethod
    def write(
        self, op_type: str, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> tuple[list[Value | None], dict[str, Any]]:
        """The inputs and attrs of a node of this model, given those that a definition wrote.

        Each is a `Value` with a dtype, or plain data. It may decline.
        """

    @abstractmethod
    def arguments(
        self, node: Node, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> dict[Any, Any]:
        """These inputs and attrs by name, with defaults, in one spelling for each meaning.

        They are the node's own, or those of a definition that the node is compared with. What is
        neither a `Value` nor plain data stays as it is. It may decline.
        """
