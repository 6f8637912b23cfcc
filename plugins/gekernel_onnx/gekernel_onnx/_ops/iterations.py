"""The iterations of a Loop or a Scan, for evaluating one on constants and for unrolling one."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from onnx import ValueInfoProto

from gekernel_core import NotChanged, guards
from gekernel_core.folding import Graph, Node, Value


class Machine(Protocol):
    """What carries the iterations out."""

    def reserve(self, body: Graph, times: int) -> None:
        """Decline at once if so many iterations are too many."""

    def run(self, body: Graph, *inputs: Value | np.ndarray) -> list[Value]:
        """The outputs of one iteration."""

    def take(self, x: Value, index: int, axis: int) -> Value:
        """One position along an axis, which it drops."""

    def stack(self, parts: Sequence[Value], axis: int) -> Value:
        """The parts, joined along a new axis."""


def loop_body(node: Node) -> Graph:
    """The body of a Loop, which must fit the node."""
    (body,) = node.bodies
    carried = len(node.inputs[2:])
    if None in node.inputs[2:] or len(body.inputs) != 2 + carried:
        raise NotChanged("its inputs are not those of its body")
    if len(body.outputs) <= max(carried, len(node.outputs)):
        raise NotChanged("its outputs are not those of its body")
    return body


def declared_rank(port: ValueInfoProto) -> int | None:
    tensor = port.type.tensor_type
    return len(tensor.shape.dim) if tensor.HasField("shape") else None


def never_breaks(body: Graph) -> bool:
    """Whether a Loop's body returns true, or the condition that it was given, which is true."""
    value = body.outputs[0].resolved()
    while (node := value.producer) and value.constant is None and _is_identity(node):
        value = node.input(0).resolved()
    return value is body.inputs[1] or is_true(value)


def _is_identity(node: Node) -> bool:
    return node.type == "Identity" and node.domain == "ai.onnx"


def is_true(condition: Value) -> bool:
    return condition.constant is not None and condition.array.reshape(-1).tolist() == [True]


def run_loop(node: Node, machine: Machine) -> list[Value]:
    """The outputs of a Loop. Declines unless each condition turns out to be constant."""
    body = loop_body(node)
    limit, condition = node.optional(0), node.optional(1)
    if limit is not None and limit.constant is None:
        raise NotChanged(
            "its trip count is not known before the model runs; --dim or --set can pin it"
        )
    trips = None if limit is None else max(_number(limit, "its trip count"), 0)
    # A runtime feeds the counter, and a condition that is omitted, as the body declares them.
    ranks = [declared_rank(port) for port in node.attrs["body"].input[:2]]
    if any(rank not in (None, 0, 1) for rank in ranks):
        raise NotChanged("its body declares a counter or a condition that is no scalar")
    going: Value | np.ndarray = condition or np.full((1,) * (ranks[1] or 0), True)
    goes_on = condition is None or _number(condition, "its condition")
    if goes_on and (condition is None or never_breaks(body)):
        if trips is None:
            raise NotChanged("nothing ends it")
        machine.reserve(body, trips)
    carried = [node.input(position) for position in range(2, len(node.inputs))]
    steps: list[list[Value]] = []
    while len(steps) != trips and goes_on:
        counter = np.full((1,) * (ranks[0] or 0), len(steps), np.int64)
        going, *results = machine.run(body, counter, going, *carried)
        carried, step = results[: len(carried)], results[len(carried) :]
        steps.append(step)
        goes_on = len(steps) == trips or _number(going, "the condition that its body computes")
        if condition is None and not goes_on:
            raise NotChanged("runtimes disagree on whether a Loop without a condition can break")
    return _outputs(node, machine, carried, steps, [0] * len(node.outputs), [0] * len(node.outputs))


def _number(value: Value, what: str) -> int:
    if value.constant is None:
        raise NotChanged(f"{what} is not known before the model runs")
    if value.constant.shape not in ((), (1,)) or value.constant.dtype.kind not in "bi":
        raise NotChanged(f"{what} is not one value")
    return int(value.array.item())


class Scan:
    """The ports of a Scan, from op set 9 on. Declines if they do not fit together."""

    def __init__(self, node: Node) -> None:
        (self.body,) = node.bodies
        count = node.attrs["num_scan_inputs"]
        if not 0 < count <= len(node.operands) == len(node.inputs) == len(self.body.inputs):
            raise NotChanged("its inputs are not those of its body")
        self.states, self.scanned = node.operands[:-count], node.operands[-count:]
        if len(self.body.outputs) < max(len(self.states), len(node.outputs)):
            raise NotChanged("its outputs are not those of its body")
        stacked = len(self.body.outputs) - len(self.states)
        self.input_axes = _per_port(node, "scan_input_axes", count)
        self.output_axes = _per_port(node, "scan_output_axes", stacked)
        self.input_directions = _per_port(node, "scan_input_directions", count)
        self.output_directions = _per_port(node, "scan_output_directions", stacked)
        if not {*self.input_directions, *self.output_directions} <= {0, 1}:
            raise NotChanged("a direction must be 0 or 1")
        pairs = zip(self.scanned, self.input_axes, strict=True)
        self.lengths = [
            x.shape[guards.axis(a, len(x.shape))] for x, a in pairs if x.shape is not None
        ]
        """Those that are known. They are equal whenever the node runs."""


def _per_port(node: Node, name: str, count: int) -> list[int]:
    numbers = list(node.attrs.get(name, [0] * count))
    if len(numbers) != count:
        raise NotChanged(f"the attribute {name!r} must have {count} entries")
    return numbers


def run_scan(node: Node, machine: Machine) -> list[Value]:
    """The outputs of a Scan. Declines unless the length of what it scans is known."""
    if (node.version or 0) < 9:
        raise NotChanged("the Scan of op set 8, with its batch axis, is not understood")
    scan = Scan(node)
    lengths = {length for length in scan.lengths if isinstance(length, int)}
    if not lengths:
        raise NotChanged("its length is not known before the model runs; --dim can pin it")
    trips = lengths.pop()
    if lengths or not trips:
        raise NotChanged("its inputs are empty, or differ in length")
    machine.reserve(scan.body, trips)
    states, steps = scan.states, []
    for trip in range(trips):
        slices = [
            machine.take(x, trips - 1 - trip if backwards else trip, axis)
            for x, axis, backwards in zip(
                scan.scanned, scan.input_axes, scan.input_directions, strict=True
            )
        ]
        results = machine.run(scan.body, *states, *slices)
        if any(map(Value.contradicts, states, results)):
            raise NotChanged("a state changes its shape")
        states, step = results[: len(states)], results[len(states) :]
        steps.append(step)
    return _outputs(node, machine, states, steps, scan.output_axes, scan.output_directions)


def _outputs(
    node: Node,
    machine: Machine,
    carried: list[Value],
    steps: list[list[Value]],
    axes: Sequence[int],
    directions: Sequence[int],
) -> list[Value]:
    outputs = carried[: len(node.outputs)]
    for position, output in enumerate(node.outputs[len(carried) :]):
        if output is None:
            outputs.append(Value())
            continue
        if not steps:
            raise NotChanged("it never iterates, and runtimes make up the dims of what it stacks")
        parts = [step[position] for step in steps]
        if any(part.contents or part.contradicts(parts[0]) for part in parts):
            raise NotChanged("the values that it stacks differ in shape")
        outputs.append(
            machine.stack(parts[::-1] if directions[position] else parts, axes[position])
        )
    return outputs
