"""Asks the onnx package what a node means."""

import warnings
from collections.abc import Mapping, Sequence
from threading import Lock
from typing import Any

import onnx
from onnx import NodeProto, TypeProto, defs, helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator

from gekernel_core import OpDesc, Tensor, TensorDesc
from gekernel_onnx_reference._call import Array, Call, require
from gekernel_onnx_reference._table import ML, NEWEST_BY_DOMAIN, OLDEST_ONNX, ONNX

_LONGEST_ARGUMENT = 64
_RELEASE = tuple(map(int, onnx.__version__.split(".")[:2]))
# `catch_warnings` swaps global state, which two threads would restore in the wrong order.
_WARNINGS = Lock()


def shortfall(op_type: str, version: int, domain: str = ONNX) -> str:
    """Why the installed onnx cannot be trusted with the op; empty if it can."""
    if version > _newest_installed(domain):
        return f"onnx {onnx.__version__} does not know op set {version}; upgrade onnx"
    if (oldest := OLDEST_ONNX.get(op_type, _RELEASE)) > _RELEASE:
        return f"onnx.reference is not reliable for it before {oldest[0]}.{oldest[1]}; upgrade onnx"
    return ""


def _newest_installed(domain: str) -> int:
    return defs.onnx_ml_opset_version() if domain == ML else defs.onnx_opset_version()


def read(op: OpDesc, inputs: list[Array | None], computes: bool) -> Call:
    """The call that an op stands for. Raises if the op does not fit its definition."""
    version = op.version or min(NEWEST_BY_DOMAIN[op.domain], _newest_installed(op.domain))
    reason = shortfall(op.type, version, op.domain)
    require(not reason, reason)
    schema = defs.get_schema(op.type, version, "" if op.domain == ONNX else op.domain)
    count = max(schema.min_output, 1) if op.outputs is None else len(op.outputs)
    attrs = {
        name: _plain(helper.get_attribute_value(attribute.default_value))
        for name, attribute in schema.attributes.items()
        if attribute.default_value.type
    }
    attrs.update(op.attrs)
    node = _node(schema, inputs, attrs, count)
    given = _by_name(node, inputs)
    types = {name: _type(x) for name, x in given.items()}
    arguments = {
        name: numpy_helper.from_array(x)
        for name, x in given.items()
        if x.ndim <= 1 and x.size <= _LONGEST_ARGUMENT and x.dtype.kind in "iuf"
    }
    opsets = [helper.make_opsetid(schema.domain, version)]
    found = shape_inference.infer_node_outputs(schema, node, types, arguments, None, opsets)
    outputs = [_desc(found.get(name, TypeProto()), inputs[0]) for name in node.output]
    return Call(op.type, schema.domain, version, inputs, attrs, outputs, computes)


def run(call: Call, inputs: Sequence[Array | None]) -> list[Array]:
    """The library's results for the call on these inputs."""
    schema = defs.get_schema(call.type, call.version, call.domain)
    node = _node(schema, inputs, call.attrs, len(call.outputs))
    feeds = _by_name(node, inputs)
    # Given a bare node, the evaluator would take the newest op set.
    graph = helper.make_graph(
        [node],
        call.type,
        [helper.make_value_info(name, _type(x)) for name, x in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in node.output],
    )
    with _WARNINGS, warnings.catch_warnings(action="ignore"):
        results = ReferenceEvaluator(graph, opsets={call.domain: call.version}).run(None, feeds)
    return [call.finish(Tensor(result).array) for result in results]


def _node(
    schema: defs.OpSchema, inputs: Sequence[Array | None], attrs: Mapping[str, Any], outputs: int
) -> NodeProto:
    node = NodeProto(
        op_type=schema.name,
        domain=schema.domain,
        input=["" if x is None else f"input{i}" for i, x in enumerate(inputs)],
        output=[f"output{i}" for i in range(outputs)],
    )
    declared: Mapping[str, Any] = schema.attributes
    for name, value in attrs.items():
        require(name in declared, f"has the unknown attr {name!r:.40}")
        kind: Any = int(declared[name].type)
        content = numpy_helper.from_array(value.array) if isinstance(value, Tensor) else value
        node.attribute.append(helper.make_attribute(name, content, attr_type=kind))
    return node


def _by_name(node: NodeProto, inputs: Sequence[Array | None]) -> dict[str, Array]:
    return {name: x for name, x in zip(node.input, inputs, strict=True) if x is not None}


def _type(x: Array) -> TypeProto:
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.decode() if isinstance(value, bytes) else value


def _desc(found: TypeProto, first: Array | None) -> TensorDesc:
    tensor = found.tensor_type
    assert first is not None
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type) if tensor.elem_type else first.dtype
    dims = [dim.dim_value if dim.HasField("dim_value") else None for dim in tensor.shape.dim]
    return TensorDesc(dtype, dims if tensor.HasField("shape") else None)
