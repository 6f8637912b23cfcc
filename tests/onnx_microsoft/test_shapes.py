"""Each rule gives the shapes written in its cases, and those are what onnxruntime gives."""

import pytest

from gekernel_core import Dim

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


def test_every_rule_has_a_case(registry):
    ours = [r for r in registry.rules if r.plugin and r.plugin.name == "onnx_microsoft"]
    assert {(r.domain, r.type) for r in ours} == {(c.domain or "ai.onnx", c.op) for c in ALL}
