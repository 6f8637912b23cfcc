"""`gekernel plugins` and `gekernel kernels`."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict
from typing import Any

import click

from gekernel_core._plugins.discovery import discover
from gekernel_core._plugins.entries import KernelInfo, Problem
from gekernel_core._plugins.opset import RuleInfo
from gekernel_core._plugins.registry import Registry
from gekernel_core.cli import _arguments as arguments
from gekernel_core.cli import _terminal as terminal

_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_INSTALL = "from where you got gekernel-core, or start your own with `gekernel new`."
_KINDS = {
    "expand": "definition",
    "fuse": "fusion",
    "pure": "pure",
    "infer": "shape",
    "enter": "bodies",
    "lower": "lowering",
    "rewrite": "rewrite",
}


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
    rules = Counter(rule.plugin for rule in registry.rules)
    loaded = [
        {**asdict(each), "kernels": counts[each.name, each.distribution], "rules": rules[each]}
        for each in registry.plugins
    ]
    if as_json:
        terminal.json({"plugins": loaded, "problems": list(map(asdict, registry.problems))})
        return
    if loaded:
        columns = ("name", "distribution", "version", "kernels", "rules")
        rows = [(*map(p.get, columns), ", ".join(p["frontends"])) for p in loaded]
        header = ("Plugin", "Distribution", "Version", "Kernels", "Rules", "Formats")
        terminal.table(header, rows, right=(3, 4))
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
@click.option("--rules", "only_rules", is_flag=True, help="List only the op rules.")
@arguments.plugin_choice
def kernels(
    as_json: bool, only_rules: bool, only: list[str] | None, exclude: list[str] | None
) -> None:
    """List the installed kernels and op rules.

    Of two for the same op and version, the first listed is used.
    """
    registry = _discover(only, exclude)
    warn_of_problems(registry.problems)
    listed = list(map(_kernel_fields, registry.kernels))
    rules = list(map(_rule_fields, registry.rules))
    if as_json:
        terminal.json(rules if only_rules else listed)
        return
    if not only_rules:
        _show_kernels(listed)
        if not rules:
            return
        terminal.say()
    _show_rules(rules)


def _show_kernels(listed: Sequence[dict[str, Any]]) -> None:
    if listed:
        rows = [
            (k["domain"], k["type"], k["versions"], k["plugin"], ", ".join(k["methods"]))
            for k in listed
        ]
        terminal.table(("Domain", "Op", "Versions", "Plugin", "Methods"), rows)
    else:
        terminal.say(f"No kernel is loaded. Install gekernel-math and the others {_INSTALL}")


def _show_rules(rules: Sequence[dict[str, Any]]) -> None:
    by_op: dict[tuple[str, ...], dict[str, None]] = {}
    for rule in rules:
        name = f" {rule['name']}" if rule["kind"] == "rewrite" else ""
        group = f" ({rule['group']})" if rule["group"] else ""
        op = rule["domain"], rule["type"], rule["versions"], rule["plugin"]
        by_op.setdefault(op, {})[f"{_KINDS[rule['kind']]}{name}{group}"] = None
    rows = [(*op, ", ".join(kinds)) for op, kinds in by_op.items()]
    terminal.table(("Domain", "Op", "Versions", "Plugin", "Rules"), rows)


@contextmanager
def warning_of_problems(registry: Registry, verbose: bool = False) -> Iterator[None]:
    """Warn of the registry's problems, and afterwards of those of the rules loaded meanwhile."""
    known = registry.problems
    warn_of_problems(known, verbose=verbose)
    try:
        yield
    finally:
        warn_of_problems(registry.problems[len(known) :], verbose=verbose)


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
        registry = discover(only=only, exclude=exclude)
        _ = registry.rules  # Asking loads them, and brings out their problems.
    return registry


def _kernel_fields(entry: KernelInfo) -> dict[str, Any]:
    return _fields(entry, methods=sorted(entry.overloads))


def _rule_fields(rule: RuleInfo) -> dict[str, Any]:
    return _fields(rule, kind=rule.kind, name=rule.name, group=rule.group)


def _fields(entry: KernelInfo | RuleInfo, **own: object) -> dict[str, Any]:
    return {
        "domain": entry.domain,
        "type": entry.type,
        "versions": _versions(entry.versions),
        "plugin": entry.plugin and entry.plugin.name,
        "distribution": entry.plugin and entry.plugin.distribution,
        **own,
        "override": entry.override,
    }


def _versions(versions: range | frozenset[int] | None) -> str:
    if versions is None:
        return "all"
    if isinstance(versions, range) and versions[0] != versions[-1]:
        step = "" if versions.step == 1 else f" by {versions.step}"
        return f"{versions[0]}-{versions[-1]}{step}"
    return ",".join(map(str, sorted(versions)))
