"""Fusions leave sizes, and what is rounded to an integer, as they are."""

import numpy as np
import pytest

from support.folded import parse

RATES = {"new": np.float32(160), "old": np.float32(441)}


@pytest.mark.parametrize(
    ("output", "last"),
    [
        ("float", "y = Ceil(b)"),
        ("float", "r = Relu(b) y = Floor(r)"),
        ("int64", "y = Cast<to=7>(b)"),
    ],
)
def test_what_is_rounded_afterwards_keeps_its_order(fold, output, last):
    text = f"g (float[n] x) => ({output}[n] y) {{ a = Mul(x, new) b = Div(a, old) {last} }}"
    folded = fold(parse(text, **RATES), fuse=True)
    assert folded.ops["Mul"] == folded.ops["Div"] == 1
    folded.agrees({"x": np.arange(0, 441 * 50, 441, dtype=np.float32)})


@pytest.mark.parametrize(
    ("source", "steps"), [("s = Shape(x) f = Cast<to=1>(s)", 2), ("f = Abs(x)", 1)]
)
def test_arithmetic_on_sizes_keeps_its_order(fold, source, steps):
    text = f"g (float[n] x) => (float[?] y) {{ {source} a = Mul(f, new) y = Div(a, old) }}"
    folded = fold(parse(text, **RATES), fuse=True)
    assert folded.ops["Mul"] + folded.ops["Div"] == steps


@pytest.mark.parametrize(
    "nodes",
    [
        """r = If(c) <then_branch = t () => (float[n] b) { a = Mul(x, new) b = Div(a, old) },
                      else_branch = e () => (float[n] w) { w = Neg(x) }> y = Ceil(r)""",
        """a = Mul(x, new) b = Div(a, old)
           y = Loop(trips, c, b) <body = l (int64 i, bool k, float[n] v) => (bool m, float[n] u) {
               m = Identity(k) u = Ceil(v) }>""",
    ],
    ids=["out", "in"],
)
def test_rounding_is_found_through_the_ports_of_a_body(fold, nodes):
    text = f"g (float[n] x, bool c, int64 trips) => (float[n] y) {{ {nodes} }}"
    x = np.arange(0, 441 * 50, 441, dtype=np.float32)
    fold(parse(text, **RATES), fuse=True).agrees(
        {"x": x, "c": np.array(True), "trips": np.array(1)}
    )
