"""Finds the installed plugins and loads each on its own."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from inspect import iscoroutinefunction, isgeneratorfunction
from typing import TYPE_CHECKING

import pluggy

from gekernel_core._errors import GekernelError, describe, suggestion
from gekernel_core._plugins import hookspecs
from gekernel_core._plugins.entries import KernelInfo, PluginInfo, Problem, kernel_info
from gekernel_core._plugins.frontend import Frontend
from gekernel_core._plugins.kernel import Kernel
from gekernel_core._plugins.registry import Registry
from gekernel_core._plugins.rulebook import Offer, OpSets, offers

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_HOOKS = ("gekernel_register_kernels", "gekernel_register_ops", "gekernel_register_frontends")


def discover(
    *, only: Iterable[str] | None = None, exclude: Iterable[str] | None = None
) -> Registry:
    """A fresh registry of the installed plugins, chosen by their entry-point names.

    Plugins load in the order of those names, and the first to offer an op wins. One that fails to
    load is listed in the registry's `problems` and contributes nothing.
    """
    found = _installed()
    installed = {plugin.name for plugin, _ in found}
    chosen = installed if only is None else _known(only, installed)
    chosen = chosen - _known(exclude or (), installed)
    registry = Registry()
    for plugin, point in sorted(found, key=lambda pair: (pair[0].name, pair[0].distribution)):
        if plugin.name not in chosen:
            continue
        try:
            if isinstance(point, Exception):
                raise GekernelError(f"its entry points cannot be read: {describe(point)}")
            kernels, ops, frontends = _collect(point.load(), plugin)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # Even a plugin that calls sys.exit() stops only itself.
            registry._problems.append(Problem.of(plugin, "not loaded", error))
        else:
            plugin = replace(plugin, frontends=tuple(frontend.name for frontend in frontends))
            registry._add_plugin(plugin, kernels, ops, frontends)
    return registry


def _known(names: Iterable[str], installed: set[str]) -> set[str]:
    wanted = {names} if isinstance(names, str) else set(names)
    for name in sorted(wanted - installed):
        raise GekernelError(
            f"no plugin is named {name!r}.{suggestion(name, sorted(installed))} "
            f"Installed: {', '.join(sorted(installed)) or 'none'}."
        )
    return wanted


def _installed() -> "list[tuple[PluginInfo, EntryPoint | Exception]]":
    """Each distribution is read on its own: `entry_points()` gives up at one damaged file."""
    from importlib.metadata import distributions

    found: list[tuple[PluginInfo, EntryPoint | Exception]] = []
    seen = set()
    for distribution in distributions():
        read = distribution.read_text
        if f"[{hookspecs.PROJECT}]" not in _text(read, "entry_points.txt"):
            continue
        metadata = _text(read, "METADATA") or _text(read, "PKG-INFO")
        name, version = _field(metadata, "Name"), _field(metadata, "Version")
        if metadata and name in seen:  # Another copy comes earlier on sys.path.
            continue
        seen.add(name)
        try:
            points = distribution.entry_points.select(group=hookspecs.PROJECT)
            found += [(PluginInfo(point.name, name, version), point) for point in points]
        except Exception as error:
            found.append((PluginInfo(name, name, version), error))
    return found


def _text(read: Callable[[str], str | None], file: str) -> str:
    try:
        return read(file) or ""
    except (OSError, ValueError):
        return ""


def _field(metadata: str, key: str) -> str:
    # `Distribution.metadata` imports the email package, which takes longer than our plugins do.
    match = re.search(rf"^{key}: *(.+)", metadata, re.MULTILINE)
    return match[1].strip() if match else "?"


def _collect(
    module: object, plugin: PluginInfo
) -> tuple[list[KernelInfo], list[Offer], list[Frontend]]:
    """Run a plugin's hooks, recording nothing yet: a plugin loads whole or not at all."""
    kernels: list[KernelInfo] = []
    offered: list[Offer] = []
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

    def register_ops(ops: OpSets, *, domain: str | None = None) -> None:
        offered.extend(offers(ops, domain))

    def register_frontend(frontend: Frontend) -> None:
        if not isinstance(frontend, Frontend) or not isinstance(frontend.name, str):
            raise TypeError(f"{frontend!r:.80} is not a gekernel_core.Frontend")
        frontends.append(frontend)

    manager = pluggy.PluginManager(hookspecs.PROJECT)
    manager.add_hookspecs(hookspecs)
    manager.register(module, plugin.name)
    _require_valid_hooks(manager, module)
    manager.hook.gekernel_register_kernels(register=register_kernel)
    manager.hook.gekernel_register_ops(register=register_ops)
    manager.hook.gekernel_register_frontends(register=register_frontend)
    return kernels, offered, frontends


def _require_valid_hooks(manager: pluggy.PluginManager, module: object) -> None:
    callers = manager.get_hookcallers(module) or []
    for caller in callers:
        for impl in caller.get_hookimpls():
            if not caller.has_spec() and not impl.optionalhook:
                raise GekernelError(
                    f"there is no hook {caller.name!r}.{suggestion(caller.name, _HOOKS)}"
                )
            # pluggy would call such a hook without complaint, and nothing would be registered.
            never_runs = isgeneratorfunction(impl.function) or iscoroutinefunction(impl.function)
            if caller.has_spec() and (never_runs or not impl.argnames):
                raise GekernelError(f"write the hook as a plain `def {caller.name}(register)`")
    marked = {caller.name for caller in callers}
    for name in _HOOKS:
        if name not in marked and hasattr(module, name):
            raise GekernelError(f"{name} lacks the decorator @gekernel_core.hookimpl")
    if not callers:
        raise GekernelError(f"it implements no hook; define {_HOOKS[0]} with @hookimpl")
