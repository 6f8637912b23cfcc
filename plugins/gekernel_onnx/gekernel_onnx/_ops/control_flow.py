"""If, Loop and Scan: what flows into and out of their bodies."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, repeat

from onnx import defs

from gekernel_core import Dim, NotChanged, guards
from gekernel_core.folding import (
    Builder,
    Graph,
    Node,
    Value,
    shapes,
)
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._dtypes import BOOL, INT64, DType
from gekernel_onnx._ops.common import (
    standard_ops,
)

ops = standard_ops()


@ops.infer("If")
def _if(node: Node) -> list[tuple[DType | None, Shape | None]]:
    branches = [[value.resolved() for value in body.outputs] for body in node.bodies]
    return [
        (second.dtype if first.dtype is None else first.dtype, _either(first.shape, second.shape))
        for first, second in zip(*branches, strict=False)
    ]


def _either(first: Shape | None, second: Shape | None) -> Shape | None:
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(a if a == b else Dim.size() for a, b in zip(first, second, strict=True))


@ops.rewrite("If")
def _inline_taken_branch(node: Node, build: Builder) -> list[Value] | None:
    condition = node.input(0).array
    if condition.size != 1:
        return None
    name = "then_branch" if condition.item() else "else_branch"
    branch = node.bodies[list(node.attrs).index(name)]
    if branch.source.opaque or len(branch.outputs) != len(node.outputs):
        return None
    # A repeated output needs an Identity, which in op set 13 takes no sequence, though If does.
    if node.version == 13 and len(set(branch.outputs)) < len(branch.outputs):
        return None
    return build.inline(branch)


@ops.enter("Loop")
def _enter_loop(node: Node, infer: Callable[[Node], None]) -> None:
    (body,) = node.bodies
    initial = [node.input(position) for position in range(2, len(node.inputs))]
    if len(body.inputs) != 2 + len(initial) or len(body.outputs) <= len(initial):
        raise NotChanged("the ports of the body do not fit those of the node")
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
            value.dtype = value.shape = value.contents = None
    return changing


@ops.infer("Loop")
def _loop(node: Node) -> list[tuple[DType | None, Shape | None]]:
    (body,) = node.bodies
    return _results(body.inputs[2:], body.outputs[1:], repeat(None))


# Scan-8 has a batch axis and a further input.
_SCAN_VERSIONS = range(9, defs.onnx_opset_version() + 1)


@ops.enter("Scan", versions=_SCAN_VERSIONS)
def _enter_scan(node: Node, infer: Callable[[Node], None]) -> None:
    (body,) = node.bodies
    scanned = node.attrs["num_scan_inputs"]
    states = len(node.inputs) - scanned
    axes = node.attrs.get("scan_input_axes", [0] * scanned)
    if len(body.inputs) != len(node.inputs) or states < 0 or len(axes) != scanned:
        raise NotChanged("the inputs of the body or the scan axes do not fit the node")
    for position, (value, outer) in enumerate(zip(body.inputs, node.operands, strict=True)):
        value.dtype, shape = outer.dtype, outer.shape
        if shape is not None and position >= states:
            axis = guards.axis(axes[position - states], len(shape))
            shape = shape[:axis] + shape[axis + 1 :]
        value.shape = shape


@ops.infer("Scan", versions=_SCAN_VERSIONS)
def _scan(node: Node) -> list[tuple[DType | None, Shape | None]]:
    (body,) = node.bodies
    states = len(node.inputs) - node.attrs["num_scan_inputs"]
    try:
        stacked: Iterable[Shape | None] = _stacked(node, states)
    except NotChanged:
        stacked = repeat(None)
    return _results(body.inputs[:states], body.outputs, stacked)


def _stacked(node: Node, states: int) -> list[Shape | None]:
    """The shapes of a Scan's stacked outputs. After no iterations, runtimes make them up."""
    if not 0 <= states < len(node.inputs):
        raise NotChanged("nothing is scanned")
    scanned = node.input(states).known_shape
    (axis, *_) = node.attrs.get("scan_input_axes") or [0]
    length = scanned[guards.axis(axis, len(scanned))]
    if Dim.bounds(length)[0] < 1:
        raise NotChanged("it may not iterate")
    axes = node.attrs.get("scan_output_axes") or repeat(0)
    stacked: list[Shape | None] = []
    for step, axis in zip(node.bodies[0].outputs[states:], axes, strict=False):
        shape = step.resolved().shape
        stacked.append(
            shape
            if shape is None
            else shapes.replaced(shapes.unsqueezed(shape, [axis]), axis, length)
        )
    return stacked


def _results(
    carried: Sequence[Value], returned: Sequence[Value], stacked: Iterable[Shape | None]
) -> list[tuple[DType | None, Shape | None]]:
    known = chain((value.shape for value in carried), stacked)
    return [(last.resolved().dtype, shape) for last, shape in zip(returned, known, strict=False)]
