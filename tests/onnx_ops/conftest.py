import pytest

import gekernel_core as core
from support import folded


@pytest.fixture(scope="session")
def registry():
    """Without the reference kernels, so that what folds has gone through a lowering."""
    return core.discover(exclude=["onnx_reference"])


@pytest.fixture
def fold(fold):
    """Folds the text of a graph; the keywords name its weights."""

    def run(text, opset=21, options=None, **weights):
        registry = {"registry": weights.pop("registry")} if "registry" in weights else {}
        return fold(folded.parse(text, opset, **weights), valid=False, **registry, **options or {})

    return run
