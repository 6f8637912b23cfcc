"""An Einsum of one or two operands, mostly as Transpose, ReduceSum and MatMul."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from gekernel_core import Dim, NotChanged
from gekernel_core.folding import Node, Value
from gekernel_onnx._expansions._formulas import Term


@dataclass
class _Operand:
    op: Any
    term: Term
    sizes: dict[str, int | Dim]
    """By the label of each axis, in order."""

    def keep(self, labels: Collection[str]) -> None:
        """Sum over the other axes."""
        if axes := [axis for axis, label in enumerate(self.sizes) if label not in labels]:
            self.term = self.op.ReduceSum(self.term, axes=axes, keepdims=0)
            self.sizes = {label: size for label, size in self.sizes.items() if label in labels}

    def arranged(self, labels: Sequence[str], least_rank: int = 0) -> Term:
        """With these axes. One that it lacks has size 1, unless broadcasting supplies it."""
        own, term = list(self.sizes), self.term
        perm = [own.index(label) for label in labels if label in own]
        if perm != sorted(perm):
            term = self.op.Transpose(term, perm=perm)
        while len(labels) > least_rank and labels[0] not in own:
            labels = labels[1:]
        missing = [axis for axis, label in enumerate(labels) if label not in own]
        return self.op.Unsqueeze(term, missing) if missing else term

    def merge(self, labels: Sequence[str], size: int) -> None:
        """Make these axes one, which has the first one's label."""
        rest = {label: each for label, each in self.sizes.items() if label not in labels}
        self.term = self.op.Reshape(self.arranged([*rest, *labels]), [*[0] * len(rest), size])
        self.sizes = {**rest, labels[0]: size}

    def take_diagonal(self, label: str, twin: str) -> None:
        size = self.sizes[label]
        if not (isinstance(size, int) and 0 < size == self.sizes[twin]):
            raise NotChanged("a diagonal needs static sizes")
        self.merge([label, twin], size * size)
        places = [*range(0, size * size, size + 1)]
        self.term = self.op.Gather(self.term, places, axis=len(self.sizes) - 1)
        self.sizes[label] = size


def einsum(op: Any, node: Node, *terms: Term, equation: str) -> Term:
    left, arrow, right = equation.replace(" ", "").partition("->")
    if not len(terms) == len(left.split(",")) <= 2:
        raise NotChanged("only an Einsum of one or two operands is expanded")
    operands = [
        _operand(op, term, text, value)
        for term, text, value in zip(terms, left.split(","), node.operands, strict=True)
    ]
    labels = {label for each in operands for label in each.sizes}
    if not arrow:
        right = "..." + "".join(sorted(x for x in labels if x.isalpha() and left.count(x) == 1))
    output = _labels(right, sum(not label.isalpha() for label in labels))
    if not labels.issuperset(output) or len(set(output)) < len(output):
        raise NotChanged(f"the equation {equation!r} is malformed")
    if len(operands) == 2:
        return _product(op, operands[0], operands[1], output)
    operands[0].keep(output)
    return operands[0].arranged(output)


def _product(op: Any, a: _Operand, b: _Operand, output: list[str]) -> Term:
    # An axis of size 1 is broadcast, so the other operand is summed on its own.
    summed = [k for k in a.sizes if k in b.sizes and k not in output]
    summed = [k for k in summed if (a.sizes[k] == 1) == (b.sizes[k] == 1)]
    a.keep([*output, *summed])
    b.keep([*output, *summed])
    if not summed:
        return a.arranged(output) * b.arranged(output)
    size = prod(a.sizes[k] for k in summed)
    if summed[1:] and isinstance(size, int) and size:
        a.merge(summed, size)
        b.merge(summed, size)
        del summed[1:]
    *late, inner = summed
    rows = [label for label in output if label not in b.sizes][-1:]
    columns = [label for label in output if label not in a.sizes][-1:]
    batch = [label for label in (*output, *late) if label not in (*rows, *columns)]
    # The other free axes are broadcast. An operand without any gets one of size 1.
    row, column = rows[0] if rows else "row", columns[0] if columns else "column"
    term = op.MatMul(a.arranged([*batch, row, inner], 2), b.arranged([*batch, inner, column], 2))
    axes = [*batch, row, column]
    if ones := [axis for axis, label in enumerate(axes) if label in ("row", "column")]:
        term = op.Squeeze(term, ones)
    result = _Operand(op, term, dict.fromkeys([*batch, *rows, *columns], 1))
    result.keep(output)
    return result.arranged(output)


def _operand(op: Any, term: Term, text: str, value: Value) -> _Operand:
    shape = value.known_shape
    labels = _labels(text, len(shape) - len(text.replace("...", "")))
    if len(shape) != len(labels):
        raise NotChanged(f"the term {text!r} does not fit its operand")
    primed = [label + "'" * labels[:axis].count(label) for axis, label in enumerate(labels)]
    operand = _Operand(op, term, dict(zip(primed, shape, strict=True)))
    for label, twin in zip(labels, primed, strict=True):
        if twin != label:
            operand.take_diagonal(label, twin)
    return operand


def _labels(text: str, hidden: int) -> list[str]:
    """The `hidden` axes of an ellipsis are numbered from the end, as they broadcast."""
    before, ellipsis, after = text.partition("...")
    return [*before, *map(str, range(-hidden if ellipsis else 0, 0)), *after]
