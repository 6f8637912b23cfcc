"""Both forms of a GraphDef are read and written. Any other file gets a cause and a remedy."""

import subprocess
import sys

import onnx
import pytest
from google.protobuf import text_format
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.meta_graph_pb2 import MetaGraphDef
from tensorflow_frontend.graphs import Folded, const, graph, placeholder

import gekernel_core as core

GRAPH = graph(placeholder("x", [None]), const("c", 0.1), "a = Neg c", "y = Mul x a", "s = Shape y")
BINARY, TEXT = GRAPH.SerializeToString(), text_format.MessageToString(GRAPH).encode()
LINES = {"x = Placeholder", "a = Const", "y = Mul x a", "s = Shape y"}
META = MetaGraphDef(meta_info_def={"tags": ["serve"]}, graph_def=GRAPH).SerializeToString()
SAVED_MODEL = b"\x08\x01\x12" + bytes([len(META) & 0x7F | 0x80, len(META) >> 7]) + META


@pytest.fixture
def refusal(tmp_path, registry):
    """The message for a file. It is one line, and nothing is written."""

    def run(name, content=None, target="out.pb", registry=registry, **options):
        if content is not None:
            (tmp_path / name).write_bytes(content)
        before = set(tmp_path.iterdir())
        with pytest.raises(core.FoldError) as caught:
            core.fold(tmp_path / name, tmp_path / target, registry=registry, **options)
        message = str(caught.value).replace(str(tmp_path), "")
        assert set(tmp_path.iterdir()) == before
        assert "\n" not in message and len(message) < 350
        return message

    return run


def read(path):
    data = path.read_bytes()
    is_text = path.suffix == ".pbtxt"
    return Folded(
        text_format.Parse(data, GraphDef()) if is_text else GraphDef.FromString(data), None
    )


@pytest.mark.parametrize("target", ["out.pb", "out.pbtxt"])
@pytest.mark.parametrize("name", ["in.pb", "in.pbtxt", "in"])
@pytest.mark.parametrize("content", [BINARY, TEXT], ids=["binary", "text"])
def test_content_decides_how_it_is_read_and_the_ending_how_it_is_written(
    tmp_path, registry, content, name, target
):
    (tmp_path / name).write_bytes(content)
    core.fold(tmp_path / name, tmp_path / target, registry=registry)
    folded = read(tmp_path / target)
    assert folded.lines == LINES
    assert folded.value("a").tobytes() == b"\xcd\xcc\xcc\xbd"


@pytest.mark.parametrize(
    "content",
    [b"\xef\xbb\xbf" + TEXT, TEXT.replace(b"\n", b"\r\n"), b"# A comment\n\n" + TEXT],
    ids=["byte order mark", "CRLF", "comment"],
)
def test_text_as_editors_save_it(tmp_path, registry, content):
    path = tmp_path / "graph.pbtxt"
    path.write_bytes(content)
    core.fold(path, path, registry=registry)
    assert read(path).lines == LINES


def test_text_is_not_written_if_it_would_lose_a_field(refusal):
    assert "write it to a .pb" in refusal("in.pb", BINARY + b"\xc0\x3e\x07", "out.pbtxt")


OTHER_KINDS = [
    ("saved_model.pb", SAVED_MODEL, "SavedModel", "tf.saved_model.load"),
    ("saved_model.pbtxt", b"saved_model_schema_version: 1\n", "SavedModel", "freeze"),
    ("model.meta", META, "MetaGraph", "freeze"),
    ("meta.pb", META, "MetaGraph", "freeze"),
    ("checkpoint", b'model_checkpoint_path: "model"\n', "checkpoint", "restore"),
    ("model.index", b"\0\0\x06\x08\x01", "checkpoint", "restore"),
    ("model.data-00000-of-00001", b"\0\0\x80\x3f", "checkpoint", "restore"),
    ("model.keras", b"PK\x03\x04" + bytes(26) + b"metadata.json", "Keras", "load_model"),
    ("model.h5", b"\x89HDF\r\n\x1a\n", "Keras", "load_model"),
    ("model.tflite", b"\x1c\0\0\0TFL3", "TensorFlow Lite", "original graph"),
]


@pytest.mark.parametrize(
    ("name", "content", "kind", "remedy"), OTHER_KINDS, ids=[row[0] for row in OTHER_KINDS]
)
def test_tensorflows_other_files_are_named(refusal, name, content, kind, remedy):
    cause, advice = refusal(name, content).split("; ", 1)
    assert kind in cause and remedy in advice


@pytest.mark.parametrize(
    ("inside", "kind"), [("saved_model.pb", "SavedModel"), ("model.index", "checkpoint")]
)
def test_so_are_its_folders(refusal, tmp_path, inside, kind):
    (tmp_path / "export").mkdir()
    (tmp_path / "export" / inside).touch()
    assert f"is a TensorFlow {kind}" in refusal("export")


ONNX = onnx.parser.parse_model(
    '<ir_version: 8, opset_import: ["": 17]> g () => (float y) <float c = {2}> { y = Neg(c) }'
).SerializeToString()


def test_an_onnx_model_named_pb_is_folded_as_onnx(tmp_path, registry):
    path = tmp_path / "model.pb"
    path.write_bytes(ONNX)
    report = core.fold(path, path, registry=registry)
    assert (report.ops_before, report.ops_after) == ({"Neg": 1}, {})
    assert onnx.load_from_string(path.read_bytes()).graph.output[0].name == "y"


def test_without_the_onnx_front_end_it_is_refused(refusal):
    message = refusal("model.pb", ONNX, registry=core.discover(only=["tensorflow"]))
    assert "is an ONNX model" in message and "install gekernel-onnx" in message


def binary(*nodes):
    return graph(*nodes).SerializeToString()


DAMAGED = [
    ("cut.pb", BINARY[:50], "cut short or damaged; export"),
    ("noise.pb", b"\xff" * 64, "is not a GraphDef; export"),
    ("bare.pb", binary(), "holds no GraphDef nodes; export"),
    ("cut.pbtxt", TEXT[:50], "correct it there"),
    ("typo.pbtxt", b'node {\n  nmae: "x"\n}', "at 2:3"),
    ("wide.pbtxt", TEXT.decode().encode("utf-16"), "save it as UTF-8"),
    ("nameless.pbtxt", b'node { op: "NoOp" }', "lacks a name or an op; export"),
    ("twice.pb", binary("a = NoOp", "a = NoOp"), "two nodes are named 'a'; export"),
    ("dangling.pb", binary("y = Exp x"), "'y' reads 'x', which the graph lacks"),
    ("port.pb", binary(const("c", 1.0), "y = Exp c:3"), "'c' has no output 3"),
]


@pytest.mark.parametrize(("name", "content", "expected"), DAMAGED, ids=[row[0] for row in DAMAGED])
def test_a_damaged_file(refusal, name, content, expected):
    assert expected in refusal(name, content)


def test_any_damaged_byte_gives_a_graph_or_a_message(tmp_path, registry):
    path, refused = tmp_path / "graph.pb", 0
    for at, byte in enumerate(BINARY):
        path.write_bytes(BINARY[:at] + bytes([byte ^ 1 << at % 8]) + BINARY[at + 1 :])
        try:
            core.fold(path, tmp_path / "out.pb", registry=registry)
        except core.FoldError:
            refused += 1
    assert 0 < refused < len(BINARY)


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"external_data": True}, "--external-data"),
        ({"dims": {"n": 1}}, "--dim"),
        ({"dims": {"n": (1, 8)}}, "a range in --dim"),
        ({"formulas": True}, "--formulas"),
        ({"avoid_ops": ["Exp"]}, "--avoid-op"),
        ({"supported_ops": ["Exp"]}, "--supported-ops"),
        ({"assume_finite": True}, "--assume-finite"),
        ({"check_libraries": [__file__]}, "--check-library"),
    ],
)
def test_the_options_for_onnx_are_refused(refusal, options, flag):
    assert flag in refusal("graph.pb", BINARY, **options)


def test_a_static_size_cannot_be_changed(refusal):
    content = graph(placeholder("x", [1, 3]), "y = Exp x").SerializeToString()
    line = refusal("graph.pb", content, input_shapes={"x": [4, 3]})
    assert line.startswith("--input-shape") and "ONNX" in line


def test_tensorflow_is_not_imported(tmp_path):
    (tmp_path / "in.pb").write_bytes(BINARY)
    code = "import sys, gekernel_core; gekernel_core.fold('in.pb', 'out.pb'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert "gekernel_tensorflow._model" in modules and "tensorflow" not in modules
