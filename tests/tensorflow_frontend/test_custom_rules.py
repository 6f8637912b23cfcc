"""A third party's rules in the domain `tensorflow` have every power that the built-in ones have."""

from pathlib import Path

import numpy as np
import pytest
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorflow_frontend.graphs import NUMBERS, Folded, const, graph, node, placeholder

import gekernel_core as core

X = placeholder("x", [2, 4])
TWINS = X, "a = Custom x", "b = Custom x", "y = Sub a b"


@pytest.fixture
def ops():
    return core.OpSet("tensorflow")


@pytest.fixture
def fold(fold, ops):
    def run(*nodes, **options):
        registry = core.discover()
        registry.register_ops(ops)
        return fold(*nodes, registry=registry, **options)

    return run


def halves(node):
    return [(node.input(0).dtype, (2, 2)), (np.int32, (7,))]


@pytest.mark.parametrize("pure", [False, True])
def test_a_shape_rule_alone_does_not_make_an_op_pure(fold, ops, pure):
    ops.infer("Custom", pure=pure)(halves)
    assert fold(*TWINS).report.ops_after["Custom"] == (1 if pure else 2)
    folded = fold(X, "a = Custom x", node("s = Shape a:1", T=np.int32))
    assert folded.value("s").tolist() == [7]
    assert folded["s"].input == ([] if pure else ["^a"])


def test_a_lowering_folds_and_an_output_keeps_its_unread_results(fold, ops):
    ops.lower("Custom")(lambda node, ge: ge.run_all("Unpack", node.input(0), num=2))
    folded = fold(const("c", [1.0, 2.0]), "y = Custom c")
    assert [folded.value(name) for name in folded["y"].input] == [1, 2]


def test_a_lowering_marks_a_no_op(fold, ops):
    ops.lower("Custom")(lambda node, ge: ge.bypass("Identity", node.input(0)))
    assert fold(X, "y = Custom x").lines == {"x = Placeholder", "y = Identity x"}
    assert "y = Custom u" in fold(X, "u = Unknown x", "y = Custom u").lines


def test_a_rewrite_builds_ordinary_nodes_in_the_old_ones_place(fold, ops):
    @ops.rewrite("Custom")
    def expand(node, build):
        parts = build.node_with_outputs("Split", 2, np.int32(1), node.input(0))
        return build.node("Sum", build.node("ConcatV2", *parts, 0), [0], keep_dims=True)

    folded = fold(X, "e = Effect", node("y = Custom x ^e", device="/cpu:0"))
    assert folded.lines >= {
        "y/constant = Const ^e",
        "y/Split = Split y/constant x",
        "y/ConcatV2 = ConcatV2 y/Split y/Split:1 y/count",
        "y = Sum y/ConcatV2 y/shape",
        "y/shape = Const ^e",
    }
    assert {each.device for each in folded.graph.node if each.name[0] == "y"} == {"/cpu:0"}
    assert (folded["y/Split"].attr["num_split"].i, folded["y/ConcatV2"].attr["N"].i) == (2, 2)
    attrs = folded["y"].attr
    assert [attrs["T"].type, attrs["Tidx"].type] == [NUMBERS[np.dtype(t)] for t in ("f4", "i8")]
    assert attrs["keep_dims"].b


def test_a_rewrite_to_an_input_keeps_the_control_dependencies(fold, ops):
    ops.rewrite("Custom")(lambda node, build: node.input(0))
    assert "y = Sin x ^e" in fold(X, "e = Effect", "a = Custom x ^e", "y = Sin a").lines


def test_a_rewrite_copies_a_node_whose_producer_has_no_other_use(fold, ops):
    ops.infer("Scale", pure=True)(lambda node: [(node.input(0).dtype, node.input(0).shape)])

    @ops.rewrite("Scale")
    def merge(node, build):
        first = build.producer(node.input(0), "Scale", single_use=True)
        return build.copy(node, first.input(0), factor=first.attrs["factor"] * node.attrs["factor"])

    nodes = X, node("a = Scale x", factor=2.0), node("y = Scale a", factor=3.0, mode="fast")
    assert fold(*nodes)["y"] == node("y = Scale x", factor=6.0, mode="fast")
    assert "y = Scale a" in fold(*nodes, "z = Sin a").lines


@pytest.mark.parametrize(
    ("rewrite", "reason"),
    [
        (lambda x, build: build.node("Mul", x, 2.0), "DT_DOUBLE where it takes DT_FLOAT"),
        (lambda x, build: build.node("Mul", x), "ports or attrs that it does not take"),
        (lambda x, build: build.node("Exit", x), "cannot make Exit nodes"),
        (lambda x, build: build.node("Other", x, how=print), "the attr 'how'"),
    ],
)
def test_a_node_that_tensorflow_would_refuse_is_reported(fold, ops, rewrite, reason):
    ops.rewrite("Custom")(lambda node, build: rewrite(node.input(0), build))
    with pytest.raises(core.FoldError, match=reason):
        fold(X, "y = Custom x", strict=True)


PLUGIN = """
    ops = OpSet("tensorflow")
    ops.infer("Swish", pure=True)(lambda node: [(node.input(0).dtype, node.input(0).shape)])
    ops.lower("Twice")(lambda node, ge: ge.run("Add", node.input(0), node.input(0)))
    ops.rewrite("Minus")(lambda node, build: build.node("Neg", node.input(0)))

    @hookimpl
    def gekernel_register_ops(register):
        register(ops)
    """


def test_an_installed_plugin_gives_a_shape_a_lowering_and_a_rewrite(site, gekernel):
    site.install("acme", PLUGIN)
    nodes = X, "a = Swish x", "s = Shape a", const("c", 3.0), "t = Twice c", "y = Minus x"
    Path("graph.pb").write_bytes(graph(*nodes).SerializeToString())

    def run(*options):
        assert gekernel("fold", "graph.pb", "-o", "folded.pb", *options).status == 0
        return Folded(GraphDef.FromString(Path("folded.pb").read_bytes()), None)

    folded = run()
    assert folded.lines == {"x = Placeholder", "s = Const", "t = Const", "y = Neg x"}
    assert (folded.value("s").tolist(), folded.value("t")) == ([2, 4], 6)
    assert run("--exclude", "acme").lines >= {"s = Shape a", "t = Twice c", "y = Minus x"}
