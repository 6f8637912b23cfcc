"""The types of the inputs and outputs that a cut makes."""

from collections.abc import Iterable

from onnx import GraphProto, ModelProto, TypeProto, ValueInfoProto, helper

from gekernel_core import FoldError
from gekernel_core.folding import DimNames, Graph
from gekernel_onnx._schema import _ports
from gekernel_onnx._schema._dtypes import to_onnx


class NewPorts:
    """Makes ports of the outputs of `model`, which `graph` describes, and adds to `notes`."""

    def __init__(self, model: ModelProto, graph: Graph, notes: list[str]) -> None:
        self._notes = notes
        names = [port.name for port in model.graph.output]
        self._values = dict(zip(names, graph.outputs, strict=False))
        self._records = {port.name: port.type for port in model.graph.value_info}
        taken = (d.dim_param for port in model.graph.input for d in port.type.tensor_type.shape.dim)
        self._dims = DimNames([value.shape for value in graph.inputs], taken)

    def input(self, name: str, is_pinned: bool) -> ValueInfoProto:
        port = self._port(name, "--input")
        if (shape := self._values[name].shape) is not None:
            dims = list(map(self._dims.describe, shape))
            _ports.restate(port.type.tensor_type, dims)
        elif is_pinned and port.type.HasField("tensor_type"):
            port.type.tensor_type.ClearField("shape")
        elif port.type.HasField("tensor_type"):
            self._notes.append(
                f"The shape of the new input {name!r} cannot be inferred; give it with "
                "--input-shape, or take the model's record of it with --trust-shapes."
            )
        return port

    def output(self, name: str) -> ValueInfoProto:
        """Its dims are left to `describe_outputs`, since they follow from the new inputs."""
        port = self._port(name, "--output")
        if port.type.HasField("tensor_type") and not port.type.tensor_type.HasField("shape"):
            self._notes.append(
                f"The rank of the new output {name!r} cannot be inferred. Runtimes do without it, "
                "but onnx.checker does not."
            )
        return port

    def _port(self, name: str, option: str) -> ValueInfoProto:
        """With the inferred dtype and rank, or else the recorded ones, and no sizes."""
        value, recorded = self._values[name], self._records.get(name, TypeProto())
        dims = recorded.tensor_type.shape.dim if recorded.tensor_type.HasField("shape") else None
        shape = dims if value.shape is None else value.shape
        if elem_type := to_onnx(value.dtype) or recorded.tensor_type.elem_type:
            blank = None if shape is None else [None] * len(shape)
            return helper.make_tensor_value_info(name, elem_type, blank)
        if value.contents is not None and (elem_type := to_onnx(value.contents.dtype)):
            return helper.make_tensor_sequence_value_info(name, elem_type, None)
        if recorded.WhichOneof("value") not in (None, "tensor_type"):
            return helper.make_value_info(name, recorded)
        raise FoldError(
            f"{option}: the dtype of {name!r} cannot be inferred, and the model does not record "
            "it; cut at another tensor, or install a plugin with a shape rule for the op before it"
        )


def describe_outputs(proto: GraphProto, graph: Graph, own: Iterable[ValueInfoProto]) -> None:
    """Write into the new outputs those dims that are sizes or an input's.

    Args:
        proto: The main graph of the output.
        graph: What it was written from.
        own: The outputs that the model had before.
    """
    old = {port.name for port in own}
    names = {
        size: _ports.symbol_name(dim)
        for port, value in zip(proto.input, graph.inputs, strict=False)
        for dim, size in zip(port.type.tensor_type.shape.dim, value.shape or (), strict=False)
    }
    for port, value in zip(proto.output, graph.outputs, strict=False):
        if port.name not in old and value.shape is not None:
            dims = [dim if isinstance(dim, int) else names.get(dim) for dim in value.shape]
            _ports.restate(port.type.tensor_type, dims)
