"""Which spellings a definition's fusion finds, and which near misses it leaves."""

import numpy as np
import pytest

import gekernel_core as core
from support.folded import assert_same, noise, parse, session

TYPES = {np.float32: "float", np.float16: "float16", np.int32: "int32"}


@pytest.fixture
def fuses(fold):
    def fuses(function, nodes, dtype=np.float32, opset=18, **constants):
        """Whether the nodes become the op. Its expansion must then compute what they did."""
        ops, registry = core.OpSet("com.acme"), core.discover()
        ops.define("Op", fuse="acme")(function)
        registry.register_ops(ops)
        weights = {
            k: v if isinstance(v, np.ndarray) else np.array(v, dtype) for k, v in constants.items()
        }
        kind = TYPES[dtype]
        text = f"g ({kind}[1,2,4] x) => ({kind}[] y) {{ {nodes} }}"
        model = parse(text, opset, **weights)
        fused = fold(model, registry, groups=["acme"], strict=True, valid=False)
        if fused.ops != {"Op": 1}:
            return False
        expanded = fold(fused.model, registry, avoid_ops=["Op"], valid=False).model
        feed = {"x": (4 * noise(1, 2, 4)).astype(dtype)}
        assert_same(session(expanded).run(None, feed), session(model).run(None, feed))
        return True

    return fuses


@pytest.mark.parametrize(
    ("written", "found", "dtype", "expected"),
    [
        (1 - 1e-6, 1, np.float32, False),
        (1, 1 - 1e-6, np.float32, False),
        (1, 1 - 2**-11, np.float16, False),
        (1e6, 1e6 + 4, np.float32, False),
        (2**0.5, 1.41421, np.float32, True),
        (1e-5, 1e-5, np.float16, True),
        (np.finfo(np.float32).max, 3.40282e38, np.float32, True),
    ],
)
@pytest.mark.parametrize("op_type", ["Min", "Add"])
def test_a_number_may_only_be_rounded(fuses, op_type, written, found, dtype, expected):
    def function(op, x):
        return op.Tanh(getattr(op, op_type)(x, written))

    assert fuses(function, f"a = {op_type}(x, k) y = Tanh(a)", dtype, k=found) is expected


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("r = Pow(e, minus) y = Mul(r, x)", True),
        ("r = Pow(e, half) y = Div(x, r)", True),
        ("s = Sqrt(e) r = Reciprocal(s) y = Mul(x, r)", True),
        ("r = Pow(e, half) y = Mul(x, r)", False),
        ("r = Pow(e, minus) y = Div(x, r)", False),
    ],
)
def test_a_root_may_be_a_power(fuses, nodes, expected):
    def function(op, x):
        return x / op.Sqrt(op.Exp(x))

    assert fuses(function, f"e = Exp(x) {nodes}", half=0.5, minus=-0.5) is expected


def test_the_root_of_a_product_is_no_product_of_roots(fuses):
    nodes = "s = Sin(x) p = Mul(x, s) y = Sqrt(p)"
    assert fuses(lambda op, x: op.Sqrt(op.Sin(x) * x), nodes)
    assert not fuses(lambda op, x: op.Sqrt(op.Sin(x)) * op.Sqrt(x), nodes)


def test_an_integer_division_matches_only_as_written(fuses):
    def function(op, x):
        return x * 3 / 2

    assert fuses(function, "m = Mul(a, x) y = Div(m, b)", np.int32, a=3, b=2)
    assert not fuses(function, "d = Div(x, b) y = Mul(d, a)", np.int32, a=3, b=2)


@pytest.mark.parametrize(("second", "expected"), [(30, True), (31, False)])
def test_an_attr_may_be_rounded_apart_in_its_two_places(fuses, second, expected):
    def function(op, x, *, cap):
        return op.Tanh(x / cap) * cap

    nodes = "d = Mul(x, a) t = Tanh(d) y = Mul(t, b)"
    assert fuses(function, nodes, np.float16, a=1 / 30, b=second) is expected


@pytest.mark.parametrize(("axes", "expected"), [([-2], True), ([1, 2], False)])
def test_an_attr_may_stand_in_a_list(fuses, axes, expected):
    def function(op, x, *, axis):
        return x - op.ReduceMean(x, axes=[axis])

    assert fuses(function, "m = ReduceMean(x, a) y = Sub(x, m)", a=np.int64(axes)) is expected


@pytest.mark.parametrize(("axis", "expected"), [(3, True), (-1, True), (2, False)])
def test_a_new_axis_is_counted_in_the_output(fuses, axis, expected):
    def function(op, x):
        return op.Exp(op.Unsqueeze(x, axes=[-1]))

    assert fuses(function, "u = Unsqueeze(x, a) y = Exp(u)", a=np.int64([axis])) is expected


@pytest.mark.parametrize(("attrs", "expected"), [("<axis = 2>", True), ("", False)])
def test_a_softmax_is_of_the_last_axis_in_an_old_op_set_too(fuses, attrs, expected):
    nodes = f"a = Abs(x) y = Softmax{attrs}(a)"
    assert fuses(lambda op, x: op.Softmax(op.Abs(x)), nodes, opset=11) is expected


@pytest.mark.parametrize("conv", ["Conv(x, w)", "Conv<pads = [1, 0]>(x, w, b)"])
def test_a_parameter_whose_default_is_none_may_be_missing(fuses, conv):
    def function(op, x, w, b=None, *, pads=None):
        return op.Relu(op.Conv(x, w, b, pads=pads))

    assert fuses(function, f"c = {conv} y = Relu(c)", w=noise(3, 2, 2), b=noise(3))
