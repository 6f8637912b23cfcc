"""Runtimes that are weaker than onnxruntime run our output. Skipped where they are absent."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import gekernel_core as core
from support.folded import noise, parse, session
from support.runtimes import in_opencv, in_tract

pytest.importorskip("tract")
pytest.importorskip("cv2")

EXPORTS = Path(__file__).parents[2] / "benchmarks" / "exports"


@pytest.fixture(params=[in_tract, in_opencv])
def assert_runs(request, tmp_path, registry):
    """Folds a model, and holds the runtime's outputs to onnxruntime's of the original."""

    def run(model, given, pinned):
        oracle, source, target = session(model), tmp_path / "in.onnx", tmp_path / "out.onnx"
        feed = {port.name: given[port.name] for port in oracle.get_inputs()}
        pins = {name: array.shape for name, array in feed.items() if pinned}
        onnx.save(model, source)
        core.fold(source, target, registry=registry, input_shapes=pins)
        outputs = request.param(target, feed, [port.name for port in oracle.get_outputs()])
        for got, want in zip(outputs, oracle.run(None, feed), strict=True):
            np.testing.assert_allclose(got, want, 1e-3, 1e-3)

    return run


@pytest.mark.parametrize("pinned", [False, True])
@pytest.mark.parametrize(
    "name", ["bert_ts11_dyn", "gpt2_ts13_dyn", "resnet_ts11_static", "vit_ts17_dyn"]
)
def test_an_export_runs(assert_runs, name, pinned):
    with np.load(EXPORTS / f"{name}.npz") as given:
        assert_runs(onnx.load(EXPORTS / f"{name}.onnx"), given, pinned)


def test_a_pool_in_ceil_mode_has_the_size_that_onnxruntime_gives(assert_runs):
    text = """g (float[1,2,h,w] x) => (float[1,2,?,?] y) {
        y = MaxPool<ceil_mode=1, kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1]>(x) }"""
    assert_runs(parse(text, opset=17), {"x": noise(1, 2, 5, 5)}, pinned=True)


def test_a_layer_norm_with_its_weight_first_runs_without_its_casts(assert_runs):
    text = """g (float[2,3,4] x) => (float[2,3,4] y) <float two = {2}, float tiny = {1e-7}> {
        mean = ReduceMean<axes=[-1]>(x) centred = Sub(x, mean) squares = Pow(centred, two)
        variance = ReduceMean<axes=[-1]>(squares) v = Add(variance, tiny) deviation = Sqrt(v)
        n = Div(centred, deviation) cast = Cast<to=1>(n) scaled = Mul(w, cast)
        y = Add(scaled, b) }"""
    model = parse(text, opset=17, w=noise(4), b=noise(4, seed=1))
    assert_runs(model, {"x": noise(2, 3, 4)}, pinned=False)
