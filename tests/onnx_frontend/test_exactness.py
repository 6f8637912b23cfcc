"""Corners in which a default fold must give the very same values, in a model that still loads."""

import random

import numpy as np
import onnx
import pytest

import gekernel_onnx
from support.folded import assert_same, needs_opset, noise, parse, session


def random_ceil_pool(rng):
    """A pool in the text form, and the shape of an input that it fits."""
    op = rng.choice(["AveragePool", "LpPool", "MaxPool"])
    kernel, strides = ([rng.randint(1, high) for _ in range(2)] for high in (3, 4))
    padding = rng.choice(["NOTSET"] * 4 + ["VALID", "VALID" if op == "MaxPool" else "SAME_UPPER"])
    attrs = f'ceil_mode=1, kernel_shape={kernel}, strides={strides}, auto_pad="{padding}"'
    if padding == "NOTSET":
        attrs += f", pads={[rng.randrange(size) for size in kernel * 2]}"
        attrs += f", dilations={[rng.randint(1, 2), 1]}"
    attrs += f", count_include_pad={rng.randint(0, 1)}" * (op == "AveragePool")
    return f"{op}<{attrs}>", (1, 2, rng.randint(5, 9), rng.randint(3, 9))


def test_a_pool_in_ceil_mode_keeps_its_size_once_its_input_is_static(registry):
    rng, rewritten = random.Random(0), 0
    for _ in range(200):
        pool, shape = random_ceil_pool(rng)
        text = f"""g (float[1,2,h,w] x) => (float[1,2,?,?] y, int64[4] s) {{
            y = {pool}(x) s = Shape(y) }}"""
        model, feed = parse(text, opset=19), {"x": noise(*shape)}
        dims = rng.choice([{"h": shape[2], "w": shape[3]}, {"h": shape[2]}, {"w": shape[3]}])
        folded, report = gekernel_onnx.fold_with_report(
            model, registry=registry, dims=dims, strict=True
        )
        rewritten += "resolve_ceil_mode" in repr(report.rewrites)
        onnx.checker.check_model(folded, full_check=True)
        wanted = session(model).run(None, feed)
        assert_same(session(folded, optimised=True).run(None, feed), wanted)
        inferred = onnx.shape_inference.infer_shapes(folded).graph.output[0].type.tensor_type
        for dim, size in zip(inferred.shape.dim, wanted[0].shape, strict=True):
            assert dim.dim_value in (0, size), pool
    assert rewritten > 50


def test_the_sign_of_a_zero_survives_a_negated_condition(fold):
    folded = fold(
        """g (bool[2] c, float[2] a, float[2] b) => (float[2] y) {
            n = Not(c) chosen = Where(n, a, b) y = Reciprocal(chosen) }"""
    )
    zeros = np.float32([-0.0, -0.0])
    folded.agrees({"c": np.array([True, False]), "a": zeros, "b": zeros})


def test_a_window_of_masked_scores_stays_infinite(fold):
    text = """g (float[1,1,3] x) => (float[1,1,4] y) <int64[6] pads = {0,0,1,0,0,1}> {
        p = Pad(x, pads, least) y = MaxPool<kernel_shape=[2]>(p) }"""
    folded = fold(parse(text, least=np.float32(-np.inf)))
    folded.agrees({"x": np.full((1, 1, 3), -np.inf, np.float32)})


def test_a_computed_target_takes_an_empty_batch(fold):
    folded = fold(
        """g (float[n,8,s] x) => (float[n,2,4,s] y) <int64[2] heads = {2, 4}> {
            n = Shape<end=1>(x) s = Shape<start=2>(x) t = Concat<axis=0>(n, heads, s)
            y = Reshape(x, t) }"""
    )
    folded.agrees({"x": noise(0, 8, 3)}, {"x": noise(2, 8, 3)}, optimised=True)


@pytest.mark.parametrize(
    ("shape", "target", "written"),
    [
        ("3,6,4", [0, -1, 2], [3, 12, 2]),
        ("n,6,4", [0, 12, 2], [0, 12, 2]),
        ("0,6,4", [0, 24], [0, 24]),
    ],
)
def test_a_static_reshape_holds_its_sizes_unless_it_is_empty(fold, shape, target, written):
    dims = ",".join("?" * len(target))
    text = f"g (float[{shape}] x) => (float[{dims}] y) {{ y = Reshape(x, t) }}"
    assert fold(parse(text, t=np.array(target))).argument("Reshape") == written


@pytest.mark.parametrize(
    ("opset", "output", "nodes"),
    [
        (
            21,
            "float[n,1,3]",
            "a = Reshape(q, flat) b = Reshape(a, wide) y = DequantizeLinear(b, s)",
        ),
        (19, "int64[2]", "a = Cast<to=1>(q) y = Shape(a)"),
    ],
)
def test_a_rare_dtype_reaches_no_new_op_type(fold, opset, output, nodes):
    text = f"""g (float[n,3] x) => ({output} y)
        <int64[3] flat = {{0,3,1}}, int64[3] wide = {{0,1,3}},
         float s = {{0.1}}, float8e4m3fn z = {{0}}>
        {{ q = QuantizeLinear(x, s, z) {nodes} }}"""
    folded = fold(parse(text, opset)).agrees({"x": noise(2, 3)})
    assert "Unsqueeze" not in folded.ops


def test_an_output_of_a_rare_dtype_needs_no_identity(fold):
    folded = fold("g (int4[2,4] x) => (int4[2,4] y) { t = Transpose(x) y = Transpose(t) }")
    assert "Identity" not in folded.ops
    assert session(folded.model).get_outputs()[0].shape == [2, 4]


@pytest.mark.parametrize(
    "statistics", ["", "m = Identity(b) v = Identity(g)", "m = Cast<to=1>(b) v = Abs(g)"]
)
def test_running_statistics_are_not_shared(fold, statistics):
    text = f"""g (float[4,2,5] x) => (float[4,2,5] y) {{
        {statistics} y, new_m, new_v = BatchNormalization<training_mode=1>(x, g, b, m, v) }}"""
    weights = {"g": np.ones(2, np.float32), "b": np.zeros(2, np.float32)}
    weights |= {} if statistics else {"m": weights["b"], "v": weights["g"]}
    fold(parse(text, **weights)).agrees({"x": noise(4, 2, 5) + 3}, {"x": noise(4, 2, 5, seed=1)})


@pytest.mark.parametrize(("scale", "is_exact"), [(3, False), (0.75, False), (4, True)])
def test_only_a_power_of_two_scales_a_dynamic_size_exactly(fold, scale, is_exact):
    text = """g (uint8[n] x) => (int64[1] y) {
        r = Resize(x, "", scale) new = Shape(r) old = Shape(x)
        a = Mul(old, times) b = Div(a, over) y = Sub(b, new) }"""
    times, over = (np.array([each]) for each in scale.as_integer_ratio())
    folded = fold(parse(text, scale=np.float32([scale]), times=times, over=over))
    assert ("Resize" not in folded.ops) == is_exact
    folded.agrees({"x": np.zeros(5_592_407, np.uint8)})


@needs_opset(25)
def test_attention_scores_cover_the_past_without_present_outputs(fold):
    text = """g (float[1,2,3,4] q, float[1,2,5,4] k, float[1,2,p,4] past)
        => (float[1,2,3,?] scores, int64[4] size) {
        y, "", "", scores = Attention(q, k, k, "", past, past) size = Shape(scores) }"""
    folded = fold(parse(text, opset=25), dims={"p": 4})
    assert folded.constant("size").tolist() == [1, 2, 3, 9]
    feed = {"q": noise(1, 2, 3, 4), "k": noise(1, 2, 5, 4), "past": noise(1, 2, 4, 4)}
    folded.agrees(feed, optimised=True)


def test_a_quantized_concat_passes_over_an_empty_part(fold):
    text = """g (uint8[n,1] a, uint8[m,k] b) => (int64[1] y) <float s = {0.1}, uint8 z = {3}> {
        joined = com.microsoft.QLinearConcat<axis=0>(s, z, a, s, z, b, s, z)
        y = Shape<start=1>(joined) }"""
    folded = fold(parse(text, domains=["com.microsoft"]))
    folded.agrees({"a": np.zeros((0, 1), np.uint8), "b": np.zeros((2, 3), np.uint8)})


def test_running_statistics_are_not_shared_outside_a_kept_function(fold):
    text = """g (float[4,2,5] x) => (float[4,2,5] y) { y = my.Norm(x, g, b, m, v) }
        <domain: "my", opset_import: ["": 21]> Norm (x, g, b, m, v) => (y) {
            y, new_m, new_v = BatchNormalization<training_mode=1>(x, g, b, m, v) }"""
    ones, zeros = np.ones(2, np.float32), np.zeros(2, np.float32)
    model = parse(text, domains=["my"], g=ones, b=zeros, m=zeros, v=ones)
    fold(model, keep_functions=True).agrees({"x": noise(4, 2, 5) + 3})


@pytest.mark.parametrize(
    "node",
    [
        'y = Resize(x, "", scales)',
        'y = MaxPool<kernel_shape=[3], dilations=[2], auto_pad="SAME_UPPER">(x)',
        "y, i = MaxPool<kernel_shape=[1], strides=[4], ceil_mode=1>(x)",
        'y = ConvTranspose<strides=[2], output_padding=[1], auto_pad="SAME_UPPER">(x, w)',
        "y = Slice(x, two, most, two, back)",
    ],
)
def test_a_size_that_inference_gets_wrong_is_kept_from_the_optimiser(fold, node):
    def model(length):
        text = f"""g (float[1,1,{length}] x) => (float[?,?,?] z, int64[3] s)
            <int64[1] two = {{2}}, int64[1] most = {{{2**63 - 1}}}, int64[1] back = {{-1}}>
            {{ {node} z = Neg(y) s = Shape(z) }}"""
        return parse(text, 19, scales=np.float32([1, 1, 0.9]), w=noise(1, 1, 1))

    fold(model("n"), dims={"n": 10}).agrees({"x": noise(1, 1, 10)}, optimised=True)
    assert "SequenceAt" not in fold(model(10)).ops


def test_an_average_that_skips_elements_keeps_its_ceil_mode(fold):
    text = """g (float[1,1,3,4] x) => (float[1,1,?,?] y) { y = AveragePool<kernel_shape=[2,3],
        strides=[3,2], ceil_mode=1, auto_pad="SAME_LOWER", count_include_pad=1>(x) }"""
    fold(parse(text, 12)).agrees({"x": noise(1, 1, 3, 4)})


def test_an_unrolled_loop_stacks_no_rare_dtype(fold):
    text = """g (float[3] x) => (float[2,3] y) <int64 trips = {2}> {
        stack = Loop(trips, "") <body = b (int64 i, bool c) => (bool d, float8e4m3fn[3] q) {
            d = Identity(c) f = Cast<to=1>(i) sum = Add(x, f) q = Cast<to=17>(sum) }>
        y = Cast<to=1>(stack) }"""
    fold(parse(text), unroll_loops=True).agrees({"x": noise(3)})
