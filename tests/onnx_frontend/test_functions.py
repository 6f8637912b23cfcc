"""A model's local functions."""

import pytest
from onnx import helper, numpy_helper

import gekernel_core as core
from support.folded import noise, parse, ramp

X = {"x": ramp(2)}
HEADER = '<domain: "local", opset_import: ["": 21, "local": 1]>'
LEAKY = f"""
    g (float[2] x) => (float[2] y) <float[2] w = {{-4, 4}}> {{
        a = local.Leaky<slope = 0.25>(w)
        b = local.Leaky(x)
        y = Add(b, a)
    }}
    {HEADER} Leaky <slope: float = 0.5> (v) => (r) {{ r = LeakyRelu<alpha: float = @slope>(v) }}"""


def local(text, **keywords):
    return parse(text, domains=["local"], **keywords)


def test_each_call_is_inlined_with_its_own_attributes(fold):
    folded = fold(local(LEAKY)).agrees(X)
    assert folded.argument("Add") == [-1, 4]
    assert folded.model.graph.node[0].attribute[0].f == 0.5
    assert not folded.model.functions


def test_functions_can_be_kept(fold):
    folded = fold(local(LEAKY), keep_functions=True).agrees(X)
    assert folded.model.functions == folded.original.functions
    assert [node.op_type for node in folded.model.graph.node] == ["Leaky", "Leaky", "Add"]


def test_a_function_with_a_kernel_is_left_to_it(fold):
    class Marker(core.Kernel):
        def compute(self, op, inputs):
            return [core.Tensor(inputs[0].array * 100)]

    registry = core.discover()
    registry.register("Leaky", Marker(), domain="local")
    folded = fold(local(LEAKY), registry=registry)
    assert folded.argument("Add") == [-400, 400]
    assert [node.op_type for node in folded.model.graph.node] == ["Leaky", "Add"]


def test_nested_calls_omitted_inputs_and_clashing_names(fold):
    text = f"""
        g (float[2] x) => (float[2] y) <float top = {{-6.5}}> {{
            t = local.Outer(x, top)
            y = local.Outer(t)
        }}
        {HEADER} Outer (x, top) => (y) {{ t = local.Inner(x) y = Clip(t, "", top) }}
        {HEADER} Inner (y) => (x) {{ t = Identity(y) x = Floor(t) }}"""
    assert fold(local(text)).agrees(X).ops == {"Floor": 2, "Clip": 2}


def test_a_function_whose_ops_mean_something_else_in_the_model_stays(fold):
    text = """
        g (float[1, 2, 2] x) => (float[1, 2, 2] y) { y = local.Old(x) }
        <domain: "local", opset_import: ["": 11]> Old (v) => (r) { r = Softmax(v) }"""
    folded = fold(local(text), valid=False)
    assert folded.model.graph.node == folded.original.graph.node


def test_functions_are_kept_where_inlining_would_overrun_the_limit(fold):
    calls = " ".join(f"v{i + 1} = local.Long(v{i})" for i in range(40))
    body = " ".join(f"w{i + 1} = Sin(w{i})" for i in range(20))
    text = (
        f"g (float[2] v0) => (float[2] v40) {{ {calls} }} {HEADER} Long (w0) => (w20) {{ {body} }}"
    )
    folded = fold(local(text), max_growth=1000)
    assert len(folded.model.graph.node) == 40
    assert "Functions are kept" in folded.report.notes[0]


def test_a_function_that_calls_itself_is_refused(fold):
    text = f"""
        g (float[2] x) => (float[2] y) {{ y = local.Again(x) }}
        {HEADER} Again (v) => (r) {{ r = local.Again(v) }}"""
    with pytest.raises(core.FoldError, match="calls itself"):
        fold(local(text))


def tower(height, body):
    """Functions that each wrap the one before in `body`. The graph calls them all, lowest first."""
    calls = " ".join(f"v{i + 1} = local.F{i}(v{i}, c)" for i in range(height))
    levels = "".join(
        f"{HEADER} F{i} (v, c) => (r) {{ {body.replace('INNER', f'local.F{i - 1}')} }}"
        for i in range(1, height)
    )
    return local(f"""
        g (float[2] v0, bool c) => (float[2] v{height}) {{ {calls} }}
        {HEADER} F0 (v, c) => (r) {{ r = Abs(v) }} {levels}""")


def test_calls_that_nest_absurdly_deep_are_refused(fold):
    with pytest.raises(core.FoldError, match="nest more than"):
        fold(tower(400, "r = INNER(v, c)"))


def test_functions_are_kept_where_inlining_would_nest_too_deep_for_protobuf(fold):
    inner = """r = If(c) <
        then_branch = a () => (float[2] p) { p = INNER(v, c) },
        else_branch = b () => (float[2] q) { q = Neg(v) }>"""
    outer = f"""r = If(c) <
        then_branch = d () => (float[2] s) {{ {inner.replace("r =", "s =")} }},
        else_branch = e () => (float[2] t) {{ t = Neg(v) }}>"""
    folded = fold(tower(20, outer), max_growth=10**9)
    assert folded.model.functions == folded.original.functions


def test_functions_that_double_at_each_level_are_kept(fold):
    folded = fold(tower(40, "t = INNER(v, c) r = INNER(t, c)"), valid=False)
    assert folded.report.nodes_after == 2**40 - 1


def doubling(height, leaf, call="INNER(v)", attributes=""):
    """One call of a function that calls the one below it twice."""
    body = f"t = {call} r = {call.replace('(v)', '(t)')}"
    levels = "".join(
        f"{HEADER} F{i + 1} {attributes} (v) => (r) {{ {body.replace('INNER', f'local.F{i}')} }}"
        for i in range(height)
    )
    return local(f"""
        g (float[2] x) => (float[2] y) {{ y = local.F{height}(x) }}
        {HEADER} F0 {attributes} (v) => (r) {{ {leaf} }} {levels}""")


@pytest.mark.parametrize("height", [13, 40])
@pytest.mark.parametrize("leaf", ["r = Sin(v)", "r = Constant<value = float[2] {1, 2}>()"])
def test_inlining_is_not_tried_past_its_limit_on_nodes(fold, height, leaf):
    folded = fold(doubling(height, leaf), valid=False)
    assert folded.model.graph.node == folded.original.graph.node
    assert "inlining them would copy more than" in folded.report.notes[0]


def test_copies_that_fold_away_may_outnumber_what_the_model_could_hold(fold):
    folded = fold(doubling(9, "r = Constant<value = float[2] {1, 2}>()"), max_growth=0)
    assert folded.constant("y").tolist() == [1, 2]


@pytest.mark.parametrize("is_passed_down", [False, True])
def test_inlining_is_not_tried_past_its_limit_on_bytes(fold, is_passed_down):
    leaf = "c = Constant<value: tensor = @w>() m = ReduceMax(c) r = Add(v, m)"
    model = doubling(9, leaf, "INNER<w: tensor = @w>(v)", "<w>")
    weight = numpy_helper.from_array(noise(2**17))
    if is_passed_down:
        model.graph.node[0].attribute.append(helper.make_attribute("w", weight))
    else:
        model.functions[0].node[0].attribute[0].CopyFrom(helper.make_attribute("value", weight))
    folded = fold(model, valid=False)
    assert folded.model.graph.node == folded.original.graph.node
    assert "bytes; a larger --max-growth allows more" in folded.report.notes[0]


def test_a_default_graph_that_calls_its_own_function_is_not_inlined(fold):
    text = f"""
        g (bool c) => (float y) {{ y = local.F(c) }}
        {HEADER} F <b: graph = inner () => (float z) {{ z = local.F(c) }}> (c) => (r) {{
            r = If(c) <then_branch: graph = @b, else_branch: graph = @b>
        }}"""
    folded = fold(local(text), valid=False)
    assert folded.model.graph.node == folded.original.graph.node
