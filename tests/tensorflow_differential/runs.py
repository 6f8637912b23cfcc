"""Runs GraphDefs in TensorFlow, before and after a fold. Importing it skips a test without it."""

import os
import warnings
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

import gekernel_core as core

os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")
with warnings.catch_warnings(action="ignore"):
    tf = pytest.importorskip("tensorflow")

TOLERANCES = {"bfloat16": 2e-2, "float16": 2e-3, "float32": 1e-5, "float64": 1e-12}


@contextmanager
def session_of(graph_def):
    """A session that optimizes nothing."""
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    with tf.Graph().as_default():
        tf.import_graph_def(graph_def, name="")
        with tf.compat.v1.Session(config=config) as session:
            yield session


def run(graph_def, fetches, feeds):
    with session_of(graph_def) as session:
        return session.run(fetches, feeds)


def fold(graph_def, registry, **options):
    """The folded graph. Folding it again must find nothing more, and no kernel may fail."""
    with TemporaryDirectory() as folder:
        source, once, twice = (Path(folder, f"{name}.pb") for name in ("source", "once", "twice"))
        source.write_bytes(graph_def.SerializeToString())
        report = core.fold(source, once, registry=registry, **options)
        assert not [kept for kept in report.kept if kept.cause == "failed"]
        assert report.bytes_after == once.stat().st_size
        again = core.fold(once, twice, registry=registry, **options)
        folded, refolded = (tf.compat.v1.GraphDef.FromString(f.read_bytes()) for f in (once, twice))
    # A placeholder stays for its callers' sake in the fold that makes it needless.
    free = dict.fromkeys(("Placeholder", "PlaceholderWithDefault"))
    # A target that now bears an output's name may be fed, which makes it another graph to fold.
    targets = {f"{node.input[1]}:0" for node in folded.node if node.op == "Reshape"}
    if not targets.isdisjoint(options.get("outputs", ())):
        free |= dict.fromkeys(("Reshape", "Identity"))
    assert {**again.ops_after, **free} == {**report.ops_after, **free}
    assert count_barriers(refolded) == count_barriers(folded)
    return folded


def count_barriers(graph_def):
    defaults = (node for node in graph_def.node if node.op == "PlaceholderWithDefault")
    return sum(node.attr["shape"].shape.unknown_rank for node in defaults)


def assert_same(got, wanted):
    for a, b in zip(got, wanted, strict=True):
        a, b = np.asarray(a), np.asarray(b)
        assert (a.dtype.kind, a.shape) == (b.dtype.kind, b.shape)
        if tolerance := TOLERANCES.get(b.dtype.name):
            assert a.dtype == b.dtype
            a, b = a.astype(np.float64), b.astype(np.float64)
            np.testing.assert_allclose(a, b, rtol=tolerance, atol=10 * tolerance)
        else:
            np.testing.assert_array_equal(a, b, strict=True)
