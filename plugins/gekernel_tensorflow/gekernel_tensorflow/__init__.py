"""The TensorFlow GraphDef front end for gekernel."""

from pathlib import Path
from typing import TYPE_CHECKING

from gekernel_core import Frontend, RegisterFrontend, RegisterOps, Registry, hookimpl
from gekernel_tensorflow._storage import _formats

if TYPE_CHECKING:
    from gekernel_core.folding import Model, Options

__all__: list[str] = []


class _TensorFlowFrontend(Frontend):
    name = "TensorFlow"
    suffixes = (".pb", *_formats.TEXT_SUFFIXES)
    supports = ("inputs", "values", "dynamic_dims")

    def recognizes(self, path: Path, head: bytes) -> bool:
        return _formats.is_graph(head) or _formats.other_kind(path, head) is not None

    def open(self, path: Path, options: "Options", registry: Registry) -> "Model":
        from gekernel_tensorflow._model import TensorFlowModel
        from gekernel_tensorflow._storage._files import load

        return TensorFlowModel(load(path), options, registry, path)


@hookimpl
def gekernel_register_frontends(register: RegisterFrontend) -> None:
    register(_TensorFlowFrontend())


@hookimpl
def gekernel_register_ops(register: RegisterOps) -> None:
    register("gekernel_tensorflow._ops:OPS", domain="tensorflow")
