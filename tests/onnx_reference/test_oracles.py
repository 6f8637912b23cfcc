"""Every revision of every op on offer agrees with onnxruntime or with ONNX's operator tests."""

import warnings
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import settings
from onnx import TensorProto, defs, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

import gekernel_core as core
from gekernel_core import Status
from gekernel_onnx import _ops
from gekernel_onnx._schema._opsets import PINNED
from support.floors import assert_floor
from support.rare_calls import REFUSALS, NodeCall, assert_close, random_call, revisions
from support.rare_nodes import MAKERS

LOWERED = {rule.type for ops in _ops.OPS for rule in ops.rules if rule.kind == "lower"}
REVISIONS = revisions(core.discover(only=["onnx_reference"]))
OPS = {op for op, _ in REVISIONS}


def revision_of(op, version):
    return op, defs.get_schema(op, version).since_version


def array_of(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


@pytest.fixture(scope="module")
def operator_tests():
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    found = defaultdict(list)
    for case in cases:
        nodes = case.model.graph.node
        if len(nodes) == 1 and nodes[0].op_type in OPS and not nodes[0].domain:
            found[revision_of(nodes[0].op_type, case.model.opset_import[0].version)].append(case)
    return found


def computed(call, registry):
    """The outputs, or None if the kernel declines. Nothing else may happen."""
    result = call.compute(registry)
    assert result.status in (Status.SUCCESS, Status.NOT_CHANGED), result.reason
    return result.outputs if result.status is Status.SUCCESS else None


def agrees_with_operator_test(case, registry):
    (node,), (inputs, expected) = case.model.graph.node, case.data_sets[0]
    given = {port.name: array_of(x) for port, x in zip(case.model.graph.input, inputs, strict=True)}
    attrs = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    attrs = {name: v.decode() if isinstance(v, bytes) else v for name, v in attrs.items()}
    version = case.model.opset_import[0].version
    call = NodeCall(node.op_type, version, [*map(given.get, node.input)], attrs, len(node.output))
    if (outputs := computed(call, registry)) is None:
        return False
    named = [y.array for name, y in zip(node.output, outputs, strict=True) if name]
    for got, want in zip(named, map(array_of, expected), strict=True):
        if want.dtype.kind in "OU":
            assert got.tolist() == want.tolist(), case.name
            continue
        assert (got.dtype, got.shape) == (want.dtype, want.shape), case.name
        rtol = max(case.rtol, 2**-6) if want.dtype.name == "bfloat16" else case.rtol
        tolerances = (0, 0) if want.dtype.kind in "biu" else (rtol, case.atol)
        np.testing.assert_allclose(
            got.astype(float), want.astype(float), *tolerances, err_msg=case.name
        )
    return True


def agrees_with_onnxruntime(call, registry):
    if (outputs := computed(call, registry)) is None:
        return False
    try:
        expected = call.run_in_onnxruntime()
    except REFUSALS:
        return False
    try:
        assert_close(call, outputs, expected)
    except AssertionError as error:
        error.add_note(repr(call))
        raise
    return True


@pytest.mark.parametrize(("op", "version"), REVISIONS)
def test_the_revision_agrees_with_an_oracle(registry, operator_tests, op, version):
    cases = operator_tests[revision_of(op, version)]
    checked = sum(agrees_with_operator_test(case, registry) for case in cases)
    seeds = range(settings().max_examples // 2 if op in MAKERS else 0)
    compared = sum(agrees_with_onnxruntime(random_call(op, version, s), registry) for s in seeds)
    # Only a revision that onnxruntime lacks may rest on the operator tests alone.
    if compared or not checked:
        assert_floor(compared, len(seeds), 0.2)


def test_no_op_with_a_lowering_is_served():
    assert not OPS & LOWERED


def test_no_random_or_quantizing_op_is_served():
    assert not OPS & {*PINNED, "Dropout", "DynamicQuantizeLinear"}
