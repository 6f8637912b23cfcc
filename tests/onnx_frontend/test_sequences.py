"""Sequences of known length."""

import numpy as np

from support.folded import ramp

CONSTANTS = "<float[2] a = {1, 2}, float[2] b = {3, 4}, int64 first = {0}, int64 last = {-1}>"


def test_a_constant_sequence_folds_through_to_tensors(fold):
    folded = fold(f"""
        g () => (float[2, 2] stacked, float[2] item, int64 length) {CONSTANTS} {{
            none = SequenceEmpty()
            one = SequenceInsert(none, a)
            two = SequenceInsert(one, b, first)
            stacked = ConcatFromSequence<axis = 0, new_axis = 1>(two)
            rest = SequenceErase(two)
            item = SequenceAt(rest, last)
            length = SequenceLength(two)
        }}""").agrees()
    assert not folded.ops
    values = [folded.constant(name).tolist() for name in ("stacked", "item", "length")]
    assert values == [[[3, 4], [1, 2]], [3, 4], 2]


def test_a_sequence_read_at_a_run_time_index_stays(fold):
    folded = fold(f"""
        g (int64 i) => (float[2] y) {CONSTANTS} {{
            n = Neg(b)
            both = SequenceConstruct(a, n)
            y = SequenceAt(both, i)
        }}""").agrees({"i": np.array(0)}, {"i": np.array(1)})
    assert folded.ops == {"SequenceConstruct": 1, "SequenceAt": 1}


def test_a_split_into_a_sequence_becomes_a_split(fold):
    folded = fold(f"""
        g (float[N, 5] x) => (float[N, 2] p, float[N, 1] q) {CONSTANTS} {{
            two = Constant<value_int = 2>()
            parts = SplitToSequence<axis = 1>(x, two)
            p = SequenceAt(parts, first)
            q = SequenceAt(parts, last)
        }}""").agrees({"x": ramp(0, 5)}, {"x": ramp(3, 5)})
    assert folded.ops == {"Split": 1}


def test_a_sequence_output_survives(fold):
    text = f"g () => (seq(float[2]) y) {CONSTANTS} {{ n = Neg(a) y = SequenceConstruct(n, b) }}"
    assert fold(text).agrees().ops == {"SequenceConstruct": 1}
