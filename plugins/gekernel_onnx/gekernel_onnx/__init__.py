"""The ONNX front end for gekernel."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any
from warnings import warn

from gekernel_core import (
    FoldError,
    Frontend,
    RegisterFrontend,
    RegisterOps,
    Registry,
    discover,
    hookimpl,
)
from gekernel_onnx import _text_formats

if TYPE_CHECKING:
    from onnx import ModelProto

    from gekernel_core.folding import Model, Options, Report

__all__ = ["fold", "fold_with_report"]


def fold(model: "ModelProto", *, registry: Registry | None = None, **options: Any) -> "ModelProto":
    """A folded copy of `model`, as `fold_with_report` gives it.

    If a check was asked for and could not be made, it warns with a `RuntimeWarning`.
    """
    folded, report = fold_with_report(model, registry=registry, **options)
    if report.check is not None and not report.check.passed:
        warn(f"the result is NOT checked: {report.check.detail}", RuntimeWarning, stacklevel=2)
    return folded


def fold_with_report(
    model: "ModelProto", *, registry: Registry | None = None, **options: Any
) -> tuple["ModelProto", "Report"]:
    """Fold a model in memory, and leave the argument as it was.

    Args:
        model: A message that holds all its weights: load it with its external data.
        registry: The kernels to use; by default `discover()`.
        **options: The keywords of `gekernel_core.fold`, apart from `external_data` and `dry_run`.

    Returns:
        The folded copy, and the report.

    Raises:
        FoldError: The model cannot be folded, or the check found a difference.
    """
    from gekernel_core.folding import Options, fold_model
    from gekernel_onnx._model import OnnxModel
    from gekernel_onnx._storage import Storage

    _require_message(model)
    chosen = Options(**options)
    if chosen.external_data:
        raise FoldError("external_data needs files; save the model and fold that")
    _require_runtime(chosen)
    registry = discover() if registry is None else registry
    opened = OnnxModel(model, Storage.in_memory(model), chosen, registry)
    opened, report = fold_model(opened, registry, chosen)
    return opened.completed(), report


def _require_message(model: object) -> None:
    from onnx import ModelProto

    if isinstance(model, ModelProto):
        return
    if isinstance(model, str | PathLike):
        remedy = "to fold a file, call gekernel_core.fold(src, dst)"
    elif type(model).__module__.partition(".")[0] == "onnx_ir":
        remedy = "call gekernel_onnx.fold(onnx_ir.to_proto(model))"
    else:
        remedy = "give it what onnx.load or onnx.load_from_string returns"
    raise FoldError(
        f"gekernel_onnx.fold takes an onnx.ModelProto, not a {type(model).__name__}; {remedy}"
    )


def _require_runtime(options: "Options") -> None:
    if options.check:
        from gekernel_onnx._check import require_runtime

        require_runtime(options)


class _OnnxFrontend(Frontend):
    name = "ONNX"
    suffixes = (".onnx", *_text_formats.OWN_TEXT_SUFFIXES)
    shared_suffixes = (".pb",)
    supports = (
        "inputs",
        "values",
        "check_libraries",
        "dynamic_dims",
        "ranges",
        "assume_finite",
        "targets",
    )

    def recognizes(self, path: Path, head: bytes) -> bool:
        # A model begins with its IR version. A SavedModel begins alike, with the number 1.
        is_binary = len(head) > 2 and head[0] == 0x08 and 2 < head[1] < 0x40
        return is_binary or _text_formats.is_text(head)

    def check_target(self, target: Path) -> None:
        _text_formats.require_binary_name(target)

    def empty_model(self, opsets: Mapping[str, int], registry: Registry) -> "Model":
        from onnx import defs, helper

        from gekernel_core.folding import Options
        from gekernel_onnx._model import OnnxModel
        from gekernel_onnx._schema._opsets import NEWEST, ONNX
        from gekernel_onnx._storage import Storage

        opsets = {ONNX: min(NEWEST, defs.onnx_opset_version()), **opsets}
        ports = [helper.make_empty_tensor_value_info("x")]
        imports = [helper.make_opsetid(*each) for each in opsets.items()]
        proto = helper.make_model(helper.make_graph([], "", ports, ports), opset_imports=imports)
        return OnnxModel(proto, Storage.in_memory(proto), Options(), registry)

    def open(self, path: Path, options: "Options", registry: Registry) -> "Model":
        from gekernel_onnx._model import OnnxModel
        from gekernel_onnx._storage import open_model

        _require_runtime(options)
        return OnnxModel(*open_model(path, options), options, registry, path)


@hookimpl
def gekernel_register_frontends(register: RegisterFrontend) -> None:
    register(_OnnxFrontend())


@hookimpl
def gekernel_register_ops(register: RegisterOps) -> None:
    register("gekernel_onnx._ops:OPS", domain="ai.onnx")
    register("gekernel_onnx._ops.ml:ops", domain="ai.onnx.ml")
