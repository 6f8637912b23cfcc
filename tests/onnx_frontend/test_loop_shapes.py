"""The shapes that flow through Loop, Scan, If and sequences."""

from itertools import pairwise

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx_frontend.loops import FEWER, loops, model, scans

from support.folded import ramp, session


def declared(port):
    tensor = port.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") else dim.dim_param for dim in tensor.shape.dim
    ]


def with_dims_read(original):
    """Each output also gives its dims one by one, so that a wrong one becomes a wrong fold."""
    graph = original.graph
    for name in [port.name for port in graph.output]:
        for start in range(4):
            dim = f"{name}_{start}"
            graph.node.append(
                onnx.helper.make_node("Shape", [name], [dim], start=start, end=start + 1)
            )
            graph.output.append(
                onnx.helper.make_tensor_value_info(dim, onnx.TensorProto.INT64, None)
            )
    return original


@FEWER
@given(loops() | scans(), st.sampled_from([None, None, 0, 1, 3]))
def test_what_is_inferred_holds_at_every_size_and_trip_count(fold, nodes, trips):
    is_scan = "scan_input_axes" in nodes
    trips = 1 if is_scan and trips == 0 else trips
    folded = fold(with_dims_read(model(nodes, trips=trips)), valid=False)
    before, after = session(folded.original), session(folded.model)
    for count in (1, 2, 4) + (0,) * (not is_scan) if trips is None else (trips,):
        for rows in (1, 2):
            feed = {"x": ramp(rows, 3)} | ({"trips": np.array(count)} if trips is None else {})
            want, got = before.run(None, feed), after.run(None, feed)
            sizes = {"n": rows}
            for port, array in zip(folded.model.graph.output, want, strict=True):
                dims = declared(port)
                for dim, size in zip(dims, array.shape, strict=True) if dims is not None else ():
                    assert size == (dim if isinstance(dim, int) else sizes.setdefault(dim, size))
            # The dims of an empty stack are the runtime's guess, unless they are claimed above.
            if want[1].size:
                assert [each.tolist() for each in got[3:]] == [each.tolist() for each in want[3:]]


def inferred(fold, nodes, trips=None):
    """The dims of the outputs, with `None` for each that is neither a number nor `n`."""
    ports = fold(model(nodes, trips=trips), valid=False).model.graph.output
    shapes = map(declared, ports)
    return [
        dims and [d if isinstance(d, int) or d == "n" else None for d in dims] for dims in shapes
    ]


def loop(update, port="float[]", item="x", condition="yes"):
    return f"""
        none = SequenceEmpty()
        last, all, stacked = Loop(trips, {condition}, x, none) <
            body = b (int64 i, bool go, float[] v, seq(float[]) s)
                => (bool on, float[] next, seq(float[]) more, {port} step) {{
                on = Identity(go) {update} step = Abs(x) more = SequenceInsert(s, {item})
            }}>
        read = ConcatFromSequence<axis = 0>(all)"""


GROWING = "next = Concat<axis = 0>(v, x)"
NESTED = """next = Loop(i, yes, v) <body = c (int64 j, bool c, float[] u) => (bool d, float[] w) {
    d = Identity(c) w = Add(u, x) }>"""


@pytest.mark.parametrize(
    ("nodes", "trips", "expected"),
    [
        (loop(GROWING), None, [[None, 3], None, [None, 3]]),
        (loop(GROWING, "float[?, 3]", "next"), None, [[None, 3], [None, None, 3], [None, 3]]),
        (loop(GROWING), 2, [[None, 3], [2, "n", 3], [None, 3]]),
        (loop(NESTED), 2, [["n", 3], [2, "n", 3], [None, 3]]),
        (loop("next = Unsqueeze(v, first)", item="v"), None, [None, None, None]),
        (loop("next = Reshape(v, flat)"), 2, [[None], [2, "n", 3], [None, 3]]),
    ],
)
def test_a_loop_keeps_the_ranks_and_the_dims_that_do_not_change(fold, nodes, trips, expected):
    assert inferred(fold, nodes, trips) == expected


def test_the_items_of_a_sequence_keep_what_they_have_in_common(fold):
    nodes = """
        rows = SplitToSequence<keepdims = 0>(x)
        last = SequenceAt(rows, trips)
        stacked = ConcatFromSequence<axis = 1, new_axis = 1>(rows)
        c = Cast<to = 9>(trips)
        some = If(c) <then_branch = a () => (seq(float[]) p) { p = SequenceConstruct(x, table) },
                      else_branch = b () => (seq(float[]) q) { q = SequenceEmpty() }>
        read = SequenceAt(some, zero)"""
    assert inferred(fold, nodes) == [[3], [3, None], [None, 3]]


def test_a_change_of_shape_that_takes_many_iterations_to_arrive_is_not_missed(fold):
    names = [f"v{k}" for k in range(9)]
    moves = " ".join(f"n{name} = Neg({old})" for old, name in pairwise(names))
    folded = fold(f"""
        g (float[2] x, int64 trips) => (int64[1] y) {{
            {", ".join(f"o{name}" for name in names)} = Loop(trips, "", {", ".join("x" * 9)}) <
                body = b (int64 i, bool go, {", ".join(f"float[?] {name}" for name in names)})
                    => (bool on, {", ".join(f"float[?] n{name}" for name in names)}) {{
                    on = Identity(go) nv0 = Concat<axis = 0>(v0, x) {moves}
                }}>
            y = Shape(ov8)
        }}""")
    folded.agrees(*({"x": ramp(2), "trips": np.array(n)} for n in (0, 8, 10)))


@pytest.mark.parametrize(("trips", "expected"), [("trips", ["", ""]), ("two", [2, 3])])
def test_a_port_that_may_decide_the_dims_of_an_empty_stack_stays(fold, trips, expected):
    folded = fold(f"""
        g (float[2, 3] x, int64 trips) => (float[?, ?, ?] y) <int64 two = {{2}}> {{
            y = Loop({trips}, "") <body = b (int64 i, bool go) => (bool on, float[?, ?] step) {{
                on = Identity(go) step = Neg(x) }}>
        }}""").agrees(*({"x": ramp(2, 3), "trips": np.array(n)} for n in (0, 1)))
    (loop,) = folded.model.graph.node
    assert declared(loop.attribute[0].g.output[1]) == expected
