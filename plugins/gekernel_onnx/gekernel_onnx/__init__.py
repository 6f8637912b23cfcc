"""The ONNX front end for gekernel."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from gekernel_core import FoldError, Frontend, RegisterFrontend, Registry, discover, hookimpl
from gekernel_onnx import _forms

if TYPE_CHECKING:
    from onnx import ModelProto

    from gekernel_core.folding import Model, Options

__all__ = ["fold"]


def fold(model: "ModelProto", *, registry: Registry | None = None, **options: Any) -> "ModelProto":
    """A folded copy of `model`. The keywords are those of `gekernel_core.fold`.

    The weights must be in the message: load it with its external data.
    """
    from gekernel_core.folding import Options, fold_model
    from gekernel_onnx._model import OnnxModel
    from gekernel_onnx._storage import Storage

    chosen = Options(**options)
    if chosen.check or chosen.external_data:
        raise FoldError("check and external_data need files; save the model and fold that")
    registry = discover() if registry is None else registry
    opened = OnnxModel(model, Storage.in_memory(model), chosen, registry)
    return fold_model(opened, registry, chosen)[0].completed()


class _OnnxFrontend(Frontend):
    name = "ONNX"
    suffixes = (".onnx", *_forms.OWN_TEXT_SUFFIXES)
    shared_suffixes = (".pb",)

    def recognizes(self, path: Path, head: bytes) -> bool:
        # A model begins with its IR version. A SavedModel begins alike, with the number 1.
        is_binary = len(head) > 2 and head[0] == 0x08 and 2 < head[1] < 0x40
        return is_binary or _forms.is_text(head)

    def check_target(self, target: Path) -> None:
        _forms.require_binary_name(target)

    def open(self, path: Path, options: "Options", registry: Registry) -> "Model":
        from gekernel_onnx._model import OnnxModel
        from gekernel_onnx._storage import open_model

        if options.check:
            from gekernel_onnx._check import require_runtime

            require_runtime(options)
        return OnnxModel(*open_model(path, options), options, registry, path)


@hookimpl
def gekernel_register_frontends(register: RegisterFrontend) -> None:
    register(_OnnxFrontend())
