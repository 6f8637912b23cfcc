"""Finds the installed plugins and loads each on its own."""

from collections.abc import Iterable
from dataclasses import replace

import importlib_metadata
import pluggy

from gekernel_core import _hookspecs
from gekernel_core._entries import KernelInfo, PluginInfo, Problem, kernel_info
from gekernel_core._errors import GekernelError, describe, suggestion
from gekernel_core._frontend import Frontend
from gekernel_core._kernel import Kernel
from gekernel_core._registry import Registry

_HOOKS = ("gekernel_register_kernels", "gekernel_register_frontends")


def discover(
    *, only: Iterable[str] | None = None, exclude: Iterable[str] | None = None
) -> Registry:
    """A fresh registry of the installed plugins, chosen by their entry-point names.

    Plugins load in the order of those names, and the first to offer an op wins. One that fails to
    load is listed in the registry's `problems` and contributes nothing.
    """
    points = importlib_metadata.entry_points(group=_hookspecs.PROJECT)
    installed = {point.name for point in points}
    chosen = installed if only is None else _known(only, installed)
    chosen = chosen - _known(exclude or (), installed)
    found = [(_identify(point), point) for point in points if point.name in chosen]
    registry = Registry()
    for plugin, point in sorted(found, key=lambda pair: (pair[0].name, pair[0].distribution)):
        try:
            kernels, frontends = _collect(point.load(), plugin)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # Even a plugin that calls sys.exit() stops only itself.
            registry._problems.append(_problem(plugin, error))
        else:
            plugin = replace(plugin, frontends=tuple(frontend.name for frontend in frontends))
            registry._add_plugin(plugin, kernels, frontends)
    return registry


def _known(names: Iterable[str], installed: set[str]) -> set[str]:
    wanted = {names} if isinstance(names, str) else set(names)
    for name in sorted(wanted - installed):
        raise GekernelError(
            f"no plugin is named {name!r}.{suggestion(name, sorted(installed))} "
            f"Installed: {', '.join(sorted(installed)) or 'none'}."
        )
    return wanted


def _identify(point: importlib_metadata.EntryPoint) -> PluginInfo:
    metadata = point.dist.metadata if point.dist else None
    name, version = (metadata.get(key, "?") if metadata else "?" for key in ("Name", "Version"))
    return PluginInfo(point.name, name, version)


def _collect(module: object, plugin: PluginInfo) -> tuple[list[KernelInfo], list[Frontend]]:
    """Run a plugin's hooks, recording nothing yet: a plugin loads whole or not at all."""
    kernels: list[KernelInfo] = []
    frontends: list[Frontend] = []

    def register_kernel(
        type: str,
        kernel: Kernel,
        *,
        domain: str = "ge",
        versions: Iterable[int] | int | None = None,
        override: bool = False,
    ) -> None:
        kernels.append(kernel_info(type, kernel, domain, versions, override, plugin))

    def register_frontend(frontend: Frontend) -> None:
        if not isinstance(frontend, Frontend) or not isinstance(frontend.name, str):
            raise TypeError(f"{frontend!r:.80} is not a gekernel_core.Frontend")
        frontends.append(frontend)

    manager = pluggy.PluginManager(_hookspecs.PROJECT)
    manager.add_hookspecs(_hookspecs)
    manager.register(module, plugin.name)
    _require_valid_hooks(manager, module)
    manager.hook.gekernel_register_kernels(register=register_kernel)
    manager.hook.gekernel_register_frontends(register=register_frontend)
    return kernels, frontends


def _require_valid_hooks(manager: pluggy.PluginManager, module: object) -> None:
    callers = manager.get_hookcallers(module) or []
    for caller in callers:
        if not caller.has_spec() and not all(impl.optionalhook for impl in caller.get_hookimpls()):
            raise GekernelError(
                f"there is no hook {caller.name!r}.{suggestion(caller.name, _HOOKS)}"
            )
    marked = {caller.name for caller in callers}
    for name in _HOOKS:
        if name not in marked and hasattr(module, name):
            raise GekernelError(f"{name} lacks the decorator @gekernel_core.hookimpl")
    if not callers:
        raise GekernelError(f"it implements no hook; define {_HOOKS[0]} with @hookimpl")


def _problem(plugin: PluginInfo, error: BaseException) -> Problem:
    if type(error) is GekernelError:
        return Problem(plugin.name, plugin.distribution, f"not loaded: {error}")
    from traceback import format_exception

    trace = "".join(format_exception(error))
    return Problem(plugin.name, plugin.distribution, f"not loaded: {describe(error)}", trace)
