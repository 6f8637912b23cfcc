"""A fold that several bodies have in common is stored, and charged, once."""

import numpy as np
import pytest

from support.folded import noise, parse


def branches(condition, first, second, name):
    return f"""{name} = If({condition}) <
        then_branch = {name}t () => (float[?, ?] {name}0) {{ {first.replace("OUT", name + "0")} }},
        else_branch = {name}e () => (float[?, ?] {name}1) {{ {second.replace("OUT", name + "1")} }}>
    """


def product(name, x="x", perm="1, 0"):
    return f"""
        {name}s = Constant<value = float {{2}}>()  {name}m = Mul(w, {name}s)
        {name} = Transpose<perm = [{perm}]>({name}m)  OUT = MatMul({x}, {name})"""


def run(fold, nodes, size, outputs="float[?, ?] y", **weights):
    text = f"g (float[2, {size}] x, bool c, bool d) => ({outputs}) {{ {nodes} }}"
    feeds = [
        {"x": noise(2, size) / size, "c": np.array(c), "d": np.array(d)}
        for c in (True, False)
        for d in (True, False)
    ]
    folded = fold(parse(text, **{"w": noise(size, size), **weights}))
    return folded.agrees(*feeds).agrees(*feeds, optimised=True)


@pytest.mark.parametrize("size", [32, 200, 300])
def test_both_branches_read_one_copy(fold, size):
    folded = run(fold, branches("c", product("a"), "r = Relu(x) " + product("b", "r"), "y"), size)
    assert folded.ops == {"If": 1, "MatMul": 2, "Relu": 1}
    assert folded.report.bytes_after < folded.report.bytes_before + 500


def test_the_copy_lies_in_the_innermost_graph_around_its_readers(fold):
    inner = branches("d", product("a"), product("b"), "i") + "OUT = Neg(i)"
    folded = run(fold, branches("c", inner, "OUT = Abs(x)", "y"), 300)
    assert "Transpose" not in folded.ops
    assert not folded.model.graph.initializer
    assert len(folded.model.graph.node[0].attribute[0].g.initializer) == 1


def test_a_branch_shares_with_a_later_node_outside(fold):
    nodes = branches("c", product("a"), "OUT = Abs(x)", "i") + product("b", "i").replace("OUT", "y")
    assert run(fold, nodes, 300).ops == {"If": 1, "MatMul": 2, "Abs": 1}


def test_a_shared_constant_can_be_a_branch_output(fold):
    nodes = branches("c", "OUT = Transpose(w)", "t = Transpose(w) OUT = MatMul(x, t)", "y")
    folded = run(fold, nodes, 300)
    assert folded.ops == {"If": 1, "Identity": 1, "MatMul": 1}


def test_it_is_charged_once_when_something_else_is_over_the_limit(fold):
    nodes = branches("c", product("a"), product("b"), "y") + "z = ConstantOfShape(shape)"
    folded = run(fold, nodes, 300, "float[?, ?] y, float[?] z", shape=np.int64([10**6]))
    assert folded.ops == {"If": 1, "MatMul": 2, "ConstantOfShape": 1}


def test_a_shared_fold_that_is_over_the_limit_stays_in_each_branch(fold):
    first, second = (f"{v} = Cast<to = 1>(w) OUT = MatMul(x, {v})" for v in "ab")
    folded = run(fold, branches("c", first, second, "y"), 300, w=noise(300, 300, dtype=np.float16))
    assert [node.op_type for node in folded.model.graph.node] == ["If"]
    assert [(k.op, k.cause.value) for k in folded.report.kept] == [("Cast", "over_budget")] * 2


@pytest.mark.parametrize("other", [product("b", perm="0, 1"), product("b").replace("{2}", "{3}")])
def test_folds_that_differ_are_not_shared(fold, other):
    folded = run(fold, branches("c", product("a"), other, "y"), 32)
    assert folded.ops == {"If": 1, "MatMul": 2}
    assert not folded.model.graph.initializer


def test_a_shared_fold_whose_kernel_declines_late_stays_in_each_branch(fold):
    first, second = (f"{v} = Cast<to = 6>(w) OUT = Gather(x, {v})" for v in "ab")
    weight = np.zeros((300, 300), np.float32)
    weight[5, 5] = np.nan
    nodes = branches("c", first, second, "y")
    folded = fold(parse(f"g (float[2] x, bool c) => (float[?, ?] y) {{ {nodes} }}", w=weight))
    assert [kept.op for kept in folded.report.kept] == ["Cast", "Cast"]
    assert folded.report.kept[0].cause.value == "declined"
