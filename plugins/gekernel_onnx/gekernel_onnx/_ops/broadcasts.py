"""Repeats that are not needed, since the op that reads them broadcasts to the same shape."""

from itertools import pairwise
from typing import NamedTuple

from gekernel_core import Dim, guards
from gekernel_core.folding import Builder, Node, Value, shapes
from gekernel_onnx._ops.affine import ORDERINGS, compared
from gekernel_onnx._ops.common import VIEWS, dims_vector, standard_ops
from gekernel_onnx._ops.elementwise import has_no_zero, ignores_layout, is_small
from gekernel_onnx._ops.regions import BROADCASTING, is_single
from gekernel_onnx._ops.shape_ops import fill_value
from gekernel_onnx._schema._dtypes import INT64

ops = standard_ops()

# onnxruntime rounds a Pow differently for a scalar exponent. PRelu broadcasts only one way.
_BROADCASTING = tuple(op for op in BROADCASTING if op not in ("Pow", "PRelu"))
_STEPS = frozenset({*_BROADCASTING, "Cast", "Neg", "Not"})
_REPEATS = frozenset({"ConstantOfShape", "Expand", "Tile"})

_MOST_STEPS = 4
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
        large = [x for x in node.operands if not is_single(x)]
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
    if node.type in ("Div", "Mod") and not is_float:
        return has_no_zero(inputs[1])  # A 0 does no harm while it is expanded to nothing.
    if node.type == "Add" and is_float and source.constant and is_single(source):
        return bool(source.array.any())  # onnxruntime drops `x + 0`, which leaves -0.0 negative.
    return ignores_layout(node, inputs)


@ops.rewrite("And", "Or", "Where")
def _drop_neutral_mask(node: Node, build: Builder) -> Value | None:
    """Remove an And, Or or Where whose mask is the same everywhere, such as `arange(n) >= 0`."""
    if node.type == "Where":
        truth = None if node.input(0).constant else _uniform_truth(node.input(0), build)
        x = node.input(1 if truth else 2)
        return x if truth is not None and x.shape == node.results[0].known_shape else None
    for mask, x in (node.operands, node.operands[::-1]):
        if x.constant is not None or _uniform_truth(mask, build) != (node.type == "And"):
            continue
        if x.shape == node.results[0].known_shape:
            return x
        if (node.version or 0) < _FIRST_WITH_EXPAND:
            return None
        # The mask only enlarges `x`.
        own = ((1,) * len(mask.known_shape) + x.known_shape)[len(x.known_shape) :]
        target = [1 if a == b else a for a, b in zip(mask.known_shape, own, strict=True)]
        sizes = [size for size in target if isinstance(size, Dim)]
        if mask.constant or _saves_nodes(mask, sizes, build):
            return build.node("Expand", x, dims_vector(target, build))
    return None


def _uniform_truth(mask: Value, build: Builder) -> bool | None:
    """What all elements of a mask are, if that is known."""
    if is_small(mask):
        return bool(mask.array.all()) if mask.array.all() or not mask.array.any() else None
    is_negated = False
    for _ in range(_MOST_STEPS):
        if step := build.match(mask, "Expand", "Not", *VIEWS):
            mask, is_negated = step.input(0), is_negated != (step.type == "Not")
    comparison = build.match(mask, *ORDERINGS)
    truth = compared(comparison, build) if comparison else None
    return None if truth is None else truth != is_negated


def _saves_nodes(mask: Value, sizes: list[Dim], build: Builder) -> bool:
    """Whether an Expand's target takes no more nodes than go with the mask."""
    last = build.producer(mask, "Expand", "Not", *VIEWS, *ORDERINGS, single_use=True)
    freed = [x for x in last.operands if not x.constant and build.use_count(x) == 1]
    return sum(not build.find([size], INT64) for size in sizes) <= len(freed)
