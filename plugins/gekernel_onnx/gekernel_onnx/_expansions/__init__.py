"""Standard ops in terms of other ones, for a target that lacks them.

These are definitions, as `OpSet.define` takes them, but each is made for one node, so it may depend
on dtypes and ranks.
"""

from collections.abc import Callable
from typing import Any

from gekernel_core.folding import Node
from gekernel_onnx._expansions._einsum import einsum
from gekernel_onnx._expansions._formulas import FORMULAS
from gekernel_onnx._expansions._functions import schema_function
from gekernel_onnx._schema._notation import default_attrs

_OWN = {**FORMULAS, "Einsum": einsum}


def definition(node: Node) -> Callable[..., Any]:
    """Our own formula for a well-formed standard node, or else its schema's function."""
    formula = _OWN.get(node.type) or schema_function(node)

    def expand(op: Any, *inputs: Any, **attrs: Any) -> Any:
        return formula(op, node, *inputs, **default_attrs(node.type, node.version) | attrs)

    expand.__name__ = f"expand_{node.type}"
    return expand
