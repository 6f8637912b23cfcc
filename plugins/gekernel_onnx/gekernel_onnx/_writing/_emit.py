"""Emits the nodes that a rewrite made as ONNX messages, for the model's op sets."""

from typing import Any

import numpy as np
from onnx import AttributeProto, NodeProto, TensorProto, defs, helper, numpy_helper

from gekernel_core import NotChanged, ParamInvalid, Tensor
from gekernel_core.folding import Node
from gekernel_onnx._schema import _opsets
from gekernel_onnx._schema._dtypes import DType, is_rare, to_onnx

# The op set from which on an op takes this list as its last input, and not as an attribute.
_LIST_ARGUMENTS = {"Split": ("split", 13), "Squeeze": ("axes", 13), "Unsqueeze": ("axes", 13)}


def emit(node: Node, old: Node, version: int) -> None:
    """Set the node's `source` and `version`. It inherits the name, doc string and metadata."""
    node.version = version
    definition = _opsets.schema(node.type, node.domain, version)
    attrs = dict(node.attrs)
    name, since = _LIST_ARGUMENTS.get(node.type, ("", 0))
    if definition is not None and node.version < since and len(node.inputs) > 1:
        attrs[name] = node.input(1).ints
        del node.inputs[1:]
    proto = NodeProto()
    if node.source is None and old.bodies:
        # Its bodies may hold weights, and an unrolled loop makes many nodes.
        kept = (field for field in old.source.ListFields() if field[0].name != "attribute")
        proto = NodeProto(**{field.name: value for field, value in kept})
    else:
        proto.CopyFrom(node.source or old.source or proto)
    if node.source is None:
        proto.op_type = node.type
        proto.output[:] = [value.name for value in node.results]
        if node.domain != old.domain:
            proto.domain = "" if node.domain == _opsets.ONNX else node.domain
    proto.input[:] = [value.name if value else "" for value in node.inputs]
    del proto.attribute[:]
    proto.attribute.extend(_attribute(key, value, definition) for key, value in attrs.items())
    node.name, node.source = proto.name, proto


def require_dtypes(node: Node) -> None:
    """Hold the dtypes of the node's inputs to the constraints of its definition.

    Raises:
        NotChanged: The op set's op does not take one of them.
        ParamInvalid: Inputs that must share a dtype do not.
    """
    definition = _opsets.schema(node.type, node.domain, node.version)
    ports = definition.inputs if definition else []
    shared: dict[str, DType] = {}
    for position, value in enumerate(node.inputs if ports else ()):
        if value is None or value.dtype is None:
            continue
        port = ports[min(position, len(ports) - 1)]
        first = shared.setdefault(port.type_str, value.dtype)
        if port.is_homogeneous and first != value.dtype:
            raise ParamInvalid(f"the inputs of a {node.type} are {first} and {value.dtype}")
        if f"tensor({TensorProto.DataType.Name(to_onnx(value.dtype)).lower()})" not in port.types:
            raise NotChanged(f"the {node.type} of op set {node.version} takes no {value.dtype}")


def rare_kernels(node: Node) -> set[tuple[str, DType]]:
    """The kernels for rare dtypes that a runtime needs for a standard node."""
    dtypes = (value.dtype for value in node.operands if node.domain == _opsets.ONNX)
    return {(node.type, dtype) for dtype in dtypes if dtype is not None and is_rare(dtype)}


def _attribute(name: str, value: Any, definition: defs.OpSchema | None) -> AttributeProto:
    if isinstance(value, Tensor) or (isinstance(value, np.ndarray) and value.ndim):
        value = numpy_helper.from_array(np.asarray(value))
    elif isinstance(value, str):
        value = value.encode(errors="surrogateescape")
    declared = definition.attributes.get(name) if definition else None
    kind = None if declared is None else int(declared.type)  # type: ignore[call-overload]
    if kind == AttributeProto.FLOAT:
        value = float(value)
    elif kind is None and isinstance(value, list | tuple) and not value:
        kind = AttributeProto.INTS
    return helper.make_attribute(name, value, attr_type=kind)
