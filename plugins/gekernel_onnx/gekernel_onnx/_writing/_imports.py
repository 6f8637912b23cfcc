"""Which op set a new node belongs to. The writer imports those that the output uses."""

from collections.abc import Mapping

from onnx import defs

from gekernel_core import NotChanged, Registry
from gekernel_core.folding import Node
from gekernel_onnx._schema import _opsets

# For a model of nothing but custom ops. Every runtime that is in use takes it.
_USUAL_OPSET = 17


class Imports:
    """A model's op sets, and those of the plugins' domains that rewrites have added."""

    def __init__(self, opsets: Mapping[str, int], registry: Registry) -> None:
        self._opsets = {_opsets.ONNX: _USUAL_OPSET, **opsets}
        self._registry = registry
        self.standard = self._opsets[_opsets.ONNX]
        """The version of the default domain."""

    def version_for(self, node: Node, old: Node) -> int:
        """The version of a node that replaces `old`. Declines if its op set would lack the op."""
        domain = node.domain or _opsets.ONNX
        version = self._opsets.get(domain) or self._first_version(node)
        is_known = (node.type, node.domain) == (old.type, old.domain)
        if is_known or _opsets.schema(node.type, domain, version):
            return version
        if domain == _opsets.ONNX and (defs.has(node.type) or not self._is_served(node, version)):
            raise NotChanged(f"op set {version} has no {node.type}")
        if self._is_served(node, None) and not self._is_served(node, version):
            raise NotChanged(f"version {version} of {domain} has no {node.type}")
        return self._opsets.setdefault(domain, version)

    def _first_version(self, node: Node) -> int:
        """The oldest that a plugin serves, of a domain that the model does not import."""
        rules = [(r.type, r.versions) for r in self._registry.rules if r.domain == node.domain]
        rules += [(k.type, k.versions) for k in self._registry.kernels if k.domain == node.domain]
        if not rules or node.domain.startswith(_opsets.ONNX):
            raise NotChanged(f"the model does not import the domain {node.domain}")
        served = [versions for op_type, versions in rules if op_type == node.type and versions]
        return min((v[0] if isinstance(v, range) else min(v) for v in served), default=1) or 1

    def _is_served(self, node: Node, version: int | None) -> bool:
        rules = self._registry.find_rules(node.type, domain=node.domain, version=version)
        kernel = self._registry.find(node.type, domain=node.domain, version=version)
        return any(rules) or kernel is not None
