"""Every lowered op, alone in a model, against onnxruntime."""

import numpy as np
import pytest
from hypothesis import assume, given, note
from onnx import defs
from onnx_ops import dynamic, oracle
from onnx_ops.cases import SEEDS, Draw
from onnx_ops.generators import GENERATORS, effort_for

import gekernel_core as core
import gekernel_onnx
from gekernel_onnx._ops import OPS
from support.floors import floor

LOWERED = {rule.type for ops in OPS for rule in ops.rules if rule.kind == "lower"}
each_op = pytest.mark.parametrize("op", sorted(filter(defs.has, GENERATORS)))


def folded_outputs(case, registry):
    model = gekernel_onnx.fold(case.model(), registry=registry, strict=True)
    return oracle.constant_outputs(model)


def test_every_lowered_op_has_a_generator():
    # Ops with a body have their own, in tests/onnx_frontend.
    assert GENERATORS.keys() == LOWERED - {"If", "Loop", "Scan"}


@each_op
def test_ordinary_node_folds_to_what_onnxruntime_gives(op, registry):
    @floor(0.6)
    @effort_for(op)
    @given(SEEDS)
    def check(seed):
        case = GENERATORS[op](Draw(op, seed, wild=False))
        note(case)
        outputs = folded_outputs(case, registry)
        assert outputs is not None
        wanted = oracle.expected(case)
        assume(wanted is not None)
        oracle.assert_agrees(case, outputs, wanted)

    check()


@each_op
def test_extreme_node_folds_rightly_or_stays(op, registry):
    @floor(0.3)
    @effort_for(op)
    @given(SEEDS)
    def check(seed):
        case = GENERATORS[op](Draw(op, seed, wild=True))
        note(case)
        try:
            outputs = folded_outputs(case, registry)
        except core.FoldError:
            assert oracle.expected(case) is None, "only a malformed node may stop a strict fold"
            outputs = None
        assume(outputs is not None and (wanted := oracle.expected(case)) is not None)
        oracle.assert_agrees(case, outputs, wanted)

    check()


@each_op
def test_node_with_unknown_inputs_keeps_its_values_and_shapes_at_every_size(op, registry):
    @floor(0.3)
    @effort_for(op)
    @given(SEEDS)
    def check(seed):
        draw = Draw(op, seed, wild=True)
        case = GENERATORS[op](draw)
        if (op.startswith("Reduce") or op == "Pow") and case.inputs[0].dtype == np.int64:
            # A bypass is exact, where onnxruntime goes through float64.
            case.inputs[0] = np.asarray(case.inputs[0].clip(-(2**53), 2**53))
        note(case)
        runs = list(dynamic.runs(draw, case, registry))
        assume(runs)
        for outputs, wanted in runs:
            oracle.assert_identical(case, outputs, wanted)

    check()
