"""TensorFlow checks even the nodes that never run, so they must fit whatever a fold shows it."""

import numpy as np
import pytest
from tensorflow_frontend.graphs import const, node, placeholder, shape_of

from gekernel_core import FoldError

FLAG, LOOSE = placeholder("flag", [], bool), placeholder("x", [None, None])
# `flat` is [?, 6], which TensorFlow sees only once its target is folded.
FLAT = [
    placeholder("x", [None, 2, 3]),
    "shape = Shape x",
    const("tail", [1, 2]),
    const("zero", 0),
    node("inner = GatherV2 shape tail zero", Tparams=np.int32),
    node("width = Prod inner zero", T=np.int32),
    const("rest", -1),
    node("target = Pack rest width", T=np.int32, N=2),
    "flat = Reshape x target",
]


def ones(name, *shape):
    return const(name, np.ones(shape, np.float32) * 2)


def cond(predicate, *nodes, data="flat"):
    """`nodes` compute `a` from `s:1`."""
    return f"s = Switch {data} {predicate}", *nodes, "b = Exp s", node("m = Merge a b", N=2)


def record(*dims):
    return {"_output_shapes": [{"shape": shape_of(dims)}]}


def test_a_dead_branch_goes_although_its_merge_is_an_output(fold):
    folded = fold(*FLAT, const("p", False), ones("w", 8, 2), *cond("p", "a = MatMul s:1 w"))
    assert folded.report.ops_after == {"Placeholder": 1, "Reshape": 1, "Exp": 1, "IdentityN": 1}
    assert folded["m"].input[0] == "b"
    assert folded.value(folded["m"].input[1]) == 1


def test_a_dead_branch_goes_and_the_unknown_op_that_it_read_still_runs(fold):
    branch = "u = Custom x", "t = Switch u p", "a = MatMul s:1 t:1"
    folded = fold(*FLAT, const("p", False), *cond("p", *branch), "y = Sin m")
    assert {"u = Custom x", "y = Sin b ^u"} <= folded.lines
    assert "Switch" not in folded.report.ops_after


def test_a_merge_does_not_wait_for_an_op_that_may_be_dead(fold):
    branch = "o = Switch x flag", "u = Custom o", "t = Switch u p", "a = MatMul s:1 t:1"
    folded = fold(*FLAT, FLAG, const("p", False), *cond("p", *branch), "y = Sin m")
    assert "m = Merge a b" in folded.lines


def test_a_dead_branch_inside_a_live_one_goes(fold):
    inner = "t = Switch s:1 p", "c = Cos t", "u = Switch o:1 p", "d = Mul t:1 u:1"
    branch = "o = Switch x flag", *inner, node("a = Merge c d", N=2)
    folded = fold(*FLAT, FLAG, const("p", False), *cond("flag", *branch))
    assert folded.report.ops_after["Merge"] == 1
    assert "Mul" not in folded.report.ops_after


@pytest.mark.parametrize(
    ("op", "fitting", "unfitting"),
    [("MatMul", (6, 2), (8, 2)), ("Mul", (6,), (8,)), ("BiasAdd", (6,), (1, 6))],
)
def test_a_barrier_stands_only_before_a_node_that_does_not_fit(fold, op, fitting, unfitting):
    branch = cond("flag", f"a = {op} s:1 w")
    fits, fails = (fold(*FLAT, FLAG, ones("w", *w), *branch) for w in (fitting, unfitting))
    assert (fits.behind_barriers, fails.behind_barriers) == (set(), {"a"})
    assert fails.report.ops_after == {**fits.report.ops_after, "PlaceholderWithDefault": 1}
    assert "before 'a', which would not import" in fails.report.notes[-1]


def test_an_unknown_op_needs_a_barrier_only_if_it_may_never_run(fold):
    folded = fold(*FLAT, FLAG, *cond("flag", "a = Custom s:1"), "y = Custom m")
    assert folded.behind_barriers == {"a"}
    assert "before 'a', which may never run" in folded.report.notes[-1]


def test_a_branch_that_the_fold_shows_nothing_new_needs_no_barrier(fold):
    weights = ones("v", 2, 8), const("order", [1, 0]), "w = Transpose v order", "r = Identity w"
    folded = fold(LOOSE, FLAG, *weights, *cond("flag", "a = Custom s:1 r", data="x"))
    assert folded.value("w").shape == (8, 2)
    assert not folded.behind_barriers


def test_a_value_without_a_dtype_is_erased_at_its_source(fold):
    branch = cond("flag", "i = Identity s:1", "a = Custom u ^i")
    assert fold(*FLAT, FLAG, "u = Custom flat", *branch).behind_barriers == {"u"}


def test_an_output_that_cannot_run_does_not_stop_the_others(fold):
    einsum = node("e = Einsum flat w", N=2, equation="ab,bc->ac")
    assert fold(*FLAT, ones("w", 8, 2), einsum, "y = Exp flat").behind_barriers == {"e"}
    assert not fold(*FLAT, ones("w", 6, 2), einsum, "y = Exp flat").behind_barriers


def test_a_later_fold_sees_through_a_barrier(fold):
    once = fold(*FLAT, FLAG, ones("w", 8, 2), *cond("flag", "a = MatMul s:1 w"), "y = Sin m")
    twice = fold(once.graph, values={"flag": False})
    assert twice.report.ops_after == {"Placeholder": 1, "Reshape": 1, "Exp": 1, "Sin": 1}


def test_a_loop_may_have_no_turns(fold):
    loop = [
        node("enter = Enter x", frame_name="loop"),
        node("fixed = Enter flat", frame_name="loop", is_constant=True),
        node("go = Enter flag", T=bool, frame_name="loop", is_constant=True),
        node("merge = Merge enter next", N=2),
        node("cond = LoopCond go", T=bool),
        "switch = Switch merge cond",
        "i = Identity switch:1",
        "step = Custom fixed ^i",
        "next = NextIteration step",
        "y = Exit switch",
    ]
    assert fold(*FLAT, FLAG, *loop).behind_barriers == {"step"}
    loop[7] = "step = Sin fixed ^i"
    assert not fold(*FLAT, FLAG, *loop, "z = Custom y flat").behind_barriers


def test_a_pin_folds_although_one_branch_does_not_fit_it(fold):
    nodes = LOOSE, FLAG, ones("w", 8, 2), *cond("flag", "a = MatMul s:1 w", data="x"), "n = Size x"
    folded = fold(*nodes, input_shapes={"x": [2, 6]})
    assert folded["x"] == placeholder("x", [2, 6])
    assert folded.value("n") == 12
    assert folded.behind_barriers == {"a"}
    assert not fold(*nodes, input_shapes={"x": [2, 8]}).behind_barriers


@pytest.mark.parametrize(
    "nodes",
    [
        ["y = MatMul x w"],
        ["s = Switch x flag", "a = MatMul s w", "b = MatMul s:1 w", node("y = Merge a b", N=2)],
        [const("p", True), *cond("p", "a = MatMul s:1 w", data="x"), "y = Exp m"],
    ],
    ids=["no branch", "both branches", "the branch that is taken"],
)
def test_pins_that_fit_no_run_are_an_error(fold, tmp_path, nodes):
    with pytest.raises(FoldError, match=r"'y' can never be computed.*\[2, 6\] and float32\[8, 2\]"):
        fold(LOOSE, FLAG, ones("w", 8, 2), *nodes, input_shapes={"x": [2, 6]})
    assert not (tmp_path / "once.pb").exists()


@pytest.mark.parametrize("op", ["Squeeze x", "Transpose x order"])
def test_a_shape_that_the_fold_cannot_infer_does_not_condemn_a_pin(fold, op):
    folded = fold(LOOSE, const("order", [-1, 0]), f"y = {op}", input_shapes={"x": [-1, 6]})
    assert f"y = {op}" in folded.lines


@pytest.mark.parametrize(("batch", "op"), [(1, "PlaceholderWithDefault"), (4, "Placeholder")])
def test_a_default_stays_only_if_it_fits_the_pin(fold, batch, op):
    fed = node(
        "x = PlaceholderWithDefault d", dtype=np.float32, shape={"shape": shape_of([None, 3])}
    )
    folded = fold(ones("d", 1, 3), fed, "y = Exp x", input_shapes={"x": [batch, 3]})
    assert folded["x"].attr["shape"] == placeholder("x", [batch, 3]).attr["shape"]
    assert folded["x"].op == op
    assert any("'x' must now be fed" in note for note in folded.report.notes) == (batch == 4)


def test_readers_do_not_move_onto_an_unproved_record(fold):
    twins = node("a = Exp x", **record(5, None)), "b = Exp x"
    folded = fold(LOOSE, *twins, "y = Sin a", "n = Shape b")
    assert "n = Shape a" in folded.lines
    assert "_output_shapes" not in folded["a"].attr


def test_a_dim_is_not_read_again_from_an_unproved_record(fold):
    first = node("a = Exp x", **record(5, None)), "n = Shape a", "y = Custom n"
    folded = fold(LOOSE, *first, "m = Shape x", "z = Custom m")
    assert "z = Custom n" in folded.lines
    assert "_output_shapes" not in folded["a"].attr


def test_only_what_is_proved_is_handed_on(fold):
    nodes = node("a = Exp x", **record(None, None)), node("b = Custom a", **record(None, None))
    folded = fold(LOOSE, *nodes)
    assert ["_output_shapes" in folded[name].attr for name in "ab"] == [True, False]
