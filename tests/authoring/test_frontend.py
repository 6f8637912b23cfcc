"""The front end of docs/frontends.md, installed as a third party's."""

import json
import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "frontends.md"


@pytest.fixture
def steps(site, gekernel):
    site.install("recipe", re.search(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1])
    steps = [["b", "times", "a", "a"], ["r", "shuffle", "b"], ["s", "shuffle", "b"]]
    recipe = {"inputs": {}, "constants": {"a": [2, 3]}, "steps": steps, "outputs": ["r", "s"]}
    Path("in.json").write_text(json.dumps(recipe))
    return steps


def test_the_command_folds_a_new_format(gekernel, steps):
    outcome = gekernel("fold", "in.json", "-o", "out.json", "--explain")

    assert outcome.status == 0
    assert "recipe::shuffle" in outcome.out
    folded = json.loads(Path("out.json").read_text())
    assert (folded["constants"], folded["steps"]) == ({"b": [4, 9]}, steps[1:])


@pytest.mark.parametrize("option", ["--input b", "--set x=1", "--input-shape x=-1"])
def test_an_option_that_it_does_not_know_of_is_refused(gekernel, steps, option):
    line = gekernel("fold", "in.json", "-o", "out.json", *option.split()).refusal()
    assert re.search(f"the Recipe front end does not support .*{option.split()[0]}", line)


def test_a_dry_run_needs_nothing_of_it(gekernel, steps):
    assert re.search(r"All nodes +3 +2", gekernel("fold", "in.json", "--dry-run").out)
    assert list(Path().iterdir()) == [Path("in.json")]


def test_inspect_needs_nothing_of_it(gekernel, steps):
    found = json.loads(gekernel("inspect", "in.json", "--json").out)
    assert [port["name"] for port in found["outputs"]] == ["r", "s"]
    assert (found["ops"], found["weight_bytes"]) == ({"shuffle": 2, "times": 1}, {"int64": 16})
