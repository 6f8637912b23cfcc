"""`gekernel fold` on a GraphDef."""

import json
import sys
from pathlib import Path

from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorflow_frontend.graphs import Folded, graph, placeholder

GRAPH = graph(placeholder("x", [None, 3]), "s = Shape x", "a = Exp x", "b = Sin x")


def test_outputs_input_shape_and_report(gekernel):
    Path("graph.pb").write_bytes(GRAPH.SerializeToString())
    line = "fold graph.pb -o folded.pb --output s a --input-shape x=4,3 --report report.json"
    assert gekernel(*line.split()).status == 0
    report = json.loads(Path("report.json").read_text("utf-8"))
    folded = Folded(GraphDef.FromString(Path("folded.pb").read_bytes()), report)
    assert folded.lines == {"x = Placeholder", "s = Const", "a = Exp x"}
    assert folded.value("s").tolist() == [4, 3]
    assert (report["nodes_before"], report["nodes_after"]) == (4, 2)


def test_a_damaged_file_gets_one_line(gekernel):
    Path("graph.pb").write_bytes(GRAPH.SerializeToString()[:30])
    assert gekernel("fold", "graph.pb", "-o", "folded.pb").refusal() == (
        "error: graph.pb is cut short or damaged; export or download the graph again"
    )


def test_inspect_shows_inferred_shapes(gekernel):
    Path("graph.pb").write_bytes(GRAPH.SerializeToString())
    outcome = gekernel("inspect", "graph.pb", "--json")
    found = json.loads(outcome.out)
    assert [port["name"] for port in found["inputs"]] == ["x"]
    assert {port["name"]: port["shape"][-1] for port in found["outputs"]} == {
        "s": 2,
        "a": 3,
        "b": 3,
    }


def test_a_dry_run_writes_nothing(gekernel):
    Path("graph.pb").write_bytes(GRAPH.SerializeToString())
    outcome = gekernel("fold", "graph.pb", "--dry-run", "--output", "a")
    assert outcome.status == 0
    assert [path.name for path in Path().iterdir()] == ["graph.pb"]


def test_a_check_without_tensorflow_says_what_to_install(gekernel, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    Path("graph.pb").write_bytes(GRAPH.SerializeToString())
    line = gekernel("fold", "graph.pb", "-o", "folded.pb", "--check").refusal()
    assert "pip install tensorflow" in line
