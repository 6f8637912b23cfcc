"""`gekernel inspect`."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import click

import gekernel_core as core
from gekernel_core.cli import _arguments as arguments
from gekernel_core.cli import _terminal as terminal
from gekernel_core.cli._failure import reporting_failure
from gekernel_core.cli._listing import warning_of_problems
from gekernel_core.cli._terminal import counted, say

if TYPE_CHECKING:
    from gekernel_core.folding import Inspection, Port

# An old exporter lists every weight as an input.
_DEFAULTS_SHOWN = 10


@click.command(cls=arguments.ListsCommand)
@click.argument("model", type=arguments.PATH)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("-v", "--verbose", is_flag=True, help="Show tracebacks, and shorten no list.")
@arguments.plugin_choice
def inspect(
    model: Path, as_json: bool, verbose: bool, only: list[str] | None, exclude: list[str] | None
) -> None:
    """Show MODEL's inputs, outputs, ops and weights, and what would block a compiler."""
    with redirect_stdout(sys.stderr):  # What a plugin prints must not spoil the JSON.
        registry = core.discover(only=only, exclude=exclude)
        with reporting_failure(model, registry, verbose), warning_of_problems(registry, verbose):
            found = core.inspect(model, registry=registry)
    if as_json:
        terminal.json(found.to_dict())
    else:
        _show(model, found, verbose)


def _show(model: Path, found: "Inspection", verbose: bool) -> None:
    from gekernel_core.cli._summary import explain_blockers, explain_shapes, size, some

    say(f"{model}: {found.format}, {size(found.nbytes)}")
    if found.opsets:
        say(f"Op sets: {', '.join(f'{d} {version}' for d, version in found.opsets.items())}")
    if found.data_files:
        say(f"Data files: {some(found.data_files, verbose)}")
    defaults = [port for port in found.inputs if port.has_default]
    hidden = set(() if verbose else defaults[_DEFAULTS_SHOWN:])
    _show_ports("Input", [port for port in found.inputs if port not in hidden])
    if hidden:
        say(f"and {counted(len(hidden), 'more input')} with a default; --verbose lists them")
    _show_ports("Output", found.outputs)
    say()
    counts = [*found.ops.items(), ("All nodes", sum(found.ops.values()))]
    terminal.table(("Op", "Count"), [(op, f"{count:,}") for op, count in counts], right=(1,))
    if found.weight_bytes:
        say()
        rows = [(dtype, size(nbytes)) for dtype, nbytes in found.weight_bytes.items()]
        terminal.table(("Weights", "Size"), rows, right=(1,))
    explain_shapes(found.shape_stops, verbose=verbose)
    explain_blockers(found.blockers, verbose=verbose)


def _show_ports(heading: str, ports: Sequence["Port"]) -> None:
    say()
    rows = [
        (port.name, port.dtype or "?", _shape(port), "has a default" * port.has_default)
        for port in ports
    ]
    terminal.table((heading, "Type", "Shape", ""), rows)


def _shape(port: "Port") -> str:
    if port.shape is None:
        return "unknown"
    return f"[{', '.join('?' if dim is None else str(dim) for dim in port.shape)}]"
