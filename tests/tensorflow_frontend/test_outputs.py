"""Which nodes are the outputs, and how they keep their names."""

import numpy as np
import pytest
from tensorflow_frontend.graphs import const, node, placeholder

from gekernel_core import FoldError

X = placeholder("x", [2])
FORK = X, "hidden = Exp x", "logits = Sin hidden", "loss = Cos hidden"


def test_by_default_every_node_that_nothing_consumes_stays(fold):
    folded = fold(*FORK, const("version", 3), placeholder("unused", []), "init = NoOp")
    names = {each.name for each in folded.graph.node}
    assert names == {"x", "hidden", "logits", "loss", "version", "unused", "init"}


@pytest.mark.parametrize("name", ["logits", "logits:0"])
def test_only_what_the_named_outputs_need_stays(fold, name):
    folded = fold(*FORK, outputs=[name])
    assert folded.lines == {"x = Placeholder", "hidden = Exp x", "logits = Sin hidden"}


def test_a_node_takes_the_name_of_the_identity_after_it(fold):
    assert fold(X, "a = Exp x", "y = Identity a").lines == {"x = Placeholder", "y = Exp x"}


def test_a_placeholder_keeps_its_own_name(fold):
    folded = fold(X, const("one", 1.0), "y = Mul x one")
    assert folded.lines == {"x = Placeholder", "y = Identity x"}


def test_an_output_that_others_read_stays_on_their_path(fold):
    folded = fold(const("c", 2.0), "a = Neg c", "y = Square a", outputs=["a", "y"])
    assert {"a = Neg c", "y = Square a"} <= folded.lines


def test_equal_outputs_keep_both_names(fold):
    folded = fold(X, "a = Exp x", "b = Exp x", outputs=["a", "b"])
    assert folded.lines == {"x = Placeholder", "a = Exp x", "b = Identity a"}


def test_a_folded_node_with_two_outputs_keeps_both(fold):
    folded = fold(const("c", [1, 2]), node("y = Unpack c", T=np.int32, num=2), outputs=["y:1"])
    assert folded["y"].op == "IdentityN"
    assert [folded.value(name) for name in folded["y"].input] == [1, 2]


def test_a_misspelt_output_gets_a_suggestion(fold):
    with pytest.raises(FoldError, match=r"Did you mean 'logits'\? Nothing consumes: 'logits', 'l"):
        fold(*FORK, outputs=["logit"])


def test_an_output_that_the_op_lacks_is_an_error(fold):
    with pytest.raises(FoldError, match="'logits' has no output 1; check --output"):
        fold(*FORK, outputs=["logits:1"])
