"""The hooks that a plugin can implement. Each runs once, at discovery."""

from collections.abc import Iterable
from typing import Protocol

import pluggy

from gekernel_core._plugins.frontend import Frontend
from gekernel_core._plugins.kernel import Kernel
from gekernel_core._plugins.rulebook import OpSets

PROJECT = "gekernel"
hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


class RegisterKernel(Protocol):
    """The type of the `register` argument of `gekernel_register_kernels`."""

    def __call__(
        self,
        type: str,
        kernel: Kernel,
        *,
        domain: str = "ge",
        versions: Iterable[int] | int | None = None,
        override: bool = False,
    ) -> None:
        """Offer `kernel` for an op type, at these op set `versions` or at all.

        With `override`, it replaces another plugin's kernel on purpose.
        """


class RegisterOps(Protocol):
    """The type of the `register` argument of `gekernel_register_ops`."""

    def __call__(self, ops: OpSets, *, domain: str | None = None) -> None:
        """Offer op rules.

        Args:
            ops: An `OpSet` or a list of them. Or their place, as "package.module:name", which is
                imported only when a node of `domain` is first met.
            domain: The domain whose rules a named place holds.
        """


class RegisterFrontend(Protocol):
    """The type of the `register` argument of `gekernel_register_frontends`."""

    def __call__(self, frontend: Frontend) -> None:
        """Offer a model format."""


@hookspec
def gekernel_register_kernels(register: RegisterKernel) -> None:
    """Call `register` for each kernel that the plugin offers."""


@hookspec
def gekernel_register_ops(register: RegisterOps) -> None:
    """Call `register` with the plugin's purity, shape rules, lowerings and rewrites."""


@hookspec
def gekernel_register_frontends(register: RegisterFrontend) -> None:
    """Call `register` for each model format that the plugin reads and writes."""
