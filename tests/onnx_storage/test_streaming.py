"""Weights go from file to file, and large results through the scratch file."""

import sys
import tracemalloc
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from onnx_storage.models import holding, save, weight

from gekernel_core.folding import FileConstant
from gekernel_core.folding._evaluation import scratch as _scratch
from support.folded import noise, parse


@pytest.mark.parametrize("location", [None, "d"])
@pytest.mark.parametrize("data_type", ["FLOAT", "INT4"])
def test_a_weight_that_no_kernel_reads_is_not_loaded(
    tmp_path, fold, monkeypatch, location, data_type
):
    size = 8 * 2**20
    tensor = weight("w", count=size // 4)
    tensor.data_type = getattr(onnx.TensorProto, data_type)
    tensor.dims[:] = [size // 4 if data_type == "FLOAT" else size * 2]
    source = save(holding(tensor), tmp_path / "in.onnx", location)
    fold(save(holding(weight("warm")), tmp_path / "warm.onnx"), tmp_path / "warm.onnx")
    monkeypatch.setattr(FileConstant, "array", None)
    tracemalloc.start()
    try:
        fold(source, tmp_path / "out.onnx")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < size / 2
    assert onnx.load(tmp_path / "out.onnx").graph.initializer[0].raw_data == tensor.raw_data


def test_large_results_and_a_large_constant_node(tmp_path, fold):
    text = """g () => (float[400, 300] y, float[120000] z) {
        t = Transpose(w)
        y = Neg(t)
    }"""
    model = parse(text, w=noise(300, 400))
    model.graph.node.append(helper.make_node("Constant", [], ["z"], value=weight("", 5, 120000)))
    assert not fold(save(model, tmp_path / "m.onnx"), tmp_path / "m.onnx").ops_after
    found = {
        t.name: numpy_helper.to_array(t) for t in onnx.load(tmp_path / "m.onnx").graph.initializer
    }
    np.testing.assert_array_equal(found["y"], -noise(300, 400).T)
    np.testing.assert_array_equal(found["z"], noise(120000, seed=5))


@given(
    order=st.permutations(range(3)),
    steps=st.tuples(*[st.sampled_from([1, -1, 2])] * 3),
    slab=st.sampled_from([1024, 50_000, 2**22]),
)
def test_scratch_keeps_any_view(tmp_path_factory, order, steps, slab):
    whole = np.arange(130 * 9 * 260, dtype=np.float64).reshape(130, 9, 260)
    view = whole[tuple(slice(None, None, step) for step in steps)].transpose(order)
    scratch = _scratch.Scratch(tmp_path_factory.getbasetemp())
    with closing(scratch), pytest.MonkeyPatch.context() as patch:
        patch.setattr(_scratch, "_SLAB", slab)
        kept = scratch.keep(view)
        assert isinstance(kept, FileConstant)
        np.testing.assert_array_equal(kept.array(), view, strict=True)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_mapped_constant_holds_no_descriptor_and_lasts_as_long_as_a_view(tmp_path):
    path, elements = tmp_path / "weights", noise(300, 300)
    path.write_bytes(bytes(5000) + elements.tobytes())
    constant = FileConstant(path, 5000, elements.dtype, elements.shape)
    views = [constant.array()[1:] for _ in range(3)]
    assert path not in [each.resolve() for each in Path("/proc/self/fd").iterdir()]
    assert all(np.array_equal(view, elements[1:]) and not view.flags.writeable for view in views)
    assert str(path) in Path("/proc/self/maps").read_text()
    views.clear()
    assert str(path) not in Path("/proc/self/maps").read_text()
