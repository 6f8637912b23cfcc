"""What a rule said of one node serves a later one only if it could not have told them apart."""

import numpy as np
import pytest

import gekernel_core as core
import gekernel_onnx
from support.folded import parse

LAYERS = parse(
    """g (float[n] x) => (float[?] y) {
        a = Relu(x) [first] p = com.acme.Op(a)
        b = Neg(x) [second] q = com.acme.Op(b)
        y = Concat<axis=0>(p, q) }""",
    domains=["com.acme"],
)


def lengths(rule):
    ops, registry = core.OpSet("com.acme"), core.discover()
    ops.infer("Op", pure=True)(lambda node: [(np.float32, (rule(node),))])
    registry.register_ops(ops)
    folded = gekernel_onnx.fold(LAYERS, registry=registry, strict=True)
    dims = {each.name: each.type.tensor_type.shape.dim[0] for each in folded.graph.value_info}
    return [dims[name].dim_param or dims[name].dim_value for name in "pq"]


def test_a_rule_that_reads_only_facts_runs_once():
    asked = []
    assert lengths(lambda node: asked.append(1) or node.input(0).shape[0]) == ["n", "n"]
    assert len(asked) == 1


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (lambda node: len(node.name), [5, 6]),
        (lambda node: len(node.input(0).producer.type), [4, 3]),
        (lambda node: ord(node.results[0].name), [112, 113]),
        (lambda node: len(node.source.name), [5, 6]),
    ],
)
def test_a_rule_that_looks_further_is_asked_again(rule, expected):
    assert lengths(rule) == expected


def test_a_rule_may_keep_a_table_of_values():
    table = {}
    assert lengths(lambda node: table.setdefault(node.input(0), len(table) + 1)) == [1, 2]


def test_two_nodes_never_share_a_new_size():
    first, second = lengths(lambda node: core.Dim.size())
    assert first != second


def test_sizes_that_the_data_decide_stay_apart(fold):
    model = parse("""g (float[4] a, float[4] b) => (bool[2] same) {
        p = NonZero(a) q = NonZero(b) s = Shape(p) t = Shape(q) same = Equal(s, t) }""")
    fold(model).agrees({"a": np.float32([1, 0, 0, 0]), "b": np.float32([1, 1, 0, 0])})
