"""The example plugin, from its sources. tests/install installs it."""

import runpy
from pathlib import Path

import onnx

import gekernel_core as core
from support.folded import fold

EXAMPLE = Path(__file__).parents[2] / "examples" / "gekernel_rotary"


def test_the_model_is_what_its_script_writes():
    text = runpy.run_path(EXAMPLE / "make_model.py")["MODEL"]
    assert onnx.load(EXAMPLE / "rotary.onnx").graph == onnx.parser.parse_model(text).graph


def test_the_tables_fold_once_the_length_is_pinned(site, tmp_path):
    site.install("rotary", (EXAMPLE / "gekernel_rotary" / "__init__.py").read_text())
    model, registry = onnx.load(EXAMPLE / "rotary.onnx"), core.discover()
    assert fold(model, tmp_path, registry).ops["RotaryTable"] == 1
    pinned = fold(model, tmp_path, registry, dims={"seq": 3})
    assert set(pinned.ops) == {"Split", "Neg", "Concat", "Mul", "Add"}
    assert abs(pinned.constant("sin")[2] - [0.909297, 0.198669] * 2).max() < 1e-6
