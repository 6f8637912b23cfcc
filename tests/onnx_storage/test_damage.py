"""A damaged file folds or is refused; it never ends in an internal error."""

from contextlib import suppress

import pytest
from onnx import ModelProto

import gekernel_onnx
from gekernel_core import FoldError
from support.folded import parse

MODEL = parse(
    """g (float[Batch, 2] Input, bool c) => (float[Batch, 2] y) <int64[2] Weight = {-1, 2}> {
        [Node] r = Reshape(Input, Weight)
        y = If<
            then_branch = a () => (float[Batch, 2] Inner) { Inner = Elu<alpha = 2.0>(r) },
            else_branch = b () => (float[Batch, 2] z) { z = com.acme.Custom(r) }
        >(c)
    }""",
    domains=["com.acme"],
)
MODEL.producer_name = MODEL.doc_string = MODEL.graph.doc_string = "Prose"
MODEL.graph.node[1].doc_string = MODEL.graph.input[0].doc_string = "Prose"
MODEL.metadata_props.add(key="Prose", value="Prose")
CONTENT = MODEL.SerializeToString()


def in_latin1(word):
    return CONTENT.replace(word.encode(), b"\xe9" + word[1:].encode())


@pytest.mark.parametrize(
    "word", ["Batch", "Input", "Weight", "Node", "Inner", "Reshape", "alpha", "com.acme"]
)
def test_a_name_that_is_not_utf8_is_refused(tmp_path, fold, registry, word):
    (tmp_path / "in.onnx").write_bytes(in_latin1(word))
    with pytest.raises(FoldError, match="not UTF-8"):
        fold(tmp_path / "in.onnx", tmp_path / "out.onnx")
    with pytest.raises(FoldError, match="not UTF-8"):
        gekernel_onnx.fold(ModelProto.FromString(in_latin1(word)), registry=registry)


def test_free_text_may_be_in_any_encoding(tmp_path, fold):
    (tmp_path / "in.onnx").write_bytes(in_latin1("Prose"))
    fold(tmp_path / "in.onnx", tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").read_bytes().count(b"\xe9rose") == CONTENT.count(b"Prose")


@pytest.mark.slow
def test_any_single_flipped_bit(tmp_path, fold):
    folded = 0
    for bit in range(8 * len(CONTENT)):
        damaged = bytearray(CONTENT)
        damaged[bit // 8] ^= 1 << bit % 8
        (tmp_path / "in.onnx").write_bytes(damaged)
        with suppress(FoldError):
            folded += bool(fold(tmp_path / "in.onnx", tmp_path / "out.onnx"))
    assert 0 < folded < 8 * len(CONTENT)
