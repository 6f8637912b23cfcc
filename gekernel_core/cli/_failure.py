"""Turns a failure on a model into one line that says whose it is."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

import gekernel_core as core
from gekernel_core._errors import ListingError, describe
from gekernel_core.cli import _terminal as terminal


@contextmanager
def reporting_failure(model: Path, registry: core.Registry, verbose: bool) -> Iterator[None]:
    """End the command with status 1 if the block fails."""
    try:
        yield
    except core.GekernelError as error:
        terminal.error(*error.args if isinstance(error, ListingError) else [str(error)])
        if verbose:
            terminal.traceback("\n".join(getattr(error, "__notes__", ())))
        raise click.exceptions.Exit(1) from None
    except (Exception, SystemExit) as error:
        _show_crash(error, model, registry, verbose)
        raise click.exceptions.Exit(1) from None


def _show_crash(error: BaseException, model: Path, registry: core.Registry, verbose: bool) -> None:
    from traceback import format_exception, walk_tb

    by_package = {_package(type(each).__module__): each.name for each in registry.frontends}
    author = "gekernel"
    for frame, _ in walk_tb(error.__traceback__):
        if name := by_package.get(_package(frame.f_globals.get("__name__", ""))):
            author = f"the {name} front end"
    if isinstance(error, MemoryError):
        terminal.error(f"out of memory while folding {model}; free some, or lower --max-growth")
    else:
        remedy = "report this to its authors" if verbose else "--verbose shows the traceback"
        terminal.error(f"{author} failed on {model} with {describe(error)}; {remedy}")
    if verbose:
        terminal.traceback("".join(format_exception(error)))


def _package(module: str) -> str:
    return module.partition(".")[0]
