"""Constant folding with kernels as plugins.

`discover()` finds the installed plugins, and `fold()` applies them to a model file. A subclass of
`Kernel` computes an op, and an `OpSet` gives ops their shapes, lowerings and rewrites. The public
API is this module's `__all__` and those of `gekernel_core.guards`,
`gekernel_core.testing`, `gekernel_core.folding` and `gekernel_core.checking`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gekernel_core._errors import FoldError, GekernelError, NotChanged, ParamInvalid
    from gekernel_core._plugins.discovery import discover
    from gekernel_core._plugins.frontend import Frontend
    from gekernel_core._plugins.hookspecs import (
        RegisterFrontend,
        RegisterKernel,
        RegisterOps,
        hookimpl,
    )
    from gekernel_core._plugins.kernel import Kernel
    from gekernel_core._plugins.opset import OpSet
    from gekernel_core._plugins.registry import Registry
    from gekernel_core._plugins.result import Result, Status
    from gekernel_core._types.dims import Dim
    from gekernel_core._types.dtypes import DataType
    from gekernel_core._types.op import OpDesc
    from gekernel_core._types.tensor import Format, Tensor, TensorDesc
    from gekernel_core.folding import Inspection, Report, fold, inspect

__all__ = [
    "DataType",
    "Dim",
    "FoldError",
    "Format",
    "Frontend",
    "GekernelError",
    "Inspection",
    "Kernel",
    "NotChanged",
    "OpDesc",
    "OpSet",
    "ParamInvalid",
    "RegisterFrontend",
    "RegisterKernel",
    "RegisterOps",
    "Registry",
    "Report",
    "Result",
    "Status",
    "Tensor",
    "TensorDesc",
    "discover",
    "fold",
    "hookimpl",
    "inspect",
]

_MODULES = {
    "_errors": "FoldError GekernelError NotChanged ParamInvalid",
    "_plugins.discovery": "discover",
    "_plugins.frontend": "Frontend",
    "_plugins.hookspecs": "RegisterFrontend RegisterKernel RegisterOps hookimpl",
    "_plugins.kernel": "Kernel",
    "_plugins.opset": "OpSet",
    "_plugins.registry": "Registry",
    "_plugins.result": "Result Status",
    "_types.dims": "Dim",
    "_types.dtypes": "DataType",
    "_types.op": "OpDesc",
    "_types.tensor": "Format Tensor TensorDesc",
    "folding": "Inspection Report fold inspect",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # A program that only computes does not pay for the folder, nor `--help` for numpy.
        for module, names in _MODULES.items():
            if name in names.split():
                found = globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
