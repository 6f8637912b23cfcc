from types import SimpleNamespace

import pytest

import gekernel_core as core
from gekernel_core.checking import _procedure
from gekernel_core.checking._worker import Worker
from gekernel_core.folding import Options
from gekernel_onnx._check import compare
from support.folded import parse


@pytest.fixture(scope="session")
def shared_worker():
    worker = Worker()
    yield worker
    worker.close()


@pytest.fixture(autouse=True)
def one_child_for_all(request, monkeypatch, shared_worker):
    """A child is slow to start, so only the slow tests get their own."""
    if not request.node.get_closest_marker("slow"):
        kept = SimpleNamespace(load=shared_worker.load, run=shared_worker.run, close=lambda: None)
        monkeypatch.setattr(_procedure, "Worker", lambda: kept)


@pytest.fixture
def verdict():
    """Compares two hand-written models, as if one were the fold of the other."""

    def run(*models, **options):
        models = [parse(m, domains=["ai.onnx.ml"]) if isinstance(m, str) else m for m in models]
        return compare(None, None, *models, Options(check=True, **options))

    return run


@pytest.fixture
def check(tmp_path, registry):
    """Folds a model, or the text of a graph, with the check on, and gives the outcome."""

    def run(model, registry=registry, **options):
        model = parse(model) if isinstance(model, str) else model
        (tmp_path / "in.onnx").write_bytes(model.SerializeToString())
        paths = tmp_path / "in.onnx", tmp_path / "out.onnx"
        return core.fold(*paths, registry=registry, check=True, **options).check

    return run
