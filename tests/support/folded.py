"""Folds a model written as text, and holds the result to onnxruntime's opinion of the original."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper

import gekernel_core as core

ort.set_default_logger_severity(4)

_ONCE = ("dims", "input_shapes", "values")


def needs_opset(version):
    is_unknown = onnx.defs.onnx_opset_version() < version
    return pytest.mark.skipif(is_unknown, reason=f"the installed onnx lacks op set {version}")


def parse(text, opset=21, ir=10, domains=(), **weights):
    imports = ", ".join([f'"": {opset}', *(f'"{domain}": 1' for domain in domains)])
    model = onnx.parser.parse_model(f"<ir_version: {ir}, opset_import: [{imports}]>\n{text}")
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    return model


def session(model, *, optimised=False, plans_memory=False):
    options = ort.SessionOptions()
    if not optimised:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    # Its memory planner trusts that an op's output has the shape that ONNX infers.
    options.enable_mem_reuse = plans_memory
    return ort.InferenceSession(model.SerializeToString(), options)


def ramp(*shape, dtype=np.float32):
    return (np.arange(np.prod(shape, dtype=int)) % 251 - 7).astype(dtype).reshape(shape)


def noise(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def assert_same(got, want):
    for first, second in zip(got, want, strict=True):
        if isinstance(second, list):
            assert_same(first, second)
        elif second.dtype.kind == "f":
            tolerance = 1e-2 if second.dtype == np.float16 else 1e-5
            assert (first.dtype, first.shape) == (second.dtype, second.shape)
            np.testing.assert_allclose(first, second, tolerance, tolerance)
        else:
            np.testing.assert_array_equal(first, second, strict=True)


@dataclass
class Folded:
    original: onnx.ModelProto
    model: onnx.ModelProto
    report: core.Report

    @property
    def ops(self):
        return Counter(self.report.ops_after)

    @property
    def causes(self):
        return {kept.op: kept.cause.value for kept in self.report.kept}

    def constant(self, name):
        (tensor,) = (t for t in self.model.graph.initializer if t.name == name)
        return numpy_helper.to_array(tensor)

    def argument(self, op_type, position=1):
        (node,) = (node for node in self.model.graph.node if node.op_type == op_type)
        return self.constant(node.input[position]).tolist()

    def agrees(self, *feeds, **runtime):
        """Assert that both models give the same outputs; returns self."""
        before, after = session(self.original), session(self.model, **runtime)
        for feed in feeds or [{}]:
            assert_same(after.run(None, feed), before.run(None, feed))
        return self


def fold(model, folder, registry, *, valid=True, **options):
    """Fold through files. The result is valid and within the limit, and folds no further."""
    source, target, again = (folder / f"{name}.onnx" for name in ("in", "out", "again"))
    source.write_bytes(model.SerializeToString())
    report = core.fold(source, target, registry=registry, **options)
    growth = options.get("max_growth", source.stat().st_size // 100 + 2**16)
    written = onnx.load(target)
    if "max_growth" not in options:
        growth += sum(record.ByteSize() + 3 for record in written.graph.value_info)
    assert target.stat().st_size <= source.stat().st_size + growth
    if valid:
        onnx.checker.check_model(target, full_check=True)
    repeated = {k: v for k, v in options.items() if k not in _ONCE}
    second = core.fold(target, again, registry=registry, **repeated)
    assert second.ops_after == second.ops_before
    assert second.nodes_before == report.nodes_after
    return Folded(model, written, report)
