"""A third party's op with a body gets the powers that Loop has."""

import numpy as np
import pytest

import gekernel_core as core
from support.folded import parse, ramp, session

ops = core.OpSet("acme")


@ops.enter("Repeat")
def _enter(node, trial):
    (body,), x = node.bodies, node.input(0)
    body.inputs[0].dtype, body.inputs[0].shape = x.dtype, x.shape
    if trial(body)[0].shape != x.shape:
        body.inputs[0].shape = None


@ops.lower("Repeat")
def _evaluate(node, ge):
    x = node.input(0)
    for _ in range(node.attrs["times"]):
        (x,) = ge.call(node.bodies[0], x)
    return x


@ops.rewrite("Repeat", group="unroll")
def _unroll(node, build):
    x = node.input(0)
    build.reserve(node.bodies[0], node.attrs["times"])
    for _ in range(node.attrs["times"]):
        (x,) = build.iterate(node.bodies[0], x)
    return x


@pytest.fixture(scope="module")
def registry():
    registry = core.discover()
    registry.register_ops(ops)
    return registry


def repeated(start, times):
    text = f"""g (float[2] x) => (float[2] y) <float[2] w = {{1, 2}}> {{
        y = acme.Repeat({start}) <times = {times},
            body = b (float[2] v) => (float[2] next) {{
                size = Size(v) f = Cast<to = 1>(size) next = Mul(v, f) }}>
    }}"""
    return parse(text, domains=["acme"])


def test_its_body_is_folded(fold):
    assert fold(repeated("x", 3)).ops == {"Repeat": 1, "Mul": 1}


def test_it_is_evaluated_on_constants(fold):
    assert fold(repeated("w", 3)).constant("y").tolist() == [8, 16]


def test_it_is_unrolled_on_request(fold):
    folded = fold(repeated("x", 3), unroll_loops=True)
    np.testing.assert_array_equal(session(folded.model).run(None, {"x": ramp(2)})[0], ramp(2) * 8)


def test_unrolling_it_is_held_to_the_size_limit(fold):
    assert fold(repeated("x", 10**9), unroll_loops=True).causes == {"Repeat": "over_budget"}
