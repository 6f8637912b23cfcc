"""The fold's inference, one node at a time, for a front end that edits a graph before the fold."""

from collections.abc import Mapping
from dataclasses import replace

from gekernel_core._plugins.registry import Registry
from gekernel_core.folding._context import FoldContext
from gekernel_core.folding._evaluation.scratch import Scratch
from gekernel_core.folding._ir.cloning import clone
from gekernel_core.folding._ir.constants import LARGE
from gekernel_core.folding._ir.graph import Graph, Node, Shape, Value
from gekernel_core.folding._model import Model
from gekernel_core.folding._options import Options
from gekernel_core.folding._passes.forward import ForwardPass
from gekernel_core.folding._restrictions import Restrictions


class Probe:
    """What a fold would find if some inputs had other `shapes`. It works on copies of the nodes."""

    def __init__(self, model: Model, registry: Registry, shapes: Mapping[Value, Shape]) -> None:
        options = Options(max_growth=0)
        context = FoldContext.begin(model, registry, options, Scratch(None), Restrictions())
        context.budget.result_bytes = LARGE
        self._forward = ForwardPass(context)
        self._copies = {value: replace(value, shape=shape) for value, shape in shapes.items()}

    def __getitem__(self, value: Value) -> Value:
        """What is known of an input, a constant, or the output of a node that was visited."""
        return self._copies.get(value, value).resolved()

    def visit(self, node: Node) -> Node:
        """Infer the next node of the main graph. Gives a copy whose ports hold what is known."""
        known = {value: self[value] for value in node.reads if value in self._copies}
        graph = clone(Graph([node]), known, {})
        self._copies.update(zip(node.results, graph.nodes[0].results, strict=True))
        self._forward.visit_graph(graph)
        seen = replace(node, inputs=[value and self[value] for value in node.inputs], outputs=[])
        seen.outputs = [value and self[value] for value in node.outputs]
        return seen
