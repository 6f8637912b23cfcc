"""Times whole processes. A child starts from its parent's peak memory, so import nothing heavy."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryFile
from time import perf_counter
from typing import Any, TypeAlias

Command: TypeAlias = Sequence[str | Path]

ROOT = Path(__file__).parents[1]
GEKERNEL = Path(sys.executable).with_name("gekernel")

# The warm-up leaves bytecode for every tool, as pip does when it installs one.
_ENVIRONMENT = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "PYTHONDONTWRITEBYTECODE": ""}
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Cost:
    seconds: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.mebibytes:,.0f} MiB"


def python(module: str, *arguments: str | Path) -> Command:
    """The command that runs one of this package's modules."""
    return [sys.executable, "-m", f"{__package__}.{module}", *arguments]


def answer(command: Command) -> Any:
    """What a command prints, read as JSON."""
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=_ENVIRONMENT))


def cost(command: Command) -> Cost:
    """Raises `CalledProcessError` if the command fails."""
    with TemporaryFile() as log:
        started = perf_counter()
        child = subprocess.Popen(command, cwd=ROOT, env=_ENVIRONMENT, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = perf_counter() - started
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            log.seek(0)
            raise subprocess.CalledProcessError(child.returncode, command, log.read())
    return Cost(seconds, usage.ru_maxrss * _RSS_UNIT / 2**20)


def race(
    commands: Mapping[str, Command], rounds: int, before: Callable[[], None] = lambda: None
) -> dict[str, Cost]:
    """The median time and the highest peak of each command. They take turns, after a warm-up."""
    runs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, command in commands.items():
            before()
            runs[name].append(cost(command))
    return {
        name: Cost(median(c.seconds for c in costs[1:]), max(c.mebibytes for c in costs[1:]))
        for name, costs in runs.items()
    }
