"""A node on an unknown input goes only if it changes no bit at any size."""

from itertools import product

import numpy as np
import pytest

from support.folded import session

VALUES = np.array([-0.0, 0.0, np.nan, np.inf, -np.inf, 1e-40, -2.5], np.float32)
PRELUDE = """
    zero = Constant<value_float=0.0>()
    minus_zero = Neg(zero)
    one = Constant<value_float=1.0>()
    ones = Constant<value_floats=[1.0, 1.0]>()
    yes = Cast<to=9>(one)
    i0 = Constant<value_ints=[0]>()
    i1 = Constant<value_ints=[1]>()
    i2 = Constant<value_ints=[2]>()
    last = Constant<value_ints=[-1]>()
    end = Constant<value_ints=[9223372036854775807]>()
    far = Constant<value_ints=[1000]>()
    front = Neg(end)
    none = Slice(i0, i0, i0)
    shape = Shape(x)
"""


def ints(*values):
    return f"k = Constant<value_ints={list(values)}>()"


NO_OPS = [
    "y = Cast<to=1>(x)",
    "y = CastLike(x, one)",
    "y = Identity(x)",
    "y = Dropout(x)",
    "y = Mul(x, one)",
    "y = Mul(one, x)",
    "y = Div(x, one)",
    "y = Pow(x, one)",
    "y = Add(x, minus_zero)",
    "y = Sub(x, zero)",
    "y = Sum(x)",
    "y = Max(x)",
    "y = Slice(x, i0, end)",
    "y = Slice(x, i0, far, i1)",
    "n = Shape<end=1>(x) y = Slice(x, i0, n)",
    "y = Expand(x, i1)",
    "y = Expand(x, shape)",
    "y = Reshape(x, shape)",
    f"{ints(0, 0, 0)} y = Reshape(x, k)",
    f"{ints(0, 0, 0, 0, 0, 0)} y = Pad(x, k)",
    f"{ints(1, 1, 1)} y = Tile(x, k)",
    "y = Transpose<perm=[0,1,2]>(x)",
    "y = Concat<axis=0>(x)",
    "e = Slice(x, i0, i0) y = Concat<axis=0>(e, x)",
    "y = Split<num_outputs=1>(x)",
    "y = ReduceMax(x, i1)",
    "y = ReduceSum<noop_with_empty_axes=1>(x, none)",
    "y = Where(yes, x, one)",
]
LOOKALIKES = [
    "y = Add(x, zero)",
    "y = Sub(x, minus_zero)",
    "y = Sub(zero, x)",
    "y = Div(one, x)",
    "y = Mul(x, ones)",
    "h = Cast<to=10>(x) y = Cast<to=1>(h)",
    "y = Slice(x, i0, far)",
    "y = Slice(x, i0, last)",
    "y = Slice(x, i0, end, i0, i2)",
    "y = Slice(x, last, front, i0, last)",
    "y = Expand(x, i2)",
    f"{ints(1, 0, 0, -1, 0, 0)} y = Pad(x, k)",
    f"{ints(1, 1, 2)} y = Tile(x, k)",
    "y = Transpose<perm=[2,1,0]>(x)",
    "y = ReduceMax(x, i0)",
    "y = ReduceSum(x, none)",
    "y = Clip(x)",
    "y = Where(yes, x, ones)",
]


@pytest.mark.parametrize("nodes", NO_OPS + LOOKALIKES)
def test_only_a_true_no_op_goes(fold, nodes):
    result = fold(f"g (float[a,1,b] x) => (float[?,?,?] z) {{ {PRELUDE} {nodes} z = Neg(y) }}")
    assert (result.ops == {"Neg": 1}) == (nodes in NO_OPS)
    before, after = session(result.original), session(result.model)
    for a, b in product((0, 1, 4), (1, 2) if "ones" in nodes or "Expand" in nodes else (0, 1, 4)):
        feed = {"x": np.resize(VALUES, (a, 1, b))}
        (got,), (want,) = after.run(None, feed), before.run(None, feed)
        np.testing.assert_array_equal(got, want, strict=True)
        # onnxruntime's Where loses the sign of a zero.
        if "Where" not in nodes:
            assert (np.signbit(got) == np.signbit(want))[got == 0].all()


@pytest.mark.parametrize("op", ["ReduceMean", "ReduceSum"])
def test_the_sum_of_a_scalar_loses_the_sign_of_a_zero(fold, op):
    text = f"g (float x) => (float y, float z) {{ y = {op}(x) z = {op}(zero) }}"
    result = fold(text, zero=np.array(-0.0, np.float32))
    assert result.ops == {op: 1}
    assert not np.signbit(result.constant("z"))
    assert not np.signbit(session(result.original).run(None, {"x": VALUES[0, ...]})).any()
