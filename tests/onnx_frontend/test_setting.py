"""`values`, which makes inputs constants. The oracle is the original, fed the same values."""

import numpy as np
import onnx
import pytest

import gekernel_core as core
import gekernel_onnx
from gekernel_core import FoldError, Kernel
from support.folded import assert_same, noise, parse, session

X = noise(3, 4)
MERGED = """g (float[n, 4] x, bool[1] use_cache, float[m] gain) => (float[n, 4] y) {
    z = If(use_cache) <then_branch = t () => (float[n, 4] p) { p = Sin(x) },
                       else_branch = e () => (float[n, 4] q) { q = Cos(x) }>
    minus = Neg(gain)  y = Mul(z, minus) }"""


@pytest.mark.parametrize(("flag", "op"), [(True, "Sin"), (False, "Cos")])
def test_a_flag_inlines_its_branch(fold, flag, op):
    folded = fold(MERGED, values={"use_cache": flag, "gain": X[0].astype("f8")})
    assert folded.ops == {op: 1, "Mul": 1}
    assert [port.name for port in folded.model.graph.input] == ["x"]
    feed = {"x": X, "use_cache": np.array([flag]), "gain": X[0]}
    assert_same(session(folded.model).run(None, {"x": X}), session(folded.original).run(None, feed))


def test_a_scalar_fills_a_pinned_shape(fold):
    folded = fold(MERGED, values={"gain": 2}, dims={"m": 4})
    assert folded.argument("Mul") == [-2] * 4


@pytest.mark.parametrize(("ir", "frozen"), [(3, False), (10, False), (10, True)])
def test_a_value_overrides_a_default(fold, ir, frozen):
    model = parse("g (float[4] x, float[4] w) => (float[4] y) { y = Mul(x, w) }", 9, ir, w=X[0])
    folded = fold(model, values={"w": X[1]}, freeze_defaults=frozen)
    assert_same(session(folded.model).run(None, {"x": X[2]}), [X[2] * X[1]])


def test_text_and_an_input_that_is_an_output(fold):
    folded = fold("g (string[2] s) => (string[2] s) {}", values={"s": "a=b"})
    assert session(folded.model).run(None, {})[0].tolist() == ["a=b", "a=b"]


@pytest.mark.parametrize("growth", [None, 0])
def test_a_large_value_is_no_growth(tmp_path, registry, growth):
    text = """g (float[n, 400] x, float[300, 400] w) => (float[n, 300] y) {
        t = Transpose(w)  y = MatMul(x, t) }"""
    source, target, w, x = (
        tmp_path / "in.onnx",
        tmp_path / "out.onnx",
        noise(300, 400),
        noise(1, 400),
    )
    onnx.save(parse(text), source)
    report = core.fold(source, target, registry=registry, values={"w": w}, max_growth=growth)
    assert report.ops_after == {"MatMul": 1}
    np.testing.assert_allclose(
        session(onnx.load(target)).run(None, {"x": x})[0], x @ w.T, atol=1e-3
    )


@pytest.mark.parametrize(
    ("text", "values", "cause"),
    [
        (MERGED, {"use_cach": 1}, "no input 'use_cach'.* Did you mean 'use_cache'"),
        (MERGED, {"gain": 1}, "only a static shape"),
        (MERGED, {"gain": [1, 2, 3]}, "Mul node 'y' gets inputs that do not fit"),
        (MERGED, ["gain"], "must be a dict"),
        ("g (seq(float[2]) s) => (int64 n) { n = SequenceLength(s) }", {"s": 1}, "not a tensor"),
    ],
)
def test_a_value_that_cannot_be_set(fold, text, values, cause):
    with pytest.raises(FoldError, match=cause):
        fold(text, values=values)


@pytest.mark.parametrize(
    ("nodes", "good", "bad"),
    [
        ("y = Gather(w, i)", [[-3, 2]], [[0, 3]]),
        ("y = Gather <axis = -1> (x, i)", [[-4, 3]], [[-5, 0]]),
        ("j = Neg(i)  y = GatherElements(x, j)", [[3, -2]], [[-3, 0]]),
        ("y = GatherND(x, i)", [[2, 3]], [[3, 2]]),
        ("u = GatherND(w, zeros)  y = ScatterND(x, i, u)", [[2, 3]], [[2, 4]]),
        ("u = Cast <to = 1> (i)  y = ScatterElements(x, i, u)", [[2, 2]], [[2, 3]]),
        ("s = SequenceConstruct(x, w)  j = ReduceMax <keepdims = 0> (i)  y = SequenceAt(s, j)",
         [[1, 0]], [[2, 0]]),
        ("y, z = TopK(x, i)", [4], [5]),
        ("y, z = Split(x, i)", [1, 2], [1, 1]),
        ("y = Split(x, i)", [3], [2]),
        ("y = Tile(x, i)", [0, 2], [-1, 2]),
        ("y = ConstantOfShape(i)", [0, 2], [-1, 2]),
        ("y = Unsqueeze(x, i)", [-4, 3], [0, 4]),
        ("y = ReduceSum(x, i)", [-2], [2]),
        ("y = Slice(x, i, i, i)", [1], [2]),
        ("y = CumSum(x, i)", 1, 2),
    ],
)  # fmt: skip
def test_an_argument_with_which_no_run_succeeds_is_refused(registry, nodes, good, bad):
    good, bad = np.array(good), np.array(bad)
    text = f"g (float[3, 4] x, int64[] i) => (float[] y) {{ {nodes} }}"
    model = parse(text, w=X, zeros=np.zeros((1, 2), "i8"))
    folded = gekernel_onnx.fold(model, registry=registry, values={"i": good})
    original = session(model)
    assert_same(session(folded).run(None, {"x": X}), original.run(None, {"x": X, "i": good}))
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        original.run(None, {"x": X, "i": bad})
    with pytest.raises(FoldError, match=r"node 'y' gets the .* no run can succeed"):
        gekernel_onnx.fold(model, registry=registry, values={"i": bad})


def test_a_bad_index_in_a_branch_is_refused_only_if_the_branch_is_certain(fold):
    text = """g (float[3] x, int64 i, bool c) => (float y) { y = If(c) <
        then_branch = t () => (float p) { p = Gather(x, i) },
        else_branch = e () => (float q) { q = ReduceSum <keepdims = 0> (x) }> }"""
    assert fold(text, values={"i": 9}).ops["Gather"] == 1
    assert fold(text, values={"i": 9, "c": False}).ops == {"ReduceSum": 1}
    with pytest.raises(FoldError, match="gets the index 9"):
        fold(text, values={"i": 9, "c": True})


def test_a_bad_index_of_the_model_is_not_blamed_on_a_value(fold):
    text = """g (float[3] x, int64 k) => (float y, int64 z) <int64 i = {9}> {
        y = Gather(x, i)  z = Neg(k) }"""
    assert fold(text, values={"k": 9}).ops == {"Gather": 1}


@pytest.mark.slow
def test_the_check_feeds_the_original_the_values():
    class Wrong(Kernel):
        def compute(self, op, inputs):
            return [inputs[0]]

    registry = core.discover()
    old = parse("g (float[4] x, float[4] w) => (float[4] y) { y = Mul(x, w) }", 9, 3, w=X[0])
    _, report = gekernel_onnx.fold_with_report(old, values={"w": X[1]}, check=True)
    assert report.check.passed
    registry.register("Neg", Wrong(), domain="ai.onnx")
    with pytest.raises(FoldError, match="the check failed"):
        gekernel_onnx.fold(parse(MERGED), registry=registry, values={"gain": X[0]}, check=True)
