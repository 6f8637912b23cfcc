"""Bad files get one clear message, and leave nothing behind."""

import errno
import os

import pytest
from onnx import GraphProto, TensorProto, helper
from onnx_storage.models import contents, holding, model_of, names, pointing, save, two_layers

import gekernel_onnx
from gekernel_core import FoldError


@pytest.fixture
def refused(tmp_path, fold):
    def check(source, message):
        before = names(tmp_path)
        with pytest.raises(FoldError, match=message) as caught:
            fold(source, tmp_path / "out.onnx")
        assert "\n" not in str(caught.value)
        assert names(tmp_path) == before

    return check


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b"PK\x03\x04" + bytes(9000), "not an ONNX model"),
        (bytes(9000), "not an ONNX model"),
        (b'{"error": "not found"}', "not an ONNX model"),
        (b"\x08\x01", "holds no graph"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_not_a_model(tmp_path, refused, content, message):
    (tmp_path / "in.onnx").write_bytes(content)
    refused(tmp_path / "in.onnx", message)


def test_a_missing_model(tmp_path, refused):
    refused(tmp_path / "in.onnx", "cannot read .*in.onnx")


def test_a_file_cut_anywhere(tmp_path, refused):
    whole = two_layers().SerializeToString()
    for end in (*range(1, 200, 3), 9000, 20000, *range(len(whole) - 80, len(whole))):
        (tmp_path / "in.onnx").write_bytes(whole[:end])
        refused(tmp_path / "in.onnx", "truncated")


@pytest.mark.parametrize("location", ["../d", "sub/../../d", "..\\d", "C:d", "", "d\0", "ABSOLUTE"])
def test_a_location_outside_the_folder(tmp_path, refused, location):
    (tmp_path / "d").write_bytes(bytes(8192))
    tensor = pointing(location=location.replace("ABSOLUTE", str(tmp_path / "d")))
    refused(save(holding(tensor), tmp_path / "in" / "m.onnx"), "not a file in the model's folder")


@pytest.mark.parametrize(("link", "to", "location"), [("d", "../d", "d"), ("up", "..", "up/d")])
def test_a_link_out_of_the_folder(tmp_path, refused, link, to, location):
    (tmp_path / "d").write_bytes(bytes(8192))
    source = save(holding(pointing(location=location)), tmp_path / "in" / "m.onnx")
    (source.parent / link).symlink_to(to)
    refused(source, "link out of the model's folder")


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "gone"}, "data file .*gone is missing"),
        ({"location": "d", "offset": 1}, "data file .*d has 8,192 bytes.*'w' ends at byte 8,193"),
        ({"location": "d", "length": 2**63}, "data file .*d has 8,192 bytes"),
        ({"location": "d", "length": 8000}, "too little data"),
        ({"location": "d", "offset": -1}, "offset of the tensor 'w' is '-1'"),
        ({"location": "d", "length": "many"}, "length of the tensor 'w' is 'many'"),
        ({}, "too little data"),
    ],
)
def test_a_bad_reference(tmp_path, refused, entries, message):
    (tmp_path / "d").write_bytes(bytes(8192))
    refused(save(holding(pointing(**entries)), tmp_path / "in.onnx"), message)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"data_type": 1, "dims": [2**40, 2**40], "raw_data": bytes(8)}, "too little data"),
        ({"data_type": 1, "dims": [2049], "raw_data": bytes(8192)}, "too little data"),
        ({"data_type": 1, "dims": [2**40], "float_data": [1]}, "too little data"),
        ({"data_type": 22, "dims": [3], "raw_data": bytes(1)}, "too little data"),
        ({"data_type": 8, "dims": [2**40]}, "too little data"),
        ({"data_type": 1, "dims": [-1, -2], "raw_data": bytes(8)}, "negative dim"),
    ],
)
def test_dims_that_the_data_does_not_back(tmp_path, refused, fields, message):
    refused(save(holding(TensorProto(name="w", **fields)), tmp_path / "in.onnx"), message)


def nested(depth):
    ports = [helper.make_tensor_value_info("x", TensorProto.FLOAT, [])]
    model = model_of(GraphProto(input=ports, output=ports))
    graph = model.graph
    for _ in range(depth):
        graph = graph.node.add(op_type="Op", domain="com.acme").attribute.add(type="GRAPH").g
    graph.doc_string = "d" * 5000
    return model


@pytest.mark.parametrize("depth", [34, 2000])
def test_absurd_nesting(tmp_path, refused, registry, depth):
    def field(tag, content):
        length = len(content)
        return bytes([tag, length & 127 | 128, length >> 7 & 127 | 128, length >> 14]) + content

    graph = helper.make_graph([], "g", [], [], doc_string="d" * 5000).SerializeToString()
    for _ in range(depth):
        graph = field(0x0A, field(0x2A, field(0x32, graph)))
    (tmp_path / "in.onnx").write_bytes(field(0x3A, graph))
    refused(tmp_path / "in.onnx", "subgraphs nest")
    with pytest.raises(FoldError, match="subgraphs nest"):
        gekernel_onnx.fold(nested(depth), registry=registry)


def test_deep_nesting_that_protobuf_allows(tmp_path, fold):
    assert fold(save(nested(33), tmp_path / "in.onnx"), tmp_path / "o.onnx").ops_after == {"Op": 33}


@pytest.mark.parametrize(
    ("target", "message"),
    [("no/out.onnx", "no folder"), (".", "not a regular file"), ("d", "holds the weights of")],
)
def test_an_impossible_target(tmp_path, fold, target, message):
    source = save(two_layers(), tmp_path / "in.onnx", "d")
    before = contents(tmp_path)
    with pytest.raises(FoldError, match=message):
        fold(source, tmp_path / target)
    assert contents(tmp_path) == before


def test_a_folder_that_refuses_the_write(tmp_path, refused, monkeypatch):
    def deny(path, *_):
        raise PermissionError(errno.EACCES, "Permission denied", path)

    source = save(two_layers(), tmp_path / "in.onnx")
    monkeypatch.setattr(os, "mkdir", deny)
    refused(source, "Permission denied")


@pytest.mark.parametrize("size", [100, 100_000])
def test_an_input_that_changes_meanwhile(tmp_path, fold, size):
    def meddle(stage, done, total):
        os.truncate(tmp_path / "d", size)

    source = save(two_layers(), tmp_path / "in.onnx", "d")
    with pytest.raises(FoldError, match="fold it again"):
        fold(source, tmp_path / "out.onnx", progress=meddle)
    assert names(tmp_path) == ["d", "in.onnx"]
