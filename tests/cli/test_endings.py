"""A file's ending never promises another format or form than the file holds."""

import onnx
import pytest

import gekernel_core as core
from support.folded import parse

TEXT = [
    ".json",
    ".onnxjson",
    ".textproto",
    ".txtpb",
    ".pbtxt",
    ".prototxt",
    ".onnxtxt",
    ".onnxtext",
]
MODEL = parse("g (float[1] x) => (float[1] y) {y = Sin(x)}")
GRAPH = """node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "y" op: "Sin" input: "x" attr { key: "T" value { type: DT_FLOAT } } }"""


@pytest.fixture(autouse=True)
def _models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(MODEL, "m.onnx")
    (tmp_path / "g.pbtxt").write_text(GRAPH)


@pytest.mark.parametrize(
    ("source", "ending"),
    [
        *(("m.onnx", ending) for ending in (*TEXT, ".JSON", ".ort", ".tflite")),
        *(("g.pbtxt", ending) for ending in (".onnx", ".ONNX", ".onnxtxt", ".tflite")),
    ],
)
def test_a_misleading_target_is_refused(tmp_path, registry, source, ending):
    usual = ".onnx" if source == "m.onnx" else ".pb"
    with pytest.raises(core.FoldError, match=f"give the target the ending {usual}$"):
        core.fold(source, f"out{ending}", registry=registry)
    assert not (tmp_path / f"out{ending}").exists()


@pytest.mark.parametrize("name", ["out.pb", "out", "out.v2"])
def test_other_targets_load(registry, name):
    core.fold("m.onnx", name, registry=registry)
    assert onnx.load(name).graph.node[0].op_type == "Sin"


@pytest.mark.filterwarnings("ignore:The onnxtxt format")
@pytest.mark.parametrize("ending", TEXT)
def test_a_model_as_text_is_refused_with_the_way_to_convert_it(registry, ending):
    form = "json" if "json" in ending else "onnxtxt" if "onnx" in ending else "textproto"
    onnx.save(MODEL, f"m{ending}", form)
    with pytest.raises(core.FoldError, match=r"as text.*onnx\.save"):
        core.fold(f"m{ending}", "out.onnx", registry=registry)


def test_a_binary_model_is_read_under_any_name(registry):
    onnx.save(MODEL, "m.json", "protobuf")
    assert core.fold("m.json", "out.onnx", registry=registry).nodes_after == 1
