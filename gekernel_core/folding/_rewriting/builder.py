"""What a rewrite looks around with, and makes its nodes with."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from gekernel_core._errors import NotChanged
from gekernel_core._plugins.definition import Definition
from gekernel_core._types.dims import Dim
from gekernel_core._types.dtypes import DType
from gekernel_core.folding._context import FoldContext
from gekernel_core.folding._diagnostics import NeedsUses
from gekernel_core.folding._ir.cloning import clone
from gekernel_core.folding._ir.graph import Graph, Node, Value
from gekernel_core.folding._ir.uses import Uses
from gekernel_core.folding._rewriting.unrolling import Unrolling

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(eq=False, slots=True)
class Replacement(Graph):
    """What a builder has made."""

    side_outputs: dict[Value, Value] = field(default_factory=dict)
    """For a fusion of several outputs: what replaces those that earlier nodes give."""


class Builder:
    """Collects the replacement of one node. Nothing changes until the rewrite returns.

    An op type is of that node's domain, unless it is written with another, as "ai.onnx::Mul". An
    input is a `Value`, `None` if it is omitted, or numbers, which stand for a constant.

    Use counts are true only once dead code is gone. A rewrite that asks for them earlier is
    interrupted, and run again then.
    """

    def __init__(self, old: Node, context: FoldContext, unrolling: Unrolling | None = None) -> None:
        self._unrolling = unrolling
        self._old = old
        self._context = context
        self._nodes: list[Node] = []
        self._drafts: list[Node] = []
        self._constants: list[Value] = []
        self._side_outputs: dict[Value, Value] = {}

    def match(self, value: Value, *op_types: str, single_use: bool = False) -> Node | None:
        """As `producer`, but gives `None` where that declines."""
        node = value.producer
        if node is None or not self._is_among(node, op_types) or not self._may_pass(node):
            return None
        return node if not single_use or self._is_only_read_once(value, node) else None

    def producer(self, value: Value, *op_types: str, single_use: bool = False) -> Node:
        """The node that computes `value`.

        Args:
            value: Usually an input of the node that is rewritten.
            op_types: The types that it may have.
            single_use: Whether it must go with the rewrite: it is in the same graph, and this is
                the only use of any of its outputs.

        Raises:
            NotChanged: There is no such node, or the user or the front end protects it.
        """
        node = self.match(value, *op_types)
        if node is None:
            raise NotChanged(f"no {' or '.join(op_types)} that may change computes {value.name!r}")
        if single_use and not self._is_only_read_once(value, node):
            raise NotChanged(f"the {node.type} node {node.label!r} has other readers")
        return node

    def goes_with(self, node: Node, readers: Collection[Node]) -> bool:
        """Whether only these nodes use the node's outputs, and it is in the rewritten one's graph.

        This is `single_use` for a pattern that reads a value more than once.
        """
        users = (user for value in node.results for user in self._uses().of(value))
        return self.is_local(node) and all(user in readers for user in users)

    def is_local(self, node: Node) -> bool:
        """Whether the node is in the rewritten one's graph, and not in a body or an outer graph."""
        graph_of = self._uses().graph_of
        return graph_of.get(node) is graph_of[self._old]

    def use_count(self, value: Value) -> int:
        """How often the value is read, by a node or as a graph's output."""
        return self._uses().count(value)

    def readers(self, value: Value) -> list[Node]:
        """The nodes that read the value. One that comes later has not been simplified yet."""
        return [node for node in self._uses().of(value) if node is not None]

    def returned_to(self, value: Value) -> Node | None:
        """The node whose body computes the value and gives it as an output, if there is one."""
        uses = self._uses()
        if value.producer is None or None not in uses.of(value):
            return None
        return uses.owner_of.get(uses.graph_of.get(value.producer))

    def find(self, dims: "Sequence[int | Dim] | Dim", dtype: DType) -> Value | None:
        """A vector or scalar with these symbolic elements that is computed already, if any is."""
        wanted = Value.of_dims(dims, dtype)
        return None if wanted.elements is None else self._context.table.find(wanted)

    def constant(self, content: "ArrayLike", name: str = "") -> Value:
        """A new constant. Python integers, and lists of them, become int64."""
        usual = "count" if isinstance(content, int) else "constant"
        value = Value.of(content, name or ("shape" if isinstance(content, list | tuple) else usual))
        self._constants.append(value)
        return value

    def node(self, op_type: str, /, *inputs: "Value | ArrayLike | None", **attrs: Any) -> Value:
        """Add a node with one output, and give that. If its inputs are constant, it is folded."""
        return self.node_with_outputs(op_type, 1, *inputs, **attrs)[0]

    def compute(self, op_type: str, /, *inputs: "Value | ArrayLike | None", **attrs: Any) -> Value:
        """As `node`, on constants: the rewrite is taken back if no kernel takes the node.

        `--skip-op` does not hold it up. A large result is computed only when it is needed, which is
        too late to take anything back, so rule out first whatever would make its kernel decline.
        """
        result = self.node(op_type, *inputs, **attrs)
        self._context.must_fold.add(self._drafts[-1])
        return result

    def charge(self, growth: int) -> None:
        """Hold the rewrite to the size limit, given the net bytes that it adds to the model.

        If the model still turns out too large, it is folded again without the costlier rewrites.

        Raises:
            NotChanged: The model may not grow by so much.
        """
        self._context.growth.admit(growth, "rewriting it")

    def node_with_outputs(
        self, op_type: str, count: int, /, *inputs: "Value | ArrayLike | None", **attrs: Any
    ) -> list[Value]:
        """Add a node with `count` outputs, and give those."""
        old = self._old
        domain, _, op_type = op_type.rpartition("::")
        results = [Value(f"{old.results[0].name}/{op_type}") for _ in range(count)]
        self._add(
            Node(op_type, domain or old.domain, self._values(inputs), [*results], attrs=attrs)
        )
        return results

    def copy(
        self, node: Node, /, *inputs: "Value | ArrayLike | None", **attrs: Any
    ) -> list[Value | None]:
        """Add a node like `node`, on these inputs, and give its outputs.

        `attrs` are set on top of the node's own; one that is `None` is removed.
        """
        if node.bodies:
            raise NotChanged("a node with bodies cannot be copied")
        merged = {
            name: value for name, value in {**node.attrs, **attrs}.items() if value is not None
        }
        outputs = [value and Value(f"{value.name}/{node.type}") for value in node.outputs]
        draft = Node(node.type, node.domain, self._values(inputs), outputs, node.name, attrs=merged)
        draft.source = node.source
        self._add(draft)
        return list(outputs)

    def inline(self, body: Graph, *inputs: "Value | ArrayLike") -> list[Value]:
        """Add a copy of one of the node's bodies, on these inputs, and give its outputs."""
        if len(inputs) != len(body.inputs):
            raise NotChanged(f"the body takes {len(body.inputs)} inputs, not {len(inputs)}")
        _require_constants([body])
        copy = clone(body, dict(zip(body.inputs, map(self._value, inputs), strict=True)), {})
        self._nodes += copy.nodes
        self._constants += copy.constants
        return copy.outputs

    def iterate(self, body: Graph, *inputs: "Value | ArrayLike") -> list[Value]:
        """As `inline`, for a body that is copied many times: one iteration of an unrolled loop.

        The copy, and every node added before it, is folded at once. So the outputs tell what is
        known of them, such as a condition that has become constant. All copies share the body's
        constants. If the rewrite declines later, all is taken back.

        Raises:
            NotChanged: The copies outgrow the size limit. The report gives that as the reason.
        """
        if self._unrolling is None or len(inputs) != len(body.inputs):
            raise NotChanged(f"the body cannot be copied on {len(inputs)} inputs")
        _require_constants([body, *(each for node in body.all_nodes() for each in node.bodies)])
        values = list(map(self._value, inputs))
        drafts = Graph(self._drafts, [], self._constants)
        self._context.model.spell(self._old, drafts)
        pending = Graph(self._nodes, [], drafts.constants)
        self._nodes, self._drafts, self._constants = [], [], []
        return self._unrolling.iterate(pending, drafts.nodes, body, values)

    def reserve(self, body: Graph, times: int) -> None:
        """Decline at once if so many calls of `iterate` cannot fit the size limit."""
        if self._unrolling is not None:
            self._unrolling.reserve(body, times)

    def _expand(self, definition: Definition, node: Node) -> list[Value]:
        """Add the nodes of the definition of the node's op, and give its outputs."""
        expansion = self._context.inference.expansion(definition, node)
        made = {value: value for value in node.operands}
        for inner in expansion.nodes:
            inputs = [x and (made.get(x) or self.constant(x.array)) for x in inner.inputs]
            op_type, count = f"{inner.domain}::{inner.type}", len(inner.results)
            results = self.node_with_outputs(op_type, count, *inputs, **inner.attrs)
            made.update(zip(inner.results, results, strict=True))
        return [made[value] for value in expansion.outputs]

    def _finish(self, outputs: list[Value]) -> tuple[Graph, list[Node]]:
        """The replacement, spelled for the model's format, and those of its nodes that are new."""
        made = set(self._drafts)
        pairs = zip(self._old.outputs, outputs, strict=True)
        for old, value in (*pairs, *self._side_outputs.items()):
            if old is not None and value.producer in made:
                value.name, value.record = old.name, old.record
        for value in self._constants:
            if value.dtype is not None and not self._context.model.can_store(value.dtype):
                raise NotChanged(f"the model cannot store a constant of {value.dtype}")
        drafts = Graph(self._drafts, outputs, self._constants)
        self._context.model.spell(self._old, drafts)
        nodes = self._nodes + [node for node in drafts.nodes if node not in made]
        replacement = Replacement(
            nodes, drafts.outputs, drafts.constants, side_outputs=self._side_outputs
        )
        return replacement, drafts.nodes

    def _add(self, draft: Node) -> None:
        self._nodes.append(draft)
        self._drafts.append(draft)

    def _value(self, given: "Value | ArrayLike") -> Value:
        return given.resolved() if isinstance(given, Value) else self.constant(given)

    def _values(self, inputs: "Sequence[Value | ArrayLike | None]") -> list[Value | None]:
        return [None if each is None else self._value(each) for each in inputs]

    def _is_among(self, node: Node, op_types: Sequence[str]) -> bool:
        is_local = node.domain == self._old.domain and node.type in op_types
        return is_local or f"{node.domain}::{node.type}" in op_types

    def _may_pass(self, node: Node) -> bool:
        return not self._context.claims.separate(node, self._old) and self._may_change(node)

    def _may_change(self, node: Node) -> bool:
        if node.pinned or node.type in self._context.options.skip_ops:
            return False
        devices = {value.device for value in node.outputs + self._old.outputs if value}
        return len(devices) == 1 and self._context.model.accepts(node)

    def _is_only_read_once(self, value: Value, producer: Node) -> bool:
        uses = self._uses()
        if value.constant is None and not self.is_local(producer):
            return False
        return (
            len(uses.of(value)) == 1 == uses.count(value) == sum(map(uses.count, producer.results))
        )

    def _uses(self) -> Uses:
        if self._context.uses is None:
            raise NeedsUses
        return self._context.uses


def _require_constants(bodies: Sequence[Graph]) -> None:
    if any(body.opaque for body in bodies):
        raise NotChanged("its body has an initializer that is sparse or not understood")
