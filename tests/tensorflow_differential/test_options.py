"""Feeds, constant branches and `--check`, on graphs that TensorFlow builds and runs."""

import numpy as np
import pytest
from tensorflow_differential.runs import assert_same, fold, run, tf

import gekernel_core as core

v1 = tf.compat.v1
X = np.float32([[1, -2, 3], [0, 5, -6]])


def built(build):
    with tf.Graph().as_default() as graph:
        tf.identity(build(v1.placeholder(tf.float32, [None, 3], "x")), "y")
    return graph.as_graph_def()


def ops(graph):
    return {node.op for node in graph.node}


@pytest.mark.parametrize("option", ["inputs", "outputs"])
def test_a_feed_reaches_the_readers_of_a_named_node(registry, option):
    original = built(lambda x: x * tf.identity(tf.constant(1.0, name="keep"), "passed"))
    for name in ("keep", "passed"):
        options = {"outputs": ["y", name]} if option == "outputs" else {"inputs": [name]}
        folded = fold(original, registry, **options)
        assert_same([run(folded, "y:0", {"x:0": X, f"{name}:0": 0.5})], [X / 2])


def test_a_feed_behind_a_queue_does_not_wait_for_the_queue(registry):
    def build(x):
        fed = tf.identity(tf.queue.FIFOQueue(1, tf.float32, [[2, 3]]).dequeue(), "fed")
        return tf.identity(fed) * 1.0 + tf.cast(tf.rank(fed), tf.float32)

    folded = fold(built(build), registry, inputs=["fed"], outputs=["y"])
    assert_same([run(folded, "y:0", {"fed:0": X})], [X + 2])


@pytest.mark.parametrize("index", [-1, 0, 1, 2, 5])
def test_constant_branches_are_inlined(registry, index):
    def build(x):
        at = tf.constant(index) * 1
        first = tf.cond(at > 0, lambda: tf.math.top_k(x, 3)[0], lambda: -x)
        return tf.switch_case(at, [lambda: first + 1, lambda: first * first, lambda: x])

    original = built(build)
    folded = fold(original, registry, outputs=["y"])
    assert not folded.library.function
    assert_same([run(folded, "y:0", {"x:0": X})], [run(original, "y:0", {"x:0": X})])


def test_an_assert_in_an_inlined_branch_still_fails(registry):
    def build(x):
        def checked():
            with tf.control_dependencies([tf.raw_ops.Assert(condition=x[0, 0] < 0, data=[1])]):
                return -x

        return tf.cond(tf.constant(2) > 1, checked, lambda: x)

    folded = fold(built(build), registry, outputs=["y"])
    assert "If" not in ops(folded)
    assert_same([run(folded, "y:0", {"x:0": -X})], [X])
    with pytest.raises(tf.errors.InvalidArgumentError, match="assertion failed"):
        run(folded, "y:0", {"x:0": X})


@pytest.mark.parametrize("is_read_by_both", [False, True])
def test_an_assert_before_the_other_branch_still_fails(registry, is_read_by_both):
    def build(x):
        with tf.control_dependencies([tf.raw_ops.Assert(condition=x[0, 0] < 0, data=[1])]):
            checked = tf.identity(x)
        taken = checked if is_read_by_both else x
        return tf.cond(tf.constant(2) > 1, lambda: -taken, lambda: checked)

    original = built(build)
    folded = fold(original, registry, outputs=["y"])
    assert ("StatelessIf" not in ops(folded)) == is_read_by_both
    for graph in (original, folded):
        with pytest.raises(tf.errors.InvalidArgumentError, match="assertion failed"):
            run(graph, "y:0", {"x:0": X})


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
def test_a_softmax_gives_the_same_bits_without_its_reshapes(registry, op):
    def build(x):
        cube = tf.stack([x, -x], 1)
        rows = getattr(tf.raw_ops, op)(logits=tf.reshape(cube, [-1, 3]))
        return tf.reshape(rows, tf.shape(cube))

    original = built(build)
    folded = fold(original, registry, outputs=["y"])
    assert "Reshape" not in ops(folded)
    np.testing.assert_array_equal(*(run(each, "y:0", {"x:0": X}) for each in (folded, original)))


def test_the_shape_that_is_ensured_folds_and_is_still_checked(registry):
    folded = fold(built(lambda x: tf.raw_ops.Size(input=tf.ensure_shape(x, [2, 3]))), registry)
    assert "Size" not in ops(folded)
    assert run(folded, "y:0", {"x:0": X}) == 6
    with pytest.raises(tf.errors.InvalidArgumentError, match="not compatible"):
        run(folded, "y:0", {"x:0": X[:1]})


@pytest.fixture
def source(tmp_path):
    def build(x):
        return x * tf.exp(tf.constant(1.0)) + v1.placeholder(tf.float32, [], "shift")

    (tmp_path / "graph.pb").write_bytes(built(build).SerializeToString())
    return tmp_path / "graph.pb"


def test_the_check_passes_a_right_fold(source, registry):
    target = source.with_name("folded.pb")
    options = {"values": {"shift": 2}, "input_shapes": {"x": [2, 3]}}
    report = core.fold(source, target, registry=registry, check=True, **options)
    assert report.check.passed
    assert target.exists()


def test_the_check_catches_a_wrong_kernel(source):
    class Wrong(core.Kernel):
        def compute(self, op, inputs):
            return [core.Tensor(inputs[0].array + np.float32(1))]

    registry, target = core.discover(), source.with_name("folded.pb")
    registry.register("Exp", Wrong(), domain="tensorflow")
    with pytest.raises(core.FoldError, match=r"y:0.*simulated only in an ONNX model"):
        core.fold(source, target, registry=registry, feeds={"x:0": X, "shift": np.float32(1)})
    assert not target.exists()
