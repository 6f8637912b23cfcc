"""What a caller of the model can see stays as it was."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import gekernel_onnx
from gekernel_core import FoldError
from support.folded import parse, ramp

X = {"x": ramp(2)}

WITH_DEFAULT = """
    g (float[2] x, float[2] w = {1, 2}) => (float[2] y) {
        square = Mul(w, w)
        y = Add(x, square)
    }"""


def test_an_initializer_that_is_an_input_is_only_a_default(fold):
    folded = fold(WITH_DEFAULT).agrees(X, X | {"w": ramp(2)})
    assert folded.ops == {"Mul": 1, "Add": 1}
    assert "--freeze-defaults" in " ".join(folded.report.notes)


def test_frozen_defaults_are_constants_and_no_longer_inputs(fold):
    folded = fold(WITH_DEFAULT, freeze_defaults=True).agrees(X)
    assert folded.argument("Add") == [1, 4]
    assert [port.name for port in folded.model.graph.input] == ["x"]
    assert not folded.report.notes


def test_freezing_is_not_suggested_where_it_would_not_help(fold):
    folded = fold("g (float[2] x, float[2] w = {1, 2}) => (float[2] y) { y = Add(x, w) }")
    assert not folded.report.notes


def test_ir3_initializers_are_constants_and_are_listed_as_inputs(fold):
    folded = fold(parse(WITH_DEFAULT, opset=8, ir=3)).agrees(X)
    graph = folded.model.graph
    assert folded.ops == {"Add": 1}
    assert folded.model.ir_version == 3
    assert [port.name for port in graph.input] == ["x", *(t.name for t in graph.initializer)]


def test_outputs_that_become_constants_keep_their_names(fold):
    folded = fold("""
        g (float[2] x) => (float[2] w, float[2] negated, int64[1] shape) <float[2] w = {1, 2}> {
            negated = Neg(w)
            shape = Shape(x)
        }""").agrees(X)
    assert not folded.ops
    assert folded.model.graph.output == folded.original.graph.output


def test_an_input_that_is_passed_through_keeps_one_identity(fold):
    folded = fold("g (float[2] x) => (float[2] y) { a = Identity(x) y = Identity(a) }").agrees(X)
    assert folded.ops == {"Identity": 1}


def test_outputs_that_share_a_value_all_survive(fold):
    folded = fold("""
        g (float[2] x) => (float[2] a, float[2] b, float[2] c, float[2] d) <float[2] w = {1, 2}> {
            a = Abs(x)
            b = Abs(x)
            c = Neg(w)
            d = Neg(w)
        }""").agrees(X)
    assert folded.ops == {"Abs": 1, "Identity": 1}


def test_an_input_that_is_also_an_output_and_an_unused_input_survive(fold):
    folded = fold("g (float[2] x, int64[N] unused) => (float[2] y, float[2] x) { y = Abs(x) }")
    assert folded.model.graph.input == folded.original.graph.input
    assert folded.model.graph.output == folded.original.graph.output


def test_outputs_can_be_chosen(fold):
    text = "g (float[2] x) => (float[2] a, float[2] b) { a = Abs(x) b = Neg(x) }"
    assert fold(text, outputs=["b"]).ops == {"Neg": 1}
    with pytest.raises(FoldError, match=r"no tensor 'c'; the outputs are \['a', 'b'\]"):
        fold(text, outputs=["c"])


def test_doc_strings_metadata_and_unknown_fields_survive(fold):
    model = parse("g (float[2] x) => (float[2] y) <float w = {2}> { n = Neg(w) y = Mul(x, n) }")
    field_1000 = b"\xc0\x3e\x07"

    def holders(model):
        graph = model.graph
        return model, graph, graph.input[0], graph.output[0], graph.node[-1]

    for number, holder in enumerate(holders(model)):
        holder.doc_string = f"doc {number}"
        holder.metadata_props.add(key="key", value=str(number))
        holder.MergeFromString(field_1000)
    folded = fold(model)
    assert folded.ops == {"Mul": 1}
    for number, holder in enumerate(holders(folded.model)):
        assert (holder.doc_string, holder.metadata_props[0].value) == (f"doc {number}", str(number))
        assert holder.SerializeToString().endswith(field_1000)


def test_a_sparse_initializer_stays_sparse(fold):
    model = parse("g (float[2] x) => (float[2] y) { n = Neg(s) y = Add(x, n) }")
    values, indices = np.float32([5]), np.int64([1])
    sparse = helper.make_sparse_tensor(
        numpy_helper.from_array(values, "s"), numpy_helper.from_array(indices), [2]
    )
    model.graph.sparse_initializer.append(sparse)
    folded = fold(model, valid=False).agrees(X)
    assert list(folded.model.graph.sparse_initializer) == [sparse]
    assert not folded.model.graph.initializer


def test_a_value_named_in_a_quantization_annotation_survives(fold):
    model = parse("g (float[2] x) => (float[2] y) <float scale = {2}> { a = Abs(x) y = Neg(a) }")
    annotation = model.graph.quantization_annotation.add(tensor_name="a")
    annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="scale")
    folded = fold(model)
    assert folded.constant("scale") == 2
    assert folded.model.graph.node[0].output == ["a"]


def test_nodes_out_of_order_are_sorted(fold):
    text = "g (float[2] x) => (float[2] y) <float w = {2}> { y = Mul(x, n) n = Neg(w) }"
    assert fold(text).agrees(X).argument("Mul") == -2


def test_a_wrong_declared_rank_is_corrected_and_reported(fold):
    folded = fold("g (float[2] x) => (int64[1, 1] y) { y = Shape(x) }")
    assert folded.constant("y").tolist() == [2]
    assert "corrected for: y" in " ".join(folded.report.notes)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("[first] a = Neg(y) [second] y = Add(x, a)", "node 'first' depends on its own output"),
        ("[lost] y = Add(x, nowhere)", "Add node 'lost' reads 'nowhere', which nothing defines"),
        ("y = Neg(x) y = Abs(x)", "'y' is defined twice"),
        ("z = Neg(x)", "nothing produces the output 'y'"),
    ],
)
def test_a_broken_graph_is_refused_by_name(fold, nodes, message):
    with pytest.raises(FoldError, match=message):
        fold(f"g (float[2] x) => (float[2] y) {{ {nodes} }}")


def test_folding_in_memory_leaves_the_argument_alone(registry):
    model = parse(WITH_DEFAULT)
    before = model.SerializeToString()
    folded = gekernel_onnx.fold(model, registry=registry, freeze_defaults=True)
    assert model.SerializeToString() == before
    assert [node.op_type for node in folded.graph.node] == ["Add"]
    onnx.checker.check_model(folded, full_check=True)


def test_a_long_chain_needs_no_recursion(fold):
    chain = " ".join(f"v{i + 1} = Neg(v{i})" for i in reversed(range(3000)))
    folded = fold(f"g () => (float v3000) <float v0 = {{2}}> {{ {chain} }}")
    assert folded.constant("v3000") == 2


def test_a_graph_without_outputs_needs_some_named(fold):
    text = "g (float[2] x) => () { y = Relu(x) }"
    with pytest.raises(FoldError, match=r"has no outputs.*--output"):
        fold(text)
    assert fold(text, outputs=["y"]).ops == {"Relu": 1}


@pytest.mark.parametrize("ir", [0, 10])
def test_a_model_without_opset_imports_is_refused(fold, ir):
    model = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }", ir=ir)
    model.ClearField("opset_import")
    for folder in (fold, gekernel_onnx.fold):
        with pytest.raises(FoldError, match="imports no opset"):
            folder(model)
