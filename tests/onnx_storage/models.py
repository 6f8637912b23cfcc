"""Small models whose weights are large enough to be left in their files."""

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper

from support.folded import noise, parse

FEED = {"x": noise(1, 64, seed=99)}


def two_layers(seed=0):
    """Folding transposes `a`, and does not read `b`."""
    text = """g (float[1, 64] x) => (float[1, 64] y) {
        t = Transpose(a)
        h = MatMul(x, t)
        y = MatMul(h, b)
    }"""
    return parse(text, a=noise(64, 64, seed=2 * seed), b=noise(64, 64, seed=2 * seed + 1))


def expected(seed=0):
    return FEED["x"] @ noise(64, 64, seed=2 * seed).T @ noise(64, 64, seed=2 * seed + 1)


def holding(*tensors):
    """A model whose outputs are these initializers."""
    ports = [helper.make_tensor_value_info(t.name, t.data_type, None) for t in tensors]
    return model_of(helper.make_graph([], "g", [], ports, tensors))


def model_of(graph):
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.acme", 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def weight(name, seed=0, count=2048):
    return numpy_helper.from_array(noise(count, seed=seed), name)


def pointing(name="w", dims=(2048,), data_type=TensorProto.FLOAT, **entries):
    tensor = TensorProto(name=name, dims=dims, data_type=data_type, data_location="EXTERNAL")
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def save(model, path, location=None):
    """With a `location`, every tensor goes into that file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if location is None:
        path.write_bytes(model.SerializeToString())
        return path
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    options = {"location": location, "size_threshold": 0, "convert_attribute": True}
    onnx.save(copy, path, save_as_external_data=True, **options)
    return path


def run(path, feed=FEED):
    """The first output. The onnx package must accept the files too."""
    onnx.load(path)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return ort.InferenceSession(path, options).run(None, feed)[0]


def computes(path, seed=0):
    return np.allclose(run(path), expected(seed), atol=1e-3)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def names(folder):
    return sorted(path.name for path in folder.iterdir())
