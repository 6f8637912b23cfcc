"""Looks at a model without folding it."""

from contextlib import closing

from gekernel_core._registry import Registry
from gekernel_core.folding._diagnostics import Diagnostics
from gekernel_core.folding._evaluation.scratch import Scratch
from gekernel_core.folding._ir.constants import LARGE
from gekernel_core.folding._ir.graph import Graph
from gekernel_core.folding._model import Model
from gekernel_core.folding._options import Options
from gekernel_core.folding._passes.dce import eliminate_dead_code
from gekernel_core.folding._passes.forward import ForwardPass
from gekernel_core.folding._passes.growth import GrowthLimit


def infer_shapes(model: Model, registry: Registry, options: Options) -> None:
    """Give `model.graph.outputs` the dtypes and shapes that a fold would find for them.

    It reads no large weight, and leaves the model unfit to be folded or saved. A front end opens
    one for the purpose, to learn the types of the tensors at which it is to cut.
    """
    _propagate(model, registry, options)


def _propagate(model: Model, registry: Registry, options: Options) -> Diagnostics:
    for graph in _graphs(model.graph):
        for value in graph.constants:
            if value.constant is not None and value.constant.nbytes > LARGE:
                value.constant = None
        graph.constants = [value for value in graph.constants if value.constant is not None]
    outputs = list(model.graph.outputs)
    with closing(Scratch(None)) as scratch:
        forward = ForwardPass(model, registry, options, scratch, LARGE, GrowthLimit(0))
        forward.run()
    eliminate_dead_code(model.graph, forward.visited, set())
    for old, new in zip(outputs, model.graph.outputs, strict=False):
        new.dtype = old.dtype if new.dtype is None else new.dtype
        new.shape = old.shape if new.shape is None else new.shape
    return forward.diagnostics


def _graphs(main: Graph) -> list[Graph]:
    return [main, *(body for node in main.all_nodes() for body in node.bodies)]
