"""Finds the nodes that a runtime would refuse to load, given the shapes that the fold made known.

A runtime checks every node, those that never run too. The writer passes the offending inputs
through a shape barrier, so a false alarm costs a few nodes and never a result.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from onnx import ModelProto

from gekernel_core.folding import Graph, Node
from gekernel_onnx._loadability._decided_branches import kernel_may_be_lenient
from gekernel_onnx._loadability._load_time_shapes import LoadTimeShapes, loses_its_size, open_axes
from gekernel_onnx._loadability._narrowing_casts import misread_casts
from gekernel_onnx._loadability._whole_model import complaint, inferred_sizes
from gekernel_onnx._schema import _opsets
from gekernel_onnx._schema._inference import OnnxInference, Sizes

_MOST_NOTES = 3


class LoadError(NamedTuple):
    """A node, the positions of the inputs that need a barrier, and why they do."""

    node: Node
    inputs: Sequence[int]
    reason: str = "it does not fit the shapes that are now known, so the model would not load"
    returned: Sequence[int] = ()
    """The positions of the outputs that need one in each of the node's bodies."""
    disputed: Sizes = None
    """The sizes that a runtime would take for its input's, if that is the cause."""


def find_load_errors(
    graph: Graph, original: ModelProto, inference: OnnxInference, *, skips_ops: bool
) -> list[LoadError]:
    """Those of the folded graph that the `original` did not have."""
    errors = list(_refused(graph, LoadTimeShapes(inference), in_body=False))
    if errors and (always_run := {error.node for error in errors}.intersection(graph.nodes)):
        # Weak runtimes lack a barrier's ops, and may well take what onnxruntime never did.
        before = complaint(original)
        old = {node for node in always_run if node.origin is None and _mention(node) in before}
        errors = [error for error in errors if error.node not in old]
    if any(error.disputed for error in errors):
        inferred = inferred_sizes(original)
        errors = [error for error in errors if not _was_disputed(error, inferred)]
    reason = "onnxruntime would infer sizes as if it changed nothing"
    return errors + [LoadError(node, [0], reason) for node in misread_casts(graph, skips_ops)]


def refused_calls(
    calls: Sequence[Node], output: ModelProto, original: ModelProto
) -> list[LoadError]:
    """The calls of kept functions, if the output fails an inference that the original passes.

    A runtime follows shapes into a function and out of it. The fold does not, so it cannot tell
    which call is at fault.
    """
    if not complaint(output) or complaint(original):
        return []
    reason = "code in its function, or behind it, does not fit the shapes that are now known"
    return [LoadError(call, inputs, reason) for call in calls if (inputs := _typed_inputs(call))]


def _typed_inputs(node: Node) -> list[int]:
    return [position for position, x in enumerate(node.inputs) if x and x.dtype is not None]


def barrier_notes(errors: Sequence[LoadError]) -> list[str]:
    """Where the first few barriers stand, and why."""
    notes = [
        f"A shape barrier, which changes no value, stands {'in' if returned else 'before'} the "
        f"{node.type} node {node.label!r}: {reason}."
        for node, _, reason, returned, _ in errors[:_MOST_NOTES]
    ]
    if len(errors) > len(notes):
        notes.append(f"{len(errors)} nodes in all have a shape barrier.")
    return notes


def _refused(graph: Graph, shapes: LoadTimeShapes, *, in_body: bool) -> Iterator[LoadError]:
    # What a runtime assumes anywhere may reach a body.
    checks_all = in_body or any(node.bodies for node in graph.nodes)
    for node in graph.nodes:
        if node.bodies:
            shapes.enter(node)
            inner = [e for body in node.bodies for e in _refused(body, shapes, in_body=True)]
            yield from inner
            is_one_dead = any(error.node in body.nodes for error in inner for body in node.bodies)
            if returned := shapes.refused_results(node, both_may_run=not is_one_dead):
                reason = "before op set 11, the branches must seem to give one shape"
                yield LoadError(node, [], reason, returned)
            if shapes.refuses_scan(node):
                yield LoadError(node, range(len(node.inputs)))
            shapes.leave(node)
        elif not (checks_all or _is_suspect(node) or shapes.assumes_inputs(node)):
            continue
        elif not _opsets.is_well_formed(node):
            computed = [i for i, x in enumerate(node.inputs) if x and not x.constant]
            if in_body and computed and _fits_no_rule(node):
                yield LoadError(node, computed)
        elif sizes := shapes.disputed_sizes(node):
            reason = "onnxruntime would fold it to other sizes than its kernels give"
            yield LoadError(node, [0], reason, disputed=sizes)
        elif inputs := shapes.refused_inputs(node):
            yield LoadError(node, inputs)


def _fits_no_rule(node: Node) -> bool:
    """Whether the rule of a runtime's own op gave a dtype, but declined the known shapes."""
    if _opsets.schema(node.type, node.domain, node.version):
        return False
    first = node.outputs[0] if node.outputs else None
    is_declined = first is not None and first.dtype is not None and first.shape is None
    is_known = all(x.shape is not None and x.dtype is not None for x in node.operands)
    return is_declined and is_known and _opsets.is_runtime_domain(node.domain)


def _is_suspect(node: Node) -> bool:
    """A node that every run executes fits, unless the kernel is lenient or no run succeeds."""
    first = node.outputs[0] if node.outputs else None
    is_unknown = first is None or first.shape is None
    return bool(
        is_unknown or kernel_may_be_lenient(node) or loses_its_size(node) or open_axes(node)
    )


def _was_disputed(error: LoadError, inferred: dict[str, Sizes]) -> bool:
    """Whether the original's Shape or Size was given the same sizes."""
    read = (error.node.origin or error.node).source.input
    return bool(error.disputed) and error.disputed in map(inferred.get, read)


def _mention(node: Node) -> str:
    return f"(op_type:{node.type}" + (f", node name: {node.name})" if node.name else ")")
