"""The check holds the recorded shapes to those of a run."""

import numpy as np
import pytest

from gekernel_core import FoldError
from support.folded import parse

TEXT = """g (float[n,3] x, float[m,3] w) => (float[{}] y) {} {{
    joined = Concat<axis = 0>(x, w) s = Sin(joined) y = ReduceSum<keepdims = 0>(s, axes) }}"""
FEEDS = {"x": np.ones((2, 3), "f4"), "w": np.ones((5, 3), "f4")}


def model(*records, output="?", formula=""):
    """A dim named F gets the formula, which onnx's older parsers cannot read."""
    parsed = parse(TEXT.format(output, f"<{', '.join(['int64[1] axes = {0}', *records])}>"))
    for dim in (dim for each in parsed.graph.value_info for dim in each.type.tensor_type.shape.dim):
        if dim.dim_param == "F":
            dim.dim_param = formula
    return parsed


@pytest.mark.parametrize(
    ("dim", "formula"),
    [("7", ""), ("?", ""), ("unk__1", ""), ("F", "n + m"), ("F", "max(n, 2 * m) - 9 // 3")],
)
def test_true_records_pass(verdict, dim, formula):
    folded = model(f"float[{dim},3] joined", f"float[{dim},3] s", output=3, formula=formula)
    assert "recorded shapes" in verdict(model(), folded, feeds=FEEDS).detail


@pytest.mark.parametrize(
    "records",
    [
        ["float[7,4] s"],
        ["float[7] s"],
        ["float[n,3] s"],
        ["float[F,3] s"],
        ["float[k,3] joined", "float[7,k] s"],
    ],
)
def test_an_untrue_record_fails(verdict, records):
    with pytest.raises(FoldError, match=r"'s' has the shape \[7, 3\], but is recorded as"):
        verdict(model(), model(*records, formula="n * m"), feeds=FEEDS)


def test_an_output_is_judged_only_where_the_fold_declared_it(verdict):
    assert verdict(model(output="n"), model(output="n"), feeds=FEEDS).passed
    with pytest.raises(FoldError, match="where n is 2"):
        verdict(model(), model(output="n"), feeds=FEEDS)


def test_trusted_names_are_not_held_to_feeds_that_break_them(check):
    twins = model()
    twins.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "n"
    assert check(twins, feeds=FEEDS, trust_shapes=True, formulas=True).passed


@pytest.mark.parametrize("options", [{}, {"formulas": True}, {"external_data": True}])
def test_our_own_records_pass(check, options):
    assert "recorded shapes" in check(model(), **options).detail
