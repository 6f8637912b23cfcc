"""Random Loops and Scans, as text. They read `x`, which is an input or a constant."""

from hypothesis import settings
from hypothesis import strategies as st

from support.folded import parse, ramp

FEWER = settings(max_examples=settings().max_examples // 3)

CONSTANTS = """
    bool yes = {1}, bool no = {0}, int64 zero = {0}, int64 one = {1}, int64 two = {2},
    int64[1] first = {0}, int64[1] flat = {-1}, float half = {0.5},
    float[5, 3] table = {1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 5}"""

# Each makes `next` from `v`, which starts as `x`, a float[n, 3].
KEEPING = [
    "next = Identity(v)",
    "next = Add(v, x)",
    "row = Gather(table, i) next = Mul(v, row)",
    "f = Cast<to = 1>(i) scaled = Mul(v, half) next = Sub(scaled, f)",
    "size = Shape(v) line = Reshape(v, flat) minus = Neg(line) "
    "next = Reshape<allowzero = 1>(minus, size)",
    """parity = Mod(i, two) odd = Cast<to = 9>(parity)
       next = If(odd) <then_branch = a () => (float[] p) <float k = {3}> { p = Add(v, k) },
                       else_branch = b () => (float[] q) { q = Mul(v, half) }>""",
    """next = Loop(i, yes, v) <body = inner (int64 j, bool c, float[] u) => (bool d, float[] w) {
           d = Identity(c) w = Add(u, x) }>""",
    # onnxruntime runs no Scan whose output lacks a rank.
    """next = Scan(v, table) <num_scan_inputs = 1,
           body = inner (float[] u, float[] r) => (float[?, ?] w) { w = Add(u, r) }>""",
]
CHANGING = [
    "next = Concat<axis = 0>(v, x)",
    "next = Concat<axis = 1>(v, v)",
    "next = Transpose(v)",
    "next = Unsqueeze(v, first)",
    "next = Reshape(v, flat)",
    """next = Loop(i, yes, v) <body = inner (int64 j, bool c, float[] u) => (bool d, float[] w) {
           d = Identity(c) w = Concat<axis = 0>(u, x) }>""",
]
# The node's trip count and condition, and how the body computes its own.
ENDINGS = [
    ("trips", "yes", "on = Identity(go)"),
    ("trips", '""', "on = Identity(go)"),
    ("trips", "yes", "on = Not(no)"),
    ("trips", "no", "on = Identity(go)"),
    ("trips", "yes", "on = Less(i, two)"),
    ('""', "yes", "done = Add(i, one) on = Less(done, trips)"),
]
STEPS = [
    ("float[?, 3]", "step = Abs(x)"),
    ("float[]", "step = Abs(x)"),
    ("float[3]", "step = Gather(table, i)"),
    ("float[?]", "step = Gather(table, i)"),
    ("float", "step = ReduceSum<keepdims = 0>(next)"),
    ("float[]", "step = Cast<to = 1>(i)"),
]
READS = [
    "read = ConcatFromSequence<axis = 1, new_axis = 1>(all)",
    "read = ConcatFromSequence<axis = -1, new_axis = 1>(all)",
    "read = ConcatFromSequence<axis = 0>(all)",
    "read = SequenceAt(all, zero)",
]


@st.composite
def loops(draw):
    """The nodes of a graph that gives `last`, `stacked` and `read`."""
    limit, condition, ending = draw(st.sampled_from(ENDINGS))
    update = draw(st.sampled_from(KEEPING + CHANGING))
    port, step = draw(st.sampled_from(STEPS))
    item = "next" if update in KEEPING else "x"
    where = draw(st.sampled_from(["", ", zero"]))
    start = draw(st.sampled_from(["SequenceEmpty()", "SequenceConstruct(x)"]))
    return f"""
        start = {start}
        last, most, stacked = Loop({limit}, {condition}, x, start) <
            body = body (int64 i, bool go, float[] v, seq(float[]) s)
                => (bool on, float[] next, seq(float[]) more, {port} step) {{
                {ending} {update} {step}
                more = SequenceInsert(s, {item}{where})
            }}>
        all = SequenceInsert(most, x)
        {draw(st.sampled_from(READS))}"""


@st.composite
def scans(draw):
    """As `loops`. It scans two tensors of `trips` slices, along any axis and in any direction."""
    axes = [draw(st.integers(-3, 2)) for _ in range(4)]
    directions = [draw(st.integers(0, 1)) for _ in range(4)]
    orders = [[1, 2], [1, 2]]
    for order, axis in zip(orders, axes, strict=False):
        order.insert(axis % 3, 0)
    return f"""
        counts = Range(zero, trips, one)
        floats = Cast<to = 1>(counts)
        ones = Constant<value_ints = [1, 2]>()
        column = Unsqueeze(floats, ones)
        sums = Add(column, x)
        products = Mul(column, x)
        a = Transpose<perm = {orders[0]}>(sums)
        b = Transpose<perm = {orders[1]}>(products)
        last, stacked, read = Scan(x, a, b) <num_scan_inputs = 2,
            scan_input_axes = {axes[:2]}, scan_output_axes = {axes[2:]},
            scan_input_directions = {directions[:2]}, scan_output_directions = {directions[2:]},
            body = body (float[] v, float[] p, float[] q) => (float[] next, float[] r, float[] s) {{
                scaled = Mul(v, half) next = Add(scaled, p) r = Sub(next, q) s = Transpose(q)
            }}>"""


def model(nodes, *, trips=None, rows=None, opset=21):
    """`trips`, and `x` if its `rows` are given, are constants. Otherwise they are inputs."""
    inputs = ["float[n, 3] x"] * (rows is None) + ["int64 trips"] * (trips is None)
    constants = CONSTANTS if trips is None else f"{CONSTANTS}, int64 trips = {{{trips}}}"
    text = f"""g ({", ".join(inputs)}) => (float[] last, float[] stacked, float[] read)
        <{constants}> {{ {nodes} }}"""
    return parse(text, opset, **({} if rows is None else {"x": ramp(rows, 3)}))


def counting(
    trips="n", condition="yes", ending="on = Identity(go)", update="next = Add(v, w)", n=3
):
    return f"""
        g (float[2] x) => (float[2] y)
            <int64 n = {{{n}}}, bool yes = {{1}}, float[2] w = {{1, 2}}> {{
            last = Loop({trips}, {condition}, w) <
                body = b (int64 i, bool go, float[2] v) => (bool on, float[2] next) {{
                    {ending} {update}
                }}>
            y = Mul(x, last)
        }}"""


def reason(folded):
    return next(kept.reason for kept in folded.report.kept if kept.op in ("Loop", "Scan"))
