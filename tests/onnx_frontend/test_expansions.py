"""Each expansion against onnxruntime's own kernel, on ordinary and extreme values."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gekernel_core as core
import gekernel_onnx
from support.folded import assert_same, noise, parse, session

TYPES = {np.float16: "float16", np.float32: "float", np.float64: "double"}
EXTREMES = [0, 1e-7, 1e-3, 0.5, 3, 12, 20, 90, 800, 6e4, 1e30, np.inf, np.nan]


def expanded(registry, call, opset, feed, outputs="y"):
    """A model of one node, whose dims are dynamic, and that model without its op."""
    ports = [
        f"{TYPES[x.dtype.type]}[{','.join(f'{name}{i}' for i in range(x.ndim))}] {name}"
        for name, x in feed.items()
    ]
    model = parse(f"g ({', '.join(ports).replace('[]', '')}) => ({outputs}) {{ {call} }}", opset)
    op_type = model.graph.node[-1].op_type
    folded, report = gekernel_onnx.fold_with_report(
        model, registry=registry, avoid_ops=[op_type], strict=True
    )
    assert op_type not in report.ops_after
    assert folded.opset_import == model.opset_import
    return model, folded


def assert_agrees(registry, call, opset, outputs="y", **feed):
    model, folded = expanded(registry, call, opset, feed, outputs)
    assert_same(session(folded).run(None, feed), session(model).run(None, feed))


def extremes(dtype, most=np.inf):
    values = np.array([x for x in EXTREMES if x <= most or most == np.inf])
    with np.errstate(over="ignore"):
        return np.concatenate([values, -values]).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("call", "opsets"),
    [
        ("Celu<alpha=2.0>(x)", [12]),
        ("Clip<min=-1.0, max=6.0>(x)", [9]),
        ("Elu<alpha=0.5>(x)", [9, 22]),
        ("Gelu(x)", [20]),
        ('Gelu<approximate="tanh">(x)', [20]),
        ("HardSigmoid(x)", [9, 22]),
        ("HardSwish(x)", [14, 22]),
        ("IsNaN(x)", [9, 13, 20]),
        ("LeakyRelu<alpha=0.1>(x)", [9, 16]),
        ("Mish(x)", [18, 22]),
        ("Relu(x)", [9, 14]),
        ("Selu(x)", [9, 22]),
        ("Shrink<bias=1.0>(x)", [9]),
        ("Softplus(x)", [9, 22]),
        ("Softsign(x)", [9, 22]),
        ("Swish(x)", [24]),
        ("ThresholdedRelu(x)", [10, 22]),
    ],
)
def test_an_activation(registry, call, opsets, dtype):
    dtype = np.float32 if call.startswith("Celu") else dtype
    for opset in opsets:
        assert_agrees(registry, f"y = {call}", opset, x=extremes(dtype))


def test_softplus_keeps_its_tail(registry):
    feed = {"x": np.linspace(-80, 100, 721, dtype=np.float32)}
    _, folded = expanded(registry, "y = Softplus(x)", 13, feed)
    (y,) = session(folded).run(None, feed)
    np.testing.assert_allclose(y, np.logaddexp(0, feed["x"].astype(float)), 5e-4)


@pytest.mark.parametrize("bounds", ["", ", low", ", , high", ", low, high", ", high, low"])
def test_clip_with_optional_bounds(registry, bounds):
    limits = {"low": np.array(-1, np.float32), "high": np.array(6, np.float32)}
    call = f"c = Clip(x{bounds})"
    assert_agrees(registry, call, 13, "c", x=extremes(np.float32, 1e30), **limits)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("opset", [9, 13, 18])
@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
def test_a_softmax(registry, op, opset, dtype):
    x = (noise(2, 3, 4) * [1, 1, 300, 9000]).astype(dtype)
    x[0, 0, 0] = -np.inf
    for attrs in ("", "<axis=1>"):
        assert_agrees(registry, f"y = {op}{attrs}(x)", opset, x=x)


@pytest.mark.parametrize("dtype", list(TYPES))
@pytest.mark.parametrize("op", ["L1", "L2", "LogSum", "LogSumExp", "SumSquare"])
def test_a_reduction(registry, op, dtype):
    # onnxruntime itself overflows beyond these.
    largest = {"SumSquare": 20, "LogSumExp": 200}.get(op, 1000)
    x = abs(noise(2, 3, 4) * largest).astype(dtype)
    assert_agrees(registry, f"y = Reduce{op}<axes=[1], keepdims=0>(x)", 11, x=x)
    assert_agrees(registry, f"y = Reduce{op}<axes=[0,-1]>(x)", 13, x=x)
    assert_agrees(registry, f"y = Reduce{op}(x)", 18, x=x)
    axes = "a = Constant<value_ints=[-1]>()"
    assert_agrees(registry, f"{axes} y = Reduce{op}<keepdims=0>(x, a)", 18, x=x)


def test_log_sum_exp_of_extremes(registry):
    x = np.array([[-np.inf, -np.inf], [-np.inf, 1], [np.inf, 1], [5000, 1]], np.float32)
    _, folded = expanded(registry, "y = ReduceLogSumExp<axes=[1], keepdims=0>(x)", 13, {"x": x})
    assert session(folded).run(None, {"x": x})[0].tolist() == [-np.inf, 1, np.inf, 5000]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("call", "opset", "outputs", "size"),
    [
        ("LayerNormalization(x, w, b)", 17, "y", (5,)),
        ("LayerNormalization<axis=1, epsilon=0.5>(x, w)", 18, "y, mean, inverse", (4, 5)),
        ("RMSNormalization(x, w)", 23, "y", (5,)),
        ("InstanceNormalization(x, w, b)", 9, "y", (4,)),
        ("GroupNormalization<num_groups=2>(x, w, b)", 21, "y", (4,)),
        ("BatchNormalization(x, w, b, b, w)", 15, "y", (4,)),
    ],
)
def test_a_normalization_whose_squares_overflow_float16(
    registry, call, opset, outputs, size, dtype
):
    w, b = (abs(noise(*size, dtype=dtype, seed=seed)) + 1 for seed in (1, 2))
    x = noise(2, 4, 5, dtype=dtype) * dtype(500)
    assert_agrees(registry, f"{outputs} = {call}", opset, outputs, x=x, w=w, b=b)


@pytest.mark.parametrize(
    ("call", "opset", "size"),
    [
        ("LayerNormalization(x, w, b)", 17, 8),
        ("InstanceNormalization(x, w, b)", 13, 2),
        ("GroupNormalization<num_groups=2>(x, w, b)", 18, 2),
        ("GroupNormalization<num_groups=2>(x, w, b)", 21, 2),
        ("MeanVarianceNormalization<axes=[2]>(x)", 13, 2),
    ],
)
def test_a_normalization_at_a_large_mean(registry, call, opset, size):
    centred = np.tile(np.array([-2, 2], np.float32), (1, 2, 4))
    feed = {"x": centred + 30_000, "w": np.ones(size, np.float32), "b": np.zeros(size, np.float32)}
    _, folded = expanded(registry, f"y = {call}", opset, feed)
    assert_same(session(folded).run(None, feed), [centred / 2])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    "call",
    [
        "Gemm(a, b)",
        "Gemm<transA=1>(a, b, c)",
        "Gemm<transB=1, alpha=0.5, beta=-2.0>(a, b, c)",
        "Gemm<alpha=2.0, beta=0.0>(a, b, c)",
        "Sum(a, b, c)",
        "PRelu(a, c)",
        "GreaterOrEqual(a, b)",
        "LessOrEqual(a, c)",
    ],
)
def test_an_op_of_matrices(registry, call, dtype):
    a, b = (noise(3, 3, dtype=dtype, seed=seed) for seed in (1, 2))
    assert_agrees(registry, f"y = {call}", 13, a=a, b=b, c=noise(3, dtype=dtype))


def test_a_float16_gemm_is_scaled_down_before_it_overflows(registry):
    a = np.full((2, 2), 300, np.float16)
    assert_agrees(registry, "y = Gemm<alpha=0.125>(a, a)", 13, a=a)


@pytest.mark.parametrize(
    "call",
    [
        "DepthToSpace<blocksize=2>",
        'DepthToSpace<blocksize=2, mode="CRD">',
        "SpaceToDepth<blocksize=2>",
    ],
)
def test_a_later_function_serves_an_older_op_set(registry, call):
    if onnx.defs.onnx_opset_version() < 28:
        pytest.skip("this onnx has no such function")
    text = f"g (float[n,4,2,6] x) => (y) {{ y = {call}(x) }}"
    model, feed = parse(text, 11), {"x": noise(1, 4, 2, 6)}
    folded = gekernel_onnx.fold(model, registry=registry, supported_ops=["Reshape", "Transpose"])
    assert_same(session(folded).run(None, feed), session(model).run(None, feed))


def test_a_function_with_a_split_and_one_with_omitted_ports(registry):
    x, cos, sin = noise(2, 3, 5, 4), noise(2, 5, 2, seed=1), noise(2, 5, 2, seed=2)
    assert_agrees(registry, "y = RotaryEmbedding(x, cos, sin)", 23, x=x, cos=cos, sin=sin)
    feed = {"q": x * 40, "k": noise(2, 3, 5, 4, seed=1), "v": noise(2, 3, 5, 4, seed=2)}
    assert_agrees(registry, "y = Attention<is_causal=1>(q, k, v)", 23, **feed)


@pytest.mark.parametrize(
    ("call", "supported"),
    [
        ("LayerNormalization(x, x)", "ReduceMean Sub Mul Add Sqrt Div"),
        ('Gelu<approximate="tanh">(x)', "Tanh Mul Add"),
        ("HardSwish(x)", "Clip Mul Add"),
        ("HardSwish(x)", "Min Max Mul Add"),
    ],
)
def test_a_short_list_of_ops_suffices(registry, call, supported):
    model, feed = parse(f"g (float[9] x) => (y) {{ y = {call} }}"), {"x": noise(9) * 4}
    folded = gekernel_onnx.fold(model, registry=registry, supported_ops=supported.split())
    assert_same(session(folded).run(None, feed), session(model).run(None, feed))


@st.composite
def einsums(draw):
    sizes = {label: draw(st.integers(1, 3)) for label in "abcdE"}
    labels = st.lists(st.sampled_from("abcdE"), max_size=4)
    terms, arrays = [], []
    for seed in range(draw(st.integers(1, 2))):
        own, hidden = draw(labels), draw(st.sampled_from([(), (), (2,), (3, 1), (3, 2)]))
        own_sizes = {label: draw(st.sampled_from([sizes[label]] * 5 + [1])) for label in own}
        shape = [own_sizes[label] for label in own]
        terms.append("..." * bool(hidden) + "".join(own))
        arrays.append(noise(*hidden, *shape, seed=seed))
    equation = ", ".join(terms)
    if draw(st.booleans()):
        kept = [x for x in draw(st.permutations("abcdE")) if x in equation and draw(st.booleans())]
        equation += " -> " + "".join(kept) + "..." * ("..." in equation)
    return equation, arrays


@given(einsums())
def test_an_einsum(registry, case):
    equation, arrays = case
    feed = dict(zip("xz", arrays, strict=False))
    ports = ", ".join(f"float{list(x.shape) or ''} {name}" for name, x in feed.items())
    model = parse(f'g ({ports}) => (y) {{ y = Einsum<equation="{equation}">({",".join(feed)}) }}')
    folded = gekernel_onnx.fold(model, registry=registry, avoid_ops=["Einsum"], strict=True)
    assert_same(session(folded).run(None, feed), [np.asarray(np.einsum(equation, *arrays))])


@pytest.mark.parametrize("equation", ["bhd,bhd->b", "bsd,dhk->bshk", "abc,cb->a"])
def test_an_einsum_of_dynamic_dims(registry, equation):
    x, z = (noise(*[3] * len(term), seed=len(term)) for term in equation.split("-")[0].split(","))
    assert_agrees(registry, f'y = Einsum<equation="{equation}">(x, z)', 12, x=x, z=z)


@pytest.mark.parametrize(
    ("call", "opset", "reason"),
    [
        ('y = Einsum<equation="ii->i">(x)', 13, "a diagonal needs static sizes"),
        ('y = Einsum<equation="ij,jk,kl">(x, x, x)', 13, "one or two operands"),
        ("y = Pow(x, x)", 13, "only a square or a cube"),
        ("y = Bernoulli(x)", 15, "random"),
        ("y = LeakyRelu(x)", 8, "op set 8 has no Where"),
        ("y = Relu(x)", 7, "does not broadcast"),
    ],
)
def test_what_is_not_expanded(registry, call, opset, reason):
    with pytest.raises(core.FoldError, match=reason):
        expanded(registry, call, opset, {"x": noise(2, 2)})
