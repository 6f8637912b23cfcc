import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import gekernel_core as core
from gekernel_core.folding import FileConstant, Port
from support.folded import noise, parse

MODEL = """g (float[n, p] x, float[n, ?] z, float[2] gain, seq(int64[2]) list)
        => (float[A, B] joined, float[C] total, float[1, 2] after, float[D] same)
        <float[2] gain = {1, 2}> {
    joined = Concat<axis = 1>(x, x)
    t = Transpose(w)  total = ReduceSum<keepdims = 0>(t, axis)
    [mystery] m = acme.Op(z)  after = Neg(m)
    same = Identity(gain) }"""


@pytest.fixture(autouse=True)
def model(gekernel):
    model = parse(MODEL, domains=["acme"], w=noise(300, 400), axis=np.array([0]))
    model.graph.initializer.add(name="q", data_type=TensorProto.INT4, dims=[6], raw_data=bytes(3))
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights")


def test_what_it_finds_without_reading_a_large_weight(registry, monkeypatch):
    for method in ("array", "chunks"):
        monkeypatch.setattr(FileConstant, method, lambda *args: pytest.fail("a weight was read"))
    found = core.inspect("model.onnx", registry=registry)
    assert found.inputs == (
        Port("x", "float32", ("n", "p")),
        Port("z", "float32", ("n", None)),
        Port("gain", "float32", (2,), has_default=True),
        Port("list", "sequence of int64", None),
    )
    assert found.outputs == (
        Port("joined", "float32", ("n", "2 * p")),
        Port("total", "float32", (300,)),
        Port("after", "float32", None),
        Port("same", "float32", (2,)),
    )
    assert found.opsets == {"ai.onnx": 21, "acme": 1}
    ops = ["Concat", "Identity", "Neg", "Op", "ReduceSum", "Transpose"]
    assert found.ops == dict.fromkeys(ops, 1)
    assert found.weight_bytes == {"float32": 480_008, "int64": 8, "int4": 3}
    assert found.data_files == ("weights",)
    assert found.nbytes == sum(path.stat().st_size for path in Path().iterdir())
    assert [(stop.node, stop.waiting) for stop in found.shape_stops] == [("mystery", 1)]


def test_the_command_prints_the_same_and_writes_nothing(gekernel):
    before = Path().stat().st_mtime_ns
    lines = [" ".join(line.split()) for line in gekernel("inspect", "model.onnx").out.splitlines()]
    assert {
        "Op sets: ai.onnx 21, acme 1",
        "Data files: weights",
        "z float32 [n, ?]",
        "gain float32 [2] has a default",
        "joined float32 [n, 2 * p]",
        "All nodes 6",
        "float32 468.8 KiB",
        "mystery, with 1 node waiting",
    } <= set(lines)
    printed = json.loads(gekernel("inspect", "model.onnx", "--json").out)
    assert printed == json.loads(json.dumps(core.inspect("model.onnx").to_dict()))
    assert Path().stat().st_mtime_ns == before


def test_a_name_cannot_drive_the_terminal(gekernel):
    model = parse("g (float[n] x) => (float[n] x) {}")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "\x1b[2J"
    onnx.save(model, "model.onnx")
    assert gekernel("inspect", "model.onnx").out.count("[\\x1b[2J]") == 2


def test_what_it_cannot_read(gekernel):
    assert "cannot read gone.onnx" in gekernel("inspect", "gone.onnx").refusal()
    Path("weights").unlink()
    assert "weights is missing" in gekernel("inspect", "model.onnx", "--json").refusal()
    with pytest.raises(core.FoldError, match="takes the path of a file, not a ModelProto"):
        core.inspect(onnx.ModelProto())
