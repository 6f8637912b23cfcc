"""Gathers the subcommands, and turns however they end into one line and an exit status."""

import signal
from collections.abc import Sequence
from typing import NoReturn

import click

from gekernel_core._errors import GekernelError
from gekernel_core.cli import _terminal as terminal
from gekernel_core.cli._fold import fold
from gekernel_core.cli._inspect import inspect
from gekernel_core.cli._listing import kernels, plugins
from gekernel_core.cli._new import new


class Stopped(KeyboardInterrupt):
    """A signal to end. It unwinds as Ctrl-C does: all is cleaned up, and no kernel swallows it."""

    def __init__(self, cause: signal.Signals) -> None:
        self.signal = cause


def stop(number: int, frame: object) -> NoReturn:
    """A handler for a signal to end."""
    raise Stopped(signal.Signals(number))


@click.group(
    commands=[fold, inspect, plugins, kernels, new],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="gekernel-core", message="%(prog)s %(version)s")
def gekernel() -> None:
    """Fold the constants in a model, with kernels that come from plugins."""


def run(args: Sequence[str]) -> int:
    """Run a command line and give its exit status."""
    if not args:
        context = click.Context(gekernel, info_name="gekernel", **gekernel.context_settings)
        click.echo(context.get_help(), err=True)
        return click.UsageError.exit_code
    try:
        return gekernel.main(args, prog_name="gekernel", standalone_mode=False) or 0
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "gekernel"
        terminal.error(f"{error.format_message()} (see `{command} --help`)")
        return error.exit_code
    except GekernelError as error:
        terminal.error(str(error))
        return 1
    except OSError as error:  # The commands judge their own files, so this is the output's.
        terminal.error(f"cannot print: {error.strerror or error}; redirect the output elsewhere")
        return 1
    except click.Abort as abort:
        interrupt = abort.__context__
        cause = interrupt.signal if isinstance(interrupt, Stopped) else signal.SIGINT
        terminal.error(f"stopped by {cause.name}")
        return 128 + cause
