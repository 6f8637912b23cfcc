"""Finds the nodes that a runtime would refuse to load, given the shapes that the fold made known.

A runtime checks every node, those that never run too. The writer passes the offending inputs
through a shape barrier, so a false alarm costs a few nodes and never a result.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from google.protobuf.message import EncodeError
from onnx import ModelProto, checker, shape_inference

from gekernel_core.folding import Graph, Node
from gekernel_onnx._loadability._decided_branches import kernel_may_be_lenient
from gekernel_onnx._loadability._load_time_shapes import LoadTimeShapes, loses_its_size
from gekernel_onnx._loadability._narrowing_casts import misread_casts
from gekernel_onnx._schema import _opsets
from gekernel_onnx._schema._inference import OnnxInference

_MOST_NOTES = 3


class LoadError(NamedTuple):
    """A node, the positions of the inputs that need a barrier, and why they do."""

    node: Node
    inputs: Sequence[int]
    reason: str = "it does not fit the shapes that are now known, so the model would not load"
    returned: Sequence[int] = ()
    """The positions of the outputs that need one in each of the node's bodies."""


def find_load_errors(
    graph: Graph, original: ModelProto, inference: OnnxInference, *, skips_ops: bool
) -> list[LoadError]:
    """Those of the folded graph that the `original` did not have."""
    errors = list(_refused(graph, LoadTimeShapes(inference), checks_all=False))
    if errors and (always_run := {error.node for error in errors}.intersection(graph.nodes)):
        # Weak runtimes lack a barrier's ops, and may well take what onnxruntime never did.
        before = _complaint(original)
        old = {node for node in always_run if node.origin is None and _mention(node) in before}
        errors = [error for error in errors if error.node not in old]
    reason = "onnxruntime would infer sizes as if it changed nothing"
    return errors + [LoadError(node, [0], reason) for node in misread_casts(graph, skips_ops)]


def barrier_notes(errors: Sequence[LoadError]) -> list[str]:
    """Where the first few barriers stand, and why."""
    notes = [
        f"A shape barrier, which changes no value, stands {'in' if returned else 'before'} the "
        f"{node.type} node {node.label!r}: {reason}."
        for node, _, reason, returned in errors[:_MOST_NOTES]
    ]
    rest = len(errors) - len(notes)
    return notes + [f"{rest} more node(s) have a shape barrier."] * (rest > 0)


def _refused(graph: Graph, shapes: LoadTimeShapes, *, checks_all: bool) -> Iterator[LoadError]:
    # What a runtime assumes anywhere may reach a body.
    checks_all = checks_all or any(node.bodies for node in graph.nodes)
    for node in graph.nodes:
        if node.bodies:
            shapes.enter(node)
            for body in node.bodies:
                yield from _refused(body, shapes, checks_all=True)
            if returned := shapes.refused_results(node):
                reason = "before op set 11, the branches must seem to give one shape"
                yield LoadError(node, [], reason, returned)
            shapes.leave(node)
            continue
        is_checked = checks_all or _is_suspect(node) or shapes.assumes_inputs(node)
        if is_checked and _opsets.is_well_formed(node) and (inputs := shapes.refused_inputs(node)):
            yield LoadError(node, inputs)


def _is_suspect(node: Node) -> bool:
    """A node that every run executes fits, unless the kernel is lenient or no run succeeds."""
    first = node.outputs[0] if node.outputs else None
    is_unknown = first is None or first.shape is None
    return is_unknown or kernel_may_be_lenient(node) or loses_its_size(node)


def _complaint(model: ModelProto) -> str:
    """What ONNX's inference says against a model, unless a false record may be the cause."""
    with suppress(checker.ValidationError, EncodeError, RuntimeError, ValueError):
        try:
            shape_inference.infer_shapes(model, strict_mode=True)
        except shape_inference.InferenceError as error:
            return "" if "existing" in str(error) else str(error)
    return ""


def _mention(node: Node) -> str:
    return f"(op_type:{node.type}" + (f", node name: {node.name})" if node.name else ")")
