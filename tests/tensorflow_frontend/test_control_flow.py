"""What is folded or bypassed still waits as it did, and so stays in its branch or loop."""

import numpy as np
import pytest
from tensorflow_frontend.graphs import NUMBERS, const, graph, node, placeholder

from gekernel_core import FoldError

X, FLAG = placeholder("x", [2]), placeholder("flag", [], bool)
CHECK = node("check = Assert flag flag", T=[bool])


def test_a_folded_node_inherits_the_dependencies_of_its_inputs(fold):
    folded = fold(FLAG, CHECK, const("a", 2.0, "^check"), const("b", 3.0), "y = Mul a b")
    assert folded.lines == {"flag = Placeholder", "check = Assert flag flag", "y = Const ^check"}
    assert folded.value("y") == 6


def test_the_reader_of_a_bypassed_node_waits_in_its_place(fold):
    folded = fold(X, FLAG, CHECK, "group = NoOp ^check", "a = Identity x ^group", "y = Exp a")
    assert "y = Exp x ^check" in folded.lines
    assert folded.report.ops_after == {"Placeholder": 2, "Assert": 1, "Exp": 1}


def test_a_folded_shape_still_waits_for_an_effect(fold):
    assert "s = Const ^a" in fold(X, "a = CheckNumerics x", "b = Exp a", "s = Shape b").lines


def test_equal_nodes_that_wait_for_different_things_stay_apart(fold):
    folded = fold(X, FLAG, CHECK, "a = Exp x ^check", "b = Exp x", "y = Sub a b")
    assert {"a = Exp x ^check", "b = Exp x", "y = Sub a b"} <= folded.lines


def test_a_constant_stays_in_its_branch(fold):
    folded = fold(
        FLAG,
        node("switch = Switch flag flag", T=bool),
        node("no = Identity switch", T=bool),
        node("yes = Identity switch:1", T=bool),
        const("a", 2.0, "^no"),
        const("b", -2.0, "^yes"),
        "c = Neg b",
        node("y = Merge a c", N=2),
    )
    assert folded.value("c") == 2
    assert folded.lines >= {
        "no = Identity switch",
        "yes = Identity switch:1",
        "a = Const ^no",
        "c = Const ^yes",
        "y = Merge a c",
    }


def test_a_shape_in_a_branch_waits_for_that_side_of_the_switch(fold):
    folded = fold(X, FLAG, "switch = Switch x flag", "s = Shape switch:1")
    assert {"switch/ready = Identity switch:1", "s = Const ^switch/ready"} <= folded.lines
    assert folded["switch/ready"].attr["T"] == folded["switch"].attr["T"]


def test_a_merge_does_not_wait_for_what_one_input_did(fold):
    nodes = "switch = Switch x flag", "a = Identity switch:1 ^check", "y = Merge switch a"
    assert set(nodes) <= fold(X, FLAG, CHECK, *nodes).lines


@pytest.mark.parametrize(("predicate", "op"), [(False, "Sin"), (True, "Cos")])
def test_a_constant_predicate_leaves_one_branch(fold, predicate, op):
    branches = "switch = Switch x p", "a = Sin switch", "b = Cos switch:1", "m = Merge a b"
    folded = fold(X, const("p", predicate), *branches, "y = Exp m")
    assert folded.report.ops_after == {"Placeholder": 1, op: 1, "Exp": 1}


@pytest.mark.parametrize(("index", "op"), [(0, "Sin"), (1, "Cos"), (5, "Tan"), (-1, "Tan")])
def test_a_constant_index_leaves_one_branch_and_out_of_range_the_last(fold, index, op):
    switch = const("i", index), node("s = _SwitchN x i", num_outs=3)
    branches = "a = Sin s", "b = Cos s:1", "c = Tan s:2", node("m = Merge a b c", N=3)
    folded = fold(X, *switch, *branches, "y = Exp m")
    assert folded.report.ops_after == {"Placeholder": 1, op: 1, "Exp": 1}


LOOP = [
    const("start", 0.0),
    node("enter = Enter start", frame_name="loop"),
    node("merge = Merge enter next", N=2),
    const("limit", 9.0, "^merge"),
    "less = Less merge limit",
    node("cond = LoopCond less", T=bool),
    "switch = Switch merge cond",
    "i = Identity switch:1",
    const("two", 2.0, "^i"),
    "step = Square two",
    "sum = AddV2 i step",
    "next = NextIteration sum",
    "y = Exit switch",
]


@pytest.mark.parametrize("order", [1, -1], ids=["forwards", "backwards"])
def test_a_loop_keeps_its_frame_and_its_body_folds(fold, order):
    folded = fold(*LOOP[::order])
    assert folded.value("step") == 4
    assert folded.lines == {
        "start = Const",
        "enter = Enter start",
        "merge = Merge enter next",
        "limit = Const ^merge",
        "less = Less merge limit",
        "cond = LoopCond less",
        "switch = Switch merge cond",
        "i = Identity switch:1",
        "step = Const ^i",
        "sum = AddV2 switch:1 step",
        "next = NextIteration sum",
        "y = Exit switch",
    }


def test_a_shape_may_change_between_turns(fold):
    folded = fold(*LOOP, "r = Rank y")
    assert "r = Rank y" in folded.lines


def test_a_cycle_that_is_no_loop_is_an_error(fold):
    with pytest.raises(FoldError, match="depends on its own output"):
        fold("a = Exp b", "b = Exp a", "y = Exp b")


def test_a_long_chain_does_not_exhaust_the_stack(fold):
    chain = [f"n{at + 1} = Identity n{at} ^check" for at in range(1500)]
    folded = fold(placeholder("n0", [2]), FLAG, CHECK, *chain, "y = Exp n1500")
    assert "y = Exp n0 ^check" in folded.lines


RESULTS = [np.int32, np.float32]
CALLS = pytest.mark.parametrize(
    ("op", "attrs"),
    [
        ("If", {"Tout": RESULTS}),
        ("StatelessCase", {"Tout": RESULTS}),
        ("While", {"T": RESULTS}),
        ("StatefulPartitionedCall", {"Tout": RESULTS}),
        ("function", {"R": np.float32}),
    ],
)


def with_library(*nodes):
    proto = graph(*nodes)
    results = [{"type": NUMBERS[np.dtype(np.int32)]}, {"type_attr": "R"}]
    proto.library.function.add(signature={"name": "function", "output_arg": results})
    return proto


@CALLS
def test_waiting_for_a_result_of_a_call_is_more_than_waiting_for_the_call(fold, op, attrs):
    """TensorFlow inlines the call, and runs only what the results in use need."""
    call = node(f"call = {op} x", **attrs)
    folded = fold(with_library(X, call, "result = Identity call:1", "y = Exp x ^result"))
    assert "y = Exp x ^result" in folded.lines
    assert folded["result"] == node("result = Identity call:1")


@CALLS
def test_a_call_does_not_wait_for_what_one_argument_did(fold, op, attrs):
    call = node(f"call = {op} x checked", **attrs)
    folded = fold(with_library(X, FLAG, CHECK, "checked = Identity x ^check", call))
    assert {"checked = Identity x ^check", f"call = {op} x checked"} <= folded.lines


def test_what_a_loop_computes_from_constants_folds_inside_its_frame(fold):
    frame = {"frame_name": "loop", "is_constant": True}
    entered = [node(f"{name}/in = Enter {name}", **frame) for name in "abx"]
    nodes = X, const("a", 2.0), const("b", 3.0), *entered, "c = Mul a/in b/in", "d = Mul x/in c"
    folded = fold(*nodes, "y = Exit d")
    assert folded.value("c") == 6
    (wait,) = folded["c"].input
    assert folded[wait.removeprefix("^")].attr["frame_name"].s == b"loop"


def test_a_constant_enters_a_loop_although_a_node_is_colocated_with_its_enter(fold):
    frame = {"frame_name": "loop", "is_constant": True}
    entered = [node(f"{name}/in = Enter {name}", **frame) for name in "ax"]
    beside = node("d = Mul x/in c", _class=["loc:@a/in"])
    folded = fold(X, const("a", 2.0), *entered, "c = Neg a/in", beside, "y = Exit d")
    assert (folded.value("c"), folded.value("a/in")) == (-2, 2)
    assert folded["d"].attr["_class"].list.s == [b"loc:@a/in"]


def test_the_constant_of_a_rewrite_does_not_keep_a_no_op_alive(fold):
    nodes = X, FLAG, CHECK, const("p", False), "s = Switch x p", "a = Exp s", "b = Sin s:1"
    folded = fold(*nodes, "c = Identity a ^check", node("y = Merge c b", N=2))
    assert "Identity" not in folded.report.ops_after
    assert "^check" in folded["y/value_index"].input


def test_a_result_never_waits_for_a_constant_of_the_dead_branch(fold):
    sides = [f"i{at} = CheckNumerics s:1" for at in range(5)]
    waiting = const("c", 2.0, " ".join(f"^i{at}" for at in range(5)))
    dead = waiting, const("d", 3.0, "^c"), "b = Mul s:1 d"
    nodes = X, const("p", False), "s = Switch x p", *sides, *dead, "a = Exp s"
    folded = fold(*nodes, node("m = Merge a b", N=2), "y = Neg m", outputs=["y"])
    assert folded.lines == {"x = Placeholder", "a = Exp x", "y = Neg a"}
