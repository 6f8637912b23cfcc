"""Transposes pass the ops that have axes, and an op that keeps every element in place goes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx_frontend.rewriting import ops_left

from support.floors import rewrites
from support.folded import noise

RANDOM = st.randoms(use_true_random=True)
EXACTLY = {"sizes": [{"N": 3}, {"N": 1}, {"N": 0}], "exact": True}


class Layout:
    """A Transpose and its inverse, and an axis of the transposed value whose size is static."""

    def __init__(self, random):
        self.rank = rank = random.randint(2, 4)
        while (order := random.sample(range(rank), rank)) == sorted(order):
            pass
        self.dims = [random.randint(3, 4) for _ in order]
        self.at, dynamic = random.sample(range(rank), 2)
        self.dims[order[dynamic]] = "N"
        self.inner = [self.dims[axis] for axis in order]
        self.axis = self.at - random.choice([0, rank])
        self.there = f"Transpose<perm = {order}>"
        self.back = f"Transpose<perm = {np.argsort(order).tolist()}>"


def split(opset, axis, sizes):
    """The text of a Split of `t`. From opset 13 on it reads the constant `sizes`."""
    if opset < 13:
        return f"Split<axis = {axis}, split = {sizes}>(t)"
    return f"Split<axis = {axis}>(t, sizes)"


@rewrites(0.5)
@given(RANDOM)
def test_transposes_pass_a_pad(registry, random):
    layout, opset = Layout(random), random.choice([10, 13, 19])
    mode = random.choice(["constant", "edge", "reflect", "wrap"][: 4 if opset == 19 else 3])
    least = -1 if mode == "constant" else 0
    pads = [0 if dim == "N" else random.randint(least, 2) for dim in layout.inner * 2]
    pads[layout.at] = 1
    constants = {"pads": pads, "fill": np.float32(-0.0), "axes": [layout.axis], "pair": [2, 1]}
    forms = ["(r, pads)", "(r, pads, fill)", '(r, pair, "", axes)'][: 3 if opset == 19 else 2]
    pad = f'Pad<mode = "{mode}">{random.choice(forms)}'
    if opset == 10:
        pad = f'Pad<mode = "{mode}", pads = {pads}, value = 2.0>(r)'
    is_shared = random.random() < 0.2
    nodes = f"t = {layout.there}(x) r = Neg(t) p = {pad} y = {layout.back}(p)"
    nodes += " y2 = Abs(p)" * is_shared
    # onnxruntime cannot wrap an empty tensor.
    options = EXACTLY | {"sizes": EXACTLY["sizes"][: 2 if mode == "wrap" else 3], "opset": opset}
    left = ops_left(registry, {"x": layout.dims}, nodes, constants=constants, **options)
    assert left["Transpose"] == 2 * is_shared
    return not left["Transpose"]


@rewrites(0.3)
@given(RANDOM)
def test_transposes_pass_a_concat(registry, random):
    layout = Layout(random)
    parts = ["a", *random.choices(["a", "b", "b", "fed"], k=random.randint(1, 2))]
    is_undone = random.random() < 0.7
    nodes = f"""a = {layout.there}(x) b = {layout.there}(x2)
        c = Concat<axis = {layout.axis}>({", ".join(parts)})
        y = {layout.back if is_undone else "Neg"}(c)"""
    inputs = {"x": layout.dims, "x2": layout.dims, "fed": layout.inner}
    left = ops_left(registry, inputs, nodes, **EXACTLY)
    if is_undone or "fed" not in parts:
        assert left["Transpose"] == ("fed" in parts or not is_undone)
    return not left["Transpose"]


@rewrites(0.3)
@given(RANDOM)
def test_transposes_pass_a_split(registry, random):
    layout, opset = Layout(random), random.choice([11, 13, 18])
    first = random.randint(0, 2)
    sizes, back = [first, layout.inner[layout.at] - first], layout.back
    tail, count = random.choice(
        [
            (f"y = {back}(a) y2 = {back}(b)", 0),
            (f"n = Neg(a) y = {back}(n) m = Abs(b) y2 = {back}(m)", 0),
            (f"n = Neg(b) c = Concat<axis = {layout.axis}>(n, a) y = {back}(c)", 0),
            (f"y = {back}(b)", 0),
            (f"y = {back}(a) y2 = Neg(b)", 1),
            ("y = Neg(a) y2 = Neg(b)", 1),
            (f"y = {back}(a) y2 = {back}(b) y3 = Neg(t)", 3),
        ]
    )
    nodes = f"t = {layout.there}(x) a, b = {split(opset, layout.axis, sizes)} {tail}"
    left = ops_left(
        registry, {"x": layout.dims}, nodes, opset=opset, constants={"sizes": sizes}, **EXACTLY
    )
    assert left["Transpose"] == count
    return not count


@pytest.mark.parametrize(
    ("nodes", "count"),
    [
        ("c = Concat<axis = 0>(t, k) y = Transpose(c)", 0),
        ("c = Concat<axis = 0>(t, k) y = Transpose(c) y2 = Add(t, k)", 2),
        ("u = Transpose(x2) y = Concat<axis = 0>(t, u) y2 = Neg(u)", 2),
        ("s = Shape(n) p = Pad(t, s) y = Transpose(p)", 2),
    ],
)
def test_a_transpose_passes_only_if_that_pays(registry, nodes, count):
    inputs = {"x": [4, 5], "x2": [4, 5], "n": [1, "N", 1, 1]}
    nodes = f"t = Transpose(x) {nodes}"
    left = ops_left(registry, inputs, nodes, constants={"k": noise(5, 4)}, **EXACTLY)
    assert left["Transpose"] == count


@rewrites(0.3)
@given(RANDOM)
def test_transposes_pass_an_op_only_if_its_bits_stay(registry, random):
    layout = Layout(random)
    row = [size if axis == layout.at else 1 for axis, size in enumerate(layout.inner)]
    numbers = np.float32(random.choice([[0.0, -0.0], [2, 3]]))
    constants = {"k": np.resize(numbers, random.choice([row, row, ()]))}
    op = random.choice(["Pow(t, k)", "Min(t, k)", "Max(k, t)", "Where(c, t, k)", "Where(m, k, t)"])
    constants["m"] = np.resize([True, False], row)
    nodes = f"t = {layout.there}(x) c = IsNaN(t) r = {op} y = {layout.back}(r)"
    # Beside a scalar, onnxruntime has yet another loop for a last axis of size 1.
    options = EXACTLY | ({} if constants["k"].ndim else {"sizes": [{"N": 3}, {"N": 0}]})
    left = ops_left(registry, {"x": layout.dims}, nodes, constants=constants, **options)
    return not left["Transpose"]


@rewrites(0.3)
@given(RANDOM)
def test_a_transpose_of_unit_axes_joins_a_view(registry, random):
    dims = random.sample([random.choice(["N", 2]), 3, 1, 1], 4)
    order = random.sample(range(4), 4)
    inner = [dims[axis] for axis in order]
    constants = {"first": [0], "one": [inner.index(1)], "flat": [-1, 3]}
    transpose = f"Transpose<perm = {order}>"
    if random.random() < 0.5:
        view = random.choice(["Unsqueeze(t, first)", "Squeeze(t, one)", "Reshape(t, flat)"])
        nodes, given = f"t = {transpose}(x) y = {view}", dims
    else:
        nodes, given = f"v = Squeeze(x, first) y = {transpose}(v)", [1, *dims]
    left = ops_left(registry, {"x": given}, nodes, constants=constants, **EXACTLY)
    is_view = [dim for dim in dims if dim != 1] == [dim for dim in inner if dim != 1]
    assert "Transpose" not in left if is_view else "Transpose" in left
    return is_view


def test_the_unsqueeze_that_repeats_heads_stays(registry):
    nodes = """r = Reshape(x, heads) t = Transpose<perm = [0, 2, 1, 3]>(r)
        u = Unsqueeze(t, two) e = Expand(u, times) y = Reshape(e, all)"""
    constants = {"heads": [2, 5, 1, 4], "two": [2], "times": [2, 1, 3, 5, 4], "all": [2, 3, 5, 4]}
    assert ops_left(registry, {"x": [2, 5, 4]}, nodes, constants=constants).total() == 5


@rewrites(0.2, 0.8)
@given(RANDOM)
def test_a_pooling_of_single_elements_goes(registry, random):
    op = random.choice(["AveragePool", "MaxPool", "MaxPool", "LpPool"])
    kernel, strides = (random.choice([[1, 1]] * 4 + [[1, 2]]) for _ in range(2))
    dims = ["N", 2, random.randint(1, 3), random.choice([1, 3] if kernel == [1, 1] else [3])]
    pads = [0, 0, 0, kernel[1] - 1]
    outputs = random.choice(["p", "p", "p, y2"]) if op == "MaxPool" else "p"
    attrs = f"kernel_shape = {kernel}, strides = {strides}, pads = {pads}"
    is_no_op = op != "LpPool" and kernel == strides == [1, 1] and outputs == "p"
    if random.random() < 0.2:
        op, outputs, attrs, is_no_op = f"Global{op}", "p", "", op != "LpPool" and dims[2:] == [1, 1]
    nodes = f"{outputs} = {op}{f'<{attrs}>' * bool(attrs)}(x) y = Neg(p)"
    left = ops_left(registry, {"x": dims}, nodes, sizes=EXACTLY["sizes"])
    assert (op not in left) == is_no_op
    return is_no_op


@rewrites(0.2, 0.8)
@given(RANDOM)
def test_a_resize_at_scale_one_goes(registry, random):
    dims, scale = ["N", 2, random.randint(1, 3), 3], random.choice([1, 1, 1, 1.25, 2])
    plain = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    place = random.choice([*plain, "tf_crop_and_resize"])
    constants = {
        "roi": np.float32([0, 0, 0, 0.25, 1, 1, 1, 0.75]),
        "scales": np.float32([1, 1, 1, scale]),
        "rest": [*dims[1:3], int(3 * scale)],
    }
    arguments = random.choice(["scales", '"", sizes'])
    mode = random.choice(["nearest", "linear", "cubic"])
    nodes = f"""n = Shape<end = 1>(x) sizes = Concat<axis = 0>(n, rest)
        r = Resize<mode = "{mode}", coordinate_transformation_mode = "{place}">(x, roi, {arguments})
        y = Neg(r)"""
    sizes = EXACTLY["sizes"][: 3 if arguments == "scales" else 2]
    left = ops_left(registry, {"x": dims}, nodes, constants=constants, sizes=sizes, exact=True)
    is_no_op = place in plain and (scale if arguments == "scales" else int(scale)) == 1
    assert ("Resize" not in left) == is_no_op
    return is_no_op
