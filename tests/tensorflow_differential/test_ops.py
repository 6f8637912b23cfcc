"""Every op of the table against TensorFlow: its row, its values and its shapes."""

from collections import Counter
from inspect import signature

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorflow_differential.cases import CASES, Data, Draw, Listed
from tensorflow_differential.runs import assert_same, fold, run, tf

from gekernel_tensorflow import _ops
from gekernel_tensorflow._control_flow._inlining import OUTPUT_NAMES

LOWERED = {rule.type for ops in _ops.OPS for rule in ops.rules if rule.kind == "lower"}
SEEDS = st.integers(0, 2**32)
REFUSED = (tf.errors.OpError, ValueError, TypeError)
FEWER = settings(max_examples=max(settings().max_examples // 10, 25))


def definition(op):
    return tf.Graph().op_def_for_type(op)


def call(op, seed, is_fed):
    """Add a random call to the graph. With `is_fed`, most of its data comes from placeholders."""
    draw = Draw(seed)
    inputs, attrs = CASES[op](draw)
    feeds, fed = {}, []

    def tensor(x):
        if isinstance(x, list):
            return [tensor(each) for each in x]
        if isinstance(x, Listed):
            return tf.raw_ops.TensorListFromTensor(tensor=tensor(x.view(Data)), element_shape=-1)
        if not is_fed or draw.random() < (0.15 if isinstance(x, Data) else 0.9):
            return tf.constant(np.asarray(x), tf.as_dtype(x.dtype))
        share = draw.choice([0, 0, 0.5, 1])
        shape = [None if draw.random() < share else dim for dim in x.shape]
        fed.append(tf.compat.v1.placeholder(x.dtype, shape if draw.random() < 0.9 else None))
        feeds[fed[-1].name] = np.asarray(x)
        return fed[-1]

    function = getattr(tf.raw_ops, op)
    results = function(
        **dict(zip(signature(function).parameters, map(tensor, inputs), strict=False)), **attrs
    )
    return tf.nest.flatten(results)[: 1 if "BatchNorm" in op else None], feeds, fed


def compare(graph, fetched, feeds, registry):
    """The ops that are left, or `None` if TensorFlow does not run the original."""
    names = [tensor.name for tensor in fetched]
    folded = fold(graph.as_graph_def(), registry, outputs=names)
    try:
        wanted = run(graph.as_graph_def(), names, feeds)
    except REFUSED:
        return None
    present = {f"{node.name}:0" for node in folded.node}
    assert_same(run(folded, names, {k: v for k, v in feeds.items() if k in present}), wanted)
    return {node.name: node.op for node in folded.node}


def test_every_pure_op_has_cases():
    assert CASES.keys() == _ops.PURE - {"NoOp"}


@pytest.mark.parametrize("op", _ops.KNOWN)
def test_a_signature_agrees_with_the_op_definition(op):
    ours, defined = _ops.KNOWN[op], definition(op)
    defaults = {attr.name: attr.default_value.type for attr in defined.attr}
    ports = [*defined.input_arg, *defined.output_arg]
    for argument, port in zip([*ours.inputs, *ours.outputs], ports, strict=True):
        assert argument.type_attr == (port.type_attr or port.type_list_attr)
        assert argument.count_attr == port.number_attr
        assert argument.is_list == bool(port.number_attr or port.type_list_attr)
        assert argument.type_attr or argument.default == port.type
        assert not port.is_ref
    assert all(each.default == defaults[each.type_attr] for each in ours.outputs if each.type_attr)
    if op in _ops.PURE:
        assert not defined.is_stateful
        assert defaults.keys() <= ours.attrs


@pytest.mark.parametrize("op", sorted(_ops.STATELESS))
def test_a_stateless_op_has_no_state_and_one_output(op):
    defined = definition(op)
    (output,) = defined.output_arg
    assert not (defined.is_stateful or output.number_attr or output.type_list_attr)
    assert not any(port.is_ref for port in defined.input_arg)
    assert op not in _ops.KNOWN


@pytest.mark.parametrize("op", OUTPUT_NAMES)
def test_output_names_agree_with_the_op_definition(op):
    assert OUTPUT_NAMES[op].split() == [port.name for port in definition(op).output_arg]


@pytest.mark.parametrize("op", sorted(LOWERED & CASES.keys()))
def test_values(op, registry):
    outcomes = Counter()

    @FEWER
    @given(SEEDS)
    def check(seed):
        with tf.Graph().as_default() as graph:
            try:
                results, _, _ = call(op, seed, is_fed=False)
            except REFUSED:
                return
        if left := compare(graph, results, {}, registry):
            outcomes[op not in left.values() or op == "IdentityN"] += 1

    check()
    assert outcomes[True], "it never folded"


@pytest.mark.parametrize("op", CASES)
def test_shapes_and_bypasses(op, registry):
    outcomes = Counter()

    @FEWER
    @given(SEEDS)
    def check(seed):
        with tf.Graph().as_default() as graph:
            try:
                results, feeds, fed = call(op, seed, is_fed=True)
            except REFUSED:
                return
            shapes = [tf.raw_ops.Shape(input=y) for y in (*results, *fed)]
            ranks = [tensor.shape.rank or 0 for tensor in (*results, *fed)]
            dims = [
                shape[i] for shape, rank in zip(shapes, ranks, strict=True) for i in range(rank)
            ]
            # A difference folds if two symbols are taken to be equal.
            gaps = [a - b for a in dims[: ranks[0]] for b in dims[ranks[0] :][:6]]
            rank = tf.raw_ops.Rank(input=results[0])
            # Nothing is folded through a node that is named as an output.
            fetched = [tf.raw_ops.Identity(input=y) for y in (*results, *shapes, *dims)]
        if left := compare(graph, [*fetched, *gaps, rank], feeds, registry):
            outcomes[left[rank.op.name] == "Const"] += 1

    check()
    assert outcomes[True], "its rank was never inferred"
