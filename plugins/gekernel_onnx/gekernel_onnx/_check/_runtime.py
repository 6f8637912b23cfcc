"""onnxruntime on the CPU, kept quiet. It runs in the check's child process."""

import ctypes
import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from onnx import ModelProto, TensorProto, numpy_helper

from gekernel_core import FoldError
from gekernel_core.checking import Feed, Mode, Outputs, Runnable, Shapes
from gekernel_onnx._check._perturbation import perturbed
from gekernel_onnx._check._shapes import shape_outputs
from gekernel_onnx._schema._dtypes import Array, DType, to_onnx
from gekernel_onnx._storage._elements import raw_size
from gekernel_onnx._storage._reading import LOCATION, external_tensors

Edit: TypeAlias = Callable[[ModelProto], ModelProto]
"""Gives a changed model, and may change its argument, whose external data is not loaded. It must
be picklable, as a `partial` of a module's function is."""

_FATAL_ONLY = 4
_UNKNOWN_OP = re.compile(r"\S+ is not a registered function/op|No Op registered for \S+")
_DATA_FOLDER = "session.model_external_initializers_file_folder_path"


@dataclass(frozen=True)
class OnnxRunnable(Runnable):
    """A model file or a serialized model, of which only `outputs` are wanted.

    Every run is also fed `values`. A file with `shapes` is in a temporary folder of our own.
    """

    source: Path | bytes
    outputs: Mapping[str, DType | None]
    edit: Edit | None = None
    values: Feed = field(default_factory=dict)
    libraries: Sequence[Path] = ()
    expansion: Edit | None = None
    shapes: Shapes = field(default_factory=dict)

    def written_shapes(self) -> Shapes:
        return self.shapes

    def load(self, mode: Mode) -> Callable[[Feed], Outputs]:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime as runtime

        runtime.disable_telemetry_events()
        runtime.set_default_logger_severity(_FATAL_ONLY)
        options = self._session_options(runtime, mode)
        source = self._edited(mode, options)
        names: Iterable[str] = self.outputs
        fetched = self.outputs
        if mode is Mode.SHAPES:
            addition = shape_outputs(names := self.shapes)
            source = _merged(source, addition)
            fetched = dict.fromkeys(port.name for port in addition.graph.output)
        try:
            session = runtime.InferenceSession(
                source, options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # The runtime's errors share no narrower base.
            if not (unknown := _UNKNOWN_OP.search(str(error))):
                raise
            remedy = "define the op in a plugin, or give its library to --check-library"
            cause = getattr(self.expansion, "obstacle", "") or remedy
            raise RuntimeError(f"{unknown[0]}; {cause}") from None
        return lambda feed: dict(zip(names, self._run(session, fetched, feed), strict=True))

    def _session_options(self, runtime: Any, mode: Mode) -> Any:
        options = runtime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if mode is not Mode.OPTIMISED:
            options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        if mode is Mode.SHAPES:
            # This runs each Shape at once, so that it keeps no tensor alive.
            options.execution_order = runtime.ExecutionOrder.PRIORITY_BASED
            # The memory planner would act on the records that are in doubt.
            options.enable_mem_reuse = False
            options.add_session_config_entry("session.disable_prepacking", "1")
        for library in self.libraries:
            try:
                options.register_custom_ops_library(str(library))
            except Exception as error:  # The runtime's errors share no narrower base.
                raise FoldError(
                    f"--check-library: onnxruntime cannot load {library} ({str(error).strip()}); "
                    "give a custom op library that is built for it"
                ) from None
        return options

    def _edited(self, mode: Mode, options: Any) -> Path | bytes:
        source = self.source
        steps = (
            self.edit,
            self.expansion,
            self.values and self._without_defaults,
            mode is Mode.PERTURBED and perturbed,
        )
        if not (edits := [each for each in steps if callable(each)]):
            return source
        if isinstance(source, Path):
            model = ModelProto.FromString(source.read_bytes())
            options.add_session_config_entry(_DATA_FOLDER, _follow_links(model, source.parent))
        else:
            model = ModelProto.FromString(source)
        for edit in edits:
            model = edit(model)
        content: bytes = model.SerializeToString()
        return content

    def _without_defaults(self, model: ModelProto) -> ModelProto:
        """Under IR 3, an input that has an initializer cannot be fed."""
        for position in reversed(range(len(model.graph.initializer))):
            if model.graph.initializer[position].name in self.values:
                del model.graph.initializer[position]
        return model

    def _run(self, session: Any, outputs: Mapping[str, DType | None], feed: Feed) -> Any:
        names, feed = list(outputs), {**feed, **self.values}
        if any(dtype is not None and _is_foreign(dtype) for dtype in outputs.values()):
            inputs = {name: _ort_value(value) for name, value in feed.items()}
            return map(_array, session.run_with_ort_values(names, inputs))
        inputs = {
            name: _ort_value(x) if isinstance(x, np.ndarray) and _is_foreign(x.dtype) else x
            for name, x in feed.items()
        }
        return session.run(names, inputs)


def _merged(source: Path | bytes, addition: ModelProto) -> Path | bytes:
    """A copy with more in it. Protobuf merges messages that follow each other, so none is read."""
    tail: bytes = addition.SerializeToString()
    if isinstance(source, bytes):
        return source + tail
    copy = shutil.copyfile(source, source.with_name(f"{source.name}.shapes"))
    with copy.open("ab") as file:
        file.write(tail)
    return copy


def _follow_links(model: ModelProto, folder: Path) -> str:
    """Make the model name the real files of its data, and give the folder that they are in.

    For a model in memory, onnxruntime follows no link out of the folder, as a download cache has.
    """
    tensors = external_tensors(model)
    entries = [entry for each in tensors for entry in each.external_data if entry.key == LOCATION]
    paths = [(folder / os.fsdecode(entry.value)).resolve() for entry in entries]
    root = os.path.commonpath([path.parent for path in paths] or [folder.absolute()])
    for entry, path in zip(entries, paths, strict=True):
        entry.value = path.relative_to(root).as_posix()
    return root


def _is_foreign(dtype: DType) -> bool:
    """Whether a dtype, such as bfloat16, is an addition to numpy. onnxruntime converts none."""
    return dtype.isbuiltin == 2


def _ort_value(array: Array) -> Any:
    from onnxruntime import OrtValue

    # Types narrower than a byte are packed, and so fill only the front of the carrier.
    packed = numpy_helper.from_array(array).raw_data.ljust(array.nbytes, b"\0")
    carrier = np.frombuffer(packed, f"u{array.itemsize}").reshape(array.shape)
    return OrtValue.ortvalue_from_numpy_with_onnx_type(carrier, to_onnx(array.dtype))


def _array(value: Any) -> Array:
    length = raw_size(value.element_type(), tuple(value.shape())) or 0
    content = ctypes.string_at(value.data_ptr(), length)
    tensor = TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=content)
    return numpy_helper.to_array(tensor)
