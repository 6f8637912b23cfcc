"""Remembers what inference and evaluation made of a node, since a model's layers repeat.

A rule gets the whole node, and does not declare what it reads. So the node is watched while its
rules run, and their answer is remembered only if they have read nothing that the key leaves out.
"""

from collections.abc import Callable, Hashable
from typing import NamedTuple

from gekernel_core._plugins.rulebook import OpRules
from gekernel_core._types.dims import is_newer, next_serial
from gekernel_core._types.dtypes import Array, DType
from gekernel_core.folding._context import FoldContext
from gekernel_core.folding._ir.constants import Constant
from gekernel_core.folding._ir.graph import Node, Shape, Value
from gekernel_core.folding._ir.watch import Watch


class _Output(NamedTuple):
    dtype: DType | None
    shape: Shape | None
    constant: Constant | None
    elements: Array | None
    bypassed_to: int | None
    """The position of the input that it equals."""


class _Answer(NamedTuple):
    is_gone: bool
    outputs: list[_Output]
    attrs: object
    """Kept alive, since the key holds its address."""


class Memo:
    """Answers by op, attrs and all that is known of the ports."""

    def __init__(self, context: FoldContext) -> None:
        self._diagnostics = context.diagnostics
        # A bisection counts the steps of every node.
        self._is_on = not context.fuel.is_limited
        self._answers: dict[Hashable, _Answer] = {}

    def fold(self, node: Node, rules: OpRules, work_out: Callable[[Node, OpRules], bool]) -> bool:
        """Set the node's outputs as `work_out` does, and give its answer: whether the node goes."""
        key = _key(node) if self._is_on and rules.infer else None
        if key is None:
            return work_out(node, rules)
        if answer := self._answers.get(key):
            for value, output in zip(node.results, answer.outputs, strict=True):
                value.dtype, value.shape, value.constant, value.elements, position = output
                value.replacement = None if position is None else node.inputs[position]
            return answer.is_gone
        serial = next_serial()
        with Watch(node) as watch:
            is_gone = work_out(node, rules)
        if not (watch.is_tripped or self._diagnostics.mentions(node) or _is_own(node, serial)):
            outputs = [_output(value, node) for value in node.results]
            self._answers[key] = _Answer(is_gone, outputs, node.attrs)
        return is_gone


def _key(node: Node) -> Hashable | None:
    """All that a `Watch` lets a rule read, or `None` if the answer would serve no other node."""
    if node.key is None or node.open_ended or type(node) is not Node:
        return None
    # Attrs that are mere notes may differ between nodes of one key.
    key: list[Hashable] = [node.key, node.version, id(node.attrs)]
    key += map(node.inputs.index, node.inputs)
    for value in node.inputs + node.outputs:
        if value is None or value.constant is not None or value.elements is not None:
            # Value numbering has merged the equal ones.
            key.append(value)
        else:
            key.append((value.dtype, value.shape, value.declared, value.device))
        if value and (value.contents or value.after or type(value) is not Value):
            return None
    # On constants alone, an equal node is merged with this one.
    return None if node.has_only_constants else tuple(key)


def _is_own(node: Node, serial: int) -> bool:
    """Whether the node has made a sequence or a symbol, which no other node may share."""
    if any(value.contents for value in node.results):
        return True
    return next_serial() > serial + 1 and any(
        is_newer(dim, serial)
        for value in node.results
        for dim in (*(value.shape or ()), *(() if value.elements is None else value.elements.flat))
    )


def _output(value: Value, node: Node) -> _Output:
    position = node.inputs.index(value.replacement) if value.replacement else None
    return _Output(value.dtype, value.shape, value.constant, value.elements, position)
