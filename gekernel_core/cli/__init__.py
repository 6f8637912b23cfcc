"""The `gekernel` command. Each subcommand imports what it needs only when it runs."""

import gc
import io
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

__all__ = ["main"]


def main() -> NoReturn:
    """Run the command line of this process, and exit."""
    # A fold makes many objects that all live to its end, so collecting would only walk them.
    gc.disable()
    # Before numpy loads: its idle threads would otherwise spin for a tenth of a second.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    from gekernel_core.cli._command import run, stop

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    for number in signal.Signals:
        # A signal that is ignored, as under nohup, stays ignored.
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, stop)
    status = run(sys.argv[1:])
    if status and sys.stdout is not None:
        with suppress(OSError):
            sys.stdout.close()  # Or the exit would try again to write what could not be written.
    gc.freeze()  # The interpreter collects at exit even when collection is off.
    sys.exit(status)
