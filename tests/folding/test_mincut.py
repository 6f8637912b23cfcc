"""The choice of what to store is the cheapest of all choices."""

from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from gekernel_core.folding import Node, Value
from gekernel_core.folding._sizing.mincut import nodes_to_keep


@given(st.data())
def test_no_other_set_of_kept_nodes_stores_less(data):
    values, nodes = [Value.of(0), Value.of(0)], []
    for _ in range(data.draw(st.integers(1, 7))):
        inputs = data.draw(st.lists(st.sampled_from(values), max_size=2))
        outputs = [Value.of(0) for _ in range(data.draw(st.integers(1, 2)))]
        nodes.append(Node("Op", "", inputs, outputs))
        values += outputs
    sizes = {value: data.draw(st.integers(1, 20)) for value in values}
    needed = data.draw(st.lists(st.sampled_from(values), min_size=1, unique=True))

    def cost(kept):
        read = {*needed, *(value for node in kept for value in node.operands)}
        return sum(sizes[value] for value in read if value.producer not in kept), len(kept)

    choices = (kept for n in range(len(nodes) + 1) for kept in combinations(nodes, n))
    kept = nodes_to_keep(needed, sizes.get, 0, lambda node: node.operands)
    assert cost(kept) == min(map(cost, choices))
