"""The folder, and what a front end needs in order to bring a model format to it."""

from gekernel_core._errors import listing, suggestion
from gekernel_core._types.dim_names import DimNames, symbols_in
from gekernel_core._types.dim_range import DimRange
from gekernel_core.folding import shapes
from gekernel_core.folding._evaluation.evaluator import Evaluator, NoKernel
from gekernel_core.folding._files import replacing
from gekernel_core.folding._fold import fold, fold_model
from gekernel_core.folding._inspection import (
    Inspection,
    Port,
    expand_definitions,
    infer_shapes,
    inspect,
)
from gekernel_core.folding._ir.constants import Constant, FileConstant
from gekernel_core.folding._ir.graph import Contents, Graph, Node, NotConstant, Value
from gekernel_core.folding._ir.names import Names
from gekernel_core.folding._ir.walks import reachable
from gekernel_core.folding._model import Model, Outline
from gekernel_core.folding._notation import Notation
from gekernel_core.folding._options import Options
from gekernel_core.folding._probe import Probe
from gekernel_core.folding._report import (
    Blocker,
    Cause,
    Check,
    Files,
    Kept,
    Report,
    Rewrites,
    ShapeStop,
    Traced,
)
from gekernel_core.folding._rewriting.builder import Builder
from gekernel_core.folding._target import Target, Unsupported

__all__ = [
    "Blocker",
    "Builder",
    "Cause",
    "Check",
    "Constant",
    "Contents",
    "DimNames",
    "DimRange",
    "Evaluator",
    "FileConstant",
    "Files",
    "Graph",
    "Inspection",
    "Kept",
    "Model",
    "Names",
    "NoKernel",
    "Node",
    "NotConstant",
    "Notation",
    "Options",
    "Outline",
    "Port",
    "Probe",
    "Report",
    "Rewrites",
    "ShapeStop",
    "Target",
    "Traced",
    "Unsupported",
    "Value",
    "expand_definitions",
    "fold",
    "fold_model",
    "infer_shapes",
    "inspect",
    "listing",
    "reachable",
    "replacing",
    "shapes",
    "suggestion",
    "symbols_in",
]
