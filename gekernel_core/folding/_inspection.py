"""Looks at a model without folding it."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from gekernel_core._errors import FoldError, GekernelError
from gekernel_core._plugins.discovery import discover
from gekernel_core._plugins.registry import Registry
from gekernel_core._types.dim_names import DimNames
from gekernel_core._types.dims import Dim, symbol_name
from gekernel_core.folding._context import FoldContext
from gekernel_core.folding._diagnostics import call
from gekernel_core.folding._evaluation.scratch import Scratch
from gekernel_core.folding._files import frontend_for
from gekernel_core.folding._ir.constants import LARGE
from gekernel_core.folding._ir.graph import Graph, Node, Value
from gekernel_core.folding._model import Model
from gekernel_core.folding._op_counts import with_short_names
from gekernel_core.folding._options import Options
from gekernel_core.folding._passes.canonicalize import simplify
from gekernel_core.folding._passes.dce import eliminate_dead_code
from gekernel_core.folding._report import Blocker, ShapeStop
from gekernel_core.folding._restrictions import Restrictions
from gekernel_core.folding._shape_stops import shape_stops


@dataclass(frozen=True)
class Port:
    """An input or an output of a model."""

    name: str
    dtype: str | None
    """Such as "float32", or "sequence of float32". `None` if it is not known."""
    shape: tuple[int | str | None, ...] | None
    """Sizes, names, expressions, and `None` for a dim without a name. `None` if it has no rank."""
    has_default: bool = False


@dataclass(frozen=True)
class Inspection:
    """A model as it is. Op counts take in subgraphs and leave out constants."""

    format: str
    nbytes: int
    """The size on disk, data files included."""
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    """With what can be inferred, which may be more or less than the model declares."""
    opsets: Mapping[str, int]
    ops: Mapping[str, int]
    """By op type, the most frequent first."""
    weight_bytes: Mapping[str, int]
    """By dtype, the largest first."""
    data_files: tuple[str, ...]
    shape_stops: tuple[ShapeStop, ...]
    blockers: tuple[Blocker, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The same as data that `json.dump` takes."""
        return asdict(self)


def inspect(src: str | PathLike[str], *, registry: Registry | None = None) -> Inspection:
    """Describe the model in a file. It writes nothing, and loads no large weight.

    Args:
        src: The model.
        registry: The shape rules and kernels to use; by default `discover()`.

    Returns:
        Its inputs, outputs, ops and weights, and the nodes at which shape inference stops.

    Raises:
        FoldError: The model cannot be read.
    """
    if not isinstance(src, str | PathLike):
        raise FoldError(f"inspect takes the path of a file, not a {type(src).__name__}; save it")
    registry, options = discover() if registry is None else registry, Options()
    try:
        frontend = frontend_for(Path(src), registry)
        model = frontend.open(Path(src), options, registry)
        graph, outline, ops = model.graph, model.outline(), model.count_ops()
        weights = _weight_bytes(graph) if outline.weight_bytes is None else outline.weight_bytes
        names = [v.name for v in graph.outputs] if outline.outputs is None else outline.outputs
        diagnostics = _propagate(model, registry, options).diagnostics
    except OSError as error:
        where = error.filename or src
        raise FoldError(f"cannot read {where}: {error.strerror or error}; check it") from None
    inputs = graph.inputs if outline.inputs is None else outline.inputs
    dims = DimNames([value.shape for value in inputs])
    return Inspection(
        format=frontend.name,
        nbytes=model.nbytes,
        inputs=tuple(_port(v.name, v, symbol_name, v.name in outline.defaults) for v in inputs),
        outputs=tuple(
            _port(name, value, dims.describe)
            for name, value in zip(names, graph.outputs, strict=False)
        ),
        opsets=dict(outline.opsets),
        ops=_largest_first(*with_short_names(ops)),
        weight_bytes=_largest_first(weights),
        data_files=tuple(map(str, outline.data_files)),
        shape_stops=shape_stops(model, registry, diagnostics),
        blockers=tuple(model.blockers()),
    )


def infer_shapes(model: Model, registry: Registry, options: Options) -> None:
    """Give `model.graph.outputs` the dtypes and shapes that a fold would find for them.

    It reads no large weight, and leaves the model unfit to be folded or saved. A front end opens
    one for the purpose, to learn the types of the tensors at which it is to cut.
    """
    _propagate(model, registry, options)


def expand_definitions(
    model: Model, registry: Registry, options: Options
) -> dict[Node, Graph | str]:
    """The expansion of each node of a defined op, for a front end's check to run in its place.

    An expansion reads the node's `inputs`, and constants that have no producer. A node that has
    none gets the reason. As with `infer_shapes`, the model is unfit to be folded afterwards.
    """
    nodes = list(model.graph.all_nodes())
    for node in nodes:
        if node.bodies:
            node.pinned = "a runtime loads even the bodies that never run"
    inference = _propagate(model, registry, options).inference
    expansions: dict[Node, Graph | str] = {}
    for node in nodes:
        if rule := inference.rules(node).expand:
            # Inputs that were found equal are kept apart, since that finding is to be checked.
            node.inputs = [value and replace(value) for value in node.inputs]
            try:
                expansions[node] = call(rule, inference.expansion, rule.function, node)
            except GekernelError as error:
                expansions[node] = f"{rule} does not serve the node {node.label!r}: {error}"
    return expansions


def _propagate(model: Model, registry: Registry, options: Options) -> FoldContext:
    for graph in _graphs(model.graph):
        for value in graph.constants:
            if value.constant is not None and value.constant.nbytes > LARGE:
                value.constant = None
        graph.constants = [value for value in graph.constants if value.constant is not None]
    outputs = list(model.graph.outputs)
    with closing(Scratch(None)) as scratch:
        options = replace(options, max_growth=0)
        context = FoldContext.begin(model, registry, options, scratch, Restrictions())
        context.budget.result_bytes = LARGE
        simplify(context)
    eliminate_dead_code(model.graph, context.visited)
    for old, new in zip(outputs, model.graph.outputs, strict=False):
        new.dtype = old.dtype if new.dtype is None else new.dtype
        new.declared = old.declared
        new.shape = old.shape if new.shape is None else new.shape
    return context


def _graphs(main: Graph) -> list[Graph]:
    return [main, *(body for node in main.all_nodes() for body in node.bodies)]


def _weight_bytes(main: Graph) -> Counter[str]:
    found: Counter[str] = Counter()
    for value in (value for graph in _graphs(main) for value in graph.constants):
        if value.constant is not None:
            found[_dtype(value) or ""] += value.constant.nbytes
    return found


def _largest_first(counts: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def _port(
    name: str, value: Value, name_of: Callable[[Dim], int | str], has_default: bool = False
) -> Port:
    dims = (dim if isinstance(dim, int) else name_of(dim) or None for dim in value.shape or ())
    return Port(name, _dtype(value), None if value.shape is None else tuple(dims), has_default)


def _dtype(value: Value) -> str | None:
    if value.contents is not None:
        return f"sequence of {_dtype(Value(dtype=value.contents.dtype)) or 'tensors'}"
    dtype = value.declared if value.dtype is None else value.dtype
    return None if dtype is None else "string" if dtype.hasobject else dtype.name
