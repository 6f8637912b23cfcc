"""Ifs and Cases with a constant predicate, and functions that nothing calls."""

import numpy as np
import pytest
from tensorflow_frontend.graphs import NUMBERS, const, graph, node, placeholder

X, FLOAT = placeholder("x", [2]), NUMBERS[np.dtype(np.float32)]
TYPES = {"Tin": [np.float32], "Tout": [np.float32]}


def with_functions(*nodes, **bodies):
    """Each function takes `a`, and gives the first output of its last node."""
    proto = graph(*nodes)
    for name, body in bodies.items():
        body = graph(*body).node
        signature = {"name": name, "input_arg": [{"name": "a", "type": FLOAT}]}
        signature["output_arg"] = [{"name": "result", "type": FLOAT}]
        ret = {"result": f"{body[-1].name}:y:0"}
        proto.library.function.add(signature=signature, node_def=body, ret=ret)
    return proto


def conditional(line, then="exp", otherwise="sin"):
    branches = {
        "then_branch": {"func": {"name": then}},
        "else_branch": {"func": {"name": otherwise}},
    }
    proto = node(line, Tcond=bool, **TYPES, **branches)
    del proto.attr["T"]
    return proto


def names(folded):
    return [function.signature.name for function in folded.graph.library.function]


FUNCTIONS = {"exp": ["e = Exp a"], "sin": ["s = Sin a"], "cos": ["c = Cos a"]}


@pytest.mark.parametrize(("predicate", "op"), [(True, "Exp"), (False, "Sin")])
def test_the_taken_branch_is_inlined(fold, predicate, op):
    nodes = X, const("p", predicate), conditional("if = StatelessIf p x"), "y = Identity if"
    folded = fold(with_functions(*nodes, **FUNCTIONS), outputs=["y"])
    assert folded.lines == {"x = Placeholder", f"y = {op} x"}
    assert names(folded) == []


@pytest.mark.parametrize(("index", "op"), [(0, "Exp"), (1, "Sin"), (7, "Cos"), (-2, "Cos")])
def test_a_case_out_of_range_takes_its_last_branch(fold, index, op):
    branches = {"list": {"func": [{"name": name} for name in FUNCTIONS]}}
    case = node("case = StatelessCase i x", branches=branches, **TYPES)
    proto = with_functions(X, const("i", index), case, "y = Identity case", **FUNCTIONS)
    assert fold(proto, outputs=["y"]).lines == {"x = Placeholder", f"y = {op} x"}


def test_a_branch_inside_a_branch_is_inlined_too(fold):
    outer = const("q", False), conditional("inner = StatelessIf q:output:0 a")
    nodes = X, const("p", True), conditional("y = StatelessIf p x", then="outer")
    proto = with_functions(*nodes, outer=outer, **FUNCTIONS)
    assert fold(proto, outputs=["y"]).lines == {"x = Placeholder", "y = Sin x"}


def test_a_long_row_of_conditionals_is_inlined(fold):
    """Each predicate is known only once the branch before it has been inlined."""
    nodes = [placeholder("y0", [2]), const("one", 1)]
    for at in range(50):
        nodes += [f"r{at} = Rank y{at}", node(f"p{at} = Equal r{at} one", T=np.int32)]
        nodes.append(conditional(f"y{at + 1} = StatelessIf p{at} y{at}"))
    folded = fold(with_functions(*nodes, **FUNCTIONS), outputs=["y50"])
    assert folded.report.ops_after == {"Placeholder": 1, "Exp": 50}


def test_a_large_branch_inside_a_small_one_is_inlined(fold):
    large = ["n0 = Exp a"]
    for at in range(100):
        large += [const(f"c{at}", at + 2.0), f"n{at + 1} = Mul n{at}:z:0 c{at}:output:0"]
    outer = const("q", True), conditional("inner = StatelessIf q:output:0 a", then="large")
    nodes = X, const("p", True), conditional("y = StatelessIf p x", then="outer")
    folded = fold(with_functions(*nodes, outer=outer, large=large, **FUNCTIONS), outputs=["y"])
    assert folded.report.ops_after == {"Placeholder": 1, "Exp": 1, "Mul": 100}


def test_a_predicate_that_is_fed_keeps_both_branches(fold):
    nodes = X, const("p", True), conditional("y = StatelessIf p x")
    folded = fold(with_functions(*nodes, **FUNCTIONS), outputs=["y"], inputs=["p"])
    assert "y = StatelessIf p x" in folded.lines
    assert names(folded) == ["exp", "sin"]


def test_skip_op_keeps_an_if(fold):
    nodes = X, const("p", True), conditional("y = StatelessIf p x")
    folded = fold(with_functions(*nodes, **FUNCTIONS), skip_ops=["StatelessIf"])
    assert "y = StatelessIf p x" in folded.lines


def test_without_named_outputs_a_function_that_was_never_called_stays(fold):
    nodes = X, const("p", True), conditional("y = StatelessIf p x")
    assert names(fold(with_functions(*nodes, **FUNCTIONS))) == ["cos"]


def test_a_function_that_a_needed_one_calls_stays(fold):
    proto = with_functions(X, "y = outer x", outer=["b = cos a"], **FUNCTIONS)
    assert names(fold(proto, outputs=["y"])) == ["outer", "cos"]


def test_branches_that_multiply_stay_within_the_size_limit(fold):
    bodies = {"f40": ["e = Exp a"]}
    for level in range(40):
        inner = f"f{level + 1}"
        bodies[f"f{level}"] = (
            const("q", True),
            conditional("b = StatelessIf q:output:0 a", inner, inner),
            conditional("c = StatelessIf q:output:0 b:output:0", inner, inner),
        )
    nodes = X, const("p", True), conditional("y = StatelessIf p x", "f0", "f0")
    report = fold(with_functions(*nodes, **bodies), outputs=["y"]).report
    assert report.bytes_after <= report.bytes_before + 2**17


def test_a_weight_is_not_copied_past_the_size_limit_and_the_rest_still_folds(fold):
    weighted = const("w", np.arange(50_000, dtype=np.float32)), "m = Mul a w:output:0"
    checks = [f"c{at} = CheckNumerics x" for at in range(3)]
    ifs = [conditional(f"y{at} = StatelessIf p c{at}", then="weighted") for at in range(3)]
    nodes = placeholder("x", [1]), const("p", True), *checks, *ifs, "n = Size x"
    folded = fold(with_functions(*nodes, weighted=weighted, **FUNCTIONS))
    assert folded.report.bytes_after <= folded.report.bytes_before + 2**17
    assert folded.value("n") == 1


@pytest.mark.parametrize("body", ["e = Exp a", "s = Switch a a"])
def test_a_call_needs_a_barrier_once_it_is_shown_a_new_shape(fold, body):
    proto = with_functions(placeholder("x", None), "y = body x", body=[body])
    assert fold(proto, input_shapes={"x": [2]}).behind_barriers == {"y"}
    assert not fold(proto).behind_barriers
