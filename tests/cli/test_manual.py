import re
from pathlib import Path

import click

from gekernel_core import Kernel, Report, guards
from gekernel_core.cli._command import gekernel as command
from gekernel_core.testing._trial import CHECKS

DOCS = Path(__file__).parents[2] / "docs"


def test_the_manual_has_every_option_and_no_other():
    options = [
        p for c in command.commands.values() for p in c.params if isinstance(p, click.Option)
    ]
    flags = {flag for option in options for flag in option.opts} | {"-h", "--help", "--version"}
    assert set(re.findall(r"`(--?[a-z-]+)", (DOCS / "cli.md").read_text("utf-8"))) == flags


def test_the_reference_has_every_method_guard_and_check():
    methods = [name for name in vars(Kernel) if not name.startswith("_")]
    names = {*methods, *guards.__all__, *(check.run.__name__ for check in CHECKS)}
    assert names <= set(re.findall(r"`(\w+)", (DOCS / "hooks.md").read_text("utf-8")))


def test_the_reference_has_every_key_of_the_report():
    keys = Report({}, {}, 1, 1, 0.0).to_dict()
    assert keys.keys() <= set(re.findall(r"`(\w+)`", (DOCS / "report.md").read_text("utf-8")))
