"""Asks ONNX's own inference about a whole model, as a runtime does when it loads one."""

from contextlib import suppress

from google.protobuf.message import EncodeError
from onnx import GraphProto, ModelProto, checker, shape_inference

from gekernel_onnx._schema import _ports
from gekernel_onnx._schema._attributes import graphs_among
from gekernel_onnx._schema._functions import Functions
from gekernel_onnx._schema._inference import Sizes, sizes_of

# It visits a function at each call, and calls within calls multiply.
_MOST_COPIES = 100_000


def complaint(model: ModelProto) -> str:
    """What it says against the model, unless a false record may be the cause."""
    try:
        _inferred(model, strict=True)
    except shape_inference.InferenceError as error:
        return "" if "existing" in str(error) else str(error)
    return ""


def inferred_sizes(model: ModelProto) -> dict[str, Sizes]:
    """What it finds in the main graph."""
    try:
        graph = _inferred(model, strict=False)
    except shape_inference.InferenceError:
        return {}
    ports = (*graph.value_info, *graph.output)
    return {port.name: sizes_of(_ports.declared(port.type.tensor_type)) for port in ports}


def _inferred(model: ModelProto, *, strict: bool) -> GraphProto:
    # It crashes on a default graph that calls its own function.
    has_graphs = any(graphs_among(function.attribute_proto) for function in model.functions)
    if not has_graphs and Functions(model).census(model.graph.node).copies <= _MOST_COPIES:
        with suppress(checker.ValidationError, EncodeError, RuntimeError, ValueError):
            return shape_inference.infer_shapes(model, strict_mode=strict).graph
    return GraphProto()
