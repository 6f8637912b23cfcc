"""What the check says of right folds, wrong folds, and models that it cannot judge."""

import re
import sys
from operator import methodcaller

import numpy as np
import onnx
import pytest

import gekernel_core as core
from gekernel_core import FoldError, Kernel, Tensor
from gekernel_core.folding import Options
from gekernel_onnx._check import compare, require_runtime
from support.folded import parse

SCALED = """g (float[n, 2] x) => (float[n, 2] y) <float[2] w = {1, 4}> {
    root = Sqrt(w)
    y = Mul(x, root)
}"""


def with_sqrt_off_by(factor):
    class Wrong(Kernel):
        def compute(self, op, inputs):
            x = inputs[0].array
            return [Tensor(np.sqrt(x) * x.dtype.type(factor))]

    registry = core.discover()
    registry.register("Sqrt", Wrong(), override=True)
    return registry


def test_a_right_fold_passes_in_silence(check, capfd):
    outcome = check(SCALED)
    assert (outcome.passed, outcome.largest_difference) == (True, 0)
    assert "two sizes" in outcome.detail
    assert capfd.readouterr() == ("", "")


def test_rounding_passes_and_is_measured(check):
    outcome = check(SCALED, with_sqrt_off_by(1 + 1e-6))
    assert outcome.passed
    assert 0 < outcome.largest_difference < 1e-5


@pytest.mark.parametrize("factor", [1.001, -1, np.nan, np.inf])
def test_a_wrong_kernel_leaves_the_target_untouched(check, tmp_path, factor):
    (tmp_path / "out.onnx").write_bytes(b"precious")
    with pytest.raises(FoldError, match="the output 'y' differs in 4 of 4 elements"):
        check(SCALED, with_sqrt_off_by(factor))
    assert (tmp_path / "out.onnx").read_bytes() == b"precious"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.onnx", "out.onnx"]


def test_a_model_that_computes_in_float16_gets_more_room(check):
    text = """g (float[2] x) => (float[2] y) <float[2] w = {1, 4}> {
        half = Cast<to = 10>(w)
        root = Sqrt(half)
        wide = Cast<to = 1>(root)
        y = Mul(x, wide)
    }"""
    assert check(text, with_sqrt_off_by(1.002)).passed
    with pytest.raises(FoldError):
        check(text, with_sqrt_off_by(1.1))


def constant(kind, values):
    return f"g () => ({kind} y) {{ y = Constant<value = {kind} {{{values}}}>() }}"


@pytest.mark.parametrize(
    ("original", "folded", "message"),
    [
        (("float[2]", "1, 1"), ("float[1]", "1"), r"float32\[1\] instead of float32\[2\]"),
        (("float[1]", "1"), ("double[1]", "1"), "float64.* instead of float32"),
        (("float[2]", "nan, 1"), ("float[2]", "1, nan"), "2 of 2"),
        (("float[1]", "inf"), ("float[1]", "-inf"), "-inf instead of inf"),
        (("float[3]", "-1e9, 1, 2"), ("float[3]", "-1e9, 1.01, 2"), r"at \[1\]"),
        (("float[2]", "1e-5, 2e-5"), ("float[2]", "2e-5, 1e-5"), "2 of 2"),
        (("int64[1]", 2**60), ("int64[1]", 2**60 + 1), "1 of 1"),
        (("string[1]", '"a"'), ("string[1]", '"b"'), "'b' instead of 'a'"),
        (("bfloat16[1]", 16256), ("bfloat16[1]", 16384), "2.0 instead of 1.0"),
    ],
)
def test_each_kind_of_difference_is_a_mismatch(verdict, original, folded, message):
    assert verdict(constant(*original), constant(*original)).passed
    with pytest.raises(FoldError, match=message):
        verdict(constant(*original), constant(*folded))


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("seq(float[n, 2])", "y = SequenceConstruct(x, z)"),
        ("optional(float[n, 2])", "y = Optional(z)"),
        ("seq(map(int64, float))", "y = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 4]>(z)"),
    ],
)
def test_containers_are_compared_by_their_contents(verdict, kind, body):
    plain, negated = (
        f"g (float[n, 2] x) => ({kind} y) {{ z = {op}(x) {body} }}" for op in ("Identity", "Neg")
    )
    assert verdict(plain, plain).passed
    with pytest.raises(FoldError, match="differs"):
        verdict(plain, negated)


def test_an_absent_optional_is_not_a_present_one(verdict):
    absent, present = (
        f"g (float[2] x) => (optional(float[2]) y) {{ y = {node} }}"
        for node in ("Optional<type = float[2]>()", "Optional(x)")
    )
    assert verdict(absent, absent).passed
    with pytest.raises(FoldError, match="instead of absent"):
        verdict(absent, present)


def test_a_fold_that_holds_at_one_size_only_is_a_mismatch(verdict):
    original = "g (float[n] x) => (float[n] y) { y = Neg(x) }"
    folded = "g (float[n] x) => (float[n] y) <int64[1] s = {2}> { z = Reshape(x, s) y = Neg(z) }"
    with pytest.raises(FoldError, match="the folded model fails"):
        verdict(original, folded)


def test_a_fold_that_confuses_two_dims_is_a_mismatch(verdict):
    second, third = (
        f"g (float[a, b, c] x) => (int64[1] y) {{ y = Shape<start = {i}, end = {i + 1}>(x) }}"
        for i in (1, 2)
    )
    with pytest.raises(FoldError, match="differs"):
        verdict(second, third)


def test_a_condition_is_tried_both_ways(verdict):
    original = "g (bool c) => (bool y) { y = Identity(c) }"
    for value in (0, 1):
        with pytest.raises(FoldError, match="differs"):
            verdict(
                original, f"g (bool c) => (bool y) {{ y = Constant<value = bool {{{value}}}>() }}"
            )


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("g (float[2] x) => (float[2] y) { y = acme.Mystery(x) }", "cannot load"),
        (
            "g (float[2] x) => (float[3] y) <int64[1] i = {5}> { s = Shape(x) t = Add(s, i) "
            "r = Abs(x) k = Cast<to = 7>(r) j = Add(k, t) y = Gather(x, j) }",
            "does not run.*--feeds",
        ),
        (
            """g (bool c, float[2] x) => (float[2] y) { y = If(c) <
                then_branch = a () => (float[2] p) { p = RandomNormal<shape = [2], seed = 1.0>() },
                else_branch = b () => (float[2] q) { q = Neg(x) }> }""",
            "random.*RandomNormal",
        ),
        (
            """g (float[2] x) => (float[2] y) { y = acme.Noise(x) }
            <domain: "acme", opset_import: ["": 21]>
            Noise (a) => (b) { b = RandomUniformLike(a) }""",
            "random.*RandomUniformLike",
        ),
        (
            "g (float[64] x) => (float[64] y) <float r = {0.5}, bool t = {1}> "
            "{ y = Dropout(x, r, t) }",
            "random.*two runs",
        ),
        ("g (float[2] x) => (float[2] y) { z = Sub(x, x) y = Div(z, z) }", "every output is NaN"),
        ("g (float[65536, 65536] x) => (int64 y) { y = Size(x) }", "too large"),
    ],
)
def test_no_pass_is_claimed_without_a_comparison(check, tmp_path, capfd, text, why):
    outcome = check(parse(text, domains=["acme"]))
    assert (outcome.passed, outcome.largest_difference) == (False, None)
    assert re.search(why, outcome.detail)
    assert (tmp_path / "out.onnx").exists()
    assert capfd.readouterr() == ("", "")


def test_a_missing_runtime_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    require_runtime(Options())
    with pytest.raises(FoldError, match="pip install onnxruntime"):
        require_runtime(Options(check=True))


def size_of(name, axis, inputs, guard=""):
    shape = f"Shape<start = {axis}, end = {axis + 1}>({name})"
    return f"g ({inputs}) => (int64[1] y, float[] z) {{ y = {shape} z = {guard or 'Neg(a)'} }}"


@pytest.mark.parametrize(
    ("inputs", "real", "assumed", "guard"),
    [
        ("float[n, d, d] a", ("a", 1), ("a", 2), ""),
        ("float[n, s] a, float[n, s] b", ("a", 1), ("b", 1), "Concat<axis = 1>(a, b)"),
        ("float[s] a, float[s] b", ("a", 0), ("b", 0), "Add(a, b)"),
        (
            "float[n, s] a, float[n, s] past_k, float[n, s] past_v",
            ("a", 1),
            ("past_v", 1),
            'Einsum<equation = "ab,ac,ac->ab">(a, past_k, past_v)',
        ),
    ],
)
def test_dims_of_one_name_are_tried_at_different_sizes(verdict, inputs, real, assumed, guard):
    original, folded = (size_of(*dim, inputs, guard) for dim in (real, assumed))
    assert "unequal dims" in verdict(original, original).detail
    assert verdict(original, folded, trust_shapes=True).passed
    with pytest.raises(FoldError, match="dims of one name differ"):
        verdict(original, folded)


def test_dims_that_the_ops_force_to_be_equal_stay_equal(verdict):
    inputs, guard = "float[2, s] a, float[s, 2] b", "MatMul(a, b)"
    outcome = verdict(size_of("a", 1, inputs, guard), size_of("b", 0, inputs, guard))
    assert outcome.passed
    assert "unequal" not in outcome.detail


def test_the_optimised_fold_must_agree_where_the_optimised_original_does(verdict, monkeypatch):
    # The optimiser folds the Shape from the stale record.
    monkeypatch.setattr("gekernel_onnx._check.written_shapes", lambda *models: {})
    sound, stale = (
        f"g (float[n] x) => (int64[1] y) <float[{dim}] t> {{ t = Neg(x) y = Shape(t) }}"
        for dim in ("n", 77)
    )
    assert "off and on" in verdict(sound, sound).detail
    with pytest.raises(FoldError, match="optimisations on"):
        verdict(sound, stale)
    outcome = verdict(stale, stale)
    assert outcome.passed
    assert "off and on" not in outcome.detail


def test_the_original_can_be_edited_before_it_runs():
    original, cut = (
        parse(SCALED),
        parse("g () => (float[2] y) { y = Constant<value_floats = [1.0, 2.0]>() }"),
    )
    cut.graph.node[0].output[0] = cut.graph.output[0].name = "root"
    edit = methodcaller(
        "FromString",
        parse(
            "g () => (float[2] root) <float[2] w = {1, 4}> { root = Sqrt(w) }"
        ).SerializeToString(),
    )
    assert not compare(None, None, original, cut, Options(check=True)).passed
    assert compare(None, None, original, cut, Options(check=True), edit).passed


@pytest.mark.parametrize("options", [{"values": {"flag": True}}, {"outputs": ["t"]}])
def test_an_edited_original_finds_its_data_in_a_download_cache(tmp_path, registry, options):
    text = """g (float[n, 64] x, bool flag) => (float[n, 64] y) {
        t = MatMul(x, w)  y = Where(flag, t, x) }"""
    model = parse(text, w=np.eye(64, dtype="f4"))
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    for folder in (blobs, snapshot):
        folder.mkdir()
    onnx.save(model, blobs / "m.onnx", save_as_external_data=True, location="m.data")
    for name, blob in (("m.onnx", "1"), ("m.data", "2")):
        (blobs / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../blobs/{blob}")
    paths = snapshot / "m.onnx", tmp_path / "out.onnx"
    assert core.fold(*paths, registry=registry, check=True, **options).check.passed
