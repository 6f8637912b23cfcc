"""Parts of a tensor are cut at once, and are not joined only to be cut again."""

from itertools import accumulate, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx_frontend.rewriting import ops_left

from support.floors import rewrites
from support.folded import noise

RANDOM = st.randoms(use_true_random=True)
EXACTLY = {"sizes": [{"N": 3}, {"N": 1}, {"N": 0}], "exact": True}


def around(random):
    """An axis of a tensor of rank 3, and the dims for a given size of it."""
    at, others = random.randrange(3), random.sample(["N", random.randint(1, 2)], 2)
    return at - random.choice([0, 3]), lambda size: [*others[:at], size, *others[at:]]


def slices(random, source, axis, spans, size):
    """Slices `s0`, `s1` and so on, with their bounds written in any way, and their constants."""
    nodes, constants = [], {"axis": [axis]}
    for at, (start, stop) in enumerate(spans):
        constants[f"start{at}"] = [random.choice([start, start - size])]
        constants[f"stop{at}"] = [random.choice([stop, stop - size or 2**63 - 1])]
        nodes.append(f"s{at} = Slice({source}, start{at}, stop{at}, axis)")
    return random.sample(nodes, len(nodes)), constants


@rewrites(0.4, 0.9)
@given(RANDOM)
def test_slices_that_tile_an_axis_are_one_split(registry, random):
    axis, dims = around(random)
    ends = list(accumulate((random.randint(1, 3) for _ in range(random.randint(2, 4))), initial=0))
    spans, size = list(pairwise(ends)), ends[-1]
    flaw = random.choice([None] * 6 + ["gap", "overlap", "rest", "dynamic"])
    if flaw == "gap":
        del spans[random.randrange(len(spans))]
    elif flaw == "overlap":
        spans[0] = (0, ends[1] + 1)
    size += flaw == "rest"
    nodes, constants = slices(random, "x", axis, spans, size)
    text = " ".join(nodes) + "".join(f" y{at} = Abs(s{at})" for at in range(len(spans)))
    left = ops_left(
        registry,
        {"x": dims("M" if flaw == "dynamic" else size)},
        text,
        opset=random.choice([11, 13, 18]),
        constants=constants,
        sizes=[{**each, "M": size} for each in EXACTLY["sizes"]],
        exact=True,
    )
    assert left["Split"] == (not flaw)
    assert flaw or not left["Slice"]
    return left["Split"]


HALVES = "a = Slice(x, k0, k4, k1) b = Slice(x, k4, k8, k1)"


@pytest.mark.parametrize(
    ("nodes", "splits"),
    [
        ("y = Slice(x, k0, k4, k1) y2 = Slice(x, k4, k8, k1)", 1),
        ("y = Slice(x, origin, left) y2 = Slice(x, top, corner)", 1),
        (f"{HALVES} n = Neg(b) y = Concat<axis = 1>(n, a)", 0),
        (
            f"""{HALVES} p = Slice(a, k0, k2, k1) q = Slice(a, k2, k4, k1) n = Neg(q)
            r = Concat<axis = 1>(n, p) s = Add(a, r) y = Concat<axis = 1>(s, b)""",
            0,
        ),
        ("y = Slice(x, k0, k4, k1, k2) y2 = Slice(x, k4, k8, k1, k2)", 0),
        (
            """y = Slice(x, k0, k4, k1) c = Less(f, f) y2 = If(c) <
            then_branch = t () => (float[2, 4] p) { p = Slice(x, k4, k8, k1) },
            else_branch = e () => (float[2, 4] q) { q = Neg(y) }>""",
            0,
        ),
    ],
)
def test_a_rotary_embedding_and_other_near_misses_keep_their_slices(registry, nodes, splits):
    constants = {f"k{each}": [each] for each in range(9)}
    constants |= {"origin": [0, 0], "left": [2, 4], "top": [0, 4], "corner": [2, 8]}
    assert ops_left(registry, {"x": [2, 8], "f": []}, nodes, constants=constants)["Split"] == splits


@rewrites(0.3, 0.9)
@given(RANDOM)
def test_parts_are_not_joined_to_be_cut_again(registry, random):
    axis, dims = around(random)
    sizes = [random.choice([1, 1, 2]) for _ in range(3)]
    ends, at = list(accumulate(sizes, initial=0)), random.randrange(3)
    op = random.choice(["Gather", "Slice", "Split"])
    if op == "Split":
        cut = random.choice([sizes, random.sample(sizes, 3)])
        node, constants = f"s0, y2, y3 = Split<axis = {axis}>(c, cut)", {"cut": cut}
        fits = cut == sizes
    elif op == "Slice":
        span = (ends[at], ends[at] + random.choice([1, sizes[at]]))
        (node,), constants = slices(random, "c", axis, [span], ends[-1])
        fits = span[1] == ends[at + 1]
    else:
        index = np.full(random.choice([(), (1,)]), ends[at] - random.choice([0, ends[-1]]))
        node, constants = f"s0 = Gather<axis = {axis}>(c, index)", {"index": index}
        fits = sizes[at] == 1
    nodes = f"""n = Neg(x) m = Abs(x) a = Tile(x, k0) b = Tile(n, k1) d = Tile(m, k2)
        c = Concat<axis = {axis}>(a, b, d) {node} y = Neg(s0)"""
    for each, size in enumerate(sizes):
        constants[f"k{each}"] = [size if dim is None else 1 for dim in dims(None)]
    left = ops_left(registry, {"x": dims(1)}, nodes, constants=constants, **EXACTLY)
    assert ("Concat" not in left) == fits
    return fits


def test_a_concat_of_two_ranks_is_left_alone(fold):
    text = """g (float[2, 4] x, float[0] e) => (float[] y) <int64[1] k0 = {0}, int64[1] k1 = {1}> {
        c = Concat<axis = 1>(x, e) y = Slice(c, k0, k1, k1) }"""
    assert fold(text, valid=False, strict=True).ops == {"Concat": 1, "Slice": 1}


def test_the_rows_of_an_unrolled_loop_are_not_stacked_for_the_next(fold):
    def scan(op):
        body = f"b (float[N, 4] row) => (float[N, 4] new) {{ new = {op}(row) }}"
        return f"Scan<num_scan_inputs = 1, body = {body}>"

    text = f"""g (float[3, N, 4] x) => (float[N, 12] y) {{
        a = {scan("Tanh")}(x) b = {scan("Abs")}(a)
        rows = SplitToSequence<keepdims = 0>(b) y = ConcatFromSequence<axis = 1>(rows) }}"""
    folded = fold(text, unroll_loops=True).agrees({"x": noise(3, 2, 4)})
    assert folded.ops == {"Gather": 3, "Tanh": 3, "Abs": 3, "Concat": 1}


@rewrites(0.2, 0.8)
@given(RANDOM)
def test_a_gather_keeps_the_axis_that_a_view_would_put_back(registry, random):
    axis, dims = around(random)
    new, is_shared = random.choice([axis, axis, random.randrange(3)]), random.random() < 0.2
    nodes = f"g = Gather<axis = {axis}>(x, index) y = Unsqueeze(g, new)"
    nodes += " y2 = Neg(g)" * is_shared
    constants = {"index": random.randint(-3, 2), "new": [new]}
    left = ops_left(registry, {"x": dims(3)}, nodes, constants=constants, **EXACTLY)
    assert left["Gather"] == 1
    assert "Unsqueeze" not in left or is_shared or new != axis
    return "Unsqueeze" not in left
