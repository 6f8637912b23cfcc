"""Random graphs of shape arithmetic give what onnxruntime gives, at sizes 0 and 1 too."""

from itertools import product
from random import Random

import onnx
from hypothesis import assume, given, note
from hypothesis import strategies as st

import gekernel_onnx
from support.folded import assert_same, session
from support.shape_graphs import ORDINARY, GraphBuilder, feeds

SIZES = [
    *ORDINARY,
    *(
        {"a": a, "b": b, "c": c, None: d}
        for a, b, (c, d) in product((0, 1, 2), (0, 1, 3), ((0, 1), (1, 0), (4, 2)))
    ),
]


def op_types(model):
    return sorted(node.op_type for node in model.graph.node)


@given(seed=st.integers(0, 2**32), steps=st.integers(2, 14))
def test_folded_graph_agrees_with_onnxruntime(registry, seed, steps):
    model = GraphBuilder(Random(seed)).build(steps)
    folded = gekernel_onnx.fold(model, registry=registry, strict=True)
    note(f"{onnx.printer.to_text(model)}\n{onnx.printer.to_text(folded)}")
    try:
        before = session(model)
    except Exception:
        assume(False)
    after = session(folded)
    for sizes in SIZES:
        feed = feeds(sizes)
        try:
            expected = before.run(None, feed)
        except Exception:
            continue
        note(f"sizes {sizes}")
        assert_same(after.run(None, feed), expected)
    assert len(folded.graph.node) <= len(model.graph.node)
    assert op_types(gekernel_onnx.fold(folded, registry=registry)) == op_types(folded)
