"""Each rule gives the shapes written in its cases, and those are what onnxruntime gives."""

import pytest
from onnx import TensorProto, helper

import gekernel_onnx
from gekernel_core import Dim
from support.folded import session

from .cases import ALL, LOAD, RUN
from .harness import SIZES, assert_compatible


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.op)


def within(outputs, wanted):
    """The outputs without what `wanted` leaves open."""
    return [
        (
            dtype,
            dims and shape and len(shape) == len(dims)
            and tuple(None if want is None else dim for dim, want in zip(shape, dims, strict=True)),
        )
        for (dtype, shape), (_, dims) in zip(outputs, wanted, strict=True)
    ]  # fmt: skip


@each(ALL)
def test_symbolic_shapes(case):
    outputs, symbols = case.inferred()
    wanted = case.expected(symbols)
    for (dtype, shape), (kind, dims) in zip(outputs, wanted, strict=True):
        assert str(dtype) == str(kind)
        for dim, want in zip(shape, dims, strict=True):
            if want is None:
                assert isinstance(dim, Dim)
                assert dim not in symbols.values()
            else:
                assert dim in (want, Dim.maximum(want, 0))


@each(RUN)
def test_the_kernel_agrees(case):
    for sizes in SIZES:
        real, wanted = case.run(sizes), case.expected(sizes)
        assert within(real, wanted) == wanted
        assert_compatible(case.inferred(sizes)[0], real)


@each(LOAD)
def test_the_loader_agrees(case):
    for sizes in SIZES:
        wanted = case.expected(sizes)
        assert within(case.loaded(sizes), wanted) == wanted


@each(ALL)
def test_no_dim_conflicts_with_the_loader(case):
    assert_compatible(case.inferred(SIZES[0])[0], case.loaded(SIZES[0]))


@pytest.mark.slow
@each(RUN)
def test_the_written_shapes_load_and_run(case, registry):
    """onnxruntime folds Shape nodes and plans buffers by the shapes that a model records."""
    model = case.model()
    for port in list(model.graph.output):
        if port.HasField("type"):
            model.graph.value_info.append(port)
        model.graph.node.append(helper.make_node("Shape", [port.name], [f"{port.name}_shape"]))
        port.CopyFrom(helper.make_tensor_value_info(f"{port.name}_shape", TensorProto.INT64, None))
    folded = gekernel_onnx.fold(model, registry=registry, trust_shapes=True)
    optimised = session(folded, optimised=True, plans_memory=True)
    for sizes in SIZES:
        found = optimised.run(None, case.feeds(sizes))
        assert [tuple(dims) for dims in found] == [shape for _, shape in case.run(sizes)]


def test_every_rule_has_a_case(registry):
    ours = [r for r in registry.rules if r.plugin and r.plugin.name == "onnx_microsoft"]
    assert {(r.domain, r.type) for r in ours} == {(c.domain or "ai.onnx", c.op) for c in ALL}
