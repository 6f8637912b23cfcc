"""Runs one node through its kernel and through onnxruntime."""

from dataclasses import dataclass

import numpy as np
import pytest
from onnx import defs, helper
from onnxruntime.capi import onnxruntime_pybind11_state as errors

import support.rare_layers  # noqa: F401
from gekernel_core import OpDesc, Tensor
from gekernel_onnx_reference._library import shortfall
from support.folded import session
from support.rare_nodes import MAKERS, Dice

REFUSALS = (
    errors.Fail,
    errors.InvalidArgument,
    errors.InvalidGraph,
    errors.NotImplemented,
    errors.RuntimeException,
)


@dataclass
class NodeCall:
    op: str
    version: int
    inputs: list
    attrs: dict
    outputs: int = 1

    def compute(self, registry):
        tensors = [None if x is None else Tensor(x) for x in self.inputs]
        op = OpDesc(
            self.op,
            domain="ai.onnx",
            version=self.version,
            attrs=self.attrs,
            outputs=[None] * self.outputs,
        )
        return registry.compute(op, tensors)

    def run_in_onnxruntime(self):
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.inputs)]
        feeds = {name: np.asarray(x) for name, x in zip(names, self.inputs, strict=True) if name}
        node = helper.make_node(self.op, names, [f"y{i}" for i in range(self.outputs)])
        declared = defs.get_schema(self.op, self.version).attributes
        node.attribute.extend(
            helper.make_attribute(name, value, attr_type=int(declared[name].type))
            for name, value in self.attrs.items()
        )
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        outputs = map(helper.make_empty_tensor_value_info, node.output)
        graph = helper.make_graph([node], "g", inputs, list(outputs))
        opsets = [helper.make_opsetid("", self.version)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return session(model).run(None, feeds)


def skip_unless_served(*ops, version=21):
    for op in ops:
        if reason := shortfall(op, version):
            pytest.skip(reason)


def random_call(op, version, seed):
    inputs, attrs, *outputs = MAKERS[op](Dice(op, version, seed))
    while inputs[-1] is None:
        inputs.pop()
    known = defs.get_schema(op, version).attributes
    attrs = {name: value for name, value in attrs.items() if name in known and value is not None}
    return NodeCall(op, version, inputs, attrs, *outputs)


def assert_close(call, got, want):
    is_half = any(x is not None and x.dtype == np.float16 for x in call.inputs)
    for first, second in zip(got, want, strict=True):
        if second.dtype.kind == "f":
            tolerance = 1e-2 if is_half else 1e-4
            assert (first.array.dtype, first.array.shape) == (second.dtype, second.shape)
            np.testing.assert_allclose(first.array, second, tolerance, tolerance)
        else:
            np.testing.assert_array_equal(first.array, second, strict=True)


def revisions(registry):
    """Each served op with the first served op set of each of its revisions."""
    found = {}
    for entry in registry.kernels:
        if entry.plugin and entry.plugin.name == "onnx_reference" and entry.domain == "ai.onnx":
            for version in (v for v in entry.versions if not shortfall(entry.type, v)):
                since = defs.get_schema(entry.type, version).since_version
                found.setdefault((entry.type, since), version)
    return [(op, version) for (op, _), version in found.items()]
