"""Loop and Scan: what flows through their bodies, their value on constants, and unrolling."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from onnx import ValueInfoProto, defs

from gekernel_core import Dim, NotChanged, ParamInvalid, guards
from gekernel_core.folding import (
    Builder,
    Contents,
    Evaluator,
    Graph,
    Node,
    NotConstant,
    Value,
    shapes,
)
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._ops.common import standard_ops
from gekernel_onnx._ops.control_flow import Description, either
from gekernel_onnx._ops.iterations import (
    Machine,
    Scan,
    declared_rank,
    is_true,
    loop_body,
    never_breaks,
    run_loop,
    run_scan,
)
from gekernel_onnx._ops.sequences import Pattern, common_shape, either_sequence, stack, with_symbols
from gekernel_onnx._schema import _opsets
from gekernel_onnx._schema._dtypes import BOOL, INT64, DType
from gekernel_onnx._schema._ports import has_wrong_shape, static_size

ops = standard_ops()

_Trial: TypeAlias = Callable[[Graph], list[Value]]

# A change of shape can take one trial for each carried value that it passes through.
_MOST_TRIALS = 6
# Scan-8 has a batch axis and a further input.
_SCAN_VERSIONS = range(9, defs.onnx_opset_version() + 1)


@ops.enter("Loop")
def _enter_loop(node: Node, trial: _Trial) -> None:
    """Suppose that no carried value changes its shape, and widen that until it holds."""
    body = loop_body(node)
    _, going, *carried = body.inputs
    # A runtime feeds the counter, and the first condition, as the body declares them.
    for value, dtype, port in zip(
        body.inputs, (INT64, BOOL), node.attrs["body"].input, strict=False
    ):
        rank = declared_rank(port)
        value.dtype, value.shape = dtype, None if rank is None or rank > 1 else (1,) * rank
    if (condition := node.optional(1)) is not None and condition.shape != going.shape:
        going.shape = None
    for position, value in enumerate(carried, 2):
        first = node.input(position)
        value.dtype, value.shape = first.dtype, first.shape
        value.contents = first.contents and either_sequence(first.contents, first.contents)
    supposed: list[Pattern | None] = [value.shape for value in body.inputs[1:]]
    for _ in range(_MOST_TRIALS):
        if not _widen(body.inputs[1:], supposed, trial(body)):
            return
    for value in body.inputs[1:]:
        value.shape, value.contents = None, value.contents and Contents(value.contents.dtype)


def _widen(
    carried: Sequence[Value], supposed: list[Pattern | None], returned: Sequence[Value]
) -> bool:
    """Drop what an iteration does not provably hand on to the next. Whether there was any."""
    before = [*supposed], [value.contents for value in carried]
    for position, (value, following) in enumerate(zip(carried, returned, strict=False)):
        supposed[position] = common_shape([supposed[position], following.shape])
        # New symbols each time, so that a dim which depends on one is not taken for an outer dim.
        value.shape = with_symbols(supposed[position])
        if value.contents:
            value.contents = either_sequence(value.contents, following.contents or Contents())
    return before != (supposed, [value.contents for value in carried])


@ops.infer("Loop")
def _loop(node: Node) -> list[Description]:
    body = loop_body(node)
    initial, returned = node.inputs[2:], [value.resolved() for value in body.outputs[1:]]
    trips, iterates = _trips(node, body)
    # A symbol that the body makes stands for its size in the last iteration.
    described = [
        either(last if iterates or first is None else first, last)
        for first, last in zip(initial, returned, strict=False)
    ]
    steps = _stacked(node, 1 + len(initial), iterates=iterates)
    return described + [(dtype, None if step is None else (trips, *step)) for dtype, step in steps]


def _trips(node: Node, body: Graph) -> tuple[int | Dim, bool]:
    """The number of iterations, and whether there is certainly one."""
    limit, condition = node.optional(0), node.optional(1)
    try:
        (most,) = [Dim.size() + 1] if limit is None else limit.dims
    except (NotConstant, ValueError):
        most = Dim.size()
    if condition is not None and not is_true(condition):
        return Dim.size(), False
    is_counted = limit is not None and never_breaks(body)
    return Dim.maximum(most, 0) if is_counted else Dim.size(), Dim.bounds(most)[0] >= 1


def empty_stacks(node: Node) -> range:
    """The positions of the body's outputs that are stacked, if there may be no iteration."""
    if node.type not in ("Loop", "Scan") or not _opsets.is_well_formed(node):
        return range(0)
    try:
        if node.type == "Loop":
            start, iterates = len(node.inputs[2:]) + 1, _trips(node, loop_body(node))[1]
        else:
            scan = Scan(node)
            start, iterates = len(scan.states), _length(scan)[1]
    except (NotChanged, ParamInvalid):
        return range(0)
    return range(0) if iterates else range(start, len(node.bodies[0].outputs))


def _stacked(
    node: Node, start: int, *, iterates: bool
) -> Iterator[tuple[DType | None, Shape | None]]:
    """The body's outputs from `start` on, as they appear in a stack."""
    (body,) = node.bodies
    for output, port in zip(body.outputs[start:], node.attrs["body"].output[start:], strict=True):
        step = output.resolved()
        if iterates:
            yield step.dtype, step.shape
        else:
            yield step.dtype, None if output in body.inputs else _even_if_empty(step, port)


def _even_if_empty(step: Value, port: ValueInfoProto) -> Shape | None:
    """A stacked value's dims. After no iterations, a runtime takes them from the body's port."""
    if step.shape is None or has_wrong_shape(port, step):
        return None
    if declared_rank(port) is None:
        return None if step.shape else ()
    declared = tuple(map(static_size, port.type.tensor_type.shape.dim))
    return with_symbols(common_shape([step.shape, declared]))


@ops.enter("Scan", versions=_SCAN_VERSIONS)
def _enter_scan(node: Node, trial: _Trial) -> None:
    scan = Scan(node)
    for value, outer in zip(scan.body.inputs, node.operands, strict=True):
        value.dtype, value.shape = outer.dtype, outer.shape
    for value, axis in zip(scan.body.inputs[len(scan.states) :], scan.input_axes, strict=True):
        if value.shape is not None:
            value.shape = shapes.reduced(value.shape, [axis], keep_dims=False)


@ops.infer("Scan", versions=_SCAN_VERSIONS)
def _scan(node: Node) -> list[Description]:
    scan = Scan(node)
    described: list[Description] = [(state.dtype, state.shape) for state in scan.states]
    length, iterates = _length(scan)
    steps = _stacked(node, len(scan.states), iterates=iterates)
    for (dtype, shape), axis in zip(steps, scan.output_axes, strict=True):
        if shape is not None:
            shape = shapes.replaced(shapes.unsqueezed(shape, [axis]), axis, length)
        described.append((dtype, shape))
    return described


def _length(scan: Scan) -> tuple[int | Dim, bool]:
    """As `_trips`."""
    length = max(scan.lengths or [Dim.size()], key=lambda each: Dim.bounds(each)[0])
    return length, Dim.bounds(length)[0] >= 1


def _run(node: Node, machine: Machine) -> list[Value]:
    return run_loop(node, machine) if node.type == "Loop" else run_scan(node, machine)


@dataclass
class _Evaluation:
    ge: Evaluator

    def reserve(self, body: Graph, times: int) -> None:
        self.ge.reserve(body, times)

    def run(self, body: Graph, *inputs: Value | np.ndarray) -> list[Value]:
        return self.ge.call(body, *inputs)

    def take(self, x: Value, index: int, axis: int) -> Value:
        return self.ge.run("GatherV2", x, index, guards.axis(axis, len(x.known_shape)))

    def stack(self, parts: Sequence[Value], axis: int) -> Value:
        axis = guards.axis(axis, len(parts[0].known_shape) + 1)
        return self.ge.run("Pack", *parts, axis=axis, N=len(parts))


@ops.lower("Loop", "Scan")
def _evaluate(node: Node, ge: Evaluator) -> list[Value]:
    return _run(node, _Evaluation(ge))


@dataclass
class _Unrolling:
    build: Builder
    version: int

    def reserve(self, body: Graph, times: int) -> None:
        self.build.reserve(body, times)

    def run(self, body: Graph, *inputs: Value | np.ndarray) -> list[Value]:
        return self.build.iterate(body, *inputs)

    def take(self, x: Value, index: int, axis: int) -> Value:
        if x.dtype == object and len(x.known_shape) > 1:
            raise NotChanged("onnxruntime's Gather copies only the first string of each row")
        return self.build.node("Gather", x, index, axis=axis)

    def stack(self, parts: Sequence[Value], axis: int) -> Value:
        if axis < 0 and self.version < 11:
            axis = guards.axis(axis, len(parts[0].known_shape) + 1)
        return stack(self.build, parts, axis)


@ops.rewrite("Loop")
def _skip_loop_of_no_trips(node: Node, build: Builder) -> list[Value] | None:
    """Replace a Loop of no trips by its initial values.

    It must carry plain tensors and stack nothing, as a shape barrier does.
    """
    initial = [node.input(position) for position in range(2, len(node.inputs))]
    if len(initial) != len(node.outputs) or any(x.dtype is None for x in initial):
        return None
    carries_optional = any(p.type.HasField("optional_type") for p in node.attrs["body"].output)
    return initial if not carries_optional and node.input(0).ints == [0] else None


@ops.rewrite("Loop", "Scan", group="unroll")
def _unroll(node: Node, build: Builder) -> list[Value]:
    """Replace a Loop or Scan of a known number of trips by copies of its body."""
    _require_copyable(node)
    outputs = _run(node, _Unrolling(build, node.version or 0))
    if node.version == 13:
        # A sequence under a second name needs an Identity, which takes one only from op set 14 on.
        ports = zip(outputs, node.attrs["body"].output[node.type == "Loop" :], strict=False)
        sequences = [value for value, port in ports if not port.type.HasField("tensor_type")]
        if len(set(sequences)) < len(sequences) or not set(sequences).isdisjoint(node.operands):
            raise NotChanged("op set 13 has no Identity that could pass its sequence on")
    return outputs


def _require_copyable(node: Node) -> None:
    proto = node.attrs["body"]
    if any(port.type.HasField("optional_type") for port in (*proto.input, *proto.output)):
        raise NotChanged("it carries an optional, which a runtime wraps anew for each iteration")
    for each in node.bodies[0].all_nodes():
        if each.essential and not (each.bodies and each.domain == node.domain):
            raise NotChanged(
                f"the {each.type} node {each.label!r} is unknown, and may keep a state"
            )
        if "seed" in each.attrs and (each.type != "Dropout" or each.optional(2) is not None):
            raise NotChanged(
                f"each copy of the {each.type} node {each.label!r} would draw the same numbers"
            )
