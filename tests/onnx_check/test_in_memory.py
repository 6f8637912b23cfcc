"""Checks and reports without files, and calls that mix up files and messages."""

import numpy as np
import pytest

import gekernel_core as core
import gekernel_onnx
from gekernel_core import FoldError
from support.folded import noise, parse

SCALED = "g (float[n, 32] x) => (float[n, 32] y) { t = Transpose(w) y = MatMul(x, t) }"


@pytest.fixture
def model():
    return parse(SCALED, w=noise(32, 32))


@pytest.mark.parametrize("options", [{"check": True}, {"feeds": {"x": noise(3, 32)}}])
def test_a_fold_in_memory_is_checked_and_reported(model, registry, options):
    folded, report = gekernel_onnx.fold_with_report(model, registry=registry, **options)
    assert (report.nodes_before, report.nodes_after, len(folded.graph.node)) == (2, 1, 1)
    assert report.check.passed
    assert gekernel_onnx.fold(model, registry=registry, **options) == folded


def test_a_wrong_fold_in_memory_is_refused(model):
    class Wrong(core.Kernel):
        def compute(self, op, inputs):
            return [inputs[0]]

    registry = core.discover()
    registry.register("Transpose", Wrong(), domain="ai.onnx", override=True)
    with pytest.raises(FoldError, match="the check failed"):
        gekernel_onnx.fold(model, registry=registry, check=True)


def test_a_check_that_cannot_be_made_warns(registry):
    model = parse("g (float[2] x) => (float[2] y) { y = RandomUniformLike(x) }")
    with pytest.warns(RuntimeWarning, match="NOT checked.*random"):
        gekernel_onnx.fold(model, registry=registry, check=True)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("float[2]", [0.1, 2]),
        ("int32", 3),
        ("bool", True),
        ("string[1]", ["a"]),
        ("float[2]", np.ones(4, ">f4")[::2]),
        ("seq(float[n])", [noise(2), noise(3)]),
    ],
)
def test_feeds_may_be_python_values(check, kind, value):
    assert check(f"g ({kind} x) => ({kind} y) {{ y = Identity(x) }}", feeds={"x": value}).passed


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"x": [1.5, 2]}, "is float64"),
        ({"x": [1, 2**40]}, "is int64"),
        ({"x": [[1], [1, 2]]}, "not an array"),
        ({"x": None}, "not an array"),
        ({}, "lacks"),
        ([np.int32([1, 2])], "dict of arrays"),
    ],
)
def test_feeds_that_do_not_fit_are_refused(check, feeds, message):
    with pytest.raises(FoldError, match=message):
        check("g (int32[2] x) => (int32[2] y) { y = Neg(x) }", feeds=feeds)


def test_the_wrong_call_names_the_right_one(model):
    ir_model = type("Model", (), {"__module__": "onnx_ir._core"})()
    for call, args, remedy in [
        (core.fold, [model], r"gekernel_onnx\.fold\(model\)"),
        (core.fold, [model, "out.onnx"], r"gekernel_onnx\.fold\(model\)"),
        (core.fold, [ir_model, "out.onnx"], r"onnx_ir\.to_proto"),
        (core.fold, ["in.onnx"], r"fold\(src, dst\)"),
        (gekernel_onnx.fold, [ir_model], r"onnx_ir\.to_proto"),
        (gekernel_onnx.fold, ["in.onnx"], r"gekernel_core\.fold\(src, dst\)"),
    ]:
        with pytest.raises(FoldError, match=remedy):
            call(*args)
