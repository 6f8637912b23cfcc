"""ONNX ops in terms of `ge` ops. This is where the differences in meaning are absorbed."""

from collections.abc import Sequence

from gekernel_core import NotChanged
from gekernel_core.folding import Evaluator, Node, NoKernel, Value
from gekernel_onnx import _opsets
from gekernel_onnx._lowering import _arithmetic, _indexing, _shapes
from gekernel_onnx._lowering._common import Lowering
from gekernel_onnx._lowering._disputes import require_undisputed

LOWERINGS: dict[str, Lowering] = _arithmetic.TABLE | _indexing.TABLE | _shapes.TABLE


def lower(node: Node, ge: Evaluator) -> Sequence[Value]:
    lowering = LOWERINGS.get(_opsets.standard_type(node))
    if lowering is None and node.domain == _opsets.ONNX and node.type in LOWERINGS:
        raise NotChanged(
            f"op set {node.version} is not understood; convert the model to one from "
            f"{_opsets.OLDEST} to {_opsets.NEWEST} that the installed onnx package knows"
        )
    if lowering is None:
        raise NoKernel(node.domain, node.type)
    if not _opsets.is_well_formed(node):
        raise NotChanged(f"its inputs, outputs or attributes are not those of {node.type}")
    results = lowering(node, ge)
    if not isinstance(results, Value):
        return results
    require_undisputed(node, results)
    return [results]
