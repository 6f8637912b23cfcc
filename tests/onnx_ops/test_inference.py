"""Inferred dtypes and shapes are true. A wrong dim would become a wrong fold through Shape."""

import warnings

import numpy as np
import onnx
import pytest
from hypothesis import assume, given, note
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx_ops import dynamic
from onnx_ops.cases import SEEDS, Draw, effort
from onnx_ops.claims import Claims
from onnx_ops.shape_generators import GENERATORS

from support.floors import floor


@pytest.mark.parametrize("op", sorted(GENERATORS))
def test_shapes_are_those_that_onnxruntime_gives(op, registry):
    @floor(0.35)
    @effort(0.8)
    @given(SEEDS)
    def check(seed):
        draw = Draw(op, seed, wild=seed % 4 > 0)
        case = GENERATORS[op](draw)
        note(case)
        runs = list(dynamic.runs(draw, case, registry))
        assume(runs)
        for outputs, wanted in runs:
            for shape, real in zip(outputs[case.outputs :], wanted, strict=False):
                assert tuple(shape) == real.shape

    check()


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def variant(model, feed, declared):
    """The model with these dims for its inputs. Those that are not named become constants."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    copy.ir_version = max(copy.ir_version, 4)
    del copy.graph.input[:]
    for port in model.graph.input:
        if port.name in declared:
            dtype, dims = port.type.tensor_type.elem_type, declared[port.name]
            copy.graph.input.append(helper.make_tensor_value_info(port.name, dtype, dims))
        elif port.name in feed:
            copy.graph.initializer.append(numpy_helper.from_array(feed[port.name], port.name))
        else:
            copy.graph.input.append(port)
    return copy


def test_shapes_are_those_of_the_operator_tests_of_onnx(registry):
    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in collect_testcases(None) if "expanded" not in case.name]
    draw, static = Draw("Shape", 0, wild=False), []
    for case in cases:
        inputs, outputs = ([*map(as_array, values)] for values in case.data_sets[0])
        pairs = zip(case.model.graph.input, inputs, strict=True)
        feed = {port.name: x for port, x in pairs if port.type.HasField("tensor_type")}
        # Short vectors after the first input are arguments, such as axes or scales.
        data = {k: x.shape for i, (k, x) in enumerate(feed.items()) if not i or x.ndim > 1}
        some = {name: x.shape for name, x in feed.items() if name in data or draw.chance()}
        for declared in (data, dynamic.declare(draw, some)):
            claims = Claims.about(variant(case.model, feed, declared), registry)
            try:
                claims.check({name: feed[name] for name in declared}, outputs)
            except AssertionError as error:
                pytest.fail(f"{case.name} with {declared}: {error}")
            if declared is data:
                static.append(claims.are_static)
    assert np.mean(static) > 0.85
