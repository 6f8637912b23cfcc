"""A repeat goes where the op after it broadcasts anyway, and the bits stay the same."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx_frontend.bitwise import fold_and_compare, port

from support.floors import assert_floor

ELEMENTS = np.array([0.0, -0.0, 0.0, -0.0, np.nan, np.inf, 1, -1, 0.3, 7.7], np.float32)
REPEATS = ("ConstantOfShape", "Expand", "Tile")
READERS = [
    *(f"y = {op}({{}}, {{}})" for op in ("Add", "Sub", "Mul", "Div", "Min", "Max", "Pow", "Less")),
    *(f"y = {op}({{}}, {{}})" for op in ("Sum", "Mean", "Mod<fmod = 1>")),
    "t = Add({}, {}) y = Neg(t)",
    "c = Less(x, half) y = Where(c, {}, {})",
    "c = Less(w, half) y = Where(c, {}, {})",
    "c = Less(r, half) y = Where(c, half, x)",
]
STEPS = [
    *["r = Identity(e)"] * 4,
    "r = Neg(e)",
    "r = Min(e, zero)",
    "d = Sub(half, e) r = Mul(d, half)",
    "b = Cast<to = 9>(e) r = Where(b, zero, half)",
]
NUMBERS = {"half": np.float32(0.5), "zero": np.float32(0)}


def run(registry, inputs, nodes, constants=NUMBERS, kind="float", elements=ELEMENTS):
    ports, random = [port(kind, dims, x) for x, dims in inputs.items()], np.random.default_rng(0)
    feeds = [
        {
            name: random.choice(elements, [{"A": a, "B": b}.get(dim, dim) for dim in dims])
            for name, dims in inputs.items()
        }
        for a, b in product((0, 1, 19), repeat=2)
    ]
    options = {"trust_shapes": True}  # The inputs share their dims.
    return fold_and_compare(registry, ports, nodes, feeds, constants, **options)


def test_the_result_has_the_same_shape_and_bits(registry):
    seen = Counter()

    @given(st.randoms(use_true_random=True))
    def check(random):
        whole = [random.choice([name, name, 1, 19]) for name in "AB"]
        small, other = ([d if random.random() < p else 1 for d in whole] for p in (0.4, 0.8))
        repeat = random.choice(
            [
                "e = Expand(w, s)",
                "own = Shape(w) times = Div(s, own) e = Tile(w, times)",
                f"e = ConstantOfShape<value = float[1] {{{random.choice([0.0, 2.0])}}}>(s)",
            ]
        )
        reader = random.choice(READERS).format(*random.sample(["x", "r"], 2))
        inputs = {"x": other, "w": small, "z": whole}
        left, compared = run(
            registry, inputs, ["s = Shape(z)", repeat, random.choice(STEPS), reader]
        )
        is_gone = not any(left[op] for op in REPEATS)
        seen.update(drawn=1, compared=compared > 0, rewritten=is_gone and small != whole)

    check()
    assert_floor(seen["compared"], seen["drawn"], 0.95)
    assert_floor(seen["rewritten"], seen["drawn"], 0.1)


@pytest.mark.parametrize(
    ("nodes", "goes"),
    [
        ("e = Expand(w, s) y = Div(x, e)", True),
        ("e = Tile(w, times) y = Add(x, e)", True),
        ("e = Expand(half, s) y = Min(x, e)", True),
        ("e = ConstantOfShape(s) c = IsNaN(x) y = Where(c, x, e)", True),
        ("e = Expand(w, s) n = Neg(e) a = Add(n, x) y = Mul(a, n)", True),
        ("e = Expand(w, s) n = Neg(e) a = Add(n, x) y = Pow(a, n)", False),  # Neg would run twice.
        ("e = Expand(w, s) y = Add(w, e)", False),
        ("e = Expand(half, s) y = Pow(x, e)", False),
        ("e = Expand(zero, s) y = Min(x, e)", False),
        ("e = ConstantOfShape(s) a = Add(x, e) y = Neg(a)", False),
        ("c = IsNaN(w) e = Expand(c, s) y = Where(e, half, x)", True),
        ("e = Expand(w, s) c = IsNaN(w) y = Where(c, e, x)", True),
        ("e = Expand(w, s) c = IsNaN(w) y = Where(c, x, e)", False),
        ("e = Tile(x, times) j = Concat<axis = 1>(x, x, x, x) y = Add(j, e)", False),
    ],
)
def test_which_repeats_go(registry, nodes, goes):
    inputs, constants = {"x": ["A", 4], "w": ["A", 1]}, NUMBERS | {"times": [1, 4]}
    left, compared = run(registry, inputs, ["s = Shape(x)", nodes], constants)
    assert compared == 9 and goes != any(left[op] for op in REPEATS)


@pytest.mark.parametrize("op", ["Div", "Mod"])
@pytest.mark.parametrize("divisor", ["w", "two"])
def test_an_integer_divisor_is_still_expanded_if_it_may_be_zero(registry, op, divisor):
    nodes, inputs = (
        [f"s = Shape(x) e = Expand({divisor}, s) y = {op}(x, e)"],
        {"x": ["A"], "w": [1]},
    )
    left, compared = run(registry, inputs, nodes, {"two": 2}, "int64", np.array([3, -5]))
    assert compared and left["Expand"] == (divisor == "w")


@pytest.mark.parametrize("logic", ["And", "Or", "Where"])
def test_a_comparison_of_positions_that_decides_nothing_goes(registry, logic):
    seen = Counter()

    @given(st.randoms(use_true_random=True))
    def check(random):
        start = random.randint(-1, 1)
        bound = start + random.choice([-1, -1, -1, 0, 0, 1])
        step = random.choice([1, 1, 2, -1])
        comparison = random.choice(["Greater", "GreaterOrEqual", "Less", "LessOrEqual"])
        nodes = [
            "s = Shape(z) n = Gather(s, first) r = Range(first, n, one) t = Mul(r, step)",
            "p = Add(t, start) u = Unsqueeze(p, axes)",
            f"c = {comparison}({', '.join(random.sample(['u', 'bound'], 2))})",
            f"m = {random.choice(['Identity(c)', 'Not(c)', 'Flatten(c)'])}",
            "i = Cast<to = 7>(x) y = Where(m, u, i)"
            if logic == "Where"
            else f"y = {logic}({', '.join(random.sample(['m', 'x'], 2))})",
        ]
        constants = {
            "first": 0,
            "one": 1,
            "axes": [1],
            "step": step,
            "start": start,
            "bound": bound,
        }
        inputs = {"x": random.choice([["A", "B"], ["B"], ["B", 1], []]), "z": ["A"]}
        left, compared = run(registry, inputs, nodes, constants, "bool", np.array([True, False]))
        seen.update(drawn=1, compared=compared > 0, rewritten=not left[comparison] + left[logic])

    check()
    assert seen["compared"] == seen["drawn"]
    assert_floor(seen["rewritten"], seen["drawn"], 0.1)


def test_positions_that_may_wrap_are_still_compared(registry):
    nodes = [
        "s = Shape(x) n = Gather(s, zero) r = Range(zero, n, one) t = Mul(r, huge)",
        "m = GreaterOrEqual(t, zero) y = And(m, x)",
    ]
    constants = {"zero": 0, "one": 1, "huge": 2**62}
    left, compared = run(registry, {"x": ["A"]}, nodes, constants, "bool", np.array([True]))
    assert compared and left["And"]
