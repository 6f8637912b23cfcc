"""Counts the nodes that each kind of rewrite removed."""

from collections import Counter
from collections.abc import Iterable, Sequence

from gekernel_core.folding._context import Rewrite
from gekernel_core.folding._ir.graph import Graph, Node
from gekernel_core.folding._report import Rewrites


def count_rewrites(applied: Sequence[Rewrite], graph: Graph) -> tuple[Rewrites, ...]:
    """Credit each rewrite with its node and with those that then died, less those that it made."""
    counted = set(graph.all_nodes()) if applied else set()
    rewritten = {rewrite.old for rewrite in applied}
    times: Counter[tuple[str, str]] = Counter()
    removed: Counter[tuple[str, str]] = Counter()
    # Last first, since a node dies with its last reader.
    for rule, old, new in reversed(applied):
        kind = (rule.name, rule.plugin.name if rule.plugin else "") if rule else ("rewrite", "")
        dead, pending = [old], [old]
        while pending:
            for value in pending.pop().operands:
                node = value.producer
                if node is not None and node not in counted and not _has_gone_otherwise(node):
                    counted.add(node)
                    dead.append(node)
                    pending.append(node)
        made = [node for node in new if node in rewritten or not _has_gone_otherwise(node)]
        times[kind] += 1
        removed[kind] += _size(dead) - _size(made)
    return tuple(Rewrites(*kind, times[kind], count) for kind, count in removed.most_common())


def _has_gone_otherwise(node: Node) -> bool:
    """Whether the node was folded, merged, bypassed or rewritten."""
    return all(value.constant or value.replacement for value in node.results)


def _size(nodes: Iterable[Node]) -> int:
    return sum(1 for _ in Graph(list(nodes)).all_nodes())
