"""Ops that only a kernel in the domain `tensorflow` knows."""

from contextlib import suppress
from dataclasses import replace

from gekernel_core import OpDesc, Registry, Tensor
from gekernel_core.folding import Node, NotConstant, Value
from gekernel_tensorflow._tensors import LARGE


def unread_outputs(node: Node, registry: Registry) -> list[Value]:
    """The outputs after the last one that is read. A GraphDef has no trace of them, so ask."""
    last = node.results[-1]
    with suppress(NotConstant):
        ports = range(len(node.outputs), _count(node, registry))
        return [replace(last, source=last.source._replace(index_=port)) for port in ports]
    return []


def _count(node: Node, registry: Registry) -> int:
    entry = registry.find(node.type, domain=node.domain, version=node.version)
    descs = [value.desc for value in node.operands]
    if entry is None or None in descs:
        return 0
    op = OpDesc(node.type, attrs=node.attrs, inputs=descs, domain=node.domain, version=node.version)
    small = [
        Tensor(value.array) if value.constant and value.constant.nbytes <= LARGE else None
        for value in node.operands
    ]
    return (
        len(registry.infer(op, small).descs)
        or len(registry.compute_from_descs(op).outputs)
        or len(registry.compute(op, [Tensor(value.array) for value in node.operands]).outputs)
    )
