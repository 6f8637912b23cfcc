"""Transposes that an op can do without, if it adds up its terms in another order."""

from gekernel_core import NotChanged, guards
from gekernel_core.folding import Builder, Node, Value
from gekernel_onnx_fusions._values import is_one_element
from gekernel_onnx_fusions._views import permutation

_KINDS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
REDUCTIONS = ("ArgMax", "ArgMin", *(f"Reduce{kind}" for kind in _KINDS.split()))

# What converters leave between a layer and the next: its bias, its scale and its activation.
_POINTWISE = """Abs Add Cast Clip Div Elu Exp Gelu HardSigmoid HardSwish LeakyRelu Log Max Min Mul
    Neg Pow Relu Sigmoid Softplus Sqrt Sub Tanh""".split()  # noqa: SIM905
_STEPS_BACK = 6
_SOFTMAX_HAS_ONE_AXIS = 13


def reduce_before_transpose(node: Node, build: Builder) -> Value | None:
    """Move a reduction before a Transpose, which then goes or moves only what is left."""
    found = _untransposed(node.input(0), build)
    if found is None:
        return None
    x, order = found
    is_arg, given = node.type.startswith("Arg"), node.optional(1)
    named = given.ints if given else node.attrs.get("axes", [])
    named = [node.attrs.get("axis", 0)] if is_arg else named
    if not named and node.attrs.get("noop_with_empty_axes"):
        return None
    axes = sorted(order[axis] for axis in guards.axes(named or range(len(order)), len(order)))
    if given:
        (y,) = build.copy(node, x, axes)
    elif is_arg:
        (y,) = build.copy(node, x, axis=axes[0])
    else:
        (y,) = build.copy(node, x, axes=axes if named else None)
    left = [axis for axis in order if node.attrs.get("keepdims", 1) or axis not in axes]
    if left == sorted(left):
        return y
    return build.node("Transpose", y, perm=[sorted(left).index(axis) for axis in left])


def softmax_between_transposes(node: Node, build: Builder) -> Value | None:
    """Move a Transpose through a Softmax or LogSoftmax, to merge it with the one behind."""
    softmax = build.match(node.input(0), "LogSoftmax", "Softmax")
    if softmax is None or (node.version or 0) < _SOFTMAX_HAS_ONE_AXIS:
        return None
    found = _untransposed(softmax.input(0), build)
    if found is None or not build.goes_with(softmax, [node]):
        return None
    x, order = found
    (y,) = build.copy(
        softmax, x, axis=order[guards.axis(softmax.attrs.get("axis", -1), len(order))]
    )
    return build.node("Transpose", y, perm=[order[axis] for axis in permutation(node)])


def fuse_transpose_into_gemm(node: Node, build: Builder) -> Value | None:
    """Merge the Transpose of a Gemm's operand into its `transA` or `transB`."""
    for position, name in enumerate(("transA", "transB")):
        operand = node.input(position)
        transpose = build.match(operand, "Transpose")
        if transpose is None or operand.constant or permutation(transpose) != [1, 0]:
            continue
        if build.goes_with(transpose, [node]) and node.attrs.get(name, 0) in (0, 1):
            inputs = [*node.inputs[:position], transpose.input(0), *node.inputs[position + 1 :]]
            return build.copy(node, *inputs, **{name: 1 - node.attrs.get(name, 0)})[0]
    return None


def _untransposed(value: Value, build: Builder) -> tuple[Value, list[int]] | None:
    """The value as it would be without an earlier Transpose, and the order that this gave it."""
    chain: list[Node] = []
    while len(chain) < _STEPS_BACK and (step := build.match(value, *_POINTWISE)):
        computed = {each for each in step.operands if each.constant is None}
        if len(computed) != 1:
            return None
        chain.append(step)
        (value,) = computed
    transpose = build.match(value, "Transpose")
    if transpose is None or value.constant:
        return None
    for each in (transpose, *chain):
        build.producer(each.results[0], each.type, single_use=True)
    x, order = transpose.input(0), permutation(transpose)
    for step in reversed(chain):
        inputs = (v and (_unpermuted(v, order, build) if v.constant else x) for v in step.inputs)
        (result,) = build.copy(step, *inputs)
        assert result is not None
        x = result
    return x, order


def _unpermuted(constant: Value, order: list[int], build: Builder) -> Value:
    """A constant operand, as it broadcasts before the Transpose."""
    missing = len(order) - len(constant.static_shape)
    if missing >= 0 and is_one_element(constant):
        return constant
    if missing < 0 or build.use_count(constant) > 1:
        raise NotChanged(f"{constant.name!r} adds axes, or would be stored twice")
    if missing:
        constant = build.compute("Unsqueeze", constant, list(range(missing)))
    return build.compute("Transpose", constant, perm=[*map(order.index, range(len(order)))])
