"""Real PyTorch exports."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import gekernel_core as core
from support.folded import noise

ROOT = Path(__file__).parents[2]
BERT = ROOT / "examples/bert.onnx"
DATA = ROOT / "tests/data/onnx"


def feed(model, size):
    """Inputs whose dynamic dims are `size`, `size + 1` and so on."""
    sizes, arrays = {}, {}
    for port in model.graph.input:
        tensor = port.type.tensor_type
        shape = [
            dim.dim_value or sizes.setdefault(dim.dim_param, size + len(sizes))
            for dim in tensor.shape.dim
        ]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        arrays[port.name] = np.asarray(np.abs(noise(*shape)) % 2).astype(dtype)
    return arrays


@pytest.mark.parametrize(
    ("path", "most_nodes"),
    [(BERT, 123), (DATA / "lstm_ts13_dyn.onnx", 12), (DATA / "ifloop_script17_dyn.onnx", 19)],
    ids=["bert", "lstm", "ifloop"],
)
def test_an_export_shrinks_and_computes_the_same(fold, path, most_nodes):
    model = onnx.load(path)
    folded = fold(model).agrees(feed(model, 1), feed(model, 3))
    assert folded.report.nodes_after <= most_nodes
    assert folded.model.opset_import == model.opset_import


def test_every_process_writes_the_same_bytes(tmp_path):
    for seed in "12":
        command = [sys.executable, "-m", "gekernel_core", "fold", BERT, "-o", tmp_path / seed]
        subprocess.run(command, check=True, env=os.environ | {"PYTHONHASHSEED": seed})
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_a_folded_model_with_external_data_needs_no_room_to_be_folded_again(tmp_path, registry):
    path = tmp_path / "bert.onnx"
    core.fold(BERT, path, registry=registry, external_data=True)
    (again := tmp_path / "again").mkdir()
    report = core.fold(path, again / path.name, registry=registry, max_growth=0)
    assert report.bytes_after == sum(file.stat().st_size for file in again.iterdir())
