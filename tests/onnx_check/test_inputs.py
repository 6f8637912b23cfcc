"""The inputs on which the check runs: made up, or read from a file."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

from gekernel_core import FoldError
from gekernel_core.folding import Options
from gekernel_onnx._check import require_runtime
from support.folded import noise, parse

MODELS = Path(__file__).parents[1] / "data" / "onnx"
CACHED = """g (float[batch, seq] x, float[batch, past_seq] cache, int64[batch, total] mask)
    => (float[batch, total] y) {
    joined = Concat<axis = 1>(cache, x)
    weights = Cast<to = 1>(mask)
    y = Mul(joined, weights)
}"""
WITH_DEFAULT = """g (float[n, 2] x, float[2] w) => (float[n, 2] y, float[2] z)
    <float[2] w = {1, 4}> {
    z = Sqrt(w)
    y = Mul(x, z)
}"""


def cached(total):
    model = parse(CACHED)
    model.graph.input[2].type.tensor_type.shape.dim[1].dim_param = total
    return model


@pytest.mark.parametrize("name", ["ifloop_script17_dyn.onnx", "lstm_ts13_dyn.onnx"])
def test_real_exports_run_at_two_sizes(check, name):
    outcome = check(onnx.load(MODELS / name))
    assert outcome.passed
    assert "two sizes" in outcome.detail


@pytest.mark.parametrize(
    "model",
    [
        cached("past_seq + seq"),
        cached("total"),
        parse("g (float[a, b] x, float[c, d] z) => (float[a, b] y) { y = Add(x, z) }"),
        parse("g (float[n] x) => (float[n] y) { y = Log(x) }"),
        parse("g (int64[n] i) => (float[n] y) { y = Gather(w, i) }", w=noise(2)),
        parse("g (int64[n] i) => (float[n] y) { y = Gather(w, i) }", w=noise(1)),
        parse("g (float[n, c, h, v] x) => (float[] y) { y = Conv(x, w) }", w=noise(2, 3, 20, 20)),
        parse("g (string[n] x) => (string[n] y) { y = StringConcat(x, x) }"),
        parse("g (seq(float[n]) x) => (float[] y) { y = ConcatFromSequence<axis = 0>(x) }"),
        parse("g (optional(float[n]) x) => (float[n] y) { y = OptionalGetElement(x) }"),
        parse("g (bfloat16[n] x) => (float[n] y) { y = Cast<to = 1>(x) }"),
        parse("""g (int4[n] x) => (float8e5m2[n] y) <float one = {1}> {
            f = DequantizeLinear(x, one)
            y = Cast<to = 19>(f)
        }"""),
        parse("g (float[] x) => (float[] y) { y = Neg(x) }"),
    ],
)
def test_inputs_are_found_that_the_model_accepts(check, model):
    outcome = check(model)
    assert outcome.passed, outcome.detail
    assert "two sizes" in outcome.detail


@pytest.mark.parametrize(
    "options",
    [
        {"dims": {"seq": 11}},
        {"dims": {"batch": 3, "past_seq": 0}},
        {"input_shapes": {"x": (3, 11)}},
    ],
)
def test_pinned_dims_are_respected(check, options):
    assert check(cached("past_seq + seq"), **options).passed


def test_a_pinned_input_sets_the_size_of_its_like(check):
    text = (
        'g (float[a, b] x, float[c, d] z) => (float[] y) { y = Einsum<equation = "ij,kj">(x, z) }'
    )
    assert check(text, input_shapes={"x": (3, 11)}).passed


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"freeze_defaults": True},
        {"outputs": ["z"]},
        {"external_data": True},
        {"dims": {"n": 3}},
    ],
)
def test_other_options_combine_with_the_check(check, options):
    assert check(WITH_DEFAULT, **options).passed


def test_given_inputs_may_override_a_default(check, tmp_path):
    np.savez(tmp_path / "feeds.npz", x=noise(3, 2), w=np.float32([-1, -1]))
    assert "every output is NaN" in check(WITH_DEFAULT, feeds=tmp_path / "feeds.npz").detail
    np.savez(tmp_path / "feeds.npz", x=noise(3, 2))
    outcome = check(WITH_DEFAULT, feeds=tmp_path / "feeds.npz")
    assert outcome.passed
    assert "given inputs" in outcome.detail


@pytest.mark.parametrize(
    ("kind", "array"),
    [
        ("string", np.array(["é", "b"])),
        ("string", np.array([b"a", b"b"])),
        ("bfloat16", np.ones(2, ml_dtypes.bfloat16)),
    ],
)
def test_given_inputs_may_be_text_or_narrow_floats(check, tmp_path, kind, array):
    np.savez(tmp_path / "feeds.npz", x=array)
    text = f"g ({kind}[2] x) => ({kind}[2] y) {{ y = Identity(x) }}"
    assert check(text, feeds=tmp_path / "feeds.npz").passed


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"X": noise(3, 2)}, {}, r"no input 'X'; it needs \['x'\]"),
        ({"w": noise(2)}, {}, r"lacks the input\(s\) \['x'\]"),
        ({"x": np.ones((3, 2))}, {}, r"is float64\[3, 2\], but the model takes float32\[\?, 2\]"),
        ({"x": noise(3)}, {}, r"is float32\[3\], but"),
        ({"x": noise(3, 2)}, {"dims": {"n": 4}}, r"takes float32\[4, 2\]"),
        ({"x": noise(3, 2), "w": noise(2)}, {"freeze_defaults": True}, "no input 'w'"),
    ],
)
def test_given_inputs_must_fit_the_folded_model(check, tmp_path, arrays, options, message):
    np.savez(tmp_path / "feeds.npz", **arrays)
    with pytest.raises(FoldError, match=message):
        check(WITH_DEFAULT, feeds=tmp_path / "feeds.npz", **options)
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize(
    "name", ["missing.npz", "empty.npz", "cut.npz", "pickle.npz", "x.npy", "."]
)
def test_an_unreadable_file_is_refused_at_once(tmp_path, name):
    np.savez(tmp_path / "pickle.npz", x=np.array([{}], object))
    np.save(tmp_path / "x.npy", noise(2))
    (tmp_path / "empty.npz").touch()
    (tmp_path / "cut.npz").write_bytes((tmp_path / "pickle.npz").read_bytes()[:100])
    with pytest.raises(FoldError, match=r"cannot read .*numpy\.savez"):
        require_runtime(Options(feeds=tmp_path / name))
