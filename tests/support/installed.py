"""Installs plugins as pip would leave them, and runs the command beside them."""

import os
import subprocess
import sys
from dataclasses import dataclass
from textwrap import dedent

import pytest

from gekernel_core.cli._command import run

PRELUDE = """\
import numpy as np
from gekernel_core import *
from gekernel_core import guards
"""


class Site:
    """A folder on `sys.path`. Install everything before the first discovery: lookups are cached."""

    def __init__(self, folder):
        self.folder = folder
        self.modules = []
        folder.mkdir()

    def install(self, name, source, *, distribution=None):
        """A module behind the entry point `name`; returns its dist-info folder."""
        module = f"acme_{len(self.modules)}"
        self.modules.append(module)
        (self.folder / f"{module}.py").write_text(PRELUDE + dedent(source), "utf-8")
        info = self.folder / f"{module}-1.2.dist-info"
        info.mkdir()
        metadata = f"Metadata-Version: 2.1\nName: {distribution or f'acme-{name}'}\nVersion: 1.2\n"
        (info / "METADATA").write_text(metadata, "utf-8")
        (info / "entry_points.txt").write_text(f"[gekernel]\n{name} = {module}\n", "utf-8")
        return info

    def kernel(self, name, compute, *, op="Op", domain="com.acme", distribution=None, **keywords):
        """A plugin of one kernel, whose `compute` is one line of source."""
        arguments = "".join(f", {key}={value!r}" for key, value in keywords.items())
        source = f"""
            class Op(Kernel):
                def compute(self, op, inputs):
                    {compute}

            @hookimpl
            def gekernel_register_kernels(register):
                register({op!r}, Op(), domain={domain!r}{arguments})
            """
        return self.install(name, source, distribution=distribution)

    def rules(self, name, source, *, domain="com.acme"):
        """A plugin of the rules that `source` adds to the op set `ops`."""
        head = f"from gekernel_core.folding import Value\nops = OpSet({domain!r})\n"
        hook = "\n@hookimpl\ndef gekernel_register_ops(register):\n    register(ops)\n"
        return self.install(name, head + dedent(source) + hook)

    def spawn(self, *args, **keywords):
        """The command in a process of its own."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        extra = keywords.pop("env", {})
        return subprocess.Popen(
            [sys.executable, "-m", "gekernel_core", *map(str, args)],
            env={**os.environ, "PYTHONPATH": str(self.folder), "PYTHONUNBUFFERED": "", **extra},
            **pipes | keywords,
        )


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def refusal(self, status=1):
        """The one line of a clean refusal."""
        assert (self.status, self.out) == (status, ""), self
        (line,) = self.err.splitlines()
        assert line.startswith("error: ")
        return line


@pytest.fixture
def site(tmp_path_factory, monkeypatch):
    site = Site(tmp_path_factory.mktemp("env") / "site-packages")
    monkeypatch.syspath_prepend(site.folder)
    yield site
    for module in site.modules:
        sys.modules.pop(module, None)


@pytest.fixture
def gekernel(tmp_path, monkeypatch, capsys):
    """Runs a command line in this process, in an empty working directory."""
    monkeypatch.chdir(tmp_path)

    def call(*args):
        return Outcome(run(list(map(str, args))), *capsys.readouterr())

    return call
