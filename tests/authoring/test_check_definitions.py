"""The kit on definitions, and what it says of rules that never apply."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from gekernel_core import NotChanged, OpDesc, OpSet
from gekernel_core.folding._rewriting import literals
from gekernel_core.testing import Case, check_rules

EXAMPLE = Path(__file__).parents[2] / "examples" / "gekernel_npu"
X = np.float32([[-2, 0.5, 1], [3, -1, 4]])
OP = OpDesc("Act", domain="com.acme")


def activation(**keywords):
    ops = OpSet("com.acme")
    ops.define("Act", fuse="acme", **keywords)(lambda op, x: x * op.Clip(x + 3, 0, 6) / 6)
    return ops


def complaint(ops, cases, registry):
    with pytest.raises(AssertionError) as caught:
        check_rules(ops, cases, registry=registry)
    return str(caught.value)


def test_the_example_passes_its_own_cases(registry, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    tests = runpy.run_path(EXAMPLE / "tests" / "test_npu.py")
    assert len(tests["rule_checks"](tests["npu"], tests["CASES"], registry=registry)) == 3
    check_rules(tests["npu"], tests["CASES"], registry=registry)


def test_a_definition_is_held_to_expected_outputs(registry):
    assert "true_definition" in complaint(activation(), [Case(OP, [X], [X])], registry)


def test_a_lowering_is_held_to_the_definition(registry):
    ops = activation()
    ops.lower("Act")(lambda node, ge: ge.run("Relu", node.input(0)))
    assert complaint(ops, [Case(OP, [X])], registry).startswith("true_lowering")


def test_a_fusion_that_never_applies_says_why(registry):
    said = complaint(activation(when=lambda node, build: False), [Case(OP, [X])], registry)
    assert "declined every case" in said and "its condition does not hold for float32[2, 3]" in said


def test_a_fusion_that_takes_a_near_miss_is_caught(registry, monkeypatch):
    check_rules(activation(), [Case(OP, [X])], registry=registry)
    monkeypatch.setattr(literals, "is_close", lambda *_: True)
    assert "another constant" in complaint(activation(), [Case(OP, [X])], registry)


def test_an_edit_that_leaves_no_valid_model_is_no_near_miss(registry):
    ops = OpSet("com.acme")
    ops.define("Act", fuse="acme")(lambda op, x, w: op.Relu(op.MatMul(x, w)))
    check_rules(ops, [Case(OP, [X, np.ones((3, 4), np.float32)])], registry=registry)


def test_another_formula_is_held_to_the_definition(registry):
    right, wrong = activation(), activation()
    right.fusion("Act", group="acme")(lambda op, x: x * op.HardSigmoid(x, alpha=1 / 6))
    wrong.fusion("Act", group="acme")(lambda op, x: x * op.HardSigmoid(x))
    check_rules(right, [Case(OP, [X])], registry=registry)
    assert "finds_its_expansion" in complaint(wrong, [Case(OP, [X])], registry)


def test_only_a_defined_op_does_without_expected_outputs(registry):
    ops = OpSet("com.acme")
    ops.shape("Act")(lambda node: node.input(0).shape)
    with pytest.raises(ValueError, match="has no definition"):
        check_rules(ops, [Case(OP, [X])], registry=registry)


def test_an_array_given_twice_is_one_value(registry):
    ops = OpSet("com.acme")

    @ops.rewrite("Max")
    def of_itself(node, build):
        if node.input(0) is not node.input(1) or node.input(0).constant:
            raise NotChanged("its operands differ")
        return node.input(0)

    op = OpDesc("Max", domain="com.acme")
    check_rules(ops, [Case(op, [X, X], [X])], registry=registry)
    assert "Max: its operands differ" in complaint(ops, [Case(op, [X, X.copy()], [X])], registry)
