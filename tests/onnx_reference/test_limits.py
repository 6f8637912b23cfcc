"""What the reference kernels restate, and what they decline."""

import subprocess
import sys

import numpy as np
import pytest

from gekernel_core import OpDesc, Status, Tensor
from gekernel_onnx_reference import _library
from support.folded import fold, noise, parse
from support.rare_calls import NodeCall, skip_unless_served
from support.rare_nodes import int64


def vast(*shape, dtype=np.float32):
    return np.broadcast_to(np.ones((), dtype), shape)


def call(op, *inputs, version=21, outputs=1, **attrs):
    return NodeCall(op, version, list(inputs), attrs, outputs)


IMAGE = noise(1, 1, 4, 4)
RECURRENT = noise(2, 1, 1), noise(1, 3, 1), noise(1, 3, 1)
FAR = noise(1, 2, 50) + np.float32([[0], [1000]])
TOO_LARGE = [
    call("LeakyRelu", vast(2**31)),
    call("Gelu", vast(2**23)),
    call("EyeLike", vast(2**16, 2**16)),
    call("HannWindow", int64(2**40)),
    call("OneHot", int64([0]), int64(2**40), noise(2)),
    call("Resize", IMAGE, None, np.float32([1, 1, 2**20, 2**20])),
    call("Gemm", vast(4000, 4000), vast(4000, 4000)),
    call("Einsum", *[vast(200, 200)] * 3, equation="ab,cd,ef->"),
    call("Conv", vast(1, 64, 256, 256), vast(1, 64, 7, 7)),
    call("Conv", IMAGE, IMAGE, pads=[2**20] * 4, strides=[2**20] * 2),
    call("MaxPool", vast(1, 64, 112, 112), kernel_shape=[3, 3]),
    call("GridSample", vast(1, 1, 512, 512), vast(1, 64, 64, 2)),
    call("RoiAlign", IMAGE, np.float32([[0, 0, 1e6, 1e6]]), int64([0])),
    call("NonMaxSuppression", vast(1, 5000, 4), vast(1, 1, 5000), int64([5000])),
    call("GRU", vast(10**6, 1, 1), *RECURRENT[1:], hidden_size=1),
    call("Attention", *[vast(1, 1, 2**15, 1)] * 3, version=23),
    call("ScatterElements", vast(10**6), vast(10**6, dtype=np.int64), vast(10**6)),
]
DECLINED = [
    (call("Acos", np.float32([2])), "result is not finite"),
    (call("Cosh", np.float16([12])), "result is not finite in float16"),
    (call("ArgMax", np.float32([1, np.nan])), "input 0 is not finite"),
    (call("ReduceSumSquare", np.int32([2**16])), "overflow"),
    (call("ReduceL1", int64([2**62, 2**62])), "overflow"),
    (call("Einsum", np.int32([2**16]), np.int32([2**16]), equation="i,i"), "overflow"),
    (
        call("ScatterElements", np.int8([99]), int64([0]), np.int8([99]), reduction="add"),
        "overflow",
    ),
    (call("MatMulInteger", vast(1, 40000, dtype="u1"), vast(40000, 1, dtype="u1")), "overflow"),
    (call("ScatterElements", noise(3), int64([0, -3]), noise(2)), "winner is undefined"),
    (call("TopK", noise(3), int64([2]), sorted=0, outputs=2), "sorted=0"),
    (call("NegativeLogLikelihoodLoss", noise(1, 3), int64([-1])), "out of range"),
    (call("GRU", *RECURRENT, None, np.int32([1]), hidden_size=1), "sequence_lens"),
    (call("GRU", *RECURRENT, hidden_size=1, clip=0.0), "clip"),
    (call("Resize", noise(3), None, np.float32([7 / 3])), "rounding decides the size"),
    (call("MeanVarianceNormalization", noise(1, 2, 0, 1)), "empty"),
    (call("GroupNormalization", FAR, noise(2), noise(2), num_groups=2), "rounding decides"),
    (call("InstanceNormalization", FAR, noise(2), noise(2)), "rounding decides"),
    (call("LayerNormalization", FAR, noise(50)), "rounding decides"),
    (call("MeanVarianceNormalization", FAR, axes=[2]), "rounding decides"),
    (call("LayerNormalization", noise(1, 4) * np.float32(1e20), noise(4)), "squares overflow"),
    (
        call("RoiAlign", IMAGE, np.float32([[0, 1.1764706, 1, 5.1764708]]), int64([0])),
        "how many samples",
    ),
    (call("Gelu", noise(2), approximate="fast"), "approximate='fast'"),
    (call("Elu", noise(2), alpha=float("inf")), "alpha is not finite"),
    (call("Elu", noise(2), beta=1.0), "unknown attr 'beta'"),
    (call("Elu", noise(2), alpha="much"), "onnx cannot compute it"),
    (call("Elu", noise(2), noise(2)), "onnx cannot compute it"),
    (call("Elu"), "needs input 0"),
    (call("Det", noise(2, 3)), "onnx cannot compute it"),
    (call("Elu", noise(2), version=30), "no installed plugin"),
    *((each, "too large") for each in TOO_LARGE),
]


@pytest.mark.parametrize(("node", "reason"), DECLINED, ids=[node.op for node, _ in DECLINED])
def test_declines(registry, node, reason):
    skip_unless_served(node.op)
    result = node.compute(registry)
    assert result.status is Status.NOT_CHANGED
    assert reason in result.reason


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [7, 11, 13])
@pytest.mark.parametrize("axis", ["", "<axis = 0>", "<axis = 1>"])
def test_the_softmax_family_keeps_its_old_meaning(tmp_path, registry, op, opset, axis):
    model = parse(f"g () => (float[2, 3, 4] y) {{ y = {op}{axis}(w) }}", opset, w=noise(2, 3, 4))
    assert not fold(model, tmp_path, registry).agrees().ops


def test_omitted_inputs_and_outputs_reach_the_library(tmp_path, registry):
    skip_unless_served("Resize", "GRU")
    text = """g () => (float[1, 1, 8, 8] y, float[1, 1, 1] h) <float[4] scales = {1, 1, 2, 2}> {
        y = Resize<mode = "linear">(image, "", scales)
        "", h = GRU<hidden_size = 1>(x, w, r, "", "", state)
    }"""
    weights = dict(zip("xwr", RECURRENT, strict=True), image=IMAGE, state=noise(1, 1, 1))
    assert not fold(parse(text, **weights), tmp_path, registry).agrees().ops


def test_float16_is_rounded_once(registry):
    # Down a column numpy adds one by one, and in float16 the sum would stop at 2048.
    (total,) = (
        call("ReduceL1", vast(4096, 2, dtype=np.float16), int64([0])).compute(registry).unwrap()
    )
    np.testing.assert_array_equal(total.array, np.float16([[4096, 4096]]), strict=True)


def test_an_op_needs_neither_a_version_nor_descriptions(registry):
    op = OpDesc("LeakyRelu", domain="ai.onnx", attrs={"alpha": 0.5})
    (y,) = registry.compute(op, [Tensor(np.float32([-2, 3]))]).unwrap()
    assert y.array.tolist() == [-1, 3]


def test_an_older_onnx_is_not_trusted_with_what_it_gets_wrong(registry, monkeypatch):
    monkeypatch.setattr(_library, "_RELEASE", (1, 19))
    monkeypatch.setattr(_library.defs, "onnx_opset_version", lambda: 24)
    assert "before 1.24; upgrade" in call("LRN", IMAGE, size=3).compute(registry).reason
    assert "know op set 25" in call("Elu", IMAGE, version=25).compute(registry).reason
    assert call("Elu", IMAGE, version=24).compute(registry).status is Status.SUCCESS


def test_discovery_does_not_import_onnx():
    script = (
        "import sys, gekernel_core\n"
        "assert gekernel_core.discover(only=['onnx_reference']).kernels\n"
        "assert 'onnx' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize(
    "node",
    [
        call("Atanh", np.float32([1, -1, 0.5, np.nan, np.inf] * 5)),
        call("ReduceLogSum", np.float32([[0, 0], [1, 2]]), int64([1])),
        call("ReduceLogSumExp", noise(2, 0), int64([1])),
    ],
)
def test_an_exact_infinity_is_computed(registry, node):
    (y,) = node.compute(registry).outputs
    assert np.isinf(y.array).any()
    np.testing.assert_allclose(y.array, node.run_in_onnxruntime()[0], 1e-6)
