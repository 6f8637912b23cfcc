"""Runs a model in another runtime: python -m benchmarks.consumers RUNTIME ORIGINAL MODEL

It fails unless the outputs are those that onnxruntime gives for the original.
"""

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

Feeds: TypeAlias = dict[str, Any]


def in_tract(path: str, feeds: Feeds, outputs: Sequence[str]) -> Sequence[Any]:
    import tract

    runnable = tract.onnx().load(path).into_model().into_runnable()
    return [output.to_numpy() for output in runnable.run(list(feeds.values()))]


def in_openvino(path: str, feeds: Feeds, outputs: Sequence[str]) -> Sequence[Any]:
    sys.modules["openvino_telemetry"] = None  # Or it would report its use.
    import openvino

    compiled = openvino.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return compiled(feeds).to_tuple()


def in_opencv(path: str, feeds: Feeds, outputs: Sequence[str]) -> Sequence[Any]:
    import cv2

    net = cv2.dnn.readNetFromONNX(path)
    for name, array in feeds.items():
        net.setInput(array, name)
    return net.forward(outputs)


CONSUMERS = {"tract": in_tract, "OpenVINO": in_openvino, "OpenCV": in_opencv}


def runs(consumer: str, original: str, model: str) -> bool:
    from benchmarks.runtime import are_close, feeds_of, session

    oracle, given = session(original), feeds_of(original)
    feeds = {port.name: given[port.name] for port in oracle.get_inputs()}
    got = CONSUMERS[consumer](model, feeds, [port.name for port in oracle.get_outputs()])
    expected = oracle.run(None, feeds)
    # OpenCV gives a vector as a matrix.
    return are_close([a.reshape(b.shape) for a, b in zip(got, expected, strict=True)], expected)


if __name__ == "__main__":
    sys.exit(not runs(*sys.argv[1:]))
