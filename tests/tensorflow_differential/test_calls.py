"""TensorFlow inlines a call and then prunes it. An Assert must fail just when it did."""

import pytest
from tensorflow_differential.runs import fold, run, tf

v1 = tf.compat.v1


def checked(x, passes):
    with tf.control_dependencies([tf.raw_ops.Assert(condition=passes, data=[1])]):
        return tf.identity(x)


def before_and_after(build, registry):
    with tf.Graph().as_default() as graph:
        tf.identity(build(v1.placeholder(tf.float32, [], "x"), tf.constant(False)), "y")
    return graph.as_graph_def(), fold(graph.as_graph_def(), registry, outputs=["y"])


def test_waiting_for_a_result_runs_the_assert_behind_it(registry):
    def build(x, passes):
        result = tf.cond(x > 0, lambda: checked(x, passes), lambda: x)
        with tf.control_dependencies([result]):
            return -x

    for graph in before_and_after(build, registry):
        with pytest.raises(tf.errors.InvalidArgumentError, match="assertion failed"):
            run(graph, "y:0", {"x:0": 1})


def test_a_result_does_not_run_the_assert_behind_another_argument(registry):
    def build(x, passes):
        other = checked(x, passes)
        return tf.cond(x > 0, lambda: (-x, other), lambda: (x, other))[0]

    for graph in before_and_after(build, registry):
        assert run(graph, "y:0", {"x:0": 1}) == -1
