"""Nodes that nobody wrote down: damaged ones, and windows of any size."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

from gekernel_core import Dim, NotChanged, Tensor
from gekernel_core.folding import Node, Value
from support.floors import floor

from .cases import ALL, QUANTIZED, case, ones
from .harness import SIZES, SYMBOLS, assert_compatible, evaluate, parts

DIMS = {name: Dim.size(name) for name in SYMBOLS}
ODD_INPUTS = [
    "? *",
    "? B,S",
    None,
    "float32 *",
    "int32 *",
    *(f"float32 {','.join('BS0P1T'[:rank])}" for rank in range(7)),
    np.int32(-3),
    np.int64([]),
    np.int64([2**62, -1]),
]
ODD_ATTRIBUTES = [
    None,
    0,
    -1,
    2,
    2**62,
    0.5,
    "text",
    [0],
    [-1, 0],
    [1, 1, 1],
    [0.5],
    ["a"],
    Tensor(ones(2)),
]
OPTIONAL_ATTRIBUTES = """
    auto_pad axis bits ceil_mode channels_last dilation dilations dim direction gather_axis
    kernel_shape pads qkv_hidden_sizes stash_type state_window strides transBatchA v_head_size
"""


def damaged(original):
    """The node with one input or attribute wrong, in every way, and with too few or many ports."""
    inputs = original.inputs
    for position in range(len(inputs)):
        yield replace(original, inputs=inputs[:position])
        for odd in ODD_INPUTS:
            yield replace(original, inputs=[*inputs[:position], odd, *inputs[position + 1 :]])
    for name in {*original.attrs, *OPTIONAL_ATTRIBUTES.split()}:
        for odd in ODD_ATTRIBUTES:
            yield replace(original, attrs=original.attrs | {name: odd})
    yield replace(original, outputs=["float32"] * 6)
    yield replace(original, outputs=[None, "float32"])


def value(spec):
    if not isinstance(spec, str):
        return None if spec is None else Value.of(spec)
    dtype, dims, _ = parts(spec)
    shape = dims and tuple(evaluate(dim, DIMS) for dim in dims)
    return Value("", None if dtype == "?" else np.dtype(dtype), shape)


@pytest.mark.slow
@pytest.mark.parametrize("original", ALL, ids=lambda each: each.op)
def test_a_rule_declines_a_damaged_node_or_gives_sizes(registry, original):
    version = 1 if original.domain else original.opset
    rule = registry.find_rules(original.op, domain=original.domain or "ai.onnx", version=version)
    for each in damaged(original):
        attrs = {name: given for name, given in each.attrs.items() if given is not None}
        outputs = [spec and Value() for spec in each.outputs]
        node = Node(each.op, each.domain, list(map(value, each.inputs)), outputs, attrs=attrs)
        with suppress(NotChanged):
            if rule.infer.dtype:
                rule.infer.dtype(node)
        with suppress(NotChanged):
            answer = rule.infer.function(node)
            shapes = answer if isinstance(answer, list) else [answer]
            for shape in shapes if rule.infer.dtype else [shape for _, shape in answer]:
                assert all(not isinstance(dim, int) or dim >= 0 for dim in shape or ())


def test_a_malformed_node_keeps_its_dtype_and_does_not_stop_a_strict_fold():
    node = case("Attention", ["float32 B,S", ones(16, 48)], "float32", num_heads="two")
    assert node.inferred()[0] == [(np.float32, None)]


@st.composite
def windowed_nodes(draw):
    def some(count, low, high):
        return draw(st.lists(st.integers(low, high), min_size=count, max_size=count))

    kernel, (height, width) = some(2, 1, 4), some(2, 1, 9)
    padding = draw(st.sampled_from(["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]))
    attrs = {"strides": some(2, 1, 3), "auto_pad": padding, "kernel_shape": kernel}
    if padding == "NOTSET":
        attrs["pads"] = some(4, 0, min(kernel) - 1)
    dilated, rounded = {"dilations": some(2, 1, 2)}, {"ceil_mode": draw(st.integers(0, 1))}
    first, last = f"B,4,{height},{width}", f"uint8 B,{height},{width},4"
    weights = ones(6, 4, *kernel, dtype=np.uint8)
    op, inputs, extra = draw(
        st.sampled_from(
            [
                ("FusedConv", [f"float32 {first}", np.float32(weights)], dilated),
                ("QLinearConv", [last, *QUANTIZED, weights, *QUANTIZED * 2], {"channels_last": 1}),
                ("QLinearAveragePool", [f"uint8 {first}", *QUANTIZED * 2], rounded),
                ("NhwcMaxPool", [last], dilated | rounded),
            ]
        )
    )
    return case(op, inputs, "float32 *", **attrs, **extra)


@floor(0.5)
@given(windowed_nodes())
def test_windows_agree_with_the_kernel_and_the_loader(node):
    try:
        real = node.run(SIZES[0])
    except (Fail, InvalidArgument, RuntimeException):
        reject()
    inferred, _ = node.inferred(SIZES[0])
    assert len(inferred[0][1]) == 4
    assert_compatible(inferred, real)
    assert_compatible(inferred, node.loaded(SIZES[0]))
