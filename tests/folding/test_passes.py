"""The passes on the neutral graph, without a model format."""

import numpy as np
import pytest
from folding.neutral import Neutral, rules

import gekernel_core as core
from gekernel_core import Dim
from gekernel_core.folding import Value
from gekernel_core.folding._ir.cloning import clone
from gekernel_core.folding._ir.uses import Uses


@pytest.fixture
def registry():
    registry = core.discover(only=["math", "array"])
    registry.register_ops(rules())
    return registry


def vector():
    return Value(dtype=np.dtype(np.int64), shape=(Dim.size(),))


def test_constants_propagate_through_a_chain(registry):
    model = Neutral("a = Neg c", "y = Add a a", c=[1, 2]).fold(registry)
    assert not model.lines
    assert [value.array.tolist() for value in model.graph.constants] == [[-2, -4]]


def test_common_subexpressions_merge_all_the_way_down(registry):
    lines = "a = Neg x", "b = Neg x", "c = Opaque a", "d = Opaque b", "y = Add c d"
    assert Neutral(*lines, x=vector()).fold(registry).lines == [
        "a = Neg x",
        "c = Opaque a",
        "y = Add c c",
    ]


def test_constants_merge_only_if_their_bits_are_equal(registry):
    lines = "a = Opaque zero", "b = Opaque again", "y = Opaque negative"
    model = Neutral(*lines, outputs="a b y", zero=0.0, again=0.0, negative=-0.0).fold(registry)
    assert model.lines == ["a = Opaque zero", "y = Opaque negative"]


def test_dead_code_goes_and_effects_stay(registry):
    lines = "dead = Opaque c", "a = Neg x", "e = Effect a", "f = Effect a", "y = Opaque x"
    model = Neutral(*lines, x=vector(), c=[1]).fold(registry)
    assert model.lines == list(lines[1:])
    assert not model.graph.constants


def test_the_reader_of_a_no_op_waits_in_its_place(registry):
    model = Neutral("e = Effect x", "a = Copy x ^e", "y = Neg a", x=vector()).fold(registry)
    assert model.lines == ["e = Effect x", "y = Neg x ^e"]


def test_a_constant_inherits_control_dependencies(registry):
    model = Neutral("e = Effect x", "a = Neg c ^e", "y = Neg a", x=vector(), c=[3]).fold(registry)
    (y,) = model.graph.outputs
    assert (y.array.tolist(), [value.name for value in y.after]) == ([3], ["e"])


@pytest.mark.parametrize(("growth", "lines"), [(8000, []), (7000, ["y = Ones n"])])
def test_a_result_is_stored_only_within_the_size_limit(registry, growth, lines):
    model = Neutral("y = Ones n", n=[1000]).fold(registry, max_growth=growth)
    assert model.lines == lines
    assert [kept.cause for kept in model.report.kept] == ["over_budget"] * len(lines)


def test_a_large_intermediate_does_not_count_against_the_size_limit(registry):
    model = Neutral("a = Ones n", "y = Sum a", n=[100_000]).fold(registry, max_growth=0)
    assert model.graph.outputs[0].array == 100_000


def test_a_rewrite_sees_use_counts_without_the_dead_readers(registry):
    ops = core.OpSet("test")

    @ops.rewrite("Neg")
    def cancel(node, build):
        return build.producer(node.input(0), "Neg", single_use=True).input(0)

    registry.register_ops(ops)
    lines = "a = Neg x", "other = Opaque a", "b = Neg a", "y = Sum b"
    assert Neutral(*lines, x=vector()).fold(registry).lines == ["y = Sum x"]
    assert Neutral(*lines, outputs="y other", x=vector()).fold(registry).lines == list(lines)


def test_use_counts_follow_a_replacement():
    model = Neutral("a = Neg x", "b = Neg a", "y = Add b b", x=vector())
    uses, (x, a, b, _) = Uses(model.graph), model.values.values()
    assert [uses.count(value) for value in (x, a, b)] == [1, 1, 2]
    b.replacement = x
    uses.replace(b.producer, model.graph)
    assert [uses.count(value) for value in (x, a, b)] == [2, 0, 0]
    assert [node.name for node in uses.graph_of] == ["y"]


def test_a_clone_reads_what_it_is_given_and_shares_no_result():
    model, other = Neutral("a = Neg x", "y = Add a x", x=vector()), vector()
    first, second = clone(model.graph, {model.values["x"]: other}, {}).nodes
    assert (first.inputs, second.inputs) == ([other], [first.results[0], other])
    assert {*first.results, *second.results}.isdisjoint(model.values.values())


def test_sorting_moves_only_what_must_move_and_refuses_a_cycle():
    model = Neutral("a = Neg x", "b = Neg x", "y = Neg a", x=vector())
    model.graph.nodes.reverse()
    model.graph.sort()
    assert [node.name for node in model.graph.nodes] == ["a", "y", "b"]
    model.values["a"].producer.inputs = [model.values["y"]]
    with pytest.raises(core.FoldError, match="depends on its own output"):
        model.graph.sort()
