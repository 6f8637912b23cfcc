"""Foreign text stays text; pipes, terminals and their limits."""

import io
import json
import os
import sys
from pathlib import Path

import pytest

import gekernel_core as core
from gekernel_core.cli import _progress
from support.custom_model import op_types, save_custom_model

FOLD = ("fold", "model.onnx", "-o", "out.onnx")
HOSTILE = "[red]a[/b]\x1b]0;title\x07\x9b2J\r\u202e{0}"
SHOWN = r"[red]a[/b]\x1b]0;title\x07\x9b2J\r\u202e{0}"


@pytest.fixture(autouse=True)
def model(gekernel):
    save_custom_model()


def assert_inert(result, times):
    text = result.out + result.err
    assert text.replace("\n", "").isprintable()
    assert text.count(SHOWN) >= times


def test_names_from_a_model(gekernel):
    save_custom_model(node=f"{HOSTILE}\nerror: forged", op=HOSTILE)
    result = gekernel(*FOLD, "--explain", "--report", "r.json", "--skip-op", "x")
    assert_inert(result, 4)
    assert "\nerror" not in result.out
    report = Path("r.json").read_text()
    assert report.replace("\n", "").isprintable()
    assert json.loads(report)["kept"][0]["op"] == HOSTILE


@pytest.mark.parametrize("error", ["NotChanged", "ParamInvalid", "RuntimeError"])
def test_reasons_from_a_kernel(site, gekernel, error):
    site.kernel("mine", f"raise {error}({HOSTILE.replace(chr(13), '')!r})")
    for more in ((), ("--strict",)):
        result = gekernel(*FOLD, "--explain", "--verbose", *more)
        assert_inert(result, 0)
        assert SHOWN.replace(r"\r", "") in result.out + result.err


def test_names_from_a_plugin(site, gekernel):
    site.kernel("a[red]\x1b[2J", "pass", op=HOSTILE, domain=HOSTILE, distribution="d[/b]\x1b[2J")
    site.install("b\x1b[2J", "1 / 0")
    assert_inert(gekernel("kernels"), 2)
    for command in (("plugins", "-v"), ("plugins", "--json"), (*FOLD, "--only", "x")):
        assert_inert(gekernel(*command), 0)
    assert r"a[red]\x1b[2J" in gekernel("plugins").out


def test_names_from_the_command_line(gekernel):
    for args in (("fold", HOSTILE, "-o", "x"), (*FOLD, HOSTILE), (*FOLD, f"--{HOSTILE}")):
        assert_inert(gekernel(*args), 1)


def test_a_terminal_that_knows_only_ascii(site):
    save_custom_model(op="\u65e5")
    process = site.spawn(*FOLD, env={"PYTHONIOENCODING": "cp437"})
    out, err = process.communicate()
    assert (process.returncode, err) == (0, "")
    assert r"\u65e5" in out


def test_a_closed_pipe_loses_no_file_and_says_nothing(site):
    reader, writer = os.pipe()
    os.close(reader)
    process = site.spawn(*FOLD, "--report", "r.json", stdout=writer)
    os.close(writer)
    assert process.communicate()[1] == ""
    assert op_types("out.onnx") == ["Op", "Sum"]
    assert json.loads(Path("r.json").read_text())["nodes_after"] == 2


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_output_that_cannot_be_written(site):
    with Path("/dev/full").open("w") as full:
        process = site.spawn("plugins", stdout=full)
    (line,) = process.communicate()[1].splitlines()
    assert process.returncode == 1
    assert "No space left" in line


class Screen(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def drawn(gekernel, monkeypatch):
    """What a fold of two stages writes to standard error, if it takes that many seconds."""

    def call(stream, seconds, *args):
        def fold(*args, progress, **options):
            monkeypatch.setattr(_progress, "monotonic", lambda: seconds)
            progress("[red]folding", 1, 4)
            progress("[red]folding", 2, 4)
            progress("writing", 3, 4)
            return core.Report({}, {}, 1, 1, 0.0)

        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setenv("FORCE_COLOR", "1")  # It would make rich draw into a pipe.
        monkeypatch.setattr(_progress, "monotonic", lambda: 0)
        monkeypatch.setattr(core, "fold", fold)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", stream)
            assert gekernel(*FOLD, *args).status == 0
        return stream.getvalue()

    return call


def test_long_work_on_a_terminal_shows_a_bar_and_erases_it(drawn):
    text = drawn(Screen(), 5)
    assert all(part in text for part in ("[red]folding", "25%", "writing", "75%"))
    show_cursor, erase_line = "\x1b[?25h", "\x1b[2K"
    assert show_cursor in text
    assert text.endswith(erase_line)


def test_no_bar_in_a_pipe_for_short_work_or_when_quiet(drawn):
    assert drawn(io.StringIO(), 5) == drawn(Screen(), 0.1) == drawn(Screen(), 5, "-q") == ""
