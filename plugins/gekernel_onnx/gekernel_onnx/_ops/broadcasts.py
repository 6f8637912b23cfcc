"""Repeats that are not needed, since the op that reads them broadcasts to the same shape."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gekernel_core import Dim, guards
from gekernel_core.folding import Builder, Node, Value, shapes
from gekernel_onnx._ops.affine import ORDERINGS, compared
from gekernel_onnx._ops.common import dims_vector, standard_ops
from gekernel_onnx._ops.elementwise import may_hold_negative_zero
from gekernel_onnx._ops.regions import is_single
from gekernel_onnx._ops.shape_ops import fill_value
from gekernel_onnx._schema._dtypes import INT64

ops = standard_ops()

# Not Pow: onnxruntime computes a scalar exponent in another way, which rounds differently.
_BROADCASTING = (*"Add And Div Equal Max Min Mul Or Sub Where Xor".split(), *ORDERINGS)  # noqa: SIM905
_STEPS = frozenset({*_BROADCASTING, "Cast", "Neg", "Not"})
_REPEATS = frozenset({"ConstantOfShape", "Expand", "Tile"})

_MOST_STEPS = 4
_MOST_BYTES_TO_SCAN = 2**16
_FIRST_WITH_EXPAND = 8


class _Step(NamedTuple):
    """An elementwise node, and its operand that comes from a repeat."""

    node: Node
    repeated: Value

    def inputs(self, instead: Value) -> list[Value]:
        return [instead if x is self.repeated else x for x in self.node.operands]


@ops.rewrite(*_BROADCASTING)
def _broadcast_implicitly(node: Node, build: Builder) -> Value | None:
    """Remove an Expand, Tile or ConstantOfShape before an op that broadcasts anyway."""
    for operand in node.operands if (node.version or 0) >= _FIRST_WITH_EXPAND else ():
        steps = _steps_from_repeat(node, operand)
        x = _repeated(steps[0].repeated, build) if steps else None
        if x is not None and _can_do_without(steps, x, build):
            for step in steps:
                x = build.copy(step.node, *step.inputs(x))[0] or x
            return x
    return None


def _steps_from_repeat(reader: Node, value: Value) -> list[_Step]:
    """The way from a repeat to a node, through ops whose other operands are single elements."""
    steps = [(reader, value)]
    while (node := value.producer) and node.type not in _REPEATS:
        if node.type not in _STEPS or len(steps) > _MOST_STEPS or value.constant:
            return []
        large = [x for x in node.operands if not is_single(x, len(x.shape or ()))]
        if len(large) != 1:
            return []
        (value,) = large
        steps.append((node, value))
    return [_Step(*step) for step in reversed(steps)] if node else []


def _repeated(value: Value, build: Builder) -> Value | None:
    """The smaller value of which this one is a broadcast."""
    node = build.match(value, *_REPEATS)
    if node is None:
        return None
    if node.type == "ConstantOfShape":
        return build.constant(fill_value(node))
    x = node.input(0)
    if x.shape is None or value.shape is None:
        return None
    is_tiled = node.type == "Tile" and any(
        old not in (1, new) for old, new in zip(x.shape, value.shape, strict=True)
    )
    return None if is_tiled else x


def _can_do_without(steps: list[_Step], source: Value, build: Builder) -> bool:
    """Whether the last step gives the same from `source`, and the others are needed no more."""
    *before, last = steps
    for step in before:
        if not (build.match(step.node.results[0], step.node.type) and _is_exact(step, source)):
            return False
        source = _result(step, source)
    if not _absorbs(last, source):
        return False
    if not before:
        return True
    readers = build.readers(last.repeated)
    return (
        build.goes_with(before[-1].node, readers)
        and all(build.goes_with(a.node, [b.node]) for a, b in pairwise(before))
        and all(
            build.match(each.results[0], *_BROADCASTING)
            and _absorbs(_Step(each, last.repeated), source)
            for each in readers
        )
    )


def _result(step: _Step, source: Value) -> Value:
    """A description of what a step gives from `source`."""
    shape = shapes.broadcast(*[x.known_shape for x in step.inputs(source)])
    return Value(dtype=step.node.results[0].dtype, shape=shape)


def _absorbs(step: _Step, source: Value) -> bool:
    return _result(step, source).shape == step.node.results[0].shape and _is_exact(step, source)


def _is_exact(step: _Step, source: Value) -> bool:
    """Whether runtimes give the same bits, and no new error, with an operand that is broadcast."""
    node, inputs = step.node, step.inputs(source)
    is_float = guards.kind(inputs[-1].known_dtype) == "float"
    if node.type == "Div":
        return is_float  # A divisor of 0 does no harm while it is expanded to nothing.
    if node.type in ("Max", "Min") and is_float:
        return len(inputs) == 2 and any(map(_has_no_zero, inputs))
    if node.type == "Where":
        # Unless the condition has the whole shape, onnxruntime picks its loop by the choices'.
        is_whole = inputs[0].shape == node.results[0].shape
        return is_whole or not any(map(may_hold_negative_zero, inputs[1:]))
    return True


def _has_no_zero(value: Value) -> bool:
    """Nor a NaN. Which of two zeros is the smaller depends on which operand is broadcast."""
    return _is_small(value) and bool((np.abs(value.array) > 0).all())


def _is_small(value: Value) -> bool:
    return value.constant is not None and value.constant.nbytes <= _MOST_BYTES_TO_SCAN


@ops.rewrite("And", "Or")
def _drop_neutral_mask(node: Node, build: Builder) -> Value | None:
    """Remove an And or Or whose mask changes nothing, such as `arange(n) >= 0`."""
    for mask, x in (node.operands, node.operands[::-1]):
        if x.constant is not None or not _is_all(mask, node.type == "And", build):
            continue
        if x.shape == node.results[0].known_shape:
            return x
        if (node.version or 0) < _FIRST_WITH_EXPAND:
            return None
        own = ((1,) * len(mask.known_shape) + x.known_shape)[len(x.known_shape) :]
        target = [1 if a == b else a for a, b in zip(mask.known_shape, own, strict=True)]
        sizes = [size for size in target if isinstance(size, Dim)]
        if mask.constant or _saves_nodes(mask, sizes, build):
            return build.node("Expand", x, dims_vector(target, build))
    return None


def _is_all(mask: Value, truth: bool, build: Builder) -> bool:
    if _is_small(mask):
        return bool((mask.array == truth).all())
    comparison = build.match(mask, *ORDERINGS)
    return comparison is not None and compared(comparison, build) == truth


def _saves_nodes(mask: Value, sizes: list[Dim], build: Builder) -> bool:
    """Whether an Expand's target takes no more nodes than the comparison that gives the mask."""
    comparison = build.producer(mask, *ORDERINGS, single_use=True)
    freed = [x for x in comparison.operands if not x.constant and build.use_count(x) == 1]
    return sum(not build.find([size], INT64) for size in sizes) <= len(freed)
