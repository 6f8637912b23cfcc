"""onnxruntime, kept quiet and with its optimisations off."""

import ctypes
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, ValueInfoProto, numpy_helper

from gekernel_core import FoldError
from gekernel_onnx._dtypes import Array, DType, to_numpy, to_onnx

_FATAL_ONLY = 4


class CannotRun(Exception):
    """A model could not be run, or not repeatably. The message says why, and calls it "it"."""


def onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError as error:
        raise FoldError(
            f"--check needs onnxruntime ({error}); install it with: pip install onnxruntime"
        ) from None
    onnxruntime.disable_telemetry_events()
    return onnxruntime


class Session:
    """A loaded model, of which only `outputs` are wanted."""

    def __init__(self, path: Path, outputs: Sequence[ValueInfoProto]) -> None:
        self._runtime = runtime = onnxruntime()
        self._names = [port.name for port in outputs]
        dtypes = [to_numpy(port.type.tensor_type.elem_type) for port in outputs]
        self._has_foreign_output = any(dtype and _is_foreign(dtype) for dtype in dtypes)
        runtime.set_default_logger_severity(_FATAL_ONLY)
        options = runtime.SessionOptions()
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = _FATAL_ONLY
        try:
            self._session = runtime.InferenceSession(
                path, options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # Its errors share no narrower base.
            raise CannotRun(f"onnxruntime cannot load it ({_brief(error)})") from None

    def run(self, feed: Mapping[str, Any]) -> dict[str, Any]:
        try:
            inputs = {name: self._input(value) for name, value in feed.items()}
            if self._has_foreign_output:
                outputs = map(_array, self._session.run_with_ort_values(self._names, inputs))
            else:
                outputs = self._session.run(self._names, inputs)
            return dict(zip(self._names, outputs, strict=True))
        except Exception as error:
            raise CannotRun(_brief(error)) from None

    def _input(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        if not (self._has_foreign_output or _is_foreign(value.dtype)):
            return value
        # Types narrower than a byte are packed, and so fill only the front of the carrier.
        packed = numpy_helper.from_array(value).raw_data.ljust(value.nbytes, b"\0")
        carrier = np.frombuffer(packed, f"u{value.itemsize}").reshape(value.shape)
        return self._runtime.OrtValue.ortvalue_from_numpy_with_onnx_type(
            carrier, to_onnx(value.dtype)
        )


def _is_foreign(dtype: DType) -> bool:
    """Whether a dtype, such as bfloat16, is an addition to numpy. onnxruntime converts none."""
    return dtype.isbuiltin == 2


def _array(value: Any) -> Array:
    content = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    tensor = TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=content)
    return numpy_helper.to_array(tensor)


def _brief(error: Exception) -> str:
    text = " ".join(str(error).split()).rstrip(".")
    # The cause comes last, after paths and C++ signatures.
    return text if len(text) <= 300 else f"...{text[-300:]}"
