"""Drops a port's unproved sizes where a runtime would act on them and no Identity isolates them."""

from onnx import GraphProto, TensorShapeProto, ValueInfoProto

from gekernel_core.folding import Graph, Node, Value
from gekernel_onnx._loadability._output_isolation import Declarations
from gekernel_onnx._ops.loops import empty_stacks
from gekernel_onnx._schema import _opsets
from gekernel_onnx._schema._ports import static_size

_FUSED_VIEWS = ("Reshape", "Squeeze", "Unsqueeze")


def would_be_acted_on(port: ValueInfoProto, value: Value, declarations: Declarations) -> bool:
    """Whether onnxruntime's optimiser would use an output's unproved size, Identity or not.

    It makes one Reshape of views in a row if the last one's shape seems static. And where
    Transposes cancel, those that read the last one's input read the output instead.
    """
    node = value.producer
    if node is None or not _opsets.is_well_formed(node):
        return False
    unproved = [static_size(dim) for dim in _unproved_dims(port, value)]
    if all(claim is None for claim in unproved):
        return False
    if node.type == "Transpose" and (x := node.input(0)).producer:
        return any(other is not node for other in declarations.readers(x))
    seems_static = value.shape is not None and None not in unproved
    return seems_static and _is_view(node) and _is_view(node.input(0).producer)


def open_body_ports(node: Node, body: Graph, proto: GraphProto) -> None:
    """Drop their unproved sizes. No Identity helps here: a runtime infers through it."""
    if body.source.is_foreign or not _opsets.is_well_formed(node):
        return
    outputs = list(zip(proto.output, body.outputs, strict=False))
    inputs = list(zip(proto.input, body.inputs, strict=True))
    # After no iterations, these outputs and the inputs that they come from decide a loop's result.
    deciding = empty_stacks(node)
    for port, value in outputs[: deciding.start] if deciding else outputs + inputs:
        drop_unproved_sizes(port, value)


def drop_unproved_sizes(port: ValueInfoProto, value: Value) -> None:
    for dim in _unproved_dims(port, value):
        dim.ClearField("dim_value")


def _unproved_dims(port: ValueInfoProto, value: Value) -> list[TensorShapeProto.Dimension]:
    dims = port.type.tensor_type.shape.dim
    pairs = zip(dims, value.shape or [None] * len(dims), strict=False)
    return [dim for dim, size in pairs if not isinstance(size, int)]


def _is_view(node: Node | None) -> bool:
    return node is not None and node.type in _FUSED_VIEWS and _opsets.is_well_formed(node)
