import pytest

import gekernel_core as core
from support import folded


@pytest.fixture(scope="session")
def registry():
    """Without the reference kernels, so that what folds has gone through a lowering."""
    return core.discover(exclude=["onnx_reference"])


@pytest.fixture
def fold(tmp_path, registry):
    """Folds the text of a graph; the keywords name its weights."""

    def run(text, opset=21, registry=registry, **weights):
        return folded.fold(folded.parse(text, opset, **weights), tmp_path, registry, valid=False)

    return run
