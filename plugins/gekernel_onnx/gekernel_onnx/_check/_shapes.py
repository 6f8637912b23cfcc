"""The shapes that the fold wrote, and the nodes with which a run reveals the true ones."""

from collections.abc import Iterable

from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto, helper

from gekernel_core.checking import Shapes

# The dtypes that Shape takes in every op set.
_MEASURABLE = range(TensorProto.FLOAT, TensorProto.UINT64 + 1)


def written_shapes(folded: ModelProto, original: ModelProto) -> Shapes:
    """Those of the main graph, in the order of its nodes, less what the author declared."""
    if not any(opset.domain in ("", "ai.onnx") for opset in folded.opset_import):
        return {}
    graph = folded.graph
    ports = {port.name: port for port in (*graph.value_info, *graph.output)}
    declared = {port.name: _dims(port) for port in original.graph.output}
    written = {}
    for name in (name for node in graph.node for name in node.output if name in ports):
        dims, authors = _dims(ports[name]), declared.get(name)
        if dims is None or dims == authors:
            continue
        if authors is not None and len(authors) == len(dims):
            dims = [None if dim == own else dim for dim, own in zip(dims, authors, strict=True)]
        if ports[name].type.tensor_type.elem_type in _MEASURABLE:
            written[name] = dims
    return written


def shape_outputs(tensors: Iterable[str]) -> ModelProto:
    """What to merge into a model so that it also gives the shape of each tensor."""
    graph = GraphProto()
    for number, tensor in enumerate(tensors):
        name = f"gekernel/shape/{number}"
        graph.node.add(op_type="Shape", input=[tensor], output=[name])
        graph.output.append(helper.make_tensor_value_info(name, TensorProto.INT64, None))
    return ModelProto(graph=graph)


def _dims(port: ValueInfoProto) -> list[int | str | None] | None:
    tensor = port.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None
        for dim in tensor.shape.dim
    ]
