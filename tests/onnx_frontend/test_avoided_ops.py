"""`avoid_ops` and `supported_ops`: what the output may hold, and what is said when it cannot."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import gekernel_core as core
import gekernel_onnx
from gekernel_core.cli._command import gekernel
from support.folded import fold, noise, parse

X = {"x": noise(2, 3)}


def unary(nodes, **kwargs):
    return parse(f"g (float[2,3] x) => (float[2,3] y) {{ {nodes} }}", **kwargs)


@pytest.fixture
def folded(tmp_path, registry):
    return lambda model, **options: fold(model, tmp_path, registry, **options)


@pytest.fixture
def refusal(tmp_path, registry):
    def run(model, registry=registry, **options):
        onnx.save(model, tmp_path / "in.onnx")
        with pytest.raises(core.FoldError) as caught:
            core.fold(tmp_path / "in.onnx", tmp_path / "out.onnx", registry=registry, **options)
        assert [path.name for path in tmp_path.iterdir()] == ["in.onnx"]
        return str(caught.value)

    return run


def test_an_expansion_may_need_another_and_no_fusion_brings_them_back(folded):
    avoided = ["HardSwish", "HardSigmoid", "Clip"]
    result = folded(unary("y = HardSwish(x)"), avoid_ops=avoided, fuse=True).agrees(X)
    assert result.ops.keys() == {"Mul", "Add", "Min", "Max"}


def test_a_fusion_leaves_no_avoided_op_and_is_not_advised(folded):
    model = unary("p = MatMul(x, w) y = Add(p, b)", w=noise(3, 3), b=noise(3))
    assert folded(model, fuse=True).ops == {"Gemm": 1}
    assert folded(model, fuse=True, avoid_ops=["Gemm"]).ops == {"MatMul": 1, "Add": 1}
    assert folded(model, avoid_ops=["Gemm"]).report.notes == ()


def test_an_op_that_folds_away_need_not_be_supported(folded):
    model = unary("y = Gemm<transB=1, beta=2.0>(x, w, b)", w=noise(3, 3), b=noise(3))
    assert folded(model, supported_ops=["MatMul", "Add"]).agrees(X).ops.total() == 2


def test_an_op_is_fused_before_it_would_be_expanded(folded):
    weights = {"w": noise(3, 3), "s": abs(noise(3)), "b": noise(3)}
    model = unary("p = Gemm(x, w, b) y = BatchNormalization(p, s, b, b, s)", **weights)
    assert folded(model, supported_ops=["Gemm"], fuse=True).agrees(X).ops == {"Gemm": 1}


def test_avoided_ops_may_merge_on_their_way_out(folded):
    steps = " ".join(f"{y} = Transpose<perm=[1,2,0]>({x})" for x, y in ("xa", "ab", "bc"))
    text = f"g (float[2,3,4] x) => (float[2,3,4] y) {{ {steps} y = Relu(c) }}"
    assert folded(parse(text), avoid_ops=["Transpose"]).ops == {"Relu": 1}


def test_the_nodes_of_an_expansion_may_cancel_with_their_neighbours(folded):
    model = unary("t = Transpose(x) y = Gemm<transA=1>(t, w)", w=noise(3, 3))
    assert folded(model, supported_ops=["MatMul"]).agrees(X).ops == {"MatMul": 1}


def test_a_rewrite_is_taken_back_if_its_op_stays(folded):
    text = """g (float[n,3] x) => (float[n,3] y, float[n,2] z) {
        parts = SplitToSequence<axis=1>(x, sizes) z = SequenceAt(parts, one) y = Relu(x) }"""
    model = parse(text, sizes=np.array([1, 2]), one=np.array(1))
    assert "SequenceAt" not in folded(model).ops
    own = ["SplitToSequence", "SequenceAt", "Relu"]
    assert folded(model, supported_ops=own).agrees(X).ops.keys() == set(own)


@pytest.mark.parametrize("name", ["bert_ts11_dyn", "gpt2_ts13_dyn"])
def test_the_ops_of_the_input_suffice_and_so_do_those_of_the_usual_output(registry, name):
    model = onnx.load(Path(__file__).parents[2] / "benchmarks" / "exports" / f"{name}.onnx")
    _, usual = gekernel_onnx.fold_with_report(model, registry=registry)
    for ops in (usual.ops_before, usual.ops_after):
        _, report = gekernel_onnx.fold_with_report(model, registry=registry, supported_ops=ops)
        assert report.ops_after.keys() <= ops.keys()
    assert report.ops_after == usual.ops_after


def test_bodies_are_expanded(folded):
    branch = "{}_branch = b () => (float[2,3] {}) {{ {} }}".format
    branches = branch("then", "p", "p = Softsign(x)"), branch("else", "q", "q = Neg(x)")
    text = f"g (float[2,3] x, bool c) => (float[2,3] y) {{ y = If<{', '.join(branches)}>(c) }}"
    result = folded(parse(text), avoid_ops=["Softsign"]).agrees(X | {"c": np.array(True)})
    assert "Softsign" not in result.ops


def test_a_function_is_inlined_and_a_kept_one_is_named(folded, refusal):
    model = unary("y = my.Block(x)", domains=["my"])
    text = '<domain: "my", opset_import: ["": 21]> Block (a) => (b) { [inner] b = Softsign(a) }'
    model.functions.append(onnx.parser.parse_function(text))
    message = refusal(model, avoid_ops=["Softsign"], keep_functions=True)
    assert "Softsign at 'inner': it is in the function Block, which is kept" in message
    assert "my::Block at 'y'" in refusal(model, supported_ops=["Softsign"], keep_functions=True)
    assert "Softsign" not in folded(model, avoid_ops=["Softsign"]).agrees(X).ops
    folded(model, supported_ops=["my::Block"], keep_functions=True).agrees(X)


@pytest.mark.parametrize("op", ["Reshape", "Cast", "Mul", "Add"])
def test_an_output_gets_its_name_without_an_identity(folded, op):
    text = "g (float[2,3] x) => (float[2,3] y, float[2,3] z) { y = Relu(x) z = Relu(x) }"
    assert folded(parse(text), supported_ops=["Relu", op]).agrees(X).ops == {"Relu": 1, op: 1}


def test_an_identity_that_nothing_can_replace_is_named(refusal):
    assert "Identity at 'y'" in refusal(unary("y = Identity(x)"), supported_ops=["Relu"])


def test_a_constant_need_not_be_listed_and_can_be_avoided(folded):
    model = unary("c = Constant<value_float=2.0>() y = Add(x, c)")
    model.graph.node[0].doc_string = "An annotated constant stays a node."
    assert len(folded(model, supported_ops=["Add"]).model.graph.node) == 2
    assert len(folded(model, avoid_ops=["Constant"]).agrees(X).model.graph.node) == 1


def test_a_constant_node_that_the_size_limit_keeps(folded, refusal):
    text = "g (float[300,300] x) => (float[300,300] y) { [ramp] r = Tile(w, n) y = MatMul(x, r) }"
    model = parse(text, w=noise(3, 3), n=np.array([100, 100]))
    message = refusal(model, avoid_ops=["Tile"])
    assert "Tile at 'ramp'" in message
    assert "--max-growth" in message
    assert folded(model, avoid_ops=["Tile"], max_growth=10**6).ops == {"MatMul": 1}


def test_expansions_do_not_count_towards_the_default_size_limit(registry):
    stem = "a_long_name_" * 10
    chain = " ".join(f"{stem}{i + 1} = Softplus({stem}{i})" for i in range(40))
    model = parse(f"g (float[2] {stem}0) => (float[2] {stem}40) {{ {chain} }}")
    output = gekernel_onnx.fold(
        model, registry=registry, avoid_ops=["Softplus"], write_shapes=False
    )
    assert output.ByteSize() > model.ByteSize() + 2**16


def test_what_cannot_go_is_listed_by_node_with_its_reason(refusal):
    model = unary("[one] a = Gelu(x) [two] b = Sin(a) [three] c = Sin(b) [four] y = Relu(c)")
    lines = refusal(model, avoid_ops=["Gelu", "Erf", "Sin", "Relu"], skip_ops=["Relu"]).split(
        "\n  "
    )
    assert lines[1:4] == [
        "Erf at 'one': it comes from the input's Gelu, and it has no expansion",
        "Sin at 'two', 'three': it has no expansion",
        "Relu at 'four': --skip-op names it too",
    ]


def test_a_plugin_defines_an_op_and_a_cycle_ends(refusal):
    registry, ops = core.discover(), core.OpSet("ai.onnx")
    ops.define("Neg")(lambda op, x: 0 - x)
    ops.define("Sub")(lambda op, a, b: a + -b)
    registry.register_ops(ops)
    model = unary("y = Neg(x)")
    _, report = gekernel_onnx.fold_with_report(
        model, registry=registry, avoid_ops="Neg", check=True
    )
    assert report.ops_after == {"Sub": 1}
    assert "leads back to it" in refusal(model, registry, avoid_ops=["Neg", "Sub"])


@pytest.mark.parametrize("name", ["softsign", "SOFTSIGN", "ai.onnx::Softsign", "onnx::Softsign"])
def test_a_name_as_people_write_it(folded, name):
    assert "Softsign" not in folded(unary("y = Softsign(x)"), avoid_ops=[name]).ops
    assert folded(unary("y = Softsign(x)"), supported_ops=[name]).ops == {"Softsign": 1}


def test_a_bare_name_and_an_op_of_another_domain(folded, refusal):
    gelu, fast = (
        unary(f"y = com.microsoft.{op}(x)", domains=["com.microsoft"])
        for op in ("Gelu", "FastGelu")
    )
    assert "com.microsoft::Gelu at 'y'" in refusal(gelu, avoid_ops=["Gelu"])
    assert "com.microsoft::Gelu at 'y'" in refusal(gelu, supported_ops=["Gelu"])
    assert folded(gelu, supported_ops=["com.microsoft::Gelu"]).ops == {"Gelu": 1}
    assert folded(fast, supported_ops=["FastGelu"]).ops == {"FastGelu": 1}


def test_an_unknown_name_gets_a_suggestion(folded, refusal):
    model = unary("y = Sin(x)")
    assert "Did you mean 'LayerNormalization'?" in refusal(model, avoid_ops=["LayerNorm"])
    assert "Sine (did you mean Sin?)" in refusal(model, supported_ops=["Sine"])
    assert "empty" in refusal(model, supported_ops=[])
    (note,) = folded(model, supported_ops=["Sin", "NpuDma"]).report.notes
    assert note == "--supported-ops names ops that are not known: NpuDma."


@pytest.mark.parametrize(
    ("content", "code", "said"),
    [
        (b"\xef\xbb\xbf# Ours\r\nAbs, Add;\r\n\r\n 'div' # slow\r\n", 0, "Div"),
        ("Abs\uff0cAdd, Div.".encode(), 0, "Div"),
        (b"Abs\nAdd\n", 1, "\n  Div at 'y': it comes from the input's Softsign"),
        (b"Abs,yes\nSoftsign,no\n", 2, "line 1"),
        (b"Abs\nSoftsign (planned)\n", 2, "line 2"),
        ("Abs".encode("utf-16"), 2, "UTF-8"),
    ],
)
def test_a_file_of_supported_ops(tmp_path, monkeypatch, content, code, said):
    monkeypatch.chdir(tmp_path)
    onnx.save(unary("y = Softsign(x)"), "in.onnx")
    (tmp_path / "ops.txt").write_bytes(content)
    done = CliRunner().invoke(gekernel, "fold in.onnx -o out.onnx --supported-ops ops.txt")
    assert (done.exit_code, (tmp_path / "out.onnx").exists()) == (code, not code)
    assert said in done.output
