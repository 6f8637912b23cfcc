"""Runs commands as a user would, away from the checkout and its environment."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
UV = shutil.which("uv") or ROOT / ".uv" / "bin" / "uv"


def run(*command, cwd, venv=None):
    """The output of a command that must succeed."""
    env = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}
    path = [entry for entry in os.get_exec_path() if Path(entry) != Path(sys.prefix, "bin")]
    env["PATH"] = os.pathsep.join([str(venv / "bin"), *path] if venv else path)
    result = subprocess.run(
        list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def blocks(page):
    """The language and the text of each fenced block of a Markdown page."""
    return re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S)
