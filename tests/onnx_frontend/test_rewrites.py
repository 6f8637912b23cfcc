"""No-ops are bypassed, equal nodes merged and chains collapsed. Lookalikes stay."""

import numpy as np
import pytest

from support.folded import noise, parse, ramp

NUMBERS = """
    int64[1] v0 = {0}, int64[1] v1 = {1}, int64[1] v2 = {2}, int64[1] end = {9223372036854775807},
    int64[2] ones = {1, 1}, int64[2] same = {0, 3}, int64[3] split = {-1, 3, 1},
    int64[1] flat = {-1}, int64[4] zeros = {0, 0, 0, 0}, float one = {1}, float zero = {0},
    float[1, 1, 1] deep_one = {1}, bool off = {0}"""


@pytest.fixture
def left(fold):
    """The ops that remain of nodes that lead from `x` to `r`."""

    def run(nodes, opset=21):
        text = f"g (float[N, 3] x) => (float[] y) <{NUMBERS}> {{ {nodes} y = Sin(r) }}"
        folded = fold(parse(text, opset), valid=False)
        ops = folded.agrees(*({"x": ramp(n, 3) / 2} for n in (0, 1, 4))).ops
        return sorted((ops - type(ops)(["Sin"])).elements())

    return run


@pytest.mark.parametrize(
    "nodes",
    [
        "r = Identity(x)",
        "r = Cast<to = 1>(x)",
        "r = CastLike(x, one)",
        "r = Reshape(x, same)",
        "r = Expand(x, ones)",
        "r = Tile(x, ones)",
        "r = Pad(x, zeros)",
        "r = Slice(x, v0, end)",
        "r = Concat<axis = 0>(x)",
        "r = Transpose<perm = [0, 1]>(x)",
        "r = Mul(one, x)",
        "r = Dropout(x)",
        'r, mask = Dropout(x, "", off)',
        "t = Transpose(x) r = Transpose(t)",
        "u = Unsqueeze(x, v1) r = Squeeze(u, v1)",
        "wide = Cast<to = 11>(x) r = Cast<to = 1>(wide)",
        "dead = Cos(x) r = Identity(x)",
    ],
)
def test_a_no_op_goes(left, nodes):
    assert left(nodes) == []


@pytest.mark.parametrize(
    ("nodes", "ops"),
    [
        ("r = Slice(x, v0, v2)", ["Slice"]),
        ("r = Mul(x, deep_one)", ["Mul"]),
        ("r = Add(x, zero)", ["Add"]),  # It turns -0.0 into 0.0.
        ("whole = Cast<to = 6>(x) r = Cast<to = 1>(whole)", ["Cast", "Cast"]),
        ("half = Cast<to = 10>(x) r = Cast<to = 1>(half)", ["Cast", "Cast"]),
        ("a = Add(x, one) r = Add(a, one)", ["Add", "Add"]),
        ("a = Slice(x, v1, end) r = Slice(a, v1, end)", ["Slice", "Slice"]),
    ],
)
def test_what_only_looks_like_a_no_op_stays(left, nodes, ops):
    assert left(nodes) == ops


@pytest.mark.parametrize(
    ("nodes", "ops"),
    [
        ("a = Reshape(x, split) b = Squeeze(a, v2) r = Reshape(b, flat)", ["Reshape"]),
        ("a = Unsqueeze(x, v0) r = Unsqueeze(a, v2)", ["Unsqueeze"]),
        ("a = Slice(x, v1, end) r = Slice(a, v0, v2, v1)", ["Slice"]),
        (
            "u = Unsqueeze(x, v0) t = Transpose<perm = [1, 2, 0]>(u) r = Transpose(t)",
            ["Transpose", "Unsqueeze"],
        ),
    ],
)
def test_a_chain_collapses(left, nodes, ops):
    assert left(nodes) == ops


def test_a_new_node_is_spelled_for_the_opset_of_the_model(left):
    nodes = "a = Unsqueeze<axes = [0]>(x) r = Unsqueeze<axes = [2]>(a)"
    assert left(nodes, opset=11) == ["Unsqueeze"]


def test_twins_merge_unless_an_attribute_differs(left):
    nodes = """
        a = LeakyRelu<alpha = 0.1>(x)
        b = LeakyRelu<alpha = 0.1>(x)
        c = LeakyRelu<alpha = 0.2>(x)
        r = Sum(a, b, c)"""
    assert left(nodes) == ["LeakyRelu", "LeakyRelu", "Sum"]


@pytest.mark.parametrize(("op", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
@pytest.mark.parametrize(("start", "left"), [("0", 1), ("0.5", 5)])
def test_an_initial_state_of_zeros_is_omitted(fold, op, gates, start, left):
    text = f"""
        g (float[S, N, 3] x) => (float[1, N, 2] last) <int64[1] v1 = {{1}}, int64[1] v2 = {{2}}> {{
            batch = Shape<start = 1, end = 2>(x)
            shape = Concat<axis = 0>(batch, v2)
            filled = ConstantOfShape<value = float[1] {{{start}}}>(shape)
            state = Unsqueeze(filled, front)
            "", last = {op}<hidden_size = 2>(x, w, r, "", "", state)
        }}"""
    model = parse(text, w=noise(1, 2 * gates, 3), r=noise(1, 2 * gates, 2), front=np.int64([0]))
    assert fold(model).agrees({"x": noise(1, 1, 3)}, {"x": noise(4, 2, 3)}).ops.total() == left


def test_a_concat_loses_its_empty_parts(fold):
    folded = fold("""
        g (float[2, 3] x) => (float[?, ?] y) <int64[2] size = {-1, 0}> {
            shape = Abs(size)
            empty = ConstantOfShape(shape)
            y = Concat<axis = -1>(empty, x, x)
        }""").agrees({"x": ramp(2, 3)})
    assert folded.model.graph.node[0].input == ["x", "x"]


@pytest.mark.parametrize(
    ("optional", "ops"),
    [("Optional(x)", {"Abs": 1}), ("Optional<type = float[2]>()", {"Neg": 1})],
)
def test_a_known_optional_decides_its_branch(fold, optional, ops):
    folded = fold(f"""
        g (float[2] x) => (float[2] y) {{
            o = {optional}
            c = OptionalHasElement(o)
            y = If(c) <
                then_branch = a () => (float[2] p) {{ e = OptionalGetElement(o) p = Abs(e) }},
                else_branch = b () => (float[2] q) {{ q = Neg(x) }}>
        }}""").agrees({"x": ramp(2)})
    assert folded.ops == ops


def test_only_an_optional_input_may_be_absent(fold):
    folded = fold("""
        g (float[2] x, optional(float[2]) o) => (bool tensor, bool omitted, bool unknown) {
            tensor = OptionalHasElement(x)
            omitted = OptionalHasElement()
            unknown = OptionalHasElement(o)
        }""").agrees({"x": ramp(2)}, {"x": ramp(2), "o": ramp(2)})
    assert folded.ops == {"OptionalHasElement": 1}
