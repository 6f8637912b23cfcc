"""Runtimes other than onnxruntime. A test that calls one is skipped where it is absent."""

import sys

import pytest


def in_tract(path, feed, names):
    runnable = pytest.importorskip("tract").onnx().load(str(path)).into_model().into_runnable()
    return [output.to_numpy() for output in runnable.run(list(feed.values()))]


def in_opencv(path, feed, names):
    net = pytest.importorskip("cv2").dnn.readNetFromONNX(str(path))
    for name, array in feed.items():
        net.setInput(array, name)
    return net.forward(names)


def in_openvino(path, feed, names):
    sys.modules.setdefault("openvino_telemetry", None)  # It would report its use.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    model = pytest.importorskip("openvino").Core().compile_model(str(path), "CPU", settings)
    return model(feed).to_tuple()
