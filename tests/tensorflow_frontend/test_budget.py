"""The size limit holds for GraphDefs."""

import numpy as np
from tensorflow_frontend.graphs import const, node, placeholder

TABLE = (
    const("start", 0),
    const("limit", 50_000),
    const("step", 1),
    "table = Range start limit step",
)
WEIGHT = np.arange(40_000, dtype=np.float32).reshape(200, 200)
TRANSPOSED = const("w", WEIGHT), const("order", [1, 0]), "t = Transpose w order"


def test_a_large_table_stays_a_formula(fold):
    folded = fold(*TABLE)
    assert folded["table"].op == "Range"
    assert folded.causes == {"table": "over_budget"}


def test_max_growth_admits_it(fold):
    assert fold(*TABLE, max_growth=300_000).value("table").tolist() == list(range(50_000))


def test_a_large_intermediate_costs_nothing(fold):
    assert fold(*TABLE, node("y = Max table start", T=np.int32)).value("y") == 49_999


def test_a_weight_is_transposed_if_the_original_goes(fold):
    np.testing.assert_array_equal(fold(*TRANSPOSED).value("t"), WEIGHT.T)


def test_a_weight_is_not_stored_twice(fold):
    folded = fold(*TRANSPOSED, placeholder("x", [1, 200]), "y = MatMul x w")
    assert folded.causes == {"t": "over_budget"}


def test_inherited_control_dependencies_count_too(fold):
    effects = [f"a_rather_long_name_for_effect_{at}" for at in range(4)]
    nodes = [
        *(f"{name} = Custom x" for name in effects),
        "all = NoOp " + " ".join(f"^{name}" for name in effects),
        *(f"{op} = {op} x ^all" for op in ("Exp", "Sin", "Cos")),
    ]
    assert "NoOp" not in fold(placeholder("x", [2]), *nodes).report.ops_after
    report = fold(placeholder("x", [2]), *nodes, max_growth=0).report
    assert report.bytes_after <= report.bytes_before
