"""What flows into and out of the bodies of If, Loop and Scan."""

from collections.abc import Callable, Sequence
from itertools import repeat

from gekernel_core import Dim, NotChanged, guards
from gekernel_core.folding import Graph, Node, Value
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._dtypes import BOOL, INT64


def enter(node: Node, infer: Callable[[Node], None]) -> None:
    """Describe the inputs of a node's body from the node's own inputs."""
    if node.type == "Loop":
        _enter_loop(node, infer)
    elif _is_scan(node):
        _enter_scan(node)


def _is_scan(node: Node) -> bool:
    # Scan-8 has a batch axis and a further input.
    return node.type == "Scan" and (node.version or 0) > 8


def _enter_loop(node: Node, infer: Callable[[Node], None]) -> None:
    (body,) = node.bodies
    initial = [node.input(position) for position in range(2, len(node.inputs))]
    if len(body.inputs) != 2 + len(initial) or len(body.outputs) <= len(initial):
        raise NotChanged
    # A runtime feeds the counter, and the first condition, as the body declares them.
    ports = node.attrs["body"].input
    for value, dtype, port in zip(body.inputs, (INT64, BOOL), ports, strict=False):
        tensor = port.type.tensor_type
        value.dtype = dtype
        value.shape = () if tensor.HasField("shape") and not tensor.shape.dim else None
    if (condition := node.optional(1)) is not None and condition.shape != ():
        body.inputs[1].shape = None
    for value, first in zip(body.inputs[2:], initial, strict=True):
        value.dtype, value.shape = first.dtype, first.shape
    # A carried value may change its shape. Suppose that none does, and drop what is not borne out.
    while changing := _changing(body, infer):
        for value in changing:
            value.shape = None


def _changing(body: Graph, infer: Callable[[Node], None]) -> list[Value]:
    """The carried values that one iteration does not provably return in their shape."""
    for node in body.nodes:
        if not node.bodies:
            node.inputs = [value and value.resolved() for value in node.inputs]
            infer(node)
    changing = [
        value
        for value, following in zip(body.inputs[1:], body.outputs, strict=False)
        if value.shape is not None and value.shape != following.resolved().shape
    ]
    for node in body.nodes:
        for value in node.results:
            value.dtype = value.shape = value.source = None
    return changing


def _enter_scan(node: Node) -> None:
    (body,) = node.bodies
    scanned = node.attrs["num_scan_inputs"]
    states = len(node.inputs) - scanned
    axes = node.attrs.get("scan_input_axes", [0] * scanned)
    if len(body.inputs) != len(node.inputs) or states < 0 or len(axes) != scanned:
        raise NotChanged
    for position, (value, outer) in enumerate(zip(body.inputs, node.operands, strict=True)):
        value.dtype, shape = outer.dtype, outer.shape
        if shape is not None and position >= states:
            axis = guards.axis(axes[position - states], len(shape))
            shape = shape[:axis] + shape[axis + 1 :]
        value.shape = shape


def _if(node: Node) -> None:
    if len(node.bodies) != 2:
        return
    branches = [[value.resolved() for value in body.outputs] for body in node.bodies]
    for output, first, second in zip(node.outputs, *branches, strict=False):
        if output is not None:
            output.dtype = second.dtype if first.dtype is None else first.dtype
            output.shape = _either(first.shape, second.shape)


def _either(first: Shape | None, second: Shape | None) -> Shape | None:
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(a if a == b else Dim.size() for a, b in zip(first, second, strict=True))


def _loop(node: Node) -> None:
    (body,) = node.bodies
    _leave(node, body.inputs[2:], body.outputs[1:])


def _scan(node: Node) -> None:
    if _is_scan(node):
        (body,) = node.bodies
        states = len(node.inputs) - node.attrs["num_scan_inputs"]
        _leave(node, body.inputs[:states], body.outputs)
        if 0 <= states < len(node.inputs):
            _stack(node, states)


def _stack(node: Node, states: int) -> None:
    """The shapes of a Scan's stacked outputs, if it surely iterates."""
    scanned = node.input(states).known_shape
    (axis, *_) = node.attrs.get("scan_input_axes") or [0]
    length = scanned[guards.axis(axis, len(scanned))]
    if Dim.bounds(length)[0] < 1:
        return
    axes = node.attrs.get("scan_output_axes") or repeat(0)
    steps = node.bodies[0].outputs[states:]
    for output, step, axis in zip(node.outputs[states:], steps, axes, strict=False):
        if output is not None and (shape := step.resolved().shape) is not None:
            position = guards.axis(axis, len(shape) + 1)
            output.shape = (*shape[:position], length, *shape[position:])


def _leave(node: Node, carried: Sequence[Value], returned: Sequence[Value]) -> None:
    """Gives a stacked output no shape: after no iterations, runtimes make one up."""
    for position, (output, last) in enumerate(zip(node.outputs, returned, strict=False)):
        if output is not None:
            output.dtype = last.resolved().dtype
            if position < len(carried):
                output.shape = carried[position].shape


RULES: dict[str, Callable[[Node], None]] = {"If": _if, "Loop": _loop, "Scan": _scan}
