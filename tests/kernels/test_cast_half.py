"""The SIMD route from float32 to float16."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

THREADED = 2**21 + 3


@pytest.fixture(scope="module")
def to_half(kernel):
    return lambda x: kernel("Cast")(x, dst_type="float16")


@pytest.fixture(scope="module")
def hard_values():
    """Every float16, every tie between two and its neighbours, and random bit patterns."""
    every = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
    grid = np.append(every[:0x7C00], np.float32(65536))
    ties = (grid[:-1] + grid[1:]) / 2
    near = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    noise = np.random.default_rng(0).integers(0, 2**32, THREADED, np.uint32).view(np.float32)
    return np.concatenate([every, near, -near, noise])


def assert_same_bits_but_for_nan_payloads(got, wanted):
    nan = np.isnan(wanted)
    assert np.array_equal(np.isnan(got), nan)
    assert np.array_equal(got.view(np.uint16)[~nan], wanted.view(np.uint16)[~nan])


def test_agrees_with_numpy(to_half, hard_values):
    with np.errstate(all="ignore"):
        wanted = hard_values.astype(np.float16)
    assert_same_bits_but_for_nan_payloads(to_half(hard_values), wanted)


def test_agrees_with_onnxruntime(to_half, hard_values):
    graph = helper.make_graph(
        [helper.make_node("Cast", ["x"], ["y"], to=TensorProto.FLOAT16)],
        "cast",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, None)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT16, None)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    (wanted,) = session.run(None, {"x": hard_values})
    assert_same_bits_but_for_nan_payloads(to_half(hard_values), wanted)


def test_any_memory_layout(to_half):
    x = np.random.default_rng(0).standard_normal((40, 60, 70), np.float32)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1)
    spread = np.broadcast_to(x[0, 0], x.shape)
    for view in (x.transpose(1, 2, 0), x[::-1, ::2], spread, unaligned):
        assert np.array_equal(to_half(view), view.astype(np.float16))


def test_a_small_cast_does_not_import_numkong():
    script = """
import sys, numpy, gekernel_core as core
op = core.OpDesc("Cast", attrs={"dst_type": "float16"})
core.discover(only=["cast"]).compute(op, [core.Tensor(numpy.ones(100, "float32"))]).unwrap()
print("numkong" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_numpy_serves_without_numkong(to_half, monkeypatch):
    monkeypatch.setitem(sys.modules, "numkong", None)
    assert (to_half(np.full(2**17, 1.5, np.float32)) == 1.5).all()


def test_threads_do_not_share_a_result(to_half):
    def bits_hold(code):
        x = np.full(THREADED, np.uint16(code).view(np.float16), np.float32)
        return (to_half(x).view(np.uint16) == code).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(bits_hold, range(0x3C00, 0x3C0C)))
