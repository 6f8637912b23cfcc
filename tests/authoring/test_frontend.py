"""The front end of docs/frontends.md, installed as a third party's."""

import json
import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "frontends.md"


def test_the_command_folds_a_new_format(site, gekernel):
    site.install("recipe", re.search(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1])
    steps = [["b", "times", "a", "a"], ["r", "shuffle", "b"], ["s", "shuffle", "b"]]
    recipe = {"inputs": {}, "constants": {"a": [2, 3]}, "steps": steps, "outputs": ["r", "s"]}
    Path("in.json").write_text(json.dumps(recipe))

    outcome = gekernel("fold", "in.json", "-o", "out.json", "--explain")

    assert outcome.status == 0
    assert "recipe::shuffle" in outcome.out
    folded = json.loads(Path("out.json").read_text())
    assert (folded["constants"], folded["steps"]) == ({"b": [4, 9]}, steps[1:])
