"""The wire-format reader and writer, against protobuf's own."""

from io import BytesIO

import onnx
import pytest
from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    TrainingInfoProto,
)
from onnx_storage.models import holding, save, weight

from gekernel_core.folding import Options
from gekernel_onnx._storage import _wire, open_model

# Fields 99 to 103: a varint, eight bytes, a long string, four bytes and a group.
UNKNOWN = [b"\x98\x06\xff\x01", b"\xa1\x0612345678", b"\xaa\x06\x88\x27" + b"J" * 5000]
UNKNOWN += [b"\xb5\x061234", b"\xbb\x06\x08\x01\xbc\x06"]


def few(items):
    return st.lists(items, max_size=2)


def message(kind, **fields):
    def build(known, unknown):
        built = kind(**known)
        built.MergeFromString(b"".join(unknown))
        return built

    return st.builds(build, st.fixed_dictionaries(fields), few(st.sampled_from(UNKNOWN)))


lengths = st.sampled_from([0, 1, 127, 128, 4080, 4096, 4097, 16383, 16384, 20000])
blobs = st.builds(lambda seed, n: (seed * n)[:n], st.binary(min_size=1, max_size=3), lengths)
texts = lengths.map(lambda n: "d" * n)
tensors = message(TensorProto, name=st.text(max_size=2), raw_data=blobs, doc_string=texts)
sparse = message(SparseTensorProto, values=tensors, indices=tensors)


def attributes(inner):
    fields = {"s": blobs, "t": tensors, "tensors": few(tensors), "sparse_tensor": sparse}
    fields |= {"sparse_tensors": few(sparse), "g": inner, "graphs": few(inner)}
    return st.one_of([message(AttributeProto, **{name: each}) for name, each in fields.items()])


def nodes(inner):
    return few(message(NodeProto, attribute=few(attributes(inner))))


flat = message(GraphProto, initializer=few(tensors), sparse_initializer=few(sparse))
graphs = message(GraphProto, initializer=few(tensors), node=nodes(flat))
models = message(
    ModelProto,
    graph=graphs,
    functions=few(message(FunctionProto, node=nodes(flat), attribute_proto=few(attributes(flat)))),
    training_info=few(message(TrainingInfoProto, initialization=flat, algorithm=flat)),
)


def raw_data_in(content):
    if isinstance(content, TensorProto):
        yield content.raw_data
    for field, value in content.ListFields():
        if field.message_type:
            for inner in [value] if hasattr(value, "DESCRIPTOR") else value:
                yield from raw_data_in(inner)


@given(models)
def test_large_payloads_stay_behind_and_come_back(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("wire")
    source = save(model, folder / "in.onnx")
    light, storage = open_model(source, Options())
    assert all(len(raw_data) <= 4096 for raw_data in raw_data_in(light))
    storage.save(light, folder / "out.onnx", None)
    assert (folder / "out.onnx").read_bytes() == source.read_bytes()
    assert storage.measure(light) == storage.nbytes == source.stat().st_size
    storage.complete(light)
    assert light == onnx.load(source)


@given(flat, flat)
def test_a_message_in_two_parts_is_merged(tmp_path_factory, first, second):
    source = tmp_path_factory.mktemp("wire") / "in.onnx"
    source.write_bytes(b"".join(ModelProto(graph=g).SerializeToString() for g in (first, second)))
    light, storage = open_model(source, Options())
    storage.complete(light)
    assert light == onnx.load(source)


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 255)), min_size=1, max_size=3))
def test_damaged_headers_are_judged_as_protobuf_judges_them(changes):
    content = bytearray(holding(weight("a", count=2), weight("b", count=40)).SerializeToString())
    for position, byte in changes:
        content[position] = byte

    def parsed(serialized):
        try:
            return ModelProto.FromString(serialized())
        except DecodeError:
            return None

    def spliced():
        pieces = _wire.splice(BytesIO(content), lambda _: 0, lambda a, b: bytes(content[a:b]))
        return b"".join(pieces)

    assert parsed(spliced) == parsed(lambda: bytes(content))


@pytest.mark.parametrize("name_length", range(40, 52))
def test_headers_that_straddle_a_window(tmp_path, name_length):
    model = holding(weight("w"))
    model.graph.node.extend(NodeProto(name="n" * (name_length + i % 90)) for i in range(400))
    light, storage = open_model(save(model, tmp_path / "in.onnx"), Options())
    assert len(light.graph.initializer[0].raw_data) < 100
    storage.complete(light)
    assert light == model
