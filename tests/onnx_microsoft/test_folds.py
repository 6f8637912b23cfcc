"""What the rules change about a fold."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import gekernel_core as core
from support.folded import noise, parse, ramp


def model(text, opset=21, **weights):
    return parse(text, opset, domains=["com.microsoft"], **weights)


@pytest.fixture(scope="module")
def without():
    return core.discover(exclude=["onnx_microsoft"])


def test_a_shape_is_read_through_a_quantized_op_only_with_the_plugin(fold, without):
    graph = model(
        """g (uint8[2,1,4] a, uint8[3,1] b) => (uint8[?,?] y)
        <float s = {0.5}, uint8 z = {0}, int64[1] first = {0}, int64[1] rest = {-1}> {
            sum = com.microsoft.QLinearAdd(a, s, z, b, s, z, s, z)
            shape = Shape(sum)
            rows = Gather(shape, first)
            target = Concat<axis=0>(rows, rest)
            y = Reshape(sum, target)
        }"""
    )
    feeds = {"a": ramp(2, 1, 4, dtype=np.uint8), "b": ramp(3, 1, dtype=np.uint8)}
    assert fold(graph).agrees(feeds).ops == {"QLinearAdd": 1, "Reshape": 1}
    assert fold(graph, without).agrees(feeds).ops["Shape"] == 1


@pytest.mark.parametrize(
    ("op", "opset"), [("LayerNormalization", 13), ("SimplifiedLayerNormalization", 21)]
)
def test_dims_flow_through_the_norms_of_the_default_domain(fold, op, opset):
    text = f"""g (float[B,S,4] x) => (float[B,S,4] y) {{
        normal = {op}(x, scale)
        shape = Shape(x)
        y = Expand(normal, shape)
    }}"""
    folded = fold(model(text, opset, scale=noise(4)), valid=False)
    assert folded.agrees({"x": noise(2, 3, 4)}).ops == {op: 1}


def test_the_standard_layer_norm_is_left_to_the_front_end():
    registry = core.discover(only=["onnx_microsoft"])
    assert registry.find_rules("LayerNormalization", domain="ai.onnx", version=16).infer
    assert not any(registry.find_rules("LayerNormalization", domain="ai.onnx", version=17))


def test_a_present_is_right_for_a_full_past_and_for_a_buffer(fold):
    graph = model(
        """g (float[1,1,32] qkv, float[1,1,P,8] past, int32[1] last, int64[1,T] mask)
          => (int64[1] length, int64[1] size) {
            tokens = Shape<start=1>(mask)
            total = Cast<to=6>(tokens)
            y, k, v = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>(
                qkv, , , past, past, last, total)
            length = Shape<start=2, end=3>(k)
            size = Shape<start=3>(k)
        }"""
    )
    feeds = [
        {
            "qkv": noise(1, 1, 32),
            "past": noise(1, 1, room, 8),
            "last": np.int32([4]),
            "mask": np.ones((1, 5), np.int64),
        }
        for room in (4, 9)
    ]
    assert fold(graph).agrees(*feeds).constant("size").tolist() == [8]
    for feed, length in zip(feeds, (5, 9), strict=True):
        pinned = fold(graph, dims={"P": feed["past"].shape[2], "T": 5}).agrees(feed)
        assert pinned.constant("length").tolist() == [length]


def thrice(call, ports="float[2,4] x"):
    """Two equal nodes that are read, and one that is not."""
    nodes = "\n".join(f"{name} = com.microsoft.{call}" for name in ("a", "b", "dead"))
    return model(f"g ({ports}) => (float[?,?] y) {{ {nodes} y = Sub(a, b) }}")


def test_pure_nodes_merge_and_dead_ones_go(fold, without):
    assert fold(thrice("Gelu(x)")).agrees({"x": noise(2, 4)}).ops["Gelu"] == 1
    assert fold(thrice("Gelu(x)"), without).ops["Gelu"] == 3


@pytest.mark.parametrize(
    "call",
    [
        "BiasDropout(x, x)",
        "PagedAttention<num_heads=1, kv_num_heads=1>(x, x, x, x, x)",
        "SparseAttention(x)",
        "DecoderMaskedMultiHeadAttention(x)",
        "DecoderMaskedSelfAttention(x)",
        "Sampling(x)",
    ],
)
def test_random_and_stateful_nodes_all_stay(fold, call):
    assert sum(fold(thrice(call)).ops.values()) == 4


@pytest.mark.parametrize("domain", ["", "com.microsoft."])
def test_quantization_marks_stay_as_the_standard_ones_do(fold, domain):
    graph = model(
        f"""g (float[2] x) => (float[2] y) <float[2] w = {{1, 2}}, float s = {{0.5}}> {{
            q = {domain}QuantizeLinear(w, s)
            a = {domain}DequantizeLinear(q, s)
            b = {domain}DequantizeLinear(q, s)
            dead = {domain}DequantizeLinear(q, s)
            y = Sum(x, a, b)
        }}"""
    )
    ops = fold(graph).agrees({"x": noise(2)}).ops
    assert ops == {"QuantizeLinear": 1, "DequantizeLinear": 2, "Sum": 1}


def test_dims_flow_through_what_the_optimizer_emits(fold, tmp_path):
    """Which ops those are depends on the CPU: FusedConv, or the ops on blocked channels."""
    graph = parse(
        """g (float[B,3,12,12] x) => (float[?,?,?,?] y) {
            c = Conv<strides=[2,2]>(x, w)
            r = Relu(c)
            y = MaxPool<kernel_shape=[2,2]>(r)
        }""",
        w=noise(20, 3, 3, 3),
    )
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    ort.InferenceSession(graph.SerializeToString(), options)
    graph = onnx.load(tmp_path / "optimized.onnx")
    assert any(node.domain.startswith("com.microsoft") for node in graph.graph.node)
    graph.graph.node.append(onnx.helper.make_node("Shape", ["y"], ["dims"], start=1))
    graph.graph.output.append(onnx.helper.make_tensor_value_info("dims", 7, [3]))
    folded = fold(graph, valid=False).agrees({"x": noise(2, 3, 12, 12)})
    assert folded.constant("dims").tolist() == [20, 4, 4]


def test_the_plugin_imports_only_what_a_domain_needs():
    code = (
        "import sys, gekernel_core\n"
        "registry = gekernel_core.discover(only=['onnx_microsoft'])\n"
        "assert registry.find_rules('SimplifiedLayerNormalization', domain='ai.onnx').pure\n"
        "assert 'gekernel_onnx_microsoft._ops' not in sys.modules\n"
        "assert registry.rules and not registry.problems\n"
        "assert not {'onnx', 'onnxruntime', 'gekernel_onnx'} & sys.modules.keys()\n"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
