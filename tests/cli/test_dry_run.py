import json
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import gekernel_core as core
from support.folded import noise, parse


@pytest.fixture(autouse=True)
def untouched(gekernel, tmp_path_factory, monkeypatch):
    """A model whose fold needs the scratch file. Gives a test that no folder has changed."""
    text = "g (float[n, 400] x) => (float[n, 300] y) { t = Transpose(w) y = MatMul(x, t) }"
    onnx.save(parse(text, w=noise(300, 400)), "model.onnx")
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    def state():
        # The folder's own time tells of a file that came and went.
        return [path.stat().st_mtime_ns for path in (Path(), *Path().iterdir())]

    before = state()
    return lambda: state() == before and not list(scratch.iterdir())


@pytest.mark.parametrize("more", ["", "-o model.onnx", "-o out.onnx --external-data --check"])
def test_it_prints_the_summary_and_writes_nothing(gekernel, untouched, more):
    result = gekernel("fold", "model.onnx", "--dry-run", *more.split())
    assert (result.status, result.err) == (0, "")
    assert "Wrote no model" in result.out
    assert ("Check passed" in result.out) == ("--check" in more)
    assert untouched()


def test_its_report_is_that_of_the_real_fold(gekernel):
    assert gekernel("fold", "model.onnx", "--dry-run", "--report", "r.json").status == 0
    real = json.loads(json.dumps(core.fold("model.onnx", "out.onnx").to_dict()))
    dry = json.loads(Path("r.json").read_text())
    assert dry == real | {"seconds": dry["seconds"], "written": []}
    assert dry["bytes_after"] == Path("out.onnx").stat().st_size


def test_it_fails_where_the_real_fold_would(gekernel, untouched):
    assert "no folder" in gekernel("fold", "model.onnx", "-o", "a/b.onnx", "--dry-run").refusal()
    with pytest.raises(core.FoldError, match="--feeds"):
        core.fold("model.onnx", dry_run=True, feeds={"x": np.zeros(3)})
    assert untouched()
