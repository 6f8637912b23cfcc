"""The dtypes and shapes of ONNX nodes' outputs. What is not certain stays unknown."""

from collections.abc import Callable
from contextlib import suppress

from gekernel_core import NotChanged
from gekernel_core.folding import Node
from gekernel_onnx import _opsets, _sequences
from gekernel_onnx._inference import _bodies
from gekernel_onnx._inference._library import Library
from gekernel_onnx._inference._rules import RULES

__all__ = ["Inference", "Library"]

_ALL_RULES: dict[str, Callable[[Node], None]] = RULES | _bodies.RULES | _sequences.RULES


class Inference:
    """Our own rules where symbols must be computed with, and the onnx package's elsewhere."""

    def __init__(self) -> None:
        self._library = Library()

    def infer(self, node: Node) -> None:
        op_type = _opsets.standard_type(node)
        if op_type and not _opsets.is_well_formed(node):
            return
        with suppress(NotChanged):
            if op_type in _ALL_RULES:
                _ALL_RULES[op_type](node)
            elif not node.bodies:
                self._library.infer(node)

    def enter(self, node: Node) -> None:
        if _opsets.is_well_formed(node):
            with suppress(NotChanged):
                _bodies.enter(node, self.infer)
