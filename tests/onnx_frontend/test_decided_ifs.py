"""An If goes when a node that runs whenever it does takes the rank of only one branch."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from support.floors import rewrites
from support.folded import assert_same, noise, parse, session

REFUSALS = (errors.Fail, errors.InvalidArgument, errors.RuntimeException)
WEIGHTS = {
    "one": np.array([1]),
    "w3": noise(2, 2, 1),
    "w4": noise(2, 2, 1, 1),
    "rows": noise(2, 3),
    "deep": noise(1, 1, 1, 1),
    **{f"gates{count}": noise(1, 2 * count, 2) for count in (1, 3, 4)},
}
STRICT = [
    "Conv(r, w3)",
    "Conv(r, w4)",
    "ConvTranspose(r, w3)",
    "ConvTranspose(r, w4)",
    *(
        f"{op}Pool<kernel_shape = {kernel}>(r)"
        for op in ("Average", "Lp", "Max")
        for kernel in ([2], [1, 2])
    ),
    "Transpose<perm = [0, 2, 1]>(r)",
    "Transpose<perm = [0, 2, 1, 3]>(r)",
    "RNN<hidden_size = 2>(r, gates1, gates1)",
    "GRU<hidden_size = 2>(r, gates3, gates3)",
    "LSTM<hidden_size = 2>(r, gates4, gates4)",
]
LENIENT = ["MatMul(r, rows)", "Transpose(r)", "GlobalAveragePool(r)", "Softmax(r)"]


def squeeze(x, result):
    """What PyTorch exports for `x.squeeze(1)`."""
    return f"""{result}_size = Shape<start = 1, end = 2>({x})
        {result}_is_one = Equal({result}_size, one)
        {result} = If({result}_is_one) <
            then_branch = t () => (float[] {result}_a) {{ {result}_a = Squeeze({x}, one) }},
            else_branch = e () => (float[] {result}_b) {{ {result}_b = Identity({x}) }}>"""


def model(nodes):
    return parse(f"g (float[N, C, 2, 2] x) => (float[] y) {{ {nodes} }}", 17, **WEIGHTS)


def run(runtime, x):
    try:
        return runtime.run(None, {"x": x})
    except REFUSALS:
        return None


@rewrites(0.5)
@given(st.randoms(use_true_random=True))
def test_the_branch_that_goes_is_one_that_onnxruntime_refuses(fold, random):
    reader = random.choice(STRICT + LENIENT)
    between = random.choice(["Identity(i)", "Relu(i)", "Mul(i, i)", "Softmax(i)", "Add(deep, i)"])
    original = model(f"{squeeze('x', 'i')} r = {between} y = {reader}")
    folded = fold(original, valid=False)
    before, after = session(original), session(folded.model)
    # Some recurrent kernels abort on an empty tensor.
    for batch in (2, 1, 0)[: 2 if "gates" in reader else 3]:
        for x in (noise(batch, channels, 2, 2) for channels in (1, 2)):
            if (want := run(before, x)) is not None:
                assert_same(run(after, x), want)
    assert ("If" not in folded.ops) == (reader in STRICT and "deep" not in between)
    return "If" not in folded.ops


def test_the_ifs_of_every_layer_are_decided(fold):
    layers = "".join(
        f"{squeeze(f'v{at}', f'i{at}')} c{at} = Conv(i{at}, w3) v{at + 1} = Unsqueeze(c{at}, one) "
        for at in range(2)
    )
    folded = fold(model(f"v0 = Neg(x) {layers} y = Neg(v2)"), valid=False)
    assert "If" not in folded.agrees({"x": noise(2, 1, 2, 2)}).ops


@pytest.mark.parametrize(
    "nodes",
    [
        """c = Cast<to = 9>(i_size) y = If(c) <then_branch = p () => (float[] u) { u = Neg(i) },
            else_branch = q () => (float[] v) { v = Conv(i, w3) }>""",
        "dead = Conv(i, w3) y = Neg(i)",
    ],
)
def test_a_reader_that_need_not_run_decides_nothing(fold, nodes):
    folded = fold(model(f"{squeeze('x', 'i')} {nodes}"), valid=False)
    assert folded.ops["Squeeze"] == 1 == folded.ops["Equal"]


def test_a_skipped_if_keeps_its_condition(fold):
    original = model(f"{squeeze('x', 'i')} y = Conv(i, w3)")
    assert "Equal" in fold(original, valid=False, skip_ops=["If"]).ops


def test_a_gemm_of_a_vector_runs(fold):
    text = f"g (float[2, C] x) => (float[] y) {{ {squeeze('x', 'i')} y = Gemm(i, rows) }}"
    folded = fold(parse(text, 17, **WEIGHTS), valid=False)
    assert "If" in folded.agrees({"x": noise(2, 1)}, {"x": noise(2, 2)}).ops
