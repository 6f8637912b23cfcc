"""What must not be folded, and what must survive a fold."""

import numpy as np
import pytest
from tensorflow_frontend.graphs import const, graph, node, placeholder, shape_of

X = placeholder("x", [2])
# Field 1000 holds the number 7.
UNKNOWN_FIELD = b"\xc0\x3e\x07"


@pytest.mark.parametrize(
    ("op", "cause"), [("RandomUniform", "pinned"), ("Print", "pinned"), ("Custom", "no_kernel")]
)
def test_random_stateful_and_unknown_ops_are_neither_folded_nor_merged(fold, op, cause):
    twins = [node(f"{name} = {op} dims", dtype=np.float32, seed=1) for name in "ab"]
    folded = fold(const("dims", [2]), *twins, "y = Sub a b")
    assert [folded["a"], folded["b"]] == twins
    assert folded.causes == {"a": cause, "b": cause}


def test_a_copy_of_a_reference_variable_stays_a_copy(fold):
    nodes = "v = VariableV2", "read = Identity v", "copy = Mul read one", "y = Exp copy"
    folded = fold(const("one", 1.0), *nodes)
    assert set(nodes) <= folded.lines
    assert "Freeze it first" in folded.report.notes[-1]


def test_a_tensor_that_is_updated_in_place_is_not_shared(fold):
    nodes = "a = Exp x", "b = Exp x", "c = InplaceAdd a at x", "y = Sub b c"
    assert set(nodes) <= fold(X, const("at", [0, 1]), *nodes).lines


DEFAULTED = (
    const("two", 2.0),
    node("rate = PlaceholderWithDefault two", dtype=np.float32, shape={"shape": shape_of([])}),
    "y = Neg rate",
)


def test_a_default_can_still_be_fed(fold):
    folded = fold(*DEFAULTED)
    assert folded.lines == {"two = Const", "rate = PlaceholderWithDefault two", "y = Neg rate"}
    assert "--freeze-defaults" in folded.report.kept[0].reason


def test_freeze_defaults_folds_it(fold):
    assert fold(*DEFAULTED, freeze_defaults=True).value("y") == -2


def test_skip_op(fold):
    folded = fold(const("c", 2.0), "a = Neg c", "y = Square a", skip_ops=["Square"])
    assert folded.lines == {"a = Const", "y = Square a"}
    assert folded.causes == {"y": "skipped"}


def test_a_node_marked_for_grappler_to_keep_stays(fold):
    marked = node("a = Identity x", _grappler_do_not_remove=True)
    assert fold(X, marked, "y = Exp a")["a"] == marked


def test_stop_gradient_stays_on_a_value_that_is_not_constant(fold):
    assert "a = StopGradient x" in fold(X, "a = StopGradient x", "y = Exp a").lines


def test_a_folded_node_keeps_its_device(fold):
    assert fold(const("c", 2.0), node("y = Neg c", "/gpu:1"))["y"].device == "/gpu:1"


def test_nothing_stands_in_for_a_node_on_another_device(fold):
    nodes = [
        node("moved = Identity x", "/gpu:0"),
        node("a = Exp moved", "/gpu:0"),
        node("b = Exp moved", "/gpu:1"),
    ]
    folded = fold(X, *nodes, "y = Sub a b")
    assert [folded[each.name] for each in nodes] == nodes


def test_a_colocation_target_stays_although_nothing_reads_it(fold):
    target, beside = node("a = Sin x", "/gpu:1"), node("y = Exp x", _class=["loc:@a"])
    folded = fold(X, target, beside, outputs=["y"])
    assert (folded["a"], folded["y"]) == (target, beside)


def test_a_colocation_target_that_is_folded_keeps_its_name(fold):
    folded = fold(X, const("c", 2.0), "a = Neg c", node("y = Mul x a", _class=["loc:@a"]))
    assert folded.value("a") == -2
    assert folded["y"].attr["_class"].list.s == [b"loc:@a"]


def test_the_library_the_versions_and_unknown_fields_survive(fold):
    proto = graph(X, const("c", 2.0), "a = Neg c", node("y = Mul x a", _note="mine"))
    body = [const("c", 1.0), node("d = Neg c:output:0")]
    proto.library.function.add(signature={"name": "unused"}, node_def=body)
    proto.node[3].experimental_debug_info.original_node_names.append("layer/y")
    for message in (proto, proto.node[3], proto.library):
        message.MergeFromString(UNKNOWN_FIELD)
    folded = fold(proto)
    assert folded.value("a") == -2
    assert folded["y"] == proto.node[3]
    assert folded["y"].SerializeToString().endswith(UNKNOWN_FIELD)
    for each in (proto, folded.graph):
        each.ClearField("node")
    # Attrs are a map, which protobuf otherwise writes in any order.
    after, before = (each.SerializeToString(deterministic=True) for each in (folded.graph, proto))
    assert after == before
