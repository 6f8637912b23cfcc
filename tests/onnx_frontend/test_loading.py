"""The output loads wherever the input did, and what the fold does not believe decides no more."""

import numpy as np
import pytest
from onnx import TensorProto, checker, helper

from gekernel_core import FoldError
from support.folded import noise, parse, ramp, session

NO = np.array(False)
UNFIT = "s = Add(two, six) k = ConstantOfShape(s) p = Add(x, k)"
SIZES = "<int64[1] two = {2}, int64[1] six = {6}>"


DEAD_BRANCH = f"""g (float[6] x, bool c) => (float[?] y, int64[1] z) {SIZES} {{
    y = If(c) <then_branch = t () => (float[?] p) {{ {UNFIT} }},
               else_branch = e () => (float[?] q) {{ q = Neg(x) }}>
    z = Mul(two, six) }}"""


@pytest.mark.parametrize(("opset", "ir", "most"), [(21, 10, 5), (11, 6, 5), (9, 4, 6), (9, 3, 6)])
def test_a_branch_that_never_runs_stops_neither_the_fold_nor_the_load(fold, opset, ir, most):
    model = parse(DEAD_BRANCH, opset, ir)
    for tensor in model.graph.initializer if ir == 3 else ():
        model.graph.input.append(helper.make_tensor_value_info(tensor.name, 7, [1]))
    folded = fold(model)
    for optimised in (False, True):
        folded.agrees({"x": ramp(6), "c": NO}, optimised=optimised)
    assert folded.ops.total() <= most
    assert "barrier" in folded.report.notes[0] and "Add node 'p'" in folded.report.notes[0]


@pytest.mark.parametrize(
    ("opset", "kind"), [(13, "bfloat16"), (21, "bfloat16"), (21, "float8e4m3fn")]
)
def test_a_barrier_takes_the_dtypes_that_a_sequence_does_not(fold, opset, kind):
    to = TensorProto.DataType.Value(kind.upper())
    text = f"""g (float[6] x, bool c) => (float[?, ?] y)
        <int64[2] sizes = {{-1, 4}}, int64[2] one = {{1, 1}}, int64[1] zero = {{0}}> {{
        h = Cast<to = {to}>(x)
        y = If(c) <then_branch = t () => (float[?, ?] p) {{
                       s = Mul(sizes, one) r = Reshape(h, s) p = Cast<to = 1>(r) }},
                   else_branch = e () => (float[?, ?] q) {{ q = Unsqueeze(x, zero) }}> }}"""
    assert "Mul" not in fold(parse(text, opset)).agrees({"x": ramp(6), "c": NO}).ops


def test_a_node_that_did_not_load_before_gets_no_barrier(fold):
    text = "g (float[3] x) => (float[?] y) <int64[1, 2] pads = {1, 2}> { y = Pad(x, pads) }"
    assert fold(text, valid=False).ops == {"Pad": 1}


def test_a_pinned_rank_that_fits_no_run_is_an_error(fold):
    text = "g (float[] x) => (float[] y) { h = Neg(x) y = Transpose<perm = [2, 0, 1]>(h) }"
    with pytest.raises(FoldError, match="Transpose node 'y' gets inputs that do not fit"):
        fold(text, input_shapes={"x": [2, 3]})


@pytest.mark.parametrize("signal", ["x", "flat"])
def test_the_rank_2_signal_that_pytorch_gives_an_stft_stops_no_fold(fold, signal):
    text = f"""g (float[2, n] x) => (float[?, ?, ?, ?] y)
        <int64 step = {{3}}, int64 half = {{4}}, int64[1] row = {{1}}, int64[1] rest = {{-1}}> {{
        target = Concat<axis = 0>(row, rest)
        flat = Reshape(x, target)
        length = Add(half, half)
        y = STFT<onesided = 1>({signal}, step, "", length) }}"""
    folded = fold(text, valid=False).agrees({"x": noise(2, 20)})
    assert not {"Add", "Concat"} & folded.ops.keys()
    checker.check_model(folded.model, full_check=True)


@pytest.mark.parametrize("dims", [{}, {"n": 3}], ids=["dynamic", "pinned"])
@pytest.mark.parametrize("in_a_branch", [False, True])
def test_an_argument_in_a_form_that_only_the_kernel_takes_still_loads(fold, in_a_branch, dims):
    padding = "row = Abs(pads) k = Reshape(pads, row) p = Pad(x, k)"
    branches = f"""y = If(c) <then_branch = t () => (float[] p) {{ {padding} }},
                             else_branch = e () => (float[] q) {{ q = Abs(x) }}>"""
    text = f"""g (float[n] x, bool c) => (float[] y) <int64[2] pads = {{1, 2}}> {{
        {branches if in_a_branch else padding + " y = Neg(p)"} }}"""
    feeds = [{"x": ramp(3), "c": np.array(c)} for c in (True, False)]
    fold(text, valid=False, dims=dims).agrees(*feeds)


@pytest.mark.parametrize("axis", ["minus", "computed"])
def test_a_branch_that_only_a_false_record_lets_load_still_loads(fold, axis):
    text = f"""g (float[n, 4] x, bool c) => (float[] y)
        <int64[1] minus = {{-1}}, int64[1] plus = {{1}}, float[?, 1] v> {{
        v = Neg(x) computed = Mul(minus, plus)
        y = If(c) <then_branch = t () => (float[] p) {{ p = Squeeze(v, {axis}) }},
                   else_branch = e () => (float[] q) {{ q = Abs(v) }}> }}"""
    folded = fold(text, valid=False)
    for optimised in (False, True):
        folded.agrees({"x": ramp(3, 4), "c": NO}, optimised=optimised)
    assert folded.ops.total() <= 6


def test_a_loop_of_no_iterations_still_loads(fold):
    text = f"""g (float[6] x, int64 n) => (float[?] y) {SIZES} {{
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[?] v) => (bool d, float[?] p) {{
            d = Identity(c) {UNFIT} }}> }}"""
    assert fold(text).agrees({"x": ramp(6), "n": np.array(0)}).ops.total() <= 5


SCANNED = """Scan<num_scan_inputs = 1, body = b (float[] row) => (float[] out) {
    out = Neg(row) }>(j)"""
BOTH = """If(c) <then_branch = a () => (float[] u) { u = Neg(j) },
    else_branch = b () => (float[] v) { v = Abs(j) }>"""
STACKED = 'Loop(one, "") <body = b (int64 i, bool k) => (bool l, float[] u) {'
STACKED += " l = Identity(k) u = Neg(j) }>"


@pytest.mark.parametrize("dims", [{}, {"m": 2}], ids=["dynamic", "pinned"])
@pytest.mark.parametrize(
    "passed_on", ["Relu(j)", BOTH, SCANNED, STACKED], ids=["node", "if", "scan", "loop"]
)
def test_a_dim_that_only_the_runtime_assumes_stops_no_load(fold, passed_on, dims):
    # The 4 is not proved of `j`: while `x` is empty, `w` decides, and the Squeeze may run.
    text = f"""g (float[n, 4] x, float[k, d] w, float[m] z, bool c) => (float[] y, float[m] r)
        <int64[1] minus = {{-1}}, int64[1] plus = {{1}}, int64 one = {{1}}> {{
        j = Concat<axis = 0>(x, w) h = {passed_on} r = Neg(z)
        y = If(c) <then_branch = t () => (float[] p) {{ s = Mul(minus, plus) p = Squeeze(h, s) }},
                   else_branch = e () => (float[] q) {{ q = Neg(h) }}> }}"""
    folded = fold(text, valid=False, dims=dims)
    folded.agrees({"x": ramp(2, 4), "w": ramp(3, 4), "z": ramp(2), "c": NO})


@pytest.mark.parametrize(
    "second_reader",
    ["unread = Flatten(t)", "b = Shape<end = 1>(x) u = Concat<axis = 0>(b, two) r = Flatten(u)"],
    ids=["of_the_target", "of_an_equal_target"],
)
def test_what_the_optimiser_learns_once_a_reader_is_gone_stops_no_load(fold, second_reader):
    text = f"""g (float[n, m] x, bool c) => (float[] y)
        <int64[1] two = {{2}}, int64[1] minus = {{-1}}, int64[1] plus = {{1}}> {{
        a = Shape<end = 1>(x) t = Concat<axis = 0>(a, two) h = Reshape(x, t) {second_reader}
        y = If(c) <then_branch = t () => (float[] p) {{ s = Mul(minus, plus) p = Squeeze(h, s) }},
                   else_branch = e () => (float[] q) {{ q = Neg(h) }}> }}"""
    folded = fold(text, valid=False)
    for model in (folded.original, folded.model):
        (y,) = session(model, optimised=True).run(["y"], {"x": ramp(3, 2), "c": NO})
        np.testing.assert_array_equal(y, -ramp(3, 2))


@pytest.mark.parametrize("in_a_branch", [False, True])
def test_a_branch_loads_without_the_record_that_it_leaned_on(fold, in_a_branch):
    reshape = "t = Concat<axis = 0>(a, b, halves, two) h = Reshape(v, t)"
    text = f"""g (float[n, m, k] x, bool c) => (float[] y) <int64[1] two = {{2}},
        int64[1] minus = {{-1}}, int64 zero = {{0}}, int64 one = {{1}}, int64 last = {{2}},
        int64[1] front = {{0}}, float[?, 3, ?] v> {{
        v = Neg(x) s = Shape(x) i = Gather(s, zero) j = Gather(s, one) l = Gather(s, last)
        half = Div(l, last) a = Unsqueeze(i, front) b = Unsqueeze(j, front)
        halves = Unsqueeze(half, front) {"" if in_a_branch else reshape}
        y = If(c) <then_branch = t () => (float[] p) {{ {reshape if in_a_branch else ""}
                       one_ = Abs(minus) axis = Mul(minus, one_) p = Squeeze(h, axis) }},
                   else_branch = e () => (float[] q) {{ q = Abs(v) }}> }}"""
    folded = fold(text, valid=False)
    feed = {"x": ramp(2, 3, 4), "c": NO}
    for model in (folded.original, folded.model):
        (y,) = session(model, optimised=True).run(["y"], feed)
        np.testing.assert_array_equal(y, abs(feed["x"]))


def test_a_dim_that_the_optimiser_finds_by_writing_minus_one_stops_no_load(fold):
    text = """g (float[n, m] x, bool c) => (float[] y) <float[1, 4] w = {1, 2, 3, 4},
        int64[1] one = {1}, int64[1] wide = {13}> {
        v = Add(x, w) rows = Shape<end = 1>(x) columns = Shape<start = 1>(x)
        t = Concat<axis = 0>(rows, one, columns) h = Reshape(v, t)
        y = If(c) <then_branch = t () => (float[] p) { s = Abs(wide) p = Expand(h, s) },
                   else_branch = e () => (float[] q) { q = Neg(h) }> }"""
    folded = fold(text, valid=False)
    for model in (folded.original, folded.model):
        (y,) = session(model, optimised=True).run(["y"], {"x": ramp(3, 4), "c": NO})
        np.testing.assert_array_equal(y[:, 0], -ramp(3, 4) - [1, 2, 3, 4])


def test_shared_names_do_not_spread_around_a_barrier(fold):
    text = """g (float[n, 4] x, float[n, 4] w, bool c) => (float[] y)
        <int64[1] nine = {9}, float[k, 4] d, float[k, 4] e> {
        a = Neg(x) b = Abs(a) s = ReduceSum(b) d = Add(w, s) e = Abs(d) h = Neg(e)
        y = If(c) <then_branch = t () => (float[] p) { axis = Abs(nine) p = Unsqueeze(h, axis) },
                   else_branch = e () => (float[] q) { q = Neg(h) }> }"""
    folded, feed = fold(text, valid=False), {"x": ramp(2, 4), "w": ramp(3, 4), "c": NO}
    (expected,) = session(folded.original, plans_memory=True).run(None, feed)
    assert expected.shape == (3, 4)
    folded.agrees(feed, plans_memory=True)


@pytest.mark.parametrize("branch", ["q = Neg(x)", "h = Neg(x) q = Abs(h)"])
def test_a_declared_shape_does_not_reach_what_a_branch_returns(fold, branch):
    text = f"""g (float[n, 2] x, bool c) => (float[1, 2] z, float[] y, float[] w) {{
        z = Neg(x) w = Abs(z)
        y = If(c) <then_branch = t () => (float[] p) {{ p = Relu(x) }},
                   else_branch = e () => (float[] q) {{ {branch} }}> }}"""
    fold(text, valid=False).agrees({"x": ramp(3, 2), "c": NO})


def test_a_view_that_can_never_run_is_no_fault_of_a_rule(fold):
    text = """g (float[n, m, 4] x, bool c) => (float[] y) <int64[6] pads = {2, 2, 0, 2, 1, 0},
        int64[1] rest = {-1}, int64[1] four = {4}, int64[1] zero = {0}> {
        padded = Pad(x, pads) rows = Shape<start = 1, end = 2>(padded) size = Mul(rows, four)
        target = Concat<axis = 0>(rest, size) h = Reshape<allowzero = 1>(padded, target)
        y = If(c) <then_branch = t () => (float[] p) { s = Abs(zero) p = Squeeze(h, s) },
                   else_branch = e () => (float[] q) { q = Neg(h) }> }"""
    fold(text, valid=False, strict=True).agrees({"x": ramp(1, 2, 4), "c": NO})


def test_a_declared_shape_does_not_move_onto_a_value_with_other_readers(fold):
    text = """g (float[n, 4] x, float[1, 4] w) => (float[1, 4] y, float[?, 4] z) {
        h = Relu(x) y = Identity(h) a = Neg(h) b = Neg(w) c = Abs(a) d = Abs(b)
        z = Concat<axis = 0>(c, d) }"""
    feed = {"x": ramp(3, 4), "w": ramp(1, 4)}
    assert fold(text).agrees(feed, plans_memory=True).ops["Identity"] == 1
    assert "Identity" not in fold(text.replace("float[1, 4] y", "float[n, 4] y")).ops


def test_what_the_fold_proves_does_not_complete_a_stale_declaration(fold):
    text = """g (float[n, 4] x) => (float[2, ?, ?] h, int64[3] s) <int64[1] two = {2}> {
        rows = Shape<end = 1>(x) columns = Shape<start = 1>(x) half = Div(columns, two)
        t = Concat<axis = 0>(rows, half, half) unread = Flatten(t)
        h = Reshape(x, t) a = Neg(h) b = Transpose(a) s = Shape(b) }"""
    folded = fold(text)
    for model in (folded.original, folded.model):
        (s,) = session(model, optimised=True).run(["s"], {"x": ramp(3, 4)})
        assert s.tolist() == [2, 2, 3]


@pytest.mark.parametrize("declared", ["?, 3, 4, ?", "1, 3, 4, 1"])
def test_a_stale_declaration_does_not_become_the_target_of_fused_views(fold, declared):
    text = f"""g (float[n, m] x) => (float[{declared}] y, int64 size)
        <int64[1] one = {{1}}, int64[1] last = {{-1}}> {{
        s = Shape(x) t = Concat<axis = 0>(one, s) h = Reshape(x, t) y = Unsqueeze(h, last)
        dims = Shape(h) size = Size(dims) }}"""
    folded = fold(text)
    (y,) = session(folded.model, optimised=True).run(["y"], {"x": ramp(2, 6)})
    np.testing.assert_array_equal(y, ramp(2, 6).reshape(1, 2, 6, 1))
    assert "dynamic now for: y" in folded.report.notes[0]


def test_a_stale_declaration_does_not_move_up_through_transposes_that_cancel(fold):
    text = """g (float[n, m, 4] x) => (float[2, 3, ?] y, int64[3] s)
        <int64[1] zero = {0}, int64[1] one = {1}> {
        t = Transpose<perm = [2, 1, 0]>(x) h = Add(t, t) y = Transpose<perm = [2, 1, 0]>(h)
        k = Shape<end = 1>(t) pads = Concat<axis = 0>(k, zero, one, zero, zero, zero)
        padded = Pad(h, pads) s = Shape(padded) }"""
    folded = fold(text)
    for model in (folded.original, folded.model):
        (s,) = session(model, optimised=True).run(["s"], {"x": ramp(5, 2, 4)})
        assert s.tolist() == [8, 2, 6]
    assert "dynamic now for: y" in folded.report.notes[0]


@pytest.mark.parametrize("opset", [9, 21])
@pytest.mark.parametrize("dims", ["n, 1", "n, m"])
def test_an_expand_to_nothing_does_not_come_to_look_like_a_no_op(fold, opset, dims):
    text = f"""g (float[{dims}] x, float[k, 0] empty) => (float[?, ?] y) <int64[1] one = {{1}}> {{
        s = Shape(empty) t = Gather(s, one) r = Relu(x) h = Expand(r, t) y = Neg(h) }}"""
    folded = fold(parse(text, opset))
    for model in (folded.original, folded.model):
        (y,) = session(model, optimised=True).run(["y"], {"x": ramp(3, 1), "empty": ramp(2, 0)})
        assert y.shape == (3, 0)


def test_no_cast_that_only_a_shape_reads_stays_beside_an_isolated_output(fold):
    text = """g (float[n] x) => (float[1] y, int64[1] s) {
        h = Neg(x) y = Identity(h) c = Cast<to = 7>(h) s = Shape(c) }"""
    folded = fold(text)
    assert folded.ops == {"Neg": 1, "Identity": 1, "Shape": 1}
    assert session(folded.model, optimised=True).run(["s"], {"x": ramp(3)})[0] == [3]


STALE_BODIES = {
    "if": """If(c) <then_branch = t () => (float[2, ?, ?] p) { p = Relu(h) },
        else_branch = e () => (float[2, ?, ?] q) { q = Neg(h) }>""",
    "stack": """Loop(two, "") <body = b (int64 i, bool k) => (bool l, float[2, ?, ?] p) {
        l = Identity(k) p = Neg(h) }>""",
    "state": """Loop(two, "", h) <body = b (int64 i, bool k, float[2, ?, ?] v)
        => (bool l, float[] p) { l = Identity(k) turned = Transpose(v) z = Shape(turned)
        e = ConstantOfShape(z) back = Transpose(e) p = Add(v, back) }>""",
}


@pytest.mark.parametrize("body", STALE_BODIES)
def test_a_stale_size_on_the_port_of_a_body_is_not_handed_on(fold, body):
    text = f"""g (float[n, 4] x, bool c) => (float[] y, int64[?] s) <int64[1] two = {{2}}> {{
        rows = Shape<end = 1>(x) columns = Shape<start = 1>(x) half = Div(columns, two)
        t = Concat<axis = 0>(rows, half, half) unread = Flatten(t)
        h = Reshape(x, t) y = {STALE_BODIES[body]} s = Shape(y) }}"""
    folded = fold(text, valid=False)
    for model in (folded.original, folded.model):
        y, s = session(model, optimised=True).run(None, {"x": ramp(3, 4), "c": NO})
        assert list(y.shape[-3:]) == s[-3:].tolist() == [3, 2, 2]


def test_a_dim_is_not_read_through_a_stale_declaration(fold):
    text = """g (float[n, 4] x) => (float[1, 4] h, int64[2] a, int64[1] b) <int64[1] z = {0}> {
        h = Relu(x) t = Neg(h) a = Shape(t) u = Shape(x) b = Gather(u, z) }"""
    assert session(fold(text).model, optimised=True).run(["b"], {"x": ramp(3, 4)})[0] == [3]


def test_the_graph_of_an_unknown_op_keeps_its_names(fold):
    text = """g (float[2] ids) => (float[2] logits) {
        logits = acme.Search(ids) <step = s (float[2] ids) => (float[2] logits) {
            logits = Neg(ids) }> }"""
    folded = fold(parse(text, domains=["acme"]), valid=False)
    assert folded.model.graph.node == folded.original.graph.node


def test_outputs_that_no_identity_could_name_stay_apart(fold):
    twins = "a = ai.onnx.ml.{0}(x) b = ai.onnx.ml.{0}(x)"
    maps = "seq(map(int64, float)) a, seq(map(int64, float)) b"
    zipped = twins.format("ZipMap<classlabels_int64s = [0, 1]>")
    model = parse(f"g (float[n, 2] x) => ({maps}) {{ {zipped} }}", domains=["ai.onnx.ml"])
    assert fold(model).ops == {"ZipMap": 2}
    text = f"g (float[2] x) => (float[2] a, float[2] b) {{ {twins.format('Binarizer')} }}"
    model = parse(text, domains=["ai.onnx.ml"])
    del model.opset_import[0]
    assert fold(model).agrees({"x": ramp(2)}).ops == {"Binarizer": 2}


def test_a_value_that_an_attribute_names_stays(fold):
    text = 'g (float[2] x) => (float[2] y) { c = Neg(x) y = acme.Probe<of = "c">(x) }'
    folded = fold(parse(text, domains=["acme"]))
    assert [node.output[0] for node in folded.model.graph.node] == ["c", "y"]


def test_what_a_gradient_differentiates_is_not_folded(fold):
    domain = "ai.onnx.preview.training"
    text = f"""g (float a) => (float dw) <float w = {{2}}> {{
        n = Neg(w) c = Mul(a, n) dw = {domain}.Gradient<xs = ["w"], zs = ["a"], y = "c">(w, a) }}"""
    assert fold(parse(text, domains=[domain])).ops == {"Neg": 1, "Mul": 1, "Gradient": 1}


def test_quantized_ops_keep_constants_of_their_own(fold):
    text = """g () => (int8[2, 3] a, int8[2, 3] b) {
        t = Transpose(v) a = QuantizeLinear(t, r, p)
        u = Transpose(w) b = QuantizeLinear(u, s, q) }"""
    scale, zero, weight = np.array(0.1, "f4"), np.array(0, "i1"), noise(3, 2)
    folded = fold(parse(text, v=weight, w=weight, r=scale, s=scale, p=zero, q=zero)).agrees()
    first, second = folded.model.graph.node
    assert set(first.input).isdisjoint(second.input)


def test_a_function_in_the_domain_of_a_runtime_is_not_inlined(fold):
    text = """g (float[3] x) => (float[3] y) { y = com.microsoft.Gelu(x) }
        <domain: "com.microsoft", opset_import: ["": 21]> Gelu (a) => (b) { b = Relu(a) }"""
    folded = fold(parse(text, domains=["com.microsoft"])).agrees({"x": noise(3)})
    assert folded.model.graph.node[0].op_type == "Gelu"


def test_an_omitted_last_output_of_a_split_is_a_part(fold):
    model = parse('g () => (float[?] y) { a, "" = Split(w) y = Neg(a) }', 13, w=ramp(4))
    assert fold(model, valid=False).constant("y").tolist() == (-ramp(2)).tolist()


def test_the_rows_of_nonzero_of_a_scalar_are_unknown(fold):
    text = "g (float x) => (int64[1] y) { n = NonZero(x) y = Shape<end = 1>(n) }"
    assert "Shape" in fold(text).agrees({"x": np.array(1, "f4")}).ops


def test_a_loop_condition_takes_the_rank_that_the_body_returns(fold):
    text = """g (int64 k) => (int64[?, ?] y) <bool c = {1}> {
        y = Loop(k, c) <body = b (int64 i, bool ci) => (bool[1] co, int64[1] s) {
            co = Constant<value = bool[1] {1}>() z = Shape(ci) s = Shape(z) }> }"""
    fold(text).agrees({"k": np.array(3)})


@pytest.mark.parametrize(("second", "left"), [(2, 0), (3, 1)])
def test_a_constant_defined_twice_folds_only_if_the_bits_are_equal(fold, second, left):
    nodes = "k = Constant<value = float {2}>() n = Neg(k) y = Mul(x, n)"
    model = parse(f"g (float[2] x) => (float[2] y) {{ {nodes} }}")
    value = helper.make_tensor("", 1, [], [second])
    model.graph.node.append(helper.make_node("Constant", [], ["k"], value=value))
    assert fold(model, valid=False).agrees({"x": ramp(2)}).ops["Neg"] == left


def test_a_constant_and_a_node_cannot_share_a_name(fold):
    text = "g (float x) => (float k) { k = Neg(x) k = Constant<value = float {2}>() }"
    with pytest.raises(FoldError, match="defined twice"):
        fold(text)


NARROWED = "s = Shape(w) {passed_on} b = Cast<to = {to}>(t) k = Cast<to = 7>(b)"


@pytest.mark.parametrize("passed_on", ["t = Concat<axis = 0>(s)", "t = Cast<to = 6>(s)"])
@pytest.mark.parametrize("to", [TensorProto.BOOL, TensorProto.UINT8])
def test_a_shape_is_not_followed_through_a_narrow_type(fold, to, passed_on):
    text = f"""g (float[2, 257] w, float[n, m] x, bool c) => (float[] y)
        <int64[1] one = {{1}}, float[2, 6] h> {{
        {NARROWED.format(to=to, passed_on=passed_on)} h = Expand(x, k)
        y = If(c) <then_branch = t () => (float[] p) {{ r = Abs(one) p = Tile(h, r) }},
                   else_branch = e () => (float[] q) {{ q = Neg(h) }}> }}"""
    folded = fold(text, valid=False)
    # Either type makes 257 a 1, so the Expand changes nothing.
    (y,) = session(folded.model).run(None, {"w": ramp(2, 257), "x": ramp(2, 6), "c": NO})
    np.testing.assert_array_equal(y, -ramp(2, 6), strict=True)


@pytest.mark.parametrize("to", [TensorProto.BOOL, TensorProto.UINT8])
def test_a_skipped_shape_is_not_followed_through_a_narrow_type(fold, to):
    text = f"""g (float[2, 257] w, float[2, 6] x) => (float[] y) {{
        {NARROWED.format(to=to, passed_on="t = Identity(s)")} y = Expand(x, k) }}"""
    folded = fold(text, valid=False, skip_ops=["Shape", "Cast", "Expand"])
    for optimised in (False, True):
        folded.agrees({"w": ramp(2, 257), "x": ramp(2, 6)}, optimised=optimised)


def test_a_reshape_of_a_tensor_that_turns_out_empty_loads_when_optimised(fold):
    text = """g (float[a, c, 1] x) => (float[] y)
        <int64[1] zero = {0}, int64[1] one = {1}> {
        s = Shape(x)  a = Gather(s, zero)  c = Gather(s, one)
        none = Slice(x, a, a, zero)  sizes = Shape(none)  rows = Gather(sizes, zero)
        target = Concat<axis = 0>(rows, one, c)  y = Reshape(none, target) }"""
    fold(parse(text, 13), valid=False).agrees({"x": ramp(2, 3, 1)}, optimised=True)


def scan(inputs, attrs="", port="float[]"):
    ports = ", ".join(f"{port} in_{name}" for name in inputs)
    body = f"body = b ({ports}) => (float[] out) {{ out = Neg(in_{inputs[-1]}) }}"
    return f"p = Scan<{attrs or 'num_scan_inputs = 1'}, {body}>({', '.join(inputs)})"


@pytest.mark.parametrize(
    "unfit",
    [
        scan("v", "num_scan_inputs = 1, scan_input_axes = [2]"),
        scan("vw", "num_scan_inputs = 2"),
        scan("v", port="float[5]"),
        scan("vw"),
        "p = com.microsoft.FusedMatMul(v, w)",
        "n = Size(v) zero = Sub(n, n) i = Cast<to = 7>(v) d = Div(i, zero) p = Cast<to = 1>(d)",
        "n = Size(v) zero = Sub(n, n) i = Cast<to = 7>(v) d = Mod(i, zero) p = Cast<to = 1>(d)",
        "p = Transpose<perm = [0, 2, 1]>(v)",
    ],
)
def test_other_kinds_of_node_that_never_run_still_load(fold, unfit):
    text = f"""g (float[n] x, bool c) => (float[] y)
        <int64[1] zeros = {{0}}, int64[1] one = {{1}}, int64[2] sizes = {{2, 4}}> {{
        end = Add(one, one) target = Slice(sizes, zeros, end) v = Reshape(x, target)
        y = If(c) <then_branch = t () => (float[] p) {{ {unfit} }},
                   else_branch = e () => (float[] q) {{ q = Abs(v) }}> }}"""
    model = parse(text, domains=["com.microsoft"], w=noise(5, 5))
    fold(model, valid=False, strict=True).agrees({"x": ramp(8), "c": NO})


_DEAD = """If(c) <then_branch = t () => (float[?,?] p) {
                      w = Constant<value = float[8,1] {1,1,1,1,1,1,1,1}>() p = MatMul(a, w) },
                  else_branch = e () => (float[?,?] q) { q = Neg(a) }>"""


@pytest.mark.parametrize(
    ("main", "function"),
    [
        ("y = local.F(flat, c)", f"b = {_DEAD}"),
        (f"a = local.F(flat, c) y = {_DEAD}", "b = Relu(a)"),
    ],
    ids=["within", "behind"],
)
def test_dead_code_at_a_kept_function_does_not_stop_the_load(fold, main, function):
    text = f"""g (float[n,2,3] x, bool c) => (float[?,?] y) <int64[1] rest = {{-1}}> {{
            s = Shape<start = 1>(x) width = ReduceProd(s) target = Concat<axis = 0>(rest, width)
            flat = Reshape(x, target) {main} }}
        <domain: "local", opset_import: ["": 21]> F (a, c) => (b) {{ {function} }}"""
    folded = fold(parse(text, domains=["local"]), keep_functions=True)
    folded.agrees({"x": np.ones((4, 2, 3), np.float32), "c": np.array(False)}, optimised=True)
