"""Shape rules. Each gives the shapes on the premise that the op runs, or raises `NotChanged`."""

from collections.abc import Callable
from typing import TypeAlias

from gekernel_core.folding import Node
from gekernel_core.folding.shapes import Shape

Rule: TypeAlias = Callable[[Node], Shape | list[Shape | None] | None]
"""One shape for every output, or a list with the shape of each."""
