"""The default tolerance tells rounding from faults, and the user can set another."""

from contextlib import nullcontext

import numpy as np
import onnx
import pytest

import gekernel_core as core
from gekernel_core import FoldError
from gekernel_core.folding import Options
from support.folded import noise, parse

TYPES = {"float32": "float", "float16": "float16", "float64": "double"}


def adding(table):
    kind = TYPES[table.dtype.name]
    return parse(f"g ({kind}[16, 16] x) => ({kind}[16, 16] y) {{ y = Add(x, t) }}", t=table)


@pytest.mark.parametrize("visible", [np.tri(16, k=-1), np.eye(16), np.arange(256) == 7])
@pytest.mark.parametrize(
    ("dtype", "mask", "error"),
    [
        ("float32", -1e9, 1000),
        ("float32", -3.4e38, 0.01),
        ("float32", -100, 0.005),
        ("float16", -65504, 1),
        ("float16", -1e4, 1),
        ("float64", 1e30, 0.01),
    ],
)
def test_an_error_beside_a_mask_is_caught(verdict, visible, dtype, mask, error):
    right, wrong = (np.where(visible.reshape(16, 16), e, mask).astype(dtype) for e in (0, error))
    with pytest.raises(FoldError, match="differs"):
        verdict(adding(right), adding(wrong))


def test_a_computed_mask_gets_no_room_for_rounding(verdict):
    text = """g () => (float[4] y)
        <float one = {1}, float low = {-1e9}, float[4] m = {1, 0, 0, 0}> {
        p = Pow(m, one) hidden = Sub(one, p) mask = Mul(hidden, low) y = Add(mask, e) }"""
    with pytest.raises(FoldError, match="1 of 4"):
        verdict(parse(text, e=np.float32(0)), parse(text, e=np.float32(10)))


def test_large_values_that_cancel_carry_their_neighbours_rounding(verdict):
    table = 1e4 * noise(16, 16)
    table[0, 0] = 0
    assert verdict(adding(table), adding(table + np.float32(0.01))).passed


ANGLES = "p = Pow(base, e) inverse = Reciprocal(p) angle = Mul(position, inverse)"
ENDINGS = {
    "scaled": "y = Mul(s, x)",
    "summed": "t = Mul(s, x) y = MatMul(t, w)",
    "attended": "t = Mul(s, x) u = MatMul(t, w) y = Softmax(u)",
}


def rotary(length, ending, table=None):
    """With a `table`, as a fold would leave it."""
    start = f"{ANGLES} s = Sin(angle)" if table is None else "s = Identity(table)"
    return parse(
        f"g (float[32] x) => (float[n, m] y) {{ {start} {ENDINGS[ending]} }}",
        base=np.float32(1e4),
        e=np.arange(32, dtype="f4") / 32,
        position=np.arange(length, dtype="f4")[:, None],
        w=noise(32, 8),
        table=np.float32(0 if table is None else table),
    )


def exact_table(length, base=1e4):
    return np.sin(np.arange(length)[:, None] * base ** -(np.arange(32) / 32))


@pytest.mark.parametrize(
    ("length", "ending"),
    [
        (4096, "summed"),
        *(pytest.param(8192, ending, marks=pytest.mark.slow) for ending in ENDINGS),
        pytest.param(131072, "scaled", marks=pytest.mark.slow),
    ],
)
def test_a_rotary_table_may_differ_by_its_rounding_only(verdict, length, ending):
    original, table = rotary(length, ending), exact_table(length)
    outcome = verdict(original, rotary(length, ending, table))
    assert outcome.passed
    assert "rounding that the model amplifies" in outcome.detail
    table[3, 20] += 0.01
    for wrong in (table, exact_table(length, base=10001)):
        with pytest.raises(FoldError, match="differs"):
            verdict(original, rotary(length, ending, wrong))


def test_noise_is_measured_in_functions_and_with_external_data(tmp_path):
    text = """g (float[1] x) => (float[n, 64] y) { s = acme.Table(base, e, position) y = Mul(s, x) }
        <domain: "acme", opset_import: ["": 21]>
        Table (base, e, position) => (s) {
            p = Pow(base, e) angle = Div(position, p) s = Sin(angle) }
    """
    position = np.arange(4096, dtype="f4")[:, None]
    weights = {"base": np.float32(1e4), "e": np.arange(64, dtype="f4") / 64, "position": position}
    source, model = tmp_path / "in.onnx", parse(text, domains=["acme"], **weights)
    onnx.save(model, source, save_as_external_data=True)

    class OneUlpOff(core.Kernel):
        def compute(self, op, inputs):
            power = np.power(inputs[0].array, inputs[1].array)
            return [core.Tensor(np.where(power % 1, np.nextafter(power, np.float32(0)), power))]

    registry = core.discover()
    registry.register("Pow", OneUlpOff(), domain="ai.onnx", override=True)
    outcome = core.fold(source, tmp_path / "out.onnx", registry=registry, check=True).check
    assert outcome.passed
    assert outcome.largest_difference > 2e-4


def test_no_pass_is_claimed_for_an_output_that_is_all_noise(verdict):
    text = "g () => (float[64] y) { a = Exp(e) b = Mul(a, k) y = Sin(b) }"
    e, k = noise(64), np.float32(1e9)
    outcome = verdict(parse(text, e=e, k=k), parse(text, e=-e, k=k))
    assert not outcome.passed
    assert "rounding alone" in outcome.detail


@pytest.mark.parametrize(
    ("value", "options", "passes"),
    [
        (100.5, {}, False),
        (100.5, {"rtol": 0.01}, True),
        (100.5, {"atol": 0.6}, True),
        (100.5, {"rtol": 0.002, "atol": 0.2}, False),
        (100.001, {}, True),
        (100.001, {"rtol": 0, "atol": 0}, False),
        (100, {"rtol": 0, "atol": 0}, True),
    ],
)
def test_the_user_sets_the_tolerance(verdict, value, options, passes):
    models = (parse("g () => (float y) { y = Neg(c) }", c=np.float32(c)) for c in (100, value))
    with nullcontext() if passes else pytest.raises(FoldError, match="--rtol or --atol"):
        assert verdict(*models, **options).passed


@pytest.mark.parametrize("name", ["rtol", "atol", "check_timeout"])
@pytest.mark.parametrize("value", [-1, float("nan"), "1e-3", True])
def test_a_bad_number_is_refused(name, value):
    with pytest.raises(FoldError, match=f"--{name.replace('_', '-')} must be"):
        Options(**{name: value})
