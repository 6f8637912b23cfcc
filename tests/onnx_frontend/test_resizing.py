"""`input_shapes` on static dims: a batch against the original's rows, other sizes against twins."""

import numpy as np
import pytest

import gekernel_onnx
from gekernel_core import FoldError
from gekernel_onnx._resizing._batch import BatchWalk
from support.folded import assert_same, noise, parse, session

HEADS = """g (float[1,6,8] x) => (float[1,6,8] y) {
    [split] a = Reshape(x, heads)  b = Transpose<perm=[0,2,1,3]>(a)  [merge] q = Reshape(b, merged)
    k = Transpose<perm=[0,2,1]>(q)  s = MatMul(q, k)  p = Softmax(s)  o = MatMul(p, q)
    u = Reshape(o, apart)  v = Transpose<perm=[0,2,1,3]>(u)  y = Reshape(v, whole) }"""
TARGETS = {"heads": [1, 6, 2, 4], "merged": [2, 6, -1], "apart": [1, 2, 6, 4], "whole": [1, -1, 8]}
SEQUENCE_FIRST = """g (float[1,6,8] x) => (float[6,1,8] y) {
    t = Transpose<perm=[1,0,2]>(x)  a = Reshape(t, flat)  b = Gemm(a, w)  c = Reshape(b, heads)
    d = Softmax(c)  y = Reshape(d, whole) }"""
LSTM = """g (float[5,1,3] x%s) => (float[5,1,1,2] y, float[1,1,2] last) {
    y, last = LSTM<hidden_size=2>(x, w, r, , , h, h) }"""
GATES = {"w": noise(1, 8, 3), "r": noise(1, 8, 2)}
FUNCTION = """g (float[1,2,4] x) => (float[1,8] y) { a = Sin(x)  y = local.Flat(a) }
    <domain: "local", opset_import: ["": 21]>
    Flat (p) => (q) { t = Constant<value_ints=[1,-1]>()  q = Reshape(p, t) }"""


def model(text, **weights):
    domains = [name for name in ("local", "acme") if f"{name}." in text]
    return parse(text, domains=domains, **{name: np.asarray(x) for name, x in weights.items()})


def one_node(call, shape="1,4", result="?,?", **weights):
    return model(f"g (float[{shape}] x) => (float[{result}] y) {{ [it] y = {call} }}", **weights)


def dims(port):
    return [dim.dim_param or dim.dim_value for dim in port.type.tensor_type.shape.dim]


BATCHES = {
    "heads": (model(HEADS, **TARGETS), {"x": 0}, [0]),
    "sequence first": (
        model(SEQUENCE_FIRST, flat=[6, 8], w=noise(8, 8), heads=[6, 2, 4], whole=[6, 1, 8]),
        {"x": 0},
        [1],
    ),
    "class token": (
        one_node("Concat<axis=1>(c, x)", "1,3,4", "1,4,4", c=noise(1, 1, 4)),
        {"x": 0},
        [0],
    ),
    "fixed state": (model(LSTM % "", h=noise(1, 1, 2), **GATES), {"x": 1}, [2, 1]),
    "fed state": (model(LSTM % ", float[1,1,2] h", **GATES), {"x": 1, "h": 1}, [2, 1]),
    "sizes": (one_node("Resize(x, , , s)", "1,2,3,3", "1,2,6,6", s=[1, 2, 6, 6]), {"x": 0}, [0]),
    "mask lookup": (
        model(
            "g (float[1,4] x) => (float[1,1,3] y) { a = Reshape(x, t) y = Gather(a, i) }",
            t=[-1],
            i=[[[3, 0, 1]]],
        ),
        {"x": 0},
        [0],
    ),
    "assignment": (
        one_node("ScatterND(x, i, u)", "1,4", "1,4", i=[[[0, 3], [0, 1]]], u=noise(1, 2)),
        {"x": 0},
        [0],
    ),
    "bias by head": (
        model(
            """g (float[1,2,4] x) => (float[1,8] y) {
                a = Reshape(x, t)  b = Add(a, c)  y = Reshape(b, u) }""",
            u=[1, 8],
            t=[2, 4],
            c=noise(2, 4),
        ),
        {"x": 0},
        [0],
    ),
    "function": (model(FUNCTION), {"x": 0}, [0]),
    "shared target": (
        model(
            """g (float[1,4] x) => (float[1,2,2] y) {
                a = Reshape(x, t)  b = Reshape(w, t)  y = Add(a, b) }""",
            t=[1, 2, 2],
            w=noise(4),
        ),
        {"x": 0},
        [0],
    ),
}


@pytest.mark.parametrize("size", [3, "n"])
@pytest.mark.parametrize("name", BATCHES)
def test_each_row_gets_what_the_original_gives_it(fold, name, size):
    original, axes, output_axes = BATCHES[name]
    old = {port.name: dims(port) for port in original.graph.input}
    shapes = {x: [size if at == axes[x] else n for at, n in enumerate(old[x])] for x in old}
    folded = fold(original, input_shapes=shapes)
    rows = [{x: noise(*old[x], seed=row) for x in old} for row in range(3)]
    results = zip(*(session(original).run(None, row) for row in rows), strict=True)
    feed = {x: np.concatenate([row[x] for row in rows], axes[x]) for x in old}
    assert_same(session(folded.model).run(None, feed), [*map(np.concatenate, results, output_axes)])
    for port, axis in zip(folded.model.graph.output, output_axes, strict=True):
        assert dims(port)[axis] == size or (size == "n" and isinstance(dims(port)[axis], str))
    assert size == "n" or "Shape" not in folded.ops


def test_the_summary_names_the_targets_that_follow(fold):
    (note,) = fold(model(HEADS, **TARGETS), input_shapes={"x": [2, 6, 8]}).report.notes
    assert "the batch: dim 0 of 'x' from 1 to 2" in note
    assert "Reshape 'split', Reshape 'merge', Reshape 'u' and 1 more" in note


def test_a_batch_shrinks_past_a_constant_whose_rows_are_equal(fold):
    row = noise(1, 4)
    original = one_node("Add(x, c)", "2,4", "2,4", c=np.tile(row, (2, 1)))
    folded = fold(original, input_shapes={"x": [1, 4]})
    assert_same(session(folded.model).run(None, {"x": row}), [2 * row])


def test_a_batch_changes_beside_a_dynamic_dim(fold):
    text = """g (float[1,s,4] x) => (float[1,s,4] y) {
        a = Reshape(x, t)  b = Softmax(a)  y = Reshape(b, u) }"""
    original = model(text, t=[1, -1, 2, 2], u=[1, 0, 4])
    folded, x = fold(original, input_shapes={"x": [2, "s", 4]}), noise(2, 5, 4)
    rows = [session(original).run(None, {"x": row[None]})[0] for row in x]
    assert_same(session(folded.model).run(None, {"x": x}), [np.concatenate(rows)])


BRANCH = """If(c) <then_branch = t () => (float[1,4] p) { p = Sin(x) },
                   else_branch = e () => (float[1,4] q) { q = Cos(x) }>"""


@pytest.mark.parametrize(
    ("original", "cause"),
    [
        (one_node("Softmax<axis=0>(x)"), "works along the batch"),
        (one_node("Squeeze(x, a)", result="4", a=[0]), "works along the batch"),
        (one_node("Gather(x, i)", result="4", i=0), "works along the batch"),
        (one_node("Gather(x, i)", "2,4", i=[1, 0]), "works along the batch"),
        (one_node("GatherND(x, i)", "2,4", "2", i=[[0, 1], [1, 2]]), "works along the batch"),
        (one_node("Slice(x, a, b)", a=[0], b=[1]), "works along the batch"),
        (one_node("Tile(x, r)", r=[2, 1]), "works along the batch"),
        (one_node("Concat<axis=0>(x, c)", c=noise(1, 4)), "works along the batch"),
        (one_node("Gemm<transB=1>(x, x)"), "in different places"),
        (one_node("Add(x, c)", c=noise(3, 4)), "broadcasts along the batch"),
        (one_node("Expand(x, s)", s=[3, 4]), "broadcasts along the batch"),
        (one_node("Add(x, c)", "2,4", c=noise(2, 4)), "reads 'c', which has the old size"),
        (one_node("Reshape(x, t)", "2,3", t=[3, 2]), "splits the batch"),
        (one_node("Flatten<axis=0>(x)"), "no axis for the batch"),
        (one_node("RandomNormalLike(x)"), "other numbers for each row"),
        (one_node("acme.Op(x)", result="1,4"), "not known to work at another size"),
        (one_node(BRANCH, c=True), "If a plain fold removes the If"),
    ],
)
def test_a_node_that_may_mix_rows_is_named(fold, original, cause):
    shape = [5, *dims(original.graph.input[0])[1:]]
    with pytest.raises(FoldError, match=f"dim 0 of 'x' from . to 5: the .* node 'it' .*{cause}"):
        fold(original, input_shapes={"x": shape}, trust_shapes=True)


def test_a_sequence_of_one_is_not_taken_for_a_batch(fold):
    original = one_node("Add(x, position)", "1,1,4", "1,1,4", position=noise(1, 4))
    with pytest.raises(FoldError, match="a batch or a sequence of one position"):
        fold(original, input_shapes={"x": [1, 7, 4]})


def test_inputs_must_agree_on_the_batch(fold):
    text = "g (float[1,4] x, float[1,4] z) => (float[1,4] y) { y = Add(x, z) }"
    with pytest.raises(FoldError, match="only one can be the batch"):
        fold(text, input_shapes={"x": [2, 4], "z": [3, 4]})
    notes = fold(text, input_shapes={"x": [2, 4]}).report.notes
    assert "All rows of the batch share the input(s) 'z'." in notes


def test_a_cut_follows_the_batch_of_the_inputs_that_it_keeps(fold):
    original, shapes = model(HEADS, **TARGETS), {"x": [3, 6, 8]}
    folded = fold(original, outputs=["u"], input_shapes=shapes)
    assert dims(folded.model.graph.output[0]) == [3, 2, 6, 4]
    with pytest.raises(FoldError, match="size 1 built in for dim 0"):
        fold(original, inputs=["b"], input_shapes=shapes)


def detector(height, width, batch=1):
    """What an exporter writes for this size."""
    text = f"""g (float[{batch},2,{height},{width}] x) => (float[{batch},{height * width},2] y) {{
        a = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)  b = Resize(a, , , sizes)
        c = ReduceMean(x, axes)  d = Expand(c, sizes)  e = Sum(x, b, d)
        f = Reshape(e, flat)  y = Transpose<perm=[0,2,1]>(f) }}"""
    sizes, flat = [batch, 2, height, width], [batch, 2, height * width]
    return model(text, sizes=sizes, axes=[2, 3], flat=flat)


@pytest.mark.parametrize(
    "shape", [(1, 2, 12, 6), (3, 2, 12, 6), (1, 2, "h", "w"), ("n", 2, "h", 6)]
)
def test_another_image_size_is_what_an_export_at_that_size_gives(fold, shape):
    batch = 1 if shape[0] == 1 else 3
    folded, feed = fold(detector(8, 8), input_shapes={"x": shape}), {"x": noise(batch, 2, 12, 6)}
    assert_same(
        session(folded.model).run(None, feed), session(detector(12, 6, batch)).run(None, feed)
    )


@pytest.mark.parametrize("size", [12, 1, "n"])
@pytest.mark.parametrize(
    ("call", "weights"),
    [
        ("Add(x, c)", {"c": noise(2, 8)}),
        ("MatMul(x, c)", {"c": noise(8, 3)}),
        ("Concat<axis=1>(x, c)", {"c": noise(1, 1, 8)}),
        ("Slice(x, a, b, c)", {"a": [0], "b": [8], "c": [2]}),
        ("Gather<axis=2>(x, i)", {"i": [7]}),
        ("AveragePool<kernel_shape=[8]>(x)", {}),
        ("Reshape(x, t)", {"t": [2, 2, 4]}),
        ("Resize(x, , , s)", {"s": [1, 2, 16]}),
        ("Concat<axis=2>(x, c)", {"c": np.zeros((1, 2, 8), np.float32)}),
        ("Reshape(x, t)", {"t": [2, -1, 8]}),
    ],
)
def test_a_node_that_has_a_size_built_in_is_named(fold, call, weights, size):
    with pytest.raises(FoldError, match=r"dim 2 of 'x' from 8 to .*node 'it'.*export the model"):
        fold(one_node(call, "1,2,8", "?,?,?", **weights), input_shapes={"x": [1, 2, size]})


def group_norm(height, width):
    text = f"""g (float[1,4,{height},{width}] x) => (float[1,4,{height},{width}] y) {{
        a = Reshape(x, groups)  b = InstanceNormalization(a, w, w)  y = Reshape(b, image) }}"""
    return model(text, groups=[1, 2, -1], w=noise(2), image=[1, 4, height, width])


def tokens(height, width):
    text = f"""g (float[1,3,{height},{width}] x) => (float[1,3,{height},{width}] y) {{
        t = Transpose<perm=[0,3,2,1]>(x)  a = Reshape(t, flat)  b = CumSum(a, one)
        c = Reshape(b, image)  y = Transpose<perm=[0,3,2,1]>(c) }}"""
    return model(text, flat=[1, height * width, 3], one=1, image=[1, width, height, 3])


def image_pooling(height, width):
    text = f"""g (float[1,3,{height},{width}] x) => (float[1,3,{height},{width}] y) {{
        a = GlobalAveragePool(x)  y = Resize(a, , , sizes) }}"""
    return model(text, sizes=[1, 3, height, width])


@pytest.mark.parametrize("size", [(4, 10), (6, 10), ("h", "w")])
@pytest.mark.parametrize("export", [group_norm, tokens, image_pooling])
def test_a_target_follows_the_image_that_it_restores(fold, export, size):
    original = export(4, 4)
    channels = dims(original.graph.input[0])[1]
    folded = fold(original, input_shapes={"x": [1, channels, *size]})
    height = 4 if size[0] == 4 else 6
    feed, twin = {"x": noise(1, channels, height, 10)}, export(height, 10)
    assert_same(session(folded.model).run(None, feed), session(twin).run(None, feed))


@pytest.mark.parametrize(
    ("shape", "target"), [("1,4,4,3", [1, 1, 4, 1, 4, 3]), ("1,4,8,1", [1, 8, 4])]
)
def test_a_target_that_could_mean_two_things_is_refused(fold, shape, target):
    original = one_node("Reshape(x, t)", shape, ",".join("?" * len(target)), t=target)
    with pytest.raises(FoldError, match="could mean several things"):
        fold(original, input_shapes={"x": [1, 8, 8, int(shape[-1])]})


@pytest.mark.parametrize(
    ("nodes", "number"),
    [
        ("s = ReduceSum(x, axes) [it] y = Div(s, n)", np.float32(24)),
        ("s = ReduceSum(x, axes) t = Flatten(s) [it] y = Mul(n, t)", np.float32(1 / 23)),
        ("f = Flatten(x) i = ArgMax<axis=1>(f) [it] y = Mod(i, n)", 6),
    ],
)
def test_a_size_that_a_number_stands_for_is_refused(registry, nodes, number):
    def resized(n):
        original = model(f"g (float[1,4,6] x) => (y) {{ {nodes} }}", axes=[1, 2], n=n)
        return gekernel_onnx.fold(original, registry=registry, input_shapes={"x": [1, 8, 10]})

    with pytest.raises(FoldError, match="node 'it' has the old size built in"):
        resized(number)
    resized(number * 7)


@pytest.mark.parametrize("shape", [(9, 1, 3), (9, 4, 3), ("t", "n", 3)])
def test_the_first_dim_of_an_rnn_is_its_length(fold, shape):
    original = model(LSTM % "", h=noise(1, 1, 2), **GATES)
    folded = fold(original, input_shapes={"x": shape})
    twin = model((LSTM % "").replace("[5,", "[9,"), h=noise(1, 1, 2), **GATES)
    x = noise(9, 1 if shape[1] == 1 else 4, 3)
    rows = [session(twin).run(["y"], {"x": row})[0] for row in np.split(x, x.shape[1], 1)]
    assert_same(session(folded.model).run(["y"], {"x": x}), [np.concatenate(rows, 2)])


def checked(registry, original, shape):
    options = {"registry": registry, "input_shapes": {"x": shape}, "check": True}
    return gekernel_onnx.fold_with_report(original, **options)[1].check


def test_the_check_compares_rows_and_says_what_it_leaves_out(registry):
    check = checked(registry, detector(8, 8), ["n", 2, "h", 8])
    assert check.passed
    assert "row by row" in check.detail and "only at the old size of dim 2 of 'x'" in check.detail
    check = checked(registry, detector(8, 8), [1, 2, 4, 8])
    assert not check.passed and "does not take the new size of dim 2 of 'x'" in check.detail


def test_the_check_sees_rows_that_mix(registry, monkeypatch):
    def assume_apart(self, node, old, axes):
        self._places[node.results[0]] = self._places[node.input(0)]

    monkeypatch.setattr(BatchWalk, "_map_rows", assume_apart)
    with pytest.raises(FoldError, match="the check failed"):
        checked(registry, one_node("Softmax<axis=0>(x)", "2,4"), [3, 4])
