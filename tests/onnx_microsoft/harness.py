"""One node in a model, and what the rules, onnxruntime's kernel and its loader say of the outputs.

A tensor is written as "float32 B,S,8". An input may end in "= P+S", the value of its elements, and
an array is an initializer. In an output, "?" is a dim that the rule must leave open.
"""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import onnxruntime as ort
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper
from onnxruntime.capi import _pybind_state as runtime

import gekernel_core as core
import gekernel_onnx
from support.folded import session

SYMBOLS = "BSPT"
SIZES = [dict(zip(SYMBOLS, sizes, strict=True)) for sizes in ((2, 3, 5, 7), (1, 6, 4, 11))]
DOMAINS = ("com.microsoft", "com.microsoft.nchwc", "test")


@dataclass
class Case:
    op: str
    inputs: list
    outputs: list
    attrs: dict = field(default_factory=dict)
    domain: str = "com.microsoft"
    opset: int = 21

    def model(self, sizes=None):
        """With symbolic dims, or with these sizes."""
        ports, weights, names = [], [], []
        for position, spec in enumerate(self.inputs):
            names.append("" if spec is None else f"x{position}")
            if isinstance(spec, str):
                dtype, dims, _ = parts(spec)
                shape = dims and [_declared(dim, sizes) for dim in dims]
                number = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
                ports.append(helper.make_tensor_value_info(names[-1], number, shape))
            elif spec is not None:
                weights.append(numpy_helper.from_array(np.asarray(spec), names[-1]))
        results = [f"y{i}" if spec else "" for i, spec in enumerate(self.outputs)]
        node = helper.make_node(self.op, names, results, domain=self.domain, **self.attrs)
        outputs = [ValueInfoProto(name=name) for name in results if name]
        if self.op.endswith("MultiHeadAttention") and len(outputs) == 4:
            outputs[3].type.tensor_type.elem_type = TensorProto.FLOAT  # The loader cannot infer it.
        imports = [("", self.opset), *((domain, 1) for domain in DOMAINS)]
        return helper.make_model(
            helper.make_graph([node], "case", ports, outputs, weights),
            opset_imports=[helper.make_opsetid(*entry) for entry in imports],
            ir_version=10,
        )

    def expected(self, sizes):
        """A dtype and a shape for each output, with `None` for a dim that is open."""
        return [
            (
                np.dtype(dtype),
                dims and tuple(None if dim == "?" else evaluate(dim, sizes) for dim in dims),
            )
            for dtype, dims, _ in map(parts, filter(None, self.outputs))
        ]

    def inferred(self, sizes=None):
        """What a fold knows of the outputs, and the dims that stand for the symbols in it."""
        model = self.model(sizes)
        graph = model.graph
        graph.input.append(helper.make_tensor_value_info("all", TensorProto.FLOAT, list(SYMBOLS)))
        read = ["all", *(port.name for port in graph.output)]
        graph.node.append(helper.make_node("Spy", read, ["spied"], domain="test"))
        registry, seen = _spying()
        _, report = gekernel_onnx.fold_with_report(
            model, registry=registry, trust_shapes=True, strict=True
        )
        assert not report.problems
        (_, symbols), *outputs = seen.pop()
        return outputs, dict(zip(SYMBOLS, symbols, strict=True))

    def feeds(self, sizes):
        feeds = {}
        for position, spec in enumerate(self.inputs):
            if isinstance(spec, str):
                dtype, dims, fill = parts(spec)
                shape = [evaluate(dim, sizes) for dim in dims]
                feeds[f"x{position}"] = np.full(shape, evaluate(fill, sizes), dtype)
        return feeds

    def run(self, sizes):
        return [(y.dtype, y.shape) for y in session(self.model()).run(None, self.feeds(sizes))]

    def loaded(self, sizes):
        """What onnxruntime infers on loading. The public session would also look for a kernel."""
        encoded = self.model(sizes).SerializeToString()
        ports = runtime.InferenceSession(ort.SessionOptions(), encoded, False, False).outputs_meta
        return [(_dtype(port.type), tuple(port.shape) or None) for port in ports]


def assert_compatible(first, second):
    """The two lists of outputs agree wherever both know."""
    for (dtype, shape), (kind, dims) in zip(_static(first), _static(second), strict=True):
        assert dtype is None or kind is None or dtype == kind
        if shape is not None and dims is not None:
            assert all(None in pair or pair[0] == pair[1] for pair in zip(shape, dims, strict=True))


def _static(outputs):
    return [
        (dtype, shape and tuple(dim if isinstance(dim, int) else None for dim in shape))
        for dtype, shape in outputs
    ]


def parts(spec):
    """The dtype, the dims (`None` for "*", an unknown rank) and the fill value, as text."""
    tensor, _, fill = spec.partition(" = ")
    dtype, _, dims = tensor.partition(" ")
    return dtype, None if dims == "*" else tuple(filter(None, dims.split(","))), fill or "1"


def evaluate(text, sizes):
    return eval(text, {}, sizes)


def _declared(dim, sizes):
    return int(dim) if dim.isdigit() else evaluate(dim, sizes) if sizes else dim


def _dtype(name):
    number = TensorProto.DataType.Value(name.removeprefix("tensor(").removesuffix(")").upper())
    return helper.tensor_dtype_to_np_dtype(number)


@cache
def _spying():
    seen, spy = [], core.OpSet("test")

    @spy.infer("Spy")
    def record(node):
        seen.append([(value.dtype, value.shape) for value in node.inputs])
        return []

    registry = core.discover(only=["onnx", "onnx_microsoft"])
    registry.register_ops(spy)
    return registry, seen
