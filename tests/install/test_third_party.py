"""Follows the tutorial and the example's README, with the commands on those pages."""

import sys
from math import cos, sin
from pathlib import Path

import numpy as np
import onnx
import pytest
from install.fresh import ROOT, UV, blocks, run

from support.custom_model import constants, op_types
from support.folded import session

pytestmark = pytest.mark.install


def script(page):
    """A page's shell and Python blocks, as one shell session."""
    return "".join(
        text if language == "sh" else f"python - <<'END'\n{text}END\n"
        for language, text in blocks(page)
        if language in ("sh", "python")
    )


def test_the_tutorial(clone):
    page, folder = ROOT / "docs" / "tutorial.md", clone.parent / "tutorial"
    output = run("sh", "-ec", script(page), cwd=clone, venv=Path(sys.base_prefix))
    shown_in = {
        "text": output,
        "py": (folder / "acme" / "gekernel_acme" / "__init__.py").read_text(),
        "toml": (folder / "acme" / "pyproject.toml").read_text(),
    }
    for language, text in blocks(page):
        if language not in ("sh", "python"):
            assert text in shown_in[language]
    assert " passed in " in output
    for name in ("folded.onnx", "again.onnx"):
        assert op_types(folder / name) == ["Add"]
        assert constants(folder / name) == {"scaled": [2.5, 5, 7.5]}
    assert op_types(folder / "standard.onnx") == ["Mul"]
    source = Path("gekernel_npu", "__init__.py")
    example = ROOT / "examples" / "gekernel_npu" / source
    assert (folder / "npu" / source).read_text() == example.read_text()


def test_the_example_plugin(clone, install, venv):
    install("core", "onnx", "shape", "array", also=["pytest"])
    page = clone / "examples" / "gekernel_rotary" / "README.md"
    assert " passed in " in run("sh", "-ec", script(page), cwd=clone, venv=venv)

    # Position p turns the pair (1, 3) by p radians, and the pair (2, 4) by a tenth of that.
    wanted = [
        [
            cos(p) - 3 * sin(p),
            2 * cos(p / 10) - 4 * sin(p / 10),
            3 * cos(p) + sin(p),
            4 * cos(p / 10) + 2 * sin(p / 10),
        ]
        for p in range(3)
    ]
    queries = np.float32([[[1, 2, 3, 4]] * 3])
    (rotated,) = session(onnx.load(clone / "folded.onnx")).run(None, {"queries": queries})
    np.testing.assert_allclose(rotated, [wanted], atol=1e-6)


def test_uv_installs_the_command_from_a_git_url_with_a_plugin(clone, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_TOOL_DIR", str(tmp_path / "tools"))
    monkeypatch.setenv("UV_TOOL_BIN_DIR", str(tmp_path / "bin"))
    plugin = clone / "examples" / "gekernel_rotary"
    tool = f"gekernel-core[all] @ git+{clone.as_uri()}"
    run(UV, "tool", "install", "--python", sys.executable, tool, "--with", plugin, cwd=tmp_path)
    command = tmp_path / "bin" / "gekernel"
    assert "gekernel-rotary" in run(command, "plugins", "--json", cwd=tmp_path)
    model = clone / "examples" / "bert.onnx"
    assert "Check passed" in run(command, "fold", model, "--dry-run", "--check", cwd=tmp_path)
