import pytest
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorflow_frontend.graphs import Folded, graph

import gekernel_core as core
from support.installed import gekernel, site  # noqa: F401


@pytest.fixture
def fold(tmp_path, registry):
    """Folds a GraphDef, or the graph of some nodes. A second fold must find nothing more."""

    def run(*nodes, registry=registry, **options):
        source, once, twice = (tmp_path / f"{name}.pb" for name in ("source", "once", "twice"))
        proto = nodes[0] if isinstance(nodes[0], GraphDef) else graph(*nodes)
        source.write_bytes(proto.SerializeToString())
        report = core.fold(source, once, registry=registry, **options)
        assert report.bytes_after == once.stat().st_size
        assert "failed" not in [kept.cause for kept in report.kept]
        folded = Folded(GraphDef.FromString(once.read_bytes()), report)
        options.pop("values", None)
        again = core.fold(once, twice, registry=registry, **options)
        assert again.ops_after == report.ops_after
        return folded

    return run
