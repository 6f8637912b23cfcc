"""Times kernels within one process, and prints JSON: python -m benchmarks.kernels"""

import json
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from time import sleep
from timeit import repeat
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

import gekernel_core as core
from gekernel_core import OpDesc, Tensor

_CAST = """
    <ir_version: 10, opset_import: ["": 21]>
    cast (float[N] x) => (float16[N] y) { y = Cast<to = 10>(x) }"""


def _times(*calls: Callable[[], object], number: int, pause: float = 0) -> list[list[float]]:
    """Samples of one call's seconds. The calls take turns, so a busy moment hits them alike."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(20):
        for call, found in zip(calls, times, strict=True):
            sleep(pause)
            found += repeat(call, number=number, repeat=9)
    return [[each / number for each in found] for found in times]


def _cast(registry: core.Registry, scale: float) -> dict[str, Any]:
    x = np.random.default_rng(0).standard_normal(32 * 2**20, np.float32) * np.float32(scale)
    session = onnxruntime.InferenceSession(onnx.parser.parse_model(_CAST).SerializeToString())
    op, inputs = OpDesc("Cast", attrs={"dst_type": "float16"}), [Tensor(x)]

    def ours() -> NDArray[Any]:
        return registry.compute(op, inputs).unwrap()[0].array

    def theirs() -> NDArray[Any]:
        return np.asarray(session.run(None, {"x": x})[0])

    def read() -> object:
        """The floor for any cast: reading its input from memory, on every core."""
        cores = os.cpu_count() or 1
        with ThreadPoolExecutor(cores) as pool:
            return list(pool.map(np.max, np.array_split(x.view(np.int32), cores)))

    equal = np.array_equal(ours().view(np.uint16), theirs().view(np.uint16))
    # onnxruntime's threads spin on for a while after a run.
    times = _times(ours, theirs, read, number=1, pause=0.3)
    return {"seconds": list(map(median, times)), "equal": equal}


def _overheads(registry: core.Registry) -> dict[str, list[float]]:
    """The seconds that a call on tiny tensors takes beyond numpy's own: median and fastest."""
    x, shape = np.ones((2, 3), np.float32), np.array([3, 2])
    zero, one, ten = (np.array(n) for n in (0, 1, 10))
    cases: dict[str, tuple[dict[str, Any], list[NDArray[Any]], Callable[[], object]]] = {
        "Add": ({}, [x, x], lambda: np.add(x, x)),
        "Cast": ({"dst_type": "float16"}, [x], lambda: x.astype(np.float16)),
        "ConcatV2": ({}, [x, x, zero], lambda: np.concatenate([x, x])),
        "GatherV2": ({}, [shape, one, zero], lambda: np.take(shape, one)),
        "Range": ({}, [zero, ten, one], lambda: np.arange(zero, ten, one)),
        "Reshape": ({}, [x, shape], lambda: np.reshape(x, shape)),
        "SliceD": ({"offsets": [0, 1], "size": [2, 2]}, [x], lambda: x[0:2, 1:3]),
    }

    def overhead(op_type: str) -> list[float]:
        attrs, arrays, bare = cases[op_type]
        op, inputs = OpDesc(op_type, attrs=attrs), list(map(Tensor, arrays))
        registry.compute(op, inputs).unwrap()
        ours, numpys = _times(lambda: registry.compute(op, inputs), bare, number=300)
        return [median(ours) - median(numpys), min(ours) - min(numpys)]

    return {op_type: overhead(op_type) for op_type in cases}


if __name__ == "__main__":
    found = core.discover()
    casts = {"ordinary": _cast(found, 1), "subnormal": _cast(found, 1e-6)}
    print(json.dumps({"casts": casts, "overheads": _overheads(found)}))
