"""A fold's work is in proportion to its job, and past a limit the nodes stay with a reason."""

from gekernel_core.folding._passes import cse
from support.folded import noise, parse


def test_weights_that_begin_alike_are_each_hashed_once(fold, monkeypatch):
    hashed, digest = [], cse.digest
    monkeypatch.setattr(cse, "digest", lambda each: hashed.append(each) or digest(each))
    rows = noise(20, 512)
    rows[:10, :256] = 0
    weights = {f"w{i}": row for i, row in enumerate([*rows, rows[0], rows[5]])}
    sums = " ".join(f"x{i + 1} = Add(x{i}, w{i})" for i in range(22))
    folded = fold(parse(f"g (float[512] x0) => (float[512] x22) {{ {sums} }}", **weights))
    assert len(folded.agrees({"x0": noise(512)}).model.graph.initializer) == 20
    # The fixture folds twice.
    assert len(set(hashed)) == len(hashed) == 12 + 10
