"""BatchNormalization in training, whose running statistics onnxruntime updates in place."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.floors import rewrites
from support.folded import noise, parse

WEIGHTS = {"g": noise(2), "b": noise(2, seed=1), "k": noise(3, 2) ** 2, "flat": np.array([2])}
REDUCED = "ReduceMean<axes = [0], keepdims = 0>(k)"


@rewrites(0.4)
@given(st.randoms(use_true_random=True))
def test_a_constant_is_normalized_if_nothing_reads_the_running_statistics(fold, random):
    shape = [random.randint(1, 3), 2, *(random.randint(1, 3) for _ in range(random.randint(0, 2)))]
    opset, is_read = random.choice([9, 14, 17]), random.random() < 0.2
    outputs, mode = ("", ", training_mode = 1") if opset >= 14 else (", saved_m, saved_v", "")
    ranks = ", ".join("?" * len(shape))
    text = f"""g (float x) => (float[{ranks}] y{", float[2] new_m" * is_read}) {{
        m = {REDUCED} v = {REDUCED}
        n, new_m, new_v{outputs} = BatchNormalization<epsilon = 0.1{mode}>(w, g, b, m, v)
        y = Mul(n, x) }}"""
    weights = WEIGHTS | {"w": noise(*shape, seed=random.randrange(99))}
    folded = fold(parse(text, opset, **weights)).agrees(*[{"x": np.array(2, np.float32)}] * 2)
    assert "BatchNormalization" in folded.ops if is_read else folded.ops == {"Mul": 1}
    return not is_read


@pytest.mark.parametrize(
    "mean",
    [
        f"m = {REDUCED}",
        f"r = {REDUCED} m = Identity(r)",
        "r = ReduceMean<axes = [0]>(k) s = Reshape(r, flat) m = Identity(s)",
        "m = Abs(g)",
        "m = Constant<value = float[2] {1, 2}>()",
    ],
)
def test_running_statistics_are_the_same_in_a_second_run(fold, mean):
    text = f"""g (float[4, 2, 5] x) => (float[4, 2, 5] y, float[2] y2) {{ {mean} v = Abs(b)
        y, new_m, new_v = BatchNormalization<training_mode = 1>(x, g, b, m, v)
        y2 = Add(new_m, new_v) }}"""
    fold(parse(text, 17, **WEIGHTS)).agrees(*[{"x": noise(4, 2, 5) + 3}] * 3)
