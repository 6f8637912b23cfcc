"""A failed check of a GraphDef names the rule at fault."""

import pytest
from tensorflow_differential.runs import tf

import gekernel_core as core


@pytest.fixture
def source(tmp_path):
    with tf.Graph().as_default() as graph:
        x = tf.nn.relu(tf.compat.v1.placeholder(tf.float32, [2, 4], "x"))
        tf.exp(tf.sin(x, "wave"), "y")
    (path := tmp_path / "in.pb").write_bytes(graph.as_graph_def().SerializeToString())
    return path


def test_it_names_the_rewrite(source):
    registry, ops = core.discover(), core.OpSet("tensorflow")

    @ops.rewrite("Sin")
    def small_angle(node, build):
        return node.input(0)

    registry.register_ops(ops)
    with pytest.raises(core.FoldError, match=r"differs is 'wave'.* --skip-rule small_angle"):
        core.fold(source, dry_run=True, check=True, registry=registry)


def test_a_library_is_refused(source):
    with pytest.raises(core.FoldError, match="does not support --check-library"):
        core.fold(source, dry_run=True, check_libraries=[source])
