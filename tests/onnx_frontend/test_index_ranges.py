"""Indices that only count become views, Slices and Concats. Lookalikes stay."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx_frontend.bitwise import fold_and_compare, port

from support.floors import assert_floor
from support.folded import noise, ramp

NUMBERS = {f"n{n}": n for n in range(5)} | {f"v{n}": [n] for n in range(5)}
NUMBERS |= {"last": [-1], "before_last": [-2], "end": [2**63 - 1]}
# Ways to compute indices along an axis of `size`.
COUNTS = {
    "all": "Range(n0, {size}, n1)",
    "tail": "Range(n1, {size}, n1)",
    "cut": "Slice(all{axis}, v1, end)",
    "first_two": "Slice(all{axis}, v0, v2)",
    "middle": "Slice(all{axis}, v1, v3)",
    "nothing": "Slice(all{axis}, v2, v1)",
    "but_last": "Slice(all{axis}, v0, last)",
    "inner": "Slice(all{axis}, v1, last)",
    "last_two": "Slice(all{axis}, before_last, end)",
    "last_but_one": "Slice(all{axis}, before_last, last)",
    "head": "Range(n0, n2, n1)",
    "second": "Identity(v1)",
    "last": "Identity(last)",
    "even": "Range(n0, {size}, n2)",
    "reversed": "Sub(top{axis}, all{axis})",
    "other": "Range(n0, other, n1)",
}


def index_nodes(kinds, order):
    """`i0`, `i1`, ... count along the axes of `x`, and `grid` is their broadcast shape."""
    nodes = ["s = Shape(x) t = Shape(z) other = Gather(t, n0)"]
    constants = dict(NUMBERS)
    for axis, kind in enumerate(kinds):
        constants[f"axes{axis}"] = np.array([k for k in range(len(kinds)) if k != order[axis]], int)
        count = COUNTS[kind].format(size=f"size{axis}", axis=axis)
        nodes += [
            f"size{axis} = Gather(s, n{axis}) top{axis} = Sub(size{axis}, n1)",
            f"all{axis} = Range(n0, size{axis}, n1) c{axis} = {count}",
            f"i{axis} = Unsqueeze(c{axis}, axes{axis})" if kinds[1:] else "i0 = Identity(c0)",
        ]
    nodes.append(f"m = Max({', '.join(f'i{k}' for k in range(len(kinds)))}) grid = Shape(m)")
    return nodes, constants


def tuples(depth):
    nodes = [f"e{k} = Expand(i{k}, grid) u{k} = Unsqueeze(e{k}, last)" for k in range(depth)]
    return [*nodes, f"index = Concat<axis = -1>({', '.join(f'u{k}' for k in range(depth))})"]


def flattened(depth):
    nodes = [f"flat = Flatten<axis = {depth}>(x) f0 = Identity(i0)"]
    nodes += [f"g{k} = Mul(f{k - 1}, size{k}) f{k} = Add(i{k}, g{k})" for k in range(1, depth)]
    return [*nodes, f"y = Gather(flat, f{depth - 1})"]


FORMS = {
    "Gather": flattened,
    "GatherND": lambda depth: [*tuples(depth), "y = GatherND(x, index)"],
    "ScatterND": lambda depth: [
        *tuples(depth),
        "old = GatherND(x, index) new = Neg(old) y = ScatterND(x, index, new)",
    ],
}


def run(registry, op, dims, kinds, order=None, opset=18):
    nodes, constants = index_nodes(kinds, order or range(len(kinds)))
    ports = [port("float", dims, "x"), "float[Z] z"]
    choices = [(0, 1, 4) if isinstance(dim, str) else [dim] for dim in dims]
    feeds = [
        {"x": ramp(*shape), "z": ramp(other)}
        for shape in product(*choices)
        for other in ((0, 1, 2, 4) if "other" in kinds else [1])
    ]
    return fold_and_compare(registry, ports, nodes + FORMS[op](len(kinds)), feeds, constants, opset)


@pytest.mark.parametrize("op", FORMS)
def test_indexing_gives_the_same_wherever_the_original_runs(registry, op):
    seen = Counter()

    @given(st.randoms(use_true_random=True))
    def check(random):
        rank = random.randint(1, 3)
        depth = random.choice([rank, rank, random.randint(1, rank)])
        dims = [random.choice([name, name, 1, 3, 4]) for name in "ABC"[:rank]]
        kinds = [random.choice(["all"] * 16 + [*COUNTS]) for _ in range(depth)]
        order = random.sample(range(depth), depth) if random.random() < 0.15 else None
        left, compared = run(registry, op, dims, kinds, order, random.choice([13, 18]))
        is_gone = left[op] == 0 if op != "Gather" else left["Flatten"] + left["Range"] == 0
        seen.update(drawn=1, compared=compared > 0, rewritten=compared > 0 and is_gone)

    check()
    assert_floor(seen["compared"], seen["drawn"], 0.7)
    assert_floor(seen["rewritten"], seen["drawn"], 0.15)


@pytest.mark.parametrize(
    ("op", "dims", "kinds", "ops"),
    [
        ("Gather", ["A", "B"], ["all", "all"], {"Unsqueeze": 1}),
        ("Gather", [3, 4], ["all", "all"], {"Unsqueeze": 1}),
        ("Gather", ["A", 4], ["tail"], {"Slice": 1}),
        ("GatherND", ["A", "B"], ["all", "all"], {"Identity": 1}),
        ("GatherND", ["A", 4], ["all", "head"], {"Slice": 1}),
        ("ScatterND", ["A", "B"], ["all", "all"], {"Neg": 1}),
    ],
)
def test_only_a_view_or_a_slice_is_left(registry, op, dims, kinds, ops):
    left, compared = run(registry, op, dims, kinds)
    assert compared and left == ops


@pytest.mark.parametrize("op", ["Gather", "GatherND"])
def test_a_mask_is_cut_to_the_batch_of_another_input(registry, op):
    left, compared = run(registry, op, ["A", "B"], ["other", "all"])
    assert compared > 20 and (left["Range"], left["Slice"]) == (0, 1)


@pytest.mark.parametrize("kind", ["head", "second", "last", "tail", "cut"])
def test_an_assignment_is_a_concat(registry, kind):
    left, compared = run(registry, "ScatterND", ["A", 4], ["all", kind])
    assert compared == 3 and (left["ScatterND"], left["Range"], left["Concat"]) == (0, 0, 1)


@pytest.mark.parametrize("kind", ["first_two", "middle", "but_last", "last_two", "cut"])
def test_an_assignment_to_a_slice_of_a_dynamic_axis_is_a_concat(registry, kind):
    left, compared = run(registry, "ScatterND", ["A", "B"], ["all", kind])
    assert compared == 9 and (left["ScatterND"], left["Range"], left["Concat"]) == (0, 0, 1)


@pytest.mark.parametrize(
    ("indices", "goes"),
    [
        ("i = Identity(r)", True),
        ("i = Cast<to = 7>(r)", True),
        ("i = Constant<value = int32[3] {0, 1, 2}>()", True),
        ("i = Constant<value = int64[3] {-3, -2, -1}>()", True),
        ("m = Mul(r, half) t = Add(m, m) i = Add(t, r)", False),
    ],
)
def test_indices_may_be_int32_or_negative(registry, indices, goes):
    axis = int("Constant" in indices)
    nodes = [
        "s = Shape(x) narrow = Cast<to = 6>(s) n = Gather(narrow, zero) r = Range(zero, n, one)",
        f"{indices} g = Gather<axis = {axis}>(x, i) y = Neg(g)",
    ]
    constants = {"zero": np.int32(0), "one": np.int32(1), "half": np.int32(-(2**31))}
    feeds = [{"x": ramp(size, 3)} for size in (0, 1, 4)]
    left, compared = fold_and_compare(registry, ["float[A, 3] x"], nodes, feeds, constants)
    assert compared == 3 and goes == (left == {"Neg": 1})


@pytest.mark.parametrize(
    ("op", "dims", "kinds", "order"),
    [
        ("Gather", ["A", "B"], ["other", "other"], None),  # A row may run into the next.
        ("GatherND", ["A", "B"], ["all", "all"], [1, 0]),
        ("GatherND", ["A", "B"], ["all", "reversed"], None),
        ("ScatterND", ["A", 4], ["all", "even"], None),
        ("ScatterND", ["A", "B"], ["all", "head"], None),  # It runs on the shape [0, 1].
        ("ScatterND", ["A", "B"], ["all", "inner"], None),  # At size 1 its ends cross.
        ("ScatterND", ["A", 4], ["tail", "head"], None),
    ],
)
def test_what_is_not_a_block_that_fits_stays(registry, op, dims, kinds, order):
    left, compared = run(registry, op, dims, kinds, order)
    assert compared and left[op] and left["Range"]


def assignments(registry, columns, attrs=""):
    nodes = [
        f"x{k + 1} = ScatterND{attrs}(x{k}, index{k}, u)".replace(f"x{len(columns)}", "y")
        for k in range(len(columns))
    ]
    constants = {f"index{k}": [[[0, at]], [[1, at]]] for k, at in enumerate(columns)}
    feeds = [{"x0": noise(2, 3), "u": ramp(2, 1)}]
    ports = ["float[2, 3] x0", "float[2, 1] u"]
    left, compared = fold_and_compare(registry, ports, nodes, feeds, constants)
    assert compared
    return left


@pytest.mark.parametrize("columns", [(0, 1, 2), (2, 0, 1), (1, 1, 2, 0)])
def test_assignments_that_cover_an_axis_are_one_concat(registry, columns):
    assert assignments(registry, columns) == {"Concat": 1}


def test_an_assignment_cuts_across_parts_of_dynamic_sizes(registry):
    nodes = [
        "k = Shape(z) a = Slice(x, v0, k, v1) b = Slice(x, k, end, v1) n = Neg(b)",
        "c = Concat<axis = 1>(a, n) y = ScatterND(c, index, u)",
    ]
    constants = NUMBERS | {"index": [[[0, 1]], [[1, 1]]], "u": ramp(2, 1)}
    feeds = [{"x": noise(2, 3), "z": ramp(size)} for size in range(5)]
    ports = ["float[2, 3] x", "float[Z] z"]
    left, compared = fold_and_compare(registry, ports, nodes, feeds, constants)
    assert compared == 5 and not left["ScatterND"]


@pytest.mark.parametrize(("rows", "slices"), [([0, 1], 1), ([1, 2], 2), ([-2, -1], 1)])
def test_the_transposes_around_an_assignment_go_with_it(registry, rows, slices):
    nodes = [
        "t = Transpose<perm = [2, 0, 1]>(x) w = Transpose<perm = [2, 0, 1]>(u)",
        "s = ScatterND(t, index, w) y = Transpose<perm = [1, 2, 0]>(s)",
    ]
    ports, constants = ["float[A, 3, 4] x", "float[A, 3, 2] u"], {"index": np.c_[rows]}
    feeds = [{"x": noise(size, 3, 4), "u": ramp(size, 3, 2)} for size in (0, 1, 2)]
    left, compared = fold_and_compare(registry, ports, nodes, feeds, constants)
    assert compared == 3 and left == {"Slice": slices, "Concat": 1}


def test_a_scatter_that_adds_stays(registry):
    assert assignments(registry, [0], '<reduction = "add">') == {"ScatterND": 1}
