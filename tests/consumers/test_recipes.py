"""The manual's command for each runtime gives a model that it runs."""

import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

from gekernel_core.cli._command import gekernel
from support.folded import session
from support.runtimes import in_opencv, in_openvino, in_tract

ROOT = Path(__file__).parents[2]
EXPORTS = ROOT / "benchmarks" / "exports"


def blocks(heading):
    section = (ROOT / "docs" / "recipes.md").read_text("utf-8").split(f"## {heading}\n")[1]
    return re.findall(r"^```\w+\n(.*?)^```", section, re.DOTALL | re.MULTILINE)


@pytest.fixture
def assert_works(tmp_path, monkeypatch):
    """Runs a recipe's command on an export, with the export's own input in place of `images`."""
    monkeypatch.chdir(tmp_path)

    def run(command, name, runtime):
        shutil.copy(EXPORTS / f"{name}.onnx", "model.onnx")
        oracle = session(onnx.load("model.onnx"))
        with np.load(EXPORTS / f"{name}.npz") as given:
            feed = {port.name: given[port.name] for port in oracle.get_inputs()}
        pins = " ".join(f"{x}={','.join(map(str, array.shape))}" for x, array in feed.items())
        words = re.sub(r"images=\S+", pins, command).replace("\\\n", "").split()
        done = CliRunner().invoke(gekernel, words[1:])
        assert done.exit_code == 0, done.output
        outputs = runtime("folded.onnx", feed, [port.name for port in oracle.get_outputs()])
        for got, want in zip(outputs, oracle.run(None, feed), strict=True):
            np.testing.assert_allclose(got, want, 1e-3, 1e-3)

    return run


@pytest.mark.parametrize(
    ("heading", "name", "runtime"),
    [
        ("For tract", "swin_ts17_dyn", in_tract),
        ("For OpenCV", "conformer_ts17", in_opencv),
        ("For OpenVINO", "encoder_ts17_dyn_functions", in_openvino),
    ],
)
def test_a_recipe_for_a_runtime(assert_works, heading, name, runtime):
    assert_works(blocks(heading)[0], name, runtime)


def test_the_recipe_for_a_list_of_ops(assert_works):
    listed, command, *_ = blocks("For a vendor's list of ops")
    Path("npu.txt").write_text(listed)
    assert_works(command, "vit_ts17_dyn", lambda path, x, y: session(onnx.load(path)).run(y, x))
    ops = {node.op_type for node in onnx.load("folded.onnx").graph.node}
    assert ops <= set(re.findall(r"\w+", listed))
