"""Random graphs with branches, loops, control edges and effects do the same once folded."""

from collections import Counter
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorflow_differential.runs import assert_same, count_barriers, fold, session_of, tf

v1, raw = tf.compat.v1, tf.raw_ops
STEPS = """arithmetic arithmetic neutral constant measured measured viewed waiting waiting branch
    branch loop counted checked snapshot defaulted parted placed gradient called dead dead
    dead fed fed switched"""


def call(x, body=tf.nn.relu):
    """A PartitionedCall. The importer infers shapes through it, and checks its body."""
    return tf.function(lambda x: body(x), autograph=False)(x)


class Generator:
    """Every tensor that it passes around is a float32 of shape [batch, 6]."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        self.x = v1.placeholder(tf.float32, [random.choice([None, 2]), 6], "x")
        self.flags = [v1.placeholder(tf.bool, [], f"flag{i}") for i in range(2)]
        self.passes = v1.placeholder(tf.bool, [], "passes")
        self.cube = v1.placeholder(tf.float32, [None, 2, 3], "cube")
        self.loose = v1.placeholder(tf.float32, [None, None], "loose")
        self.never = v1.placeholder(tf.bool, [], "never")
        self.counter = v1.Variable(0, dtype=tf.int64, use_resource=random.random() < 0.5)
        self.default = v1.placeholder_with_default(2.0, [], "default")
        self.cell = v1.Variable(0.0, use_resource=random.random() < 0.3)
        self.has_snapshot = False
        self.effects = 0
        self.feedable = []
        self.always_fed = []

    def block(self, pool, depth):
        pool = list(pool)
        for _ in range(self.random.randint(1, 4) if depth else self.random.randint(2, 9)):
            step = self.random.choice(STEPS.split())
            if depth < 2 or step not in ("branch", "loop", "dead", "switched"):
                a, b = self.random.choice(pool[-3:]), self.random.choice(pool)
                pool.append(getattr(self, step)(a, b, pool, depth))
        return pool[-1] if depth else pool[-2:]

    def arithmetic(self, a, b, pool, depth):
        return self.random.choice([tf.add, tf.subtract, tf.maximum])(a, b)

    def neutral(self, a, b, pool, depth):
        return self.random.choice(
            [
                lambda: tf.identity(a),
                lambda: 1.0 * a,
                lambda: tf.identity_n([a, b])[0],
                lambda: tf.where(self.random.random() < 0.5, a, b),
                lambda: tf.transpose(tf.transpose(a)),
                lambda: tf.tile(a, [1, 1]),
            ]
        )()

    def constant(self, a, b, pool, depth):
        return a + tf.cast(tf.range(6), tf.float32) * float(self.random.randint(1, 2))

    def measured(self, a, b, pool, depth):
        shape = raw.Shape(input=a)
        return self.random.choice(
            [
                lambda: tf.fill(shape, 3.0),
                lambda: raw.ZerosLike(x=a),
                lambda: b + tf.cast(shape[1], tf.float32),
                lambda: b + tf.cast(tf.reduce_prod(shape), tf.float32),
                lambda: tf.reshape(b, shape),
            ]
        )()

    def viewed(self, a, b, pool, depth):
        batch = raw.Shape(input=b)[0]
        y = tf.reshape(a, self.random.choice([[batch, 2, 3], [-1], [batch, -1, 3], [6, batch]]))
        y = self.random.choice([tf.identity, tf.negative, lambda y: tf.expand_dims(y, 0)])(y)
        return tf.reshape(y, self.random.choice([[batch, 6], [-1, 6]]))

    def waiting(self, a, b, pool, depth):
        sources = self.random.choices(pool, k=self.random.choice([1, 1, 2, 7]))
        # A control edge may not cross into a loop or out of a branch, and an Identity brings it in.
        sources = [tf.identity(source) for source in sources]
        with tf.control_dependencies(self.random.choice([sources, [tf.group(sources)]])):
            return self.random.choice([self.neutral, self.constant, self.viewed])(a, b, pool, depth)

    def branch(self, a, b, pool, depth):
        predicate = self.random.choice(
            [*self.flags, tf.constant(1) < self.random.randint(1, 2), raw.Shape(input=a)[1] > 2]
        )
        return v1.cond(predicate, *[lambda: self.block(pool, depth + 1)] * 2)

    def loop(self, a, b, pool, depth):
        turns = self.random.randint(0, 2)
        return v1.while_loop(
            lambda i, y: i < tf.constant(turns) * 1,
            lambda i, y: (i + 1, tf.reshape(self.block([*pool, y], depth + 1), [-1, 6])),
            (0, a),
            shape_invariants=(tf.TensorShape([]), tf.TensorShape(None)),
        )[1]

    def dead(self, a, b, pool, depth):
        """A branch, a body or a default that never runs: it needs a width of 8, and has 6."""
        random = self.random
        width = tf.reduce_prod(raw.Shape(input=self.cube)[1:])
        flat = random.choice([raw.Reshape(tensor=a, shape=[-1, width]), self.loose])
        flat = random.choice([tf.identity, tf.identity, call, self.falsely_recorded])(flat)
        wrong = random.choice(
            [
                lambda: tf.matmul(flat, tf.ones([8, 2])),
                lambda: flat + tf.ones([8]),
                lambda: tf.nn.bias_add(flat, tf.ones([8])),
                lambda: tf.nn.conv2d(flat[:, None, None], tf.ones([1, 1, 8, 2]), 1, "SAME"),
                lambda: tf.reshape(tf.reduce_sum(flat, 0), [2, 4]),
                lambda: tf.concat([flat, tf.ones([1, 8])], 0),
                lambda: tf.split(flat, 4, 1)[0],
                lambda: flat[:, 7],
                lambda: tf.fill([width - 8], 1.0),
                lambda: tf.slice(b, [0, 0], [1, width - 8]),
                lambda: tf.pad(b, [[0, 0], [0, width - 8]]),
                lambda: tf.einsum("ab,bc->ac", flat, tf.ones([8, 2])),
                lambda: call(flat, lambda x: tf.matmul(x, tf.ones([8, 2]))),
                lambda: tf.add_n([flat, tf.ones([2, 8])]) + tf.reshape(a, [-1, width]),
                lambda: tf.math.top_k(flat, 8)[0],
                lambda: tf.split(flat, [4, 4], 1)[0],
                lambda: raw.Pad(input=b, paddings=tf.fill([width - 5, width - 2], 0)),
                lambda: raw.ConcatV2(values=[b, b], axis=tf.fill(tf.fill([width // 6], 1), 0)),
                lambda: tf.matmul(tf.math.top_k(b, width)[0], tf.ones([8, 2])),
            ]
        )

        def body():
            return b + tf.reduce_sum(wrong())

        predicate = random.choice([self.never, tf.equal(width, 8)])
        if not depth and random.random() < 0.2:
            self.always_fed.append(v1.placeholder_with_default(body(), [None, 6]))
            return a + self.always_fed[-1]
        if random.random() < 0.6:
            return v1.cond(predicate, body, lambda: self.block(pool, depth + 1))
        return v1.while_loop(lambda y: predicate, lambda y: y + body(), [a], [tf.TensorShape(None)])

    def falsely_recorded(self, x):
        """Its `_output_shapes` has the width that the dead code needs."""
        x = tf.identity(x)
        x.set_shape([None, 8])
        return x

    def switched(self, a, b, pool, depth):
        """A Case, or the _SwitchN that freezing makes of it."""
        index = self.random.choice([tf.cast(self.flags[0], tf.int32), raw.Shape(input=a)[1] - 5])
        if v1.control_flow_v2_enabled():
            return tf.switch_case(index, [lambda: self.block(pool, depth + 1)] * 2, lambda: b)
        attrs = {"num_outs": v1.AttrValue(i=3), "T": v1.AttrValue(type=a.dtype.as_datatype_enum)}
        sides = a.graph.create_op("_SwitchN", [a, index], name="case", attrs=attrs).outputs
        return raw.Merge(inputs=[side * float(at) for at, side in enumerate(sides)])[0]

    def called(self, a, b, pool, depth):
        """Two results, each of which needs only its own argument."""
        pair = tf.function(lambda a, b: (-a, -b), autograph=False)
        branches = self.flags[0], lambda: pair(a, b), lambda: (a, b)
        return self.random.choice(v1.cond(*branches))

    def counted(self, a, b, pool, depth):
        self.effects += 1
        effect = v1.assign_add(self.counter, 7 ** (self.effects % 16), use_locking=True)
        with tf.control_dependencies([effect]):
            return self.neutral(a, b, pool, depth)

    def checked(self, a, b, pool, depth):
        with tf.control_dependencies([raw.Assert(condition=self.passes, data=[1])]):
            return self.random.choice([self.neutral, self.constant])(a, b, pool, depth)

    def snapshot(self, a, b, pool, depth):
        """`read * 1` is a copy, and so keeps its value when the variable changes."""
        if depth or self.has_snapshot:
            return a
        self.has_snapshot = True
        before = self.cell.value() * 1.0
        with tf.control_dependencies([before]):
            update = v1.assign_add(self.cell, 1.0)
        with tf.control_dependencies([update]):
            return a + tf.identity(before)

    def defaulted(self, a, b, pool, depth):
        return a * self.default

    def fed(self, a, b, pool, depth):
        """A node that is no placeholder, and that some runs feed."""
        if depth:
            return a
        node = self.random.choice([lambda: tf.constant(1.0), lambda: tf.identity(a), lambda: -a])()
        self.feedable.append(node)
        return b * node

    def parted(self, a, b, pool, depth):
        return tf.concat([tf.split(a, 2, 1)[1], tf.split(b, 2, 1)[0]], 1)

    def placed(self, a, b, pool, depth):
        with self.random.choice([tf.device("/cpu:0"), v1.colocate_with(b)]):
            return self.random.choice([self.neutral, self.constant])(a, b, pool, depth)

    def gradient(self, a, b, pool, depth):
        if depth:
            return a
        a, bias = tf.identity(a), tf.ones(self.random.choice([[6], [1, 6], [1, 1], []]))
        loss = tf.reduce_mean(tf.reduce_sum(a * bias + a, 1))
        return sum(tf.gradients(loss, [a, bias], stop_gradients=[a]))


def add_stale_records(graph_def, random):
    """Say that the batch is 5 on some nodes, if that does not stop TensorFlow's import."""
    stale = v1.GraphDef()
    stale.CopyFrom(graph_def)
    for node in stale.node:
        shapes = node.attr["_output_shapes"].list.shape if "_output_shapes" in node.attr else ()
        if shapes and [dim.size for dim in shapes[0].dim] == [-1, 6] and random.random() < 0.3:
            shapes[0].dim[0].size = 5
    try:
        with tf.Graph().as_default():
            tf.import_graph_def(stale)
    except ValueError:
        return graph_def
    return stale


def observe(graph_def, runs):
    """For each run, the outputs and the effects, or the fact that an Assert failed."""
    seen = []
    present = {f"{node.name}:0" for node in graph_def.node}
    with session_of(graph_def) as session:
        for fetch, feeds in runs:
            session.run("init")
            try:
                result = session.run(fetch, {k: v for k, v in feeds.items() if k in present})
            except tf.errors.InvalidArgumentError as error:
                assert "assertion failed" in error.message
                seen += [-1, -1]
            else:
                seen += [result, session.run("count:0")]
    return seen


@pytest.fixture(params=["Switch and Merge", "functions"])
def control_flow(request):
    if request.param != "functions":
        v1.disable_control_flow_v2()
    yield request.param
    v1.enable_control_flow_v2()


def test_outputs_and_effects_survive(control_flow, registry):
    seen = Counter()

    @given(seed=st.integers(0, 2**32))
    def check(seed):
        original, folded = compare(seed, control_flow, registry)
        seen["compared"] += 1
        seen["with a barrier"] += count_barriers(folded) > 0
        seen["nodes before"] += len(original.node)
        seen["nodes after"] += len(folded.node)

    check()
    assert seen["compared"] >= settings().max_examples
    assert seen["with a barrier"] >= seen["compared"] // 10
    assert seen["nodes after"] < 0.6 * seen["nodes before"]


def compare(seed, control_flow, registry):
    """Gives a random graph and its fold, once the two have done the same in six runs."""
    with tf.Graph().as_default() as graph:
        generator = Generator(seed)
        if control_flow == "functions":
            generator.counter = v1.Variable(0, dtype=tf.int64, use_resource=True)
            generator.placed = generator.neutral
        for position, y in enumerate(generator.block([generator.x], 0)):
            tf.identity(y, f"y{position}")
        tf.group(generator.counter.initializer, generator.cell.initializer, name="init")
        tf.identity(generator.counter, "count")
    random = generator.random
    original = graph.as_graph_def(add_shapes=random.random() < 0.5)
    outputs = random.choice([["y0", "y1", "init", "count"]] * 3 + [[]])
    pins = random.choice([{}, {}, {"x": [2, 6], "loose": [2, 6]}])
    source = add_stale_records(original, random)
    declared = [each.op.name for each in (*generator.feedable, *generator.always_fed)]
    folded = fold(source, registry, outputs=outputs, inputs=declared, input_shapes=pins)
    records = [node.attr.get("_output_shapes") for node in folded.node]
    shapes = [shape for record in records if record for shape in record.list.shape]
    assert [5, 6] not in [[dim.size for dim in shape.dim] for shape in shapes]
    runs = []
    for turn in range(6):
        batch = 2 if pins else generator.x.shape[0] or random.choice([1, 2, 3])
        feeds = {"x:0": np.arange(batch * 6.0).reshape(batch, 6), "passes:0": turn < 4}
        feeds |= {f"flag{i}:0": random.random() < 0.5 for i in range(2)} | {"never:0": False}
        feeds |= {"cube:0": np.ones((1, 2, 3)), "loose:0": np.ones((2, 6))}
        feeds |= {each.name: feeds["x:0"] for each in generator.always_fed}
        for each in filter(lambda _: random.random() < 0.5, generator.feedable):
            feeds[each.name] = 0.5 if each.shape.rank == 0 else 1 - feeds["x:0"]
        runs.append((f"y{turn % 2}:0", feeds | random.choice([{}, {"default:0": 5.0}])))
    assert_same(observe(folded, runs), observe(original, runs))
    return original, folded
