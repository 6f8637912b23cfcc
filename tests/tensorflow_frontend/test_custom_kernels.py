"""A kernel in the domain `tensorflow` folds an op of one's own, or replaces a lowering."""

import numpy as np
import pytest
from tensorflow_frontend.graphs import const, node, placeholder, shape_of

import gekernel_core as core
from gekernel_core import Kernel, NotChanged, Tensor


class Scale(Kernel):
    def compute(self, op, inputs):
        self.attrs = dict(op.attrs)
        if "factor" not in op.attrs:
            raise NotChanged("needs a factor")
        return [Tensor(inputs[0].array * np.float32(op.attrs["factor"]))]

    def infer(self, op, inputs):
        return [op.input_desc(0)]


class Halves(Kernel):
    def compute(self, op, inputs):
        return [Tensor(half) for half in np.split(inputs[0].array, 2)]


def registry_with(op, kernel):
    registry = core.discover()
    registry.register(op, kernel, domain="tensorflow")
    return registry


def test_a_custom_op_folds(fold):
    nodes = const("c", [1.0, 2.0]), node("a = Scale c", factor=3.0), "y = Neg a"
    folded = fold(*nodes, registry=registry_with("Scale", Scale()))
    assert folded.value("y").tolist() == [-3, -6]


def test_the_kernel_sees_python_values(fold):
    kernel, shape = Scale(), {"shape": shape_of([None, 2])}
    scale = node("y = Scale c", factor=3.0, mode="fast", axes=[0, 1], on=True, dims=shape)
    fold(const("c", 1.0), scale, registry=registry_with("Scale", kernel))
    expected = {"factor": 3.0, "mode": "fast", "axes": [0, 1], "on": True, "dims": [None, 2]}
    assert kernel.attrs == {"T": np.dtype(np.float32), **expected}


def test_shapes_flow_through_its_infer(fold):
    nodes = placeholder("x", [2, 3]), node("a = Scale x", factor=3.0), "s = Shape a"
    assert fold(*nodes, registry=registry_with("Scale", Scale())).value("s").tolist() == [2, 3]


def test_its_reason_for_declining_is_reported(fold):
    folded = fold(const("c", 1.0), "y = Scale c", registry=registry_with("Scale", Scale()))
    assert folded.causes == {"y": "declined"}
    assert "needs a factor" in folded.report.kept[0].reason


@pytest.mark.parametrize(("attrs", "expected"), [({"factor": 5.0}, 10), ({}, -2)])
def test_it_comes_before_the_lowering(fold, attrs, expected):
    nodes = const("c", 2.0), node("y = Neg c", **attrs)
    assert fold(*nodes, registry=registry_with("Neg", Scale())).value("y") == expected


def test_as_an_output_it_keeps_both_of_its_results(fold):
    folded = fold(
        const("c", [1.0, 2.0]), "y = Halves c", registry=registry_with("Halves", Halves())
    )
    assert [folded.value(name).tolist() for name in folded["y"].input] == [[1], [2]]


@pytest.mark.parametrize(("port", "expected"), [(0, [-1]), (1, [-2])])
def test_either_of_its_two_outputs_may_be_the_only_one_read(fold, port, expected):
    nodes = const("c", [1.0, 2.0]), "a = Halves c", f"y = Neg a:{port}"
    assert fold(*nodes, registry=registry_with("Halves", Halves())).value("y").tolist() == expected
