"""Data files: when there is one, what it is called and what goes into it."""

import shutil

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_storage.models import (
    computes,
    contents,
    holding,
    names,
    pointing,
    run,
    save,
    two_layers,
    weight,
)

from gekernel_core import FoldError
from gekernel_onnx._storage import _layout
from support.folded import noise, parse


def references(path):
    tensors = onnx.load(path, load_external_data=False).graph.initializer
    return {t.name: {e.key: e.value for e in t.external_data} for t in tensors if t.external_data}


def test_external_in_gives_external_out_that_stands_alone(tmp_path, fold):
    source = save(two_layers(), tmp_path / "in" / "m.onnx", "weights.bin")
    report = fold(source, tmp_path / "out.onnx")
    assert report.bytes_before == sum(map(len, contents(source.parent).values()))
    shutil.rmtree(source.parent)
    assert names(tmp_path) == ["out.onnx", "out.onnx.data"]
    assert 0 <= report.bytes_after - sum(map(len, contents(tmp_path).values())) < 150
    assert computes(tmp_path / "out.onnx")


@pytest.mark.parametrize(
    ("forced", "limit", "external"),
    [(False, 2**20, False), (True, 2**20, True), (False, 999, True)],
)
def test_embedded_in(tmp_path, fold, monkeypatch, forced, limit, external):
    monkeypatch.setattr(_layout, "PROTOBUF_LIMIT", limit)
    fold(save(two_layers(), tmp_path / "in.onnx"), tmp_path / "out.onnx", external_data=forced)
    assert (tmp_path / "out.onnx.data").exists() == external
    assert computes(tmp_path / "out.onnx")


def test_too_much_that_cannot_move_out(tmp_path, fold, monkeypatch):
    monkeypatch.setattr(_layout, "PROTOBUF_LIMIT", 10)
    with pytest.raises(FoldError, match="more than 2 GiB"):
        fold(save(two_layers(), tmp_path / "in.onnx"), tmp_path / "out.onnx")
    assert names(tmp_path) == ["in.onnx"]


def test_a_second_run_gives_the_same_files(tmp_path, fold):
    source = save(two_layers(), tmp_path / "in" / "m.onnx", "d")
    (tmp_path / "out").mkdir()
    fold(source, tmp_path / "out" / "m.onnx")
    first = contents(tmp_path / "out")
    fold(source, tmp_path / "out" / "m.onnx")
    assert contents(tmp_path / "out") == first


@pytest.mark.parametrize("name", ["out", "a..b.onnx", "é" * 120 + ".onnx", "c:d.onnx", "e."])
def test_awkward_target_names(tmp_path, fold, name):
    fold(save(two_layers(), tmp_path / "in.onnx", "d"), tmp_path / name)
    fold(tmp_path / name, tmp_path / name)
    assert computes(tmp_path / name)
    assert len(names(tmp_path)) == 5


def test_what_shape_inference_reads_stays_embedded(tmp_path, fold):
    outputs = ", ".join(f"p{i}" for i in range(600))
    text = f"""g (float[600] x) => (float[1, 1] y) {{
        {outputs} = Split(x, sizes)
        y = Reshape(p599, shape)
    }}"""
    model = parse(text, sizes=np.ones(600, np.int64), shape=np.array([1, 1]))
    fold(save(model, tmp_path / "in.onnx", "d"), tmp_path / "out.onnx")
    assert run(tmp_path / "out.onnx", {"x": noise(600)}) == noise(600)[-1]


def test_weights_are_aligned_without_padding(tmp_path, fold):
    counts = {np.uint8: 5001, np.float16: 3001, np.float64: 1001, np.float32: 4096}
    tensors = [numpy_helper.from_array(np.ones(n, t), t.__name__) for t, n in counts.items()]
    fold(save(holding(*tensors), tmp_path / "in.onnx", "d"), tmp_path / "out.onnx")
    offsets = {name: int(to["offset"]) for name, to in references(tmp_path / "out.onnx").items()}
    assert offsets == {"float32": 0, "float64": 16384, "float16": 24392, "uint8": 30394}


def test_references_to_many_small_weights_do_not_break_the_size_limit(tmp_path, fold):
    model = holding(*(weight(f"w{i}", seed=i, count=256) for i in range(2000)))
    source, target = save(model, tmp_path / "in.onnx"), tmp_path / ("long" * 30 + ".onnx")
    fold(source, target, external_data=True)
    written = sum(path.stat().st_size for path in tmp_path.glob("long*"))
    assert written <= source.stat().st_size * 1.01 + 2**16
    assert references(target)
    after = [t.raw_data for t in onnx.load(target).graph.initializer]
    assert after == [t.raw_data for t in model.graph.initializer]


def test_tensors_that_share_their_bytes_go_on_sharing_them(tmp_path, fold):
    (tmp_path / "d").write_bytes(noise(2048).tobytes())
    model = holding(pointing("a", location="d"), pointing("b", (2, 1024), location="d"))
    fold(save(model, tmp_path / "in.onnx"), tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx.data").read_bytes() == noise(2048).tobytes()
    assert list(references(tmp_path / "out.onnx")) == ["a", "b"]


def test_several_data_files_and_omitted_lengths(tmp_path, fold):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "a").write_bytes(noise(2048, seed=1).tobytes())
    (tmp_path / "b").write_bytes(b"123" + noise(2048, seed=2).tobytes() + b"tail")
    model = parse("g () => (float[2048] y) { y = Sub(a, b) }")
    model.graph.initializer.append(pointing("a", location="./sub/a"))
    model.graph.initializer.append(pointing("b", location="b", offset=3))
    assert not fold(save(model, tmp_path / "in.onnx"), tmp_path / "out.onnx").ops_after
    want = noise(2048, seed=1) - noise(2048, seed=2)
    np.testing.assert_array_equal(run(tmp_path / "out.onnx", {}), want)


def test_subgraphs_functions_and_sparse_tensors(tmp_path, fold):
    model = parse(
        """g (float[2048] x, bool c) => (float[2048] y) {
            a = com.acme.F(x)
            b = Add(a, s)
            y = If(c) <then_branch = t () => (float[2048] r) { r = Add(b, w) },
                       else_branch = e () => (float[2048] q) { q = Neg(b) }>
        }
        <domain: "com.acme", opset_import: ["": 21]>
        F (p) => (z) { k = Constant<value = float[1] {0}>()
            z = Add(p, k) }""",
        domains=["com.acme"],
    )
    model.functions[0].node[0].attribute[0].t.CopyFrom(weight("", seed=1))
    model.graph.node[2].attribute[0].g.initializer.append(weight("w", seed=2))
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "s").write_bytes(noise(2048, seed=3).tobytes())
    indices = numpy_helper.from_array(np.arange(2048))
    sparse = helper.make_sparse_tensor(pointing("s", location="s"), indices, [2048])
    model.graph.sparse_initializer.append(sparse)
    fold(save(model, tmp_path / "in" / "m.onnx", "d"), tmp_path / "out.onnx", keep_functions=True)
    shutil.rmtree(tmp_path / "in")
    assert (tmp_path / "out.onnx.data").stat().st_size == 2 * 8192
    got = run(tmp_path / "out.onnx", {"x": noise(2048), "c": np.array(True)})
    np.testing.assert_allclose(got, sum(noise(2048, seed=i) for i in range(4)), atol=1e-5)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_download_cache(tmp_path, fold, in_place):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "abc"
    save(two_layers(), blobs / "m.onnx", "m.onnx.data")
    snapshot.mkdir(parents=True)
    for name, blob in (("m.onnx", "11"), ("m.onnx.data", "22")):
        (blobs / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    before = contents(blobs)
    target = snapshot / "m.onnx" if in_place else tmp_path / "out.onnx"
    fold(snapshot / "m.onnx", target)
    assert contents(blobs) == before
    assert computes(target)


def test_progress_of_the_write(tmp_path, fold):
    calls = []
    source = save(holding(weight("w", count=2**19)), tmp_path / "in.onnx")
    fold(source, tmp_path / "out.onnx", progress=lambda *call: calls.append(call))
    steps = [(done, total) for stage, done, total in calls if stage == "writing"]
    total = (tmp_path / "out.onnx").stat().st_size
    assert len(steps) > 2 and steps == sorted(steps) and steps[-1] == (total, total)
