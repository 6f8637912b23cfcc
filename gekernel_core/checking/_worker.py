"""Keeps the runtime in a child process, where it can hang or abort without harm."""

import pickle
import signal
import sys
from contextlib import ExitStack, suppress
from subprocess import PIPE, Popen
from tempfile import TemporaryFile
from threading import TIMEOUT_MAX, Event, Timer
from typing import Any

from gekernel_core._errors import FoldError
from gekernel_core.checking._runnable import CannotRun, Died, Feed, Mode, Outputs, Runnable

# Unlike multiprocessing, this neither forks a process with threads nor runs the user's script anew.
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "from gekernel_core.checking._child import serve; serve()"
)
_LONGEST_MESSAGE = 300


class Worker:
    """Runs one model at a time. Both methods raise `CannotRun`; after `Died`, load again."""

    def __init__(self) -> None:
        self._process: Popen[bytes] | None = None
        self._resources = ExitStack()

    def load(self, model: Runnable, mode: Mode, seconds: float) -> None:
        """Replace the loaded model. `seconds` limits the loading, and each run after it."""
        self._seconds = seconds
        if self._process is None:
            self._start()
        try:
            self._ask((model, mode))
        except CannotRun as error:
            raise type(error)(f"the runtime cannot load it ({error})") from None

    def run(self, feed: Feed) -> Outputs:
        outputs: Outputs = self._ask(dict(feed))
        return outputs

    def close(self) -> None:
        """Kill the child, and wait until it is gone."""
        self._process = None
        with suppress(OSError):  # Closing a pipe flushes it.
            self._resources.close()

    def _start(self) -> None:
        keep = self._resources.enter_context
        self._log = keep(TemporaryFile())  # noqa: SIM115
        command = [sys.executable, "-c", _PROGRAM, *map(str, sys.path)]
        self._process = process = keep(Popen(command, stdin=PIPE, stdout=PIPE, stderr=self._log))
        self._resources.callback(process.wait)
        self._resources.callback(process.kill)

    def _ask(self, request: object) -> Any:
        process, expired = self._process, Event()
        assert process and process.stdin and process.stdout

        def expire() -> None:
            expired.set()
            process.kill()

        timer = Timer(min(self._seconds, TIMEOUT_MAX), expire)
        timer.daemon = True
        try:
            timer.start()
            # Wrapped in bytes, so that a request which cannot be unpickled leaves the pipe in step.
            pickle.dump(pickle.dumps(request, pickle.HIGHEST_PROTOCOL), process.stdin)
            process.stdin.flush()
            reply = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            process.kill()
            cause = self._timed_out() if expired.is_set() else self._aborted(process.wait())
            self.close()
            raise Died(cause) from None
        finally:
            timer.cancel()
        if isinstance(reply, FoldError):
            raise reply
        if isinstance(reply, str):
            raise CannotRun(_brief(reply))
        return reply

    def _timed_out(self) -> str:
        return f"it was stopped after {self._seconds:g} s; --check-timeout allows more"

    def _aborted(self, status: int) -> str:
        how = signal.strsignal(-status) if status < 0 else f"exit code {status}"
        self._log.seek(max(self._log.seek(0, 2) - _LONGEST_MESSAGE, 0))
        last_words = _brief(self._log.read().decode(errors="replace"))
        return f"the runtime crashed: {how}{last_words and ', after '}{last_words}"


def _brief(message: str) -> str:
    text = " ".join(message.split()).rstrip(".")
    # The cause comes last, after paths and C++ signatures.
    return text if len(text) <= _LONGEST_MESSAGE else f"...{text[-_LONGEST_MESSAGE:]}"
