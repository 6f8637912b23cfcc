"""Every element type, wherever its bytes lie."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_storage.models import holding, model_of, pointing, run, save

import gekernel_core as core
import gekernel_onnx
from gekernel_core.folding import Options, Value
from gekernel_onnx._storage import open_model
from support.folded import noise, parse

NUMERIC = sorted(set(helper.get_all_tensor_dtypes()) - {TensorProto.STRING})


def elements(data_type, shape):
    values = np.random.default_rng(0).choice([0, 1, 1, 2], shape)
    return np.float32(values).astype(helper.tensor_dtype_to_np_dtype(data_type))


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 5), (131, 257)])
@pytest.mark.parametrize("place", ["raw", "typed", "external"])
@pytest.mark.parametrize("data_type", NUMERIC, ids=TensorProto.DataType.Name)
def test_read_and_written_as_the_onnx_package_does(tmp_path, data_type, place, shape):
    array = np.asarray(elements(data_type, shape))
    tensor = numpy_helper.from_array(array, "w")
    if place == "typed":
        tensor = helper.make_tensor("w", data_type, shape, array.ravel())
        array = numpy_helper.to_array(tensor)
    source = save(holding(tensor), tmp_path / "in.onnx", "d" if place == "external" else None)
    model, storage = open_model(source, Options(external_data=place == "typed"))
    constant = storage.constant(model.graph.initializer[0])
    assert (constant.array().dtype, constant.array().shape) == (array.dtype, shape)
    assert constant.array().tobytes() == b"".join(constant.chunks(512)) == array.tobytes()

    storage.fill(model.graph.initializer.add(name="t"), Value.of(array.T).constant)
    target = tmp_path / "out.onnx"
    measured = storage.measure(model, target)
    storage.save(model, target, None)
    assert measured == sum(path.stat().st_size for path in tmp_path.glob("out*"))
    kept, computed = onnx.load(target).graph.initializer
    assert numpy_helper.to_array(kept).tobytes() == array.tobytes()
    assert computed.raw_data == numpy_helper.from_array(array.T).raw_data
    assert storage.size_of(constant) == len(computed.raw_data)


@pytest.mark.parametrize("rows", [2, 20_000])
def test_strings_keep_their_bytes(tmp_path, fold, rows):
    items = [b"\xff\xfe", "é".encode(), b"a\0", b""] * rows
    model = parse("g () => (string[4, N] y) { y = Transpose(w) }")
    model.graph.initializer.add(name="w", data_type=8, dims=[rows, 4], string_data=items)
    report = fold(save(model, tmp_path / "in.onnx"), tmp_path / "out.onnx", external_data=True)
    (result,) = onnx.load(tmp_path / "out.onnx").graph.initializer
    assert result.string_data == [item for item in items[:4] for _ in range(rows)]
    assert report.bytes_after == (tmp_path / "out.onnx").stat().st_size


def test_large_text_whose_kernel_declines_late_stays_a_node(tmp_path, fold):
    positions = np.full(40_000, 7)
    text = "g () => (string[40000] y) { y = Gather(w, i) }"
    model = parse(text, w=np.array(["a", "b"], object), i=positions)
    report = fold(save(model, tmp_path / "in.onnx"), tmp_path / "out.onnx")
    assert report.ops_after == {"Gather": 1}
    assert {t.name for t in onnx.load(tmp_path / "out.onnx").graph.initializer} == {"w", "i"}


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize(
    "fields",
    [
        {"data_type": 99, "dims": [7]},
        {"data_type": 1, "dims": [7]},
        {"data_type": 1, "dims": [2048] + [1] * 64},
        {"data_type": 1, "dims": [9999], "segment": {"begin": 0, "end": 2048}},
    ],
    ids=["unknown type", "surplus data", "rank 65", "segment"],
)
def test_a_tensor_that_is_not_understood_passes_through(tmp_path, fold, fields, external):
    tensor = TensorProto(name="w", raw_data=noise(2048).tobytes(), **fields)
    model = parse("g () => (float[N] y) { y = Neg(w) }")
    model.graph.initializer.append(tensor)
    source = save(model, tmp_path / "in.onnx", "d" if external else None)
    assert fold(source, tmp_path / "out.onnx").ops_after == {"Neg": 1}
    (kept,) = onnx.load(tmp_path / "out.onnx").graph.initializer
    kept.ClearField("data_location")
    assert kept == tensor


def test_a_large_typed_field_folds(tmp_path, fold):
    values = noise(300, 300)
    model = parse("g () => (float[300, 300] y) { y = Transpose(w) }")
    model.graph.initializer.append(helper.make_tensor("w", 1, values.shape, values))
    assert not fold(save(model, tmp_path / "in.onnx"), tmp_path / "out.onnx").ops_after
    np.testing.assert_array_equal(run(tmp_path / "out.onnx", {}), values.T)


def with_kernel(compute):
    registry = core.discover(only=["onnx"])
    registry.register("Op", type("Op", (core.Kernel,), {"compute": compute})(), domain="com.acme")
    return registry


def calling_op(**attributes):
    node = helper.make_node("Op", [], ["y"], domain="com.acme", **attributes)
    return model_of(helper.make_graph([node], "g", [], [onnx.ValueInfoProto(name="y")]))


def test_a_result_of_a_dtype_that_onnx_lacks_fails_its_kernel(tmp_path):
    registry = with_kernel(lambda self, op, inputs: [core.Tensor(np.zeros(2, "datetime64[s]"))])
    source = save(calling_op(), tmp_path / "in.onnx")
    (kept,) = core.fold(source, tmp_path / "o.onnx", registry=registry).kept
    assert kept.cause == "failed"
    assert "datetime64[s], which the model cannot store" in kept.reason


def test_text_that_onnx_cannot_store(tmp_path):
    registry = with_kernel(lambda self, op, inputs: [core.Tensor(np.array(["\ud800"], object))])
    with pytest.raises(core.FoldError, match=r"cannot store.*--skip-op"):
        core.fold(save(calling_op(), tmp_path / "in.onnx"), tmp_path / "o.onnx", registry=registry)


def test_a_kernel_sees_the_bytes_of_large_attributes(tmp_path):
    def compute(self, op, inputs):
        return [core.Tensor(op.attrs["a"].array + numpy_helper.to_array(op.attrs["b"].values))]

    values, indices = map(numpy_helper.from_array, (noise(2048), np.arange(2048)))
    model = calling_op(a=values, b=helper.make_sparse_tensor(values, indices, [4096]))
    source = save(model, tmp_path / "in.onnx")
    core.fold(source, tmp_path / "out.onnx", registry=with_kernel(compute))
    (result,) = onnx.load(tmp_path / "out.onnx").graph.initializer
    np.testing.assert_array_equal(numpy_helper.to_array(result), 2 * noise(2048))


def test_in_memory_the_result_holds_its_weights(registry):
    model = parse("g () => (float[300, 300] y) { y = Transpose(w) }", w=noise(300, 300))
    (result,) = gekernel_onnx.fold(model, registry=registry).graph.initializer
    np.testing.assert_array_equal(numpy_helper.to_array(result), noise(300, 300).T)


def test_in_memory_no_file_is_read(tmp_path, monkeypatch, registry):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "d").write_bytes(bytes(8192))
    with pytest.raises(core.FoldError, match="'w' is in a file; load the model with its external"):
        gekernel_onnx.fold(holding(pointing(location="d")), registry=registry)
