"""Random graphs of shape arithmetic give what onnxruntime gives, at sizes 0 and 1 too."""

from contextlib import suppress
from itertools import product
from random import Random

import numpy as np
import onnx
from hypothesis import assume, given, note
from hypothesis import strategies as st
from onnx_frontend.misleading import NEVER, misleading
from onnx_frontend.nesting import CONDITION, nested
from onnx_frontend.records import assert_records_hold
from onnx_frontend.shape_graphs import ORDINARY, GraphBuilder, feeds, is_valid
from onnx_ops.cases import effort
from onnx_ops.oracle import REFUSALS

import gekernel_onnx
from support.floors import floor
from support.folded import assert_same, session

SIZES = [
    *ORDINARY,
    *(
        {"a": a, "b": b, "c": c, None: d}
        for a, b, (c, d) in product((0, 1, 2), (0, 1, 3), ((0, 1), (1, 0), (4, 2)))
    ),
]
GRAPHS = {"seed": st.integers(0, 2**32), "steps": st.integers(2, 20)}


def op_types(model):
    return sorted(node.op_type for node in model.graph.node)


def successful_runs(model, all_feeds, **runtime):
    """Each feed on which onnxruntime runs the model, with the outputs."""
    try:
        runner = session(model, **runtime)
    except REFUSALS:
        return
    for feed in all_feeds:
        try:
            yield feed, runner.run(None, feed)
        except REFUSALS:
            continue


def valid_runs(model, all_sizes=SIZES, distrusted=("Concat",)):
    """Each feed on which the model is valid, with its outputs."""
    watched = onnx.ModelProto.FromString(model.SerializeToString())
    suspects = [node for node in model.graph.node if node.op_type in distrusted]
    known = {port.name for port in model.graph.output}
    for name in sorted({name for node in suspects for name in node.input} - known):
        watched.graph.output.add(name=name)
    runs = []
    for feed, outputs in successful_runs(watched, map(feeds, all_sizes)):
        found = dict(zip((port.name for port in watched.graph.output), outputs, strict=True))
        if all(is_valid(node, [found[name] for name in node.input]) for node in suspects):
            runs.append((feed, outputs[: len(known)]))
    assume(runs)
    return runs


def unharmed_runs(model, runs, **runtime):
    """The runs in which a model's false records do not keep its first outputs from being these."""
    wanted = {id(feed): outputs for feed, outputs in runs}
    unharmed = []
    for feed, outputs in successful_runs(model, [feed for feed, _ in runs], **runtime):
        with suppress(AssertionError):
            assert_same(outputs[: len(wanted[id(feed)])], wanted[id(feed)])
            unharmed.append((feed, outputs))
    return unharmed


def assert_agrees(folded, runs, **runtime):
    note(onnx.printer.to_text(folded))
    runner = session(folded, **runtime)
    for feed, expected in runs:
        note((runtime, {name: array.shape for name, array in feed.items()}))
        assert_same(runner.run(None, feed), expected)


def random_model(seed, steps):
    model = GraphBuilder(Random(seed)).build(steps)
    note(onnx.printer.to_text(model))
    return model


@floor(0.9)
@given(**GRAPHS)
def test_with_dynamic_dims(registry, seed, steps):
    model = random_model(seed, steps)
    folded = gekernel_onnx.fold(model, registry=registry, strict=True)
    runs = valid_runs(model)
    assert_agrees(folded, runs)
    assert_records_hold(folded, [feed for feed, _ in runs])
    assert len(folded.graph.node) <= len(model.graph.node)
    assert op_types(gekernel_onnx.fold(folded, registry=registry)) == op_types(folded)
    assume(len(runs) > len(ORDINARY))


@floor(0.7)
@given(**GRAPHS, sizes=st.sampled_from(SIZES), pinned=st.sets(st.sampled_from("abc"), min_size=1))
def test_with_pinned_dims_and_little_room_to_grow(registry, seed, steps, sizes, pinned):
    model = random_model(seed, steps)
    dims = {name: sizes[name] for name in pinned}
    fitting = [each for each in SIZES if dims.items() <= each.items()]
    runs = valid_runs(model, fitting, ("Concat", "Reshape"))
    folded = gekernel_onnx.fold(model, registry=registry, dims=dims, max_growth=500)
    assert folded.ByteSize() <= model.ByteSize() + 500
    assert_agrees(folded, runs)


@floor(0.9)
@given(**GRAPHS)
def test_within_branches_and_functions(registry, seed, steps):
    flat = random_model(seed, steps)
    runs = valid_runs(flat)
    model = nested(flat, Random(seed))
    note(onnx.printer.to_text(model))
    folded = gekernel_onnx.fold(model, registry=registry, strict=True)
    assert_agrees(folded, [(feed | {CONDITION: np.array(True)}, ys) for feed, ys in runs])


# The optimiser refuses most of these originals, as it folds what hides the dead node's argument.
@floor(0.12)
@effort(0.4)
@given(**GRAPHS)
def test_with_shared_names_false_records_and_a_body_that_never_runs(registry, seed, steps):
    builder = GraphBuilder(Random(seed))
    flat = builder.build(steps)
    runs = valid_runs(flat, SIZES[:2] + SIZES[seed % 5 + 2 :: 5], ("Concat", "Reshape"))
    model = misleading(flat, builder.values, Random(seed))
    note(onnx.printer.to_text(model))
    folded = gekernel_onnx.fold(model, registry=registry, strict=True)
    runs = [(feed | {NEVER: np.array(False)}, outputs) for feed, outputs in runs]
    plain = unharmed_runs(model, runs, plans_memory=True)
    assume(plain)
    assert_agrees(folded, plain, plans_memory=True)
    assert_records_hold(folded, [feed for feed, _ in plain])
    # The runtime's own Reshape fusion goes wrong on empty tensors.
    full = [(feed, ys) for feed, ys in plain if all(x.size for x in (*feed.values(), *ys))]
    if optimised := unharmed_runs(model, full, optimised=True, plans_memory=True):
        assert_agrees(folded, optimised, optimised=True, plans_memory=True)
    assume(optimised)
