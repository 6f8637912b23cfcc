"""The two hooks that a plugin can implement. Each runs once, at discovery."""

from collections.abc import Iterable
from typing import Protocol

import pluggy

from gekernel_core._frontend import Frontend
from gekernel_core._kernel import Kernel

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


class RegisterFrontend(Protocol):
    """The type of the `register` argument of `gekernel_register_frontends`."""

    def __call__(self, frontend: Frontend) -> None:
        """Offer a model format."""


@hookspec
def gekernel_register_kernels(register: RegisterKernel) -> None:
    """Call `register` for each kernel that the plugin offers."""


@hookspec
def gekernel_register_frontends(register: RegisterFrontend) -> None:
    """Call `register` for each model format that the plugin reads and writes."""
