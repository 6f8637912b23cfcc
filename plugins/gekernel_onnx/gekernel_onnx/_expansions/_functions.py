"""Reads the function that ONNX's schema gives for an op as a definition, for any op set."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import FunctionProto, NodeProto, TensorProto, defs, helper, numpy_helper

from gekernel_core import NotChanged
from gekernel_core.folding import Node
from gekernel_onnx._schema import _opsets
from gekernel_onnx._schema._attributes import subgraphs
from gekernel_onnx._schema._dtypes import to_onnx
from gekernel_onnx._schema._functions import bound_body
from gekernel_onnx._schema._inference import sizes_of
from gekernel_onnx._schema._notation import default_attrs

# The standard gave these a function in a later version, whose meaning is the same.
_UNCHANGED = ("DepthToSpace", "LeakyRelu", "PRelu", "Relu", "SpaceToDepth")
_LITERAL_DTYPES = {"value_float": np.float32, "value_floats": np.float32}


def schema_function(node: Node) -> Callable[..., list[Any]]:
    """It is called as our own formulas are. Declines if the standard has none."""
    call = _with_defaults(node)
    function, version = _function(node, call)
    body = bound_body(function, call)
    if any(map(subgraphs, body)):
        raise NotChanged("the standard defines it only by control flow")

    def formula(op: Any, node: Node, *inputs: Any, **attrs: Any) -> list[Any]:
        terms = dict(zip(function.input, inputs, strict=False))
        for inner in body:
            results = _terms(op, node, inner, version, [terms.get(name) for name in inner.input])
            terms.update(zip(inner.output, results, strict=True))
        outputs = zip(function.output, node.outputs, strict=False)
        return [terms[name] if wanted else inputs[0] for name, wanted in outputs]

    return formula


def _with_defaults(node: Node) -> NodeProto:
    call = NodeProto(op_type=node.type, attribute=node.source.attribute)
    call.input.extend(f"x{i}" if x else "" for i, x in enumerate(node.inputs))
    call.output.extend(f"y{i}" if y else "" for i, y in enumerate(node.outputs))
    schema = _opsets.schema(node.type, node.domain, node.version)
    assert schema is not None
    defaults = (each.default_value for each in schema.attributes.values())
    call.attribute.extend(each for each in defaults if each.type and each.name not in node.attrs)
    return call


def _function(node: Node, call: NodeProto) -> tuple[FunctionProto, int]:
    """The oldest body, which has the most common ops, and its op set."""
    first = node.version or 0
    last = min(_opsets.NEWEST, defs.onnx_opset_version()) if node.type in _UNCHANGED else first
    for version in range(first, max(first, last) + 1):
        schema: Any = _opsets.schema(node.type, node.domain, version)
        if since := min(schema.function_opset_versions, default=0):
            return FunctionProto.FromString(schema.get_function_with_opset_version(since)), since
        if since := min(schema.context_dependent_function_opset_versions, default=0):
            types = [_type_of(node, position) for position in range(len(node.inputs))]
            body = schema.get_context_dependent_function_with_opset_version(
                since, call.SerializeToString(), types
            )
            if not body:
                raise NotChanged("the standard has no function for these inputs and attributes")
            return FunctionProto.FromString(body), since
    raise NotChanged("it has no expansion")


def _type_of(node: Node, position: int) -> bytes:
    if (value := node.inputs[position]) is None:
        return b""
    kind = helper.make_tensor_type_proto(to_onnx(value.known_dtype), sizes_of(value.shape))
    return bytes(kind.SerializeToString())


def _terms(op: Any, node: Node, inner: NodeProto, version: int, inputs: list[Any]) -> list[Any]:
    """The results of one node of a body, which is written in the op set `version`."""
    attrs = {each.name: _plain(helper.get_attribute_value(each)) for each in inner.attribute}
    if inner.op_type == "Constant":
        ((kind, content),) = attrs.items()
        return [op.Identity(np.asarray(content, _LITERAL_DTYPES.get(kind)))]
    if inner.op_type == "CastLike":
        return [op.Cast(inputs[0], to=inputs[1])]
    if inner.op_type == "Sum":
        return [sum(inputs[1:], inputs[0])]
    defaults = default_attrs(inner.op_type, version)
    if (node.version or 0) < 14:
        # Only DepthToSpace and its inverse need it here, and only for an image without pixels.
        attrs.pop("allowzero", None)
    # An older op set may lack such an attribute.
    current = default_attrs(inner.op_type, node.version)
    attrs = {
        k: v for k, v in attrs.items() if k in current or k not in defaults or v != defaults[k]
    }
    result = getattr(op, inner.op_type)(*inputs, **attrs)
    return result.outputs(len(inner.output)) if inner.output[1:] else [result]


def _plain(value: Any) -> Any:
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    return value.decode() if isinstance(value, bytes) else value
