"""A model for the check's child process, which has to import it."""

import os
import time
from dataclasses import dataclass

from gekernel_core.checking import Mode, Runnable


@dataclass
class Troubled(Runnable):
    """Gives its inputs back, unless it runs into `trouble` in `mode`."""

    trouble: str = ""
    mode: Mode = Mode.PLAIN

    def load(self, mode):
        return self._fail if self.trouble and mode is self.mode else dict

    def _fail(self, feed):
        print("last words", flush=True)
        if self.trouble == "abort":
            os.abort()
        if self.trouble == "hang":
            time.sleep(600)
        raise RuntimeError("last words")


class UnsteadyAtOneSize(Runnable):
    """Gives its input back, but garbage if that has two elements."""

    def load(self, mode):
        return lambda feed: {"y": os.urandom(8).hex() if len(feed["x"]) == 2 else feed["x"]}


class ReadingStdin(Runnable):
    """Gives its input back, and reads stdin to its end as it loads."""

    def load(self, mode):
        assert os.read(0, 1) == b""
        return dict


@dataclass
class OnlyPlain(Runnable):
    """Gives its input back, times a factor, and loads in no other mode."""

    factor: float = 1

    def load(self, mode):
        if mode is not Mode.PLAIN:
            raise RuntimeError(f"no {mode.name} here")
        return lambda feed: {"y": feed["x"] * self.factor}
