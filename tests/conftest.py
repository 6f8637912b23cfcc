import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import pytest
from hypothesis import HealthCheck, settings

import gekernel_core as core

QUIET = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=50, **QUIET)
settings.register_profile("long", max_examples=3000, **QUIET)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(scope="session")
def registry():
    """Every installed plugin. Shared, so a test that registers kernels makes its own."""
    return core.discover()


@pytest.fixture
def fold(tmp_path, registry):
    """Folds an ONNX model, or the text of a graph, with `support.folded.fold`."""
    from support import folded

    def run(model, registry=registry, **options):
        model = folded.parse(model) if isinstance(model, str) else model
        return folded.fold(model, tmp_path, registry, **options)

    return run
