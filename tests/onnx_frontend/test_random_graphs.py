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

import gekernel_onnx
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


def valid_runs(model, all_sizes=SIZES, distrusted=("Concat",)):
    """Each feed on which the model is valid, with its outputs."""
    watched = onnx.ModelProto.FromString(model.SerializeToString())
    suspects = [node for node in model.graph.node if node.op_type in distrusted]
    known = {port.name for port in model.graph.output}
    for name in sorted({name for node in suspects for name in node.input} - known):
        watched.graph.output.add(name=name)
    runs = []
    with suppress(Exception):
        runner = session(watched)
        for feed in map(feeds, all_sizes):
            with suppress(Exception):
                outputs = runner.run(None, feed)
                found = dict(zip((p.name for p in watched.graph.output), outputs, strict=True))
                if all(is_valid(node, [found[name] for name in node.input]) for node in suspects):
                    runs.append((feed, outputs[: len(known)]))
    assume(runs)
    return runs


def assert_agrees(folded, runs, **more_feeds):
    note(onnx.printer.to_text(folded))
    runner = session(folded)
    for feed, expected in runs:
        note({name: array.shape for name, array in feed.items()})
        assert_same(runner.run(None, feed | more_feeds), expected)


def random_model(seed, steps):
    model = GraphBuilder(Random(seed)).build(steps)
    note(onnx.printer.to_text(model))
    return model


@given(**GRAPHS)
def test_with_dynamic_dims(registry, seed, steps):
    model = random_model(seed, steps)
    folded = gekernel_onnx.fold(model, registry=registry, strict=True)
    runs = valid_runs(model)
    assert_agrees(folded, runs)
    assert_records_hold(folded, [feed for feed, _ in runs])
    assert len(folded.graph.node) <= len(model.graph.node)
    assert op_types(gekernel_onnx.fold(folded, registry=registry)) == op_types(folded)


@given(**GRAPHS, sizes=st.sampled_from(SIZES), pinned=st.sets(st.sampled_from("abc"), min_size=1))
def test_with_pinned_dims_and_little_room_to_grow(registry, seed, steps, sizes, pinned):
    model = random_model(seed, steps)
    dims = {name: sizes[name] for name in pinned}
    fitting = [each for each in SIZES if dims.items() <= each.items()]
    runs = valid_runs(model, fitting, ("Concat", "Reshape"))
    folded = gekernel_onnx.fold(model, registry=registry, dims=dims, max_growth=500)
    assert folded.ByteSize() <= model.ByteSize() + 500
    assert_agrees(folded, runs)


@given(**GRAPHS)
def test_within_branches_and_functions(registry, seed, steps):
    flat = random_model(seed, steps)
    runs = valid_runs(flat)
    model = nested(flat, Random(seed))
    note(onnx.printer.to_text(model))
    folded = gekernel_onnx.fold(model, registry=registry, strict=True)
    assert_agrees(folded, runs, **{CONDITION: np.array(True)})


@given(**GRAPHS)
def test_with_shared_names_stale_records_and_a_branch_that_never_runs(registry, seed, steps):
    builder = GraphBuilder(Random(seed))
    flat = builder.build(steps)
    runs = valid_runs(flat, SIZES[:2] + SIZES[seed % 5 + 2 :: 5], ("Concat", "Reshape"))
    model = misleading(flat, builder.values, Random(seed))
    note(onnx.printer.to_text(model))
    folded = gekernel_onnx.fold(model, registry=registry, strict=True)
    note(onnx.printer.to_text(folded))
    compared, chosen = False, {}
    for optimised in (False, True):
        sound = []
        with suppress(Exception):
            original = session(model, optimised=optimised, plans_memory=True)
            for run, (feed, expected) in enumerate(runs):
                # The runtime's own Reshape fusion goes wrong on empty tensors.
                if optimised and not all(x.size for x in (*feed.values(), *expected)):
                    continue
                with suppress(Exception):
                    outputs = original.run(None, feed | {NEVER: np.array(False)})
                    # The optimiser believes stale records, so the plain run gives the If's result.
                    if not optimised:
                        chosen[run] = outputs[-1]
                    assert_same(outputs, [*expected, chosen[run]])
                    sound.append((feed | {NEVER: np.array(False)}, outputs))
        runner = sound and session(folded, optimised=optimised, plans_memory=True)
        for feed, expected in sound:
            note((optimised, {name: array.shape for name, array in feed.items()}))
            assert_same(runner.run(None, feed), expected)
            compared = True
        assert_records_hold(folded, [feed for feed, _ in sound])
    assume(compared)
