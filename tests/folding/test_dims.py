"""Whatever the algebra of symbolic dims concludes is true of Python's integers."""

import operator
from fractions import Fraction
from functools import reduce
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gekernel_core import Dim
from gekernel_core.folding import DimRange

# Each operation on dims, and its meaning on integers.
OPERATIONS = [
    *((op, op) for op in (operator.add, operator.sub, operator.mul)),
    *((op, op) for op in (operator.floordiv, operator.mod)),
    (lambda a, b: Dim.truncated_quotient(a, 3), lambda a, b: int(Fraction(a, 3))),
    (lambda a, b: (a // 2 + b) // 3, lambda a, b: (a // 2 + b) // 3),
    (lambda a, b: b + a - Dim.minimum(a, 2), lambda a, b: b + a - min(a, 2)),
    (lambda a, b: b + a - Dim.maximum(a - 2, 1), lambda a, b: b + a - max(a - 2, 1)),
    (lambda a, b: b + a + (3 - a % 3) % 3, lambda a, b: b + a + (3 - a % 3) % 3),
    (lambda a, b: b + a - (a + 1) % 3, lambda a, b: b + a - (a + 1) % 3),
    (lambda a, b: Dim.select(Dim.less(a, b), a, b), min),
    (lambda a, b: Dim.select(Dim.less(b, a), a, b), max),
    (Dim.minimum, min),
    (Dim.maximum, max),
    (Dim.less, lambda a, b: int(a < b)),
    (Dim.equal, lambda a, b: int(a == b)),
    (lambda a, b: Dim.select(Dim.less(a, 2), a, b), lambda a, b: a if a < 2 else b),
]
SIZE_OPERATIONS = [
    (Dim.nonzero_or, lambda a, b: a or b),
    (Dim.broadcast, lambda a, b: {(a, a): a, (1, b): b, (a, 1): a}[a, b]),
]
POINTS = list(product((0, 1, 2, 7), (0, 1, 4), (-5, 0, 1, 3)))
POINTS = [(*point, 1 + at % 3, 2 + at % 5) for at, point in enumerate(POINTS)]


def at_points(meaning, left, right):
    """The result at each point, or None where it is not defined."""
    for a, b in zip(left, right, strict=True):
        try:
            yield None if a is None or b is None else meaning(a, b)
        except (ZeroDivisionError, KeyError):
            yield None


@settings(max_examples=max(300, settings().max_examples))
@given(st.data())
def test_bounds_and_equalities_hold_at_every_size(data):
    bounded = DimRange(1, 3).symbol(), DimRange(2).symbol()
    dims = (Dim.size(), Dim.size(), Dim.unknown(), *bounded)
    symbols = zip(dims, zip(*POINTS, strict=True), strict=True)
    known = [*symbols, *((n, [n] * len(POINTS)) for n in (-1, 0, 1, 2, 4))]
    for _ in range(10):
        (a, left), (b, right) = (data.draw(st.sampled_from(known[::-1])) for _ in "ab")
        are_sizes = Dim.bounds(a)[0] >= 0 and Dim.bounds(b)[0] >= 0
        operation, meaning = data.draw(st.sampled_from(OPERATIONS + SIZE_OPERATIONS * are_sizes))
        values = list(at_points(meaning, left, right))
        if all(value is None for value in values):
            continue
        dim = operation(a, b)
        low, high = Dim.bounds(dim)
        assert all(low <= value <= high for value in values if value is not None)
        for other, others in known:
            if other == dim:
                assert 0 not in at_points(operator.eq, values, others)
        known.append((dim, values))


def test_symbols_cancel():
    past, seq = Dim.size(), Dim.size()
    assert past + seq - past == seq
    assert (past * seq * 12) // (seq * 4) == 3 * past
    assert (4 * seq + 3) % 4 == 3
    assert Dim.equal(seq, -1) == 0
    assert Dim.minimum(seq, past + seq) == seq
    assert Dim.nonzero_or(past + seq, Dim.minimum(past + seq, Dim.size())) == past + seq


def test_a_range_decides_what_its_bounds_allow():
    seq = DimRange(2, 512).symbol()
    assert Dim.minimum(seq, 512) == seq % 513 == Dim.nonzero_or(seq, 3) == seq
    assert (seq // 513, Dim.equal(seq, 1), Dim.broadcast(seq, 7)) == (0, 0, 7)
    assert Dim.select(Dim.less(seq, 512), seq, 512) == seq != seq % 512


@pytest.mark.parametrize("count", [1, 3, 11])
def test_the_parts_of_an_axis_have_one_form_and_add_up(count):
    seq = sum(Dim.size() for _ in range(count))
    head, rest = Dim.minimum(seq, 1), Dim.maximum(seq - 1, 0)
    assert (seq - head, seq - rest, head + rest) == (rest, head, seq)
    assert Dim.equal(seq - head, -1) == 0


def test_a_size_that_is_padded_or_cut_to_a_multiple_is_one():
    seq = Dim.size()
    assert seq + (4 - seq % 4) % 4 == seq + -seq % 4 == (seq + 3) // 4 * 4
    assert seq - seq % 4 == seq // 4 * 4


def test_two_symbols_are_never_provably_equal():
    assert Dim.size() != Dim.size()
    with pytest.raises(TypeError, match="run time"):
        bool(Dim.equal(Dim.size(), 1))


def test_an_expression_cannot_grow_without_bound():
    dim = Dim.size()
    for _ in range(200):
        dim = dim * dim + Dim.size()
    assert len(repr(dim)) < 2000


def test_broadcasting_is_associative_and_forgets_repeats():
    a, b, c = Dim.size(), Dim.size(), Dim.size()
    together = reduce(Dim.broadcast, [a, b, c])
    assert together == reduce(Dim.broadcast, [c, a, together, b, a])


def test_a_long_chain_of_broadcasts_stays_small():
    dim = Dim.size()
    for _ in range(300):
        dim = Dim.nonzero_or(Dim.broadcast(dim, Dim.size() + 1), dim)
    assert len(repr(dim)) < 2000


def test_symbols_are_ordered_by_age():
    names = [Dim.size(name) for name in "zay"]
    assert repr(names[2] * names[0] * names[1]) == "z*a*y"


@pytest.mark.parametrize(
    "step",
    [lambda x: (x - 1) // 2 + 1, lambda x: x + x, lambda x: 3 * x + 1, lambda x: x * x],
    ids=["halved", "doubled", "tripled", "squared"],
)
@pytest.mark.parametrize("most", [None, 5])
def test_a_long_chain_keeps_true_and_small_bounds(step, most):
    dim = Dim.size() if most is None else Dim.minimum(Dim.size(), most)
    least = 0
    for count in range(1100):
        dim = step(dim)
        least = step(least)
        low, high = Dim.bounds(dim + Dim.size())
        assert 0 <= low <= least <= high, count
    assert len(repr(dim)) < 2000
