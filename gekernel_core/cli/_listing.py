"""`gekernel plugins` and `gekernel kernels`."""

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import Any

import click

from gekernel_core._discovery import discover
from gekernel_core._entries import KernelInfo, Problem
from gekernel_core._registry import Registry
from gekernel_core.cli import _arguments as arguments
from gekernel_core.cli import _terminal as terminal

_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_INSTALL = "as the README shows, or start your own with `gekernel new`."


@click.command(cls=arguments.ListsCommand)
@_json_option
@click.option("-v", "--verbose", is_flag=True, help="Show the traceback of each problem.")
@arguments.plugin_choice
def plugins(
    as_json: bool, verbose: bool, only: list[str] | None, exclude: list[str] | None
) -> None:
    """List the installed plugins and their problems."""
    registry = _discover(only, exclude)
    counts = Counter((k.plugin.name, k.plugin.distribution) for k in registry.kernels if k.plugin)
    loaded = [
        {**asdict(plugin), "kernels": counts[plugin.name, plugin.distribution]}
        for plugin in registry.plugins
    ]
    if as_json:
        terminal.json({"plugins": loaded, "problems": list(map(asdict, registry.problems))})
        return
    if loaded:
        rows = [
            (p["name"], p["distribution"], p["version"], p["kernels"], ", ".join(p["frontends"]))
            for p in loaded
        ]
        header = ("Plugin", "Distribution", "Version", "Kernels", "Formats")
        terminal.table(header, rows, right=(3,))
    else:
        terminal.say(f"No plugin is loaded. Install gekernel-onnx and kernel plugins {_INSTALL}")
    if registry.problems:
        terminal.say()
        terminal.say("Problems", bold=True)
    for problem in registry.problems:
        terminal.say(f"  {problem}")
        if verbose:
            terminal.traceback(problem.traceback)


@click.command(cls=arguments.ListsCommand)
@_json_option
@arguments.plugin_choice
def kernels(as_json: bool, only: list[str] | None, exclude: list[str] | None) -> None:
    """List the installed kernels.

    Of two for the same op and version, the first listed is used.
    """
    registry = _discover(only, exclude)
    warn_of_problems(registry.problems)
    listed = list(map(_fields, registry.kernels))
    if as_json:
        terminal.json(listed)
    elif listed:
        rows = [
            (k["domain"], k["type"], k["versions"], k["plugin"], ", ".join(k["methods"]))
            for k in listed
        ]
        terminal.table(("Domain", "Op", "Versions", "Plugin", "Methods"), rows)
    else:
        terminal.say(f"No kernel is loaded. Install gekernel-math and the others {_INSTALL}")


def warn_of_problems(problems: Sequence[Problem], *, verbose: bool = False) -> None:
    """One warning, however many plugins have a problem."""
    if not problems:
        return
    first, *others = problems
    names = ", ".join(dict.fromkeys(problem.distribution for problem in others))
    more = f"; {terminal.counted(len(others), 'more problem')}, in {names}" if others else ""
    terminal.warning(f"{first}{more} (see `gekernel plugins`)")
    if verbose:
        for problem in problems:
            terminal.traceback(problem.traceback)


def _discover(only: list[str] | None, exclude: list[str] | None) -> Registry:
    with redirect_stdout(sys.stderr):  # What a plugin prints as it loads must not spoil the JSON.
        return discover(only=only, exclude=exclude)


def _fields(entry: KernelInfo) -> dict[str, Any]:
    return {
        "domain": entry.domain,
        "type": entry.type,
        "versions": _versions(entry.versions),
        "plugin": entry.plugin and entry.plugin.name,
        "distribution": entry.plugin and entry.plugin.distribution,
        "methods": sorted(entry.overloads),
        "override": entry.override,
    }


def _versions(versions: range | frozenset[int] | None) -> str:
    if versions is None:
        return "all"
    if isinstance(versions, range) and versions[0] != versions[-1]:
        step = "" if versions.step == 1 else f" by {versions.step}"
        return f"{versions[0]}-{versions[-1]}{step}"
    return ",".join(map(str, sorted(versions)))
