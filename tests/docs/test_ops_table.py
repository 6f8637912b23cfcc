import re
import runpy
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("name", ["ops", "rewrites"])
def test_a_generated_page_is_current(name):
    page = runpy.run_path(str(DOCS / f"generate_{name}.py"))["render"]()
    remedy = f"docs/{name}.md is out of date; run `./run python docs/generate_{name}.py`"
    assert (DOCS / f"{name}.md").read_text(encoding="utf-8") == page, remedy


def test_every_ge_op_is_described(registry):
    named = set(re.findall(r"`(\w+)`", (DOCS / "kernels.md").read_text(encoding="utf-8")))
    assert {entry.type for entry in registry.kernels if entry.domain == "ge"} <= named
