import re
import runpy
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def test_the_table_of_ops_is_current():
    page = runpy.run_path(str(DOCS / "generate_ops.py"))["render"]()
    remedy = "docs/ops.md is out of date; run `./run python docs/generate_ops.py`"
    assert (DOCS / "ops.md").read_text(encoding="utf-8") == page, remedy


def test_every_ge_op_is_described(registry):
    named = set(re.findall(r"`(\w+)`", (DOCS / "kernels.md").read_text(encoding="utf-8")))
    assert {entry.type for entry in registry.kernels if entry.domain == "ge"} <= named
