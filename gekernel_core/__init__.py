"""Constant folding with kernels as plugins.

`discover()` finds the installed plugins, and `fold()` applies them to a model file. A subclass of
`Kernel` computes an op, and an `OpSet` gives ops their shapes, lowerings and rewrites. The public
API is this module's `__all__` and those of `gekernel_core.guards`,
`gekernel_core.testing`, `gekernel_core.folding` and `gekernel_core.checking`.
"""

from typing import TYPE_CHECKING

from gekernel_core._dims import Dim
from gekernel_core._discovery import discover
from gekernel_core._dtypes import DataType
from gekernel_core._errors import FoldError, GekernelError, NotChanged, ParamInvalid
from gekernel_core._frontend import Frontend
from gekernel_core._hookspecs import RegisterFrontend, RegisterKernel, RegisterOps, hookimpl
from gekernel_core._kernel import Kernel
from gekernel_core._op import OpDesc
from gekernel_core._opset import OpSet
from gekernel_core._registry import Registry
from gekernel_core._result import Result, Status
from gekernel_core._tensor import Format, Tensor, TensorDesc

if TYPE_CHECKING:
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

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # A program that only computes does not pay for importing the folder.
        if name in ("Inspection", "Report", "fold", "inspect"):
            from gekernel_core import folding

            return getattr(folding, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
