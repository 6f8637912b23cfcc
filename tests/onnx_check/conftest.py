import pytest

import gekernel_core as core
from support.folded import parse


@pytest.fixture
def check(tmp_path, registry):
    """Folds a model, or the text of a graph, with the check on, and gives the outcome."""

    def run(model, registry=registry, **options):
        model = parse(model) if isinstance(model, str) else model
        (tmp_path / "in.onnx").write_bytes(model.SerializeToString())
        paths = tmp_path / "in.onnx", tmp_path / "out.onnx"
        return core.fold(*paths, registry=registry, check=True, **options).check

    return run
