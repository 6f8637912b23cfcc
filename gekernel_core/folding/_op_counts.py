"""How an op is named where ops are counted."""

from collections import Counter
from collections.abc import Mapping


def with_short_names(*counts: Mapping[str, int]) -> list[dict[str, int]]:
    """The counts with `Type` for `domain::Type`, unless any of them has that type twice."""
    types = {op: op.rpartition("::")[2] for each in counts for op in each}
    domains = Counter(types.values())
    names = {op: op_type if domains[op_type] == 1 else op for op, op_type in types.items()}
    return [{names[op]: count for op, count in each.items()} for each in counts]
