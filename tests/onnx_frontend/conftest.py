import pytest

from support import folded


@pytest.fixture
def fold(tmp_path, registry):
    """Folds a model, or the text of a graph, with `support.folded.fold`."""

    def run(model, registry=registry, **options):
        model = folded.parse(model) if isinstance(model, str) else model
        return folded.fold(model, tmp_path, registry, **options)

    return run
