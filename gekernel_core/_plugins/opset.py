"""Op rules: what a plugin knows of an op beyond its value on constants."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, TypeVar

from gekernel_core._plugins.definition import AttrsRule, Condition, Definition, Fusion
from gekernel_core._plugins.entries import PluginInfo, Versions, as_versions

if TYPE_CHECKING:
    from gekernel_core._types.dtypes import DType
    from gekernel_core.folding import Node

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Kind: TypeAlias = Literal["pure", "infer", "enter", "lower", "rewrite", "expand", "fuse"]
_VersionsLike: TypeAlias = Iterable[int] | int | None
DtypeRule: TypeAlias = "Callable[[Node], DType | Sequence[DType | None] | None]"


class RuleInfo(NamedTuple):
    """A registered rule. `plugin` is `None` if it was added by `Registry.register_ops`."""

    kind: _Kind
    type: str
    domain: str
    versions: Versions
    function: Callable[..., Any]
    override: bool = False
    group: str | None = None
    """For a rewrite that runs only when the user asks for this group."""
    dtype: "DtypeRule | None" = None
    """For a rule of `OpSet.shape`, whose function gives shapes alone."""
    plugin: PluginInfo | None = None

    @property
    def name(self) -> str:
        """The name of the rule's function, or for a fusion its op type."""
        return self.type if self.kind == "fuse" else self.function_name

    @property
    def function_name(self) -> str:
        """Without leading underscores."""
        return str(getattr(self.function, "__name__", self.kind)).lstrip("_")

    def __str__(self) -> str:
        nouns = {"lower": "lowering", "expand": "definition", "fuse": "fusion"}
        noun = f"rewrite {self.name!r}" if self.kind == "rewrite" else nouns.get(self.kind)
        origin = f"module {getattr(self.function, '__module__', '?')}"
        if self.plugin:
            origin = f"plugin {self.plugin.name!r} ({self.plugin.distribution})"
        return f"the {self.domain}::{self.type} {noun or 'shape rule'} of {origin}"


def as_domain(domain: object) -> str:
    """Validate the domain that rules serve. No node has an empty one."""
    if not (isinstance(domain, str) and domain):
        raise TypeError(f"the domain is {domain!r:.80}; give its name, as ai.onnx for ONNX's own")
    return domain


class OpSet:
    """Rules for the ops of one domain. Offer it through the hook `gekernel_register_ops`.

    Each decorator takes one or more op types, and gives its function back unchanged. A rule
    declines by raising `NotChanged` with a reason. Any other exception is reported with the
    plugin's name, and harms only the node.

    Args:
        domain: An ONNX domain (`ai.onnx` for the default one), or `tensorflow`.
        versions: The op set versions that the rules serve; by default all. A decorator's own
            `versions` replaces it.
        override: Whether its shape rules and lowerings replace another plugin's on purpose.
    """

    def __init__(
        self, domain: str, *, versions: _VersionsLike = None, override: bool = False
    ) -> None:
        self.domain = as_domain(domain)
        self.rules: list[RuleInfo] = []
        self._versions = as_versions(versions, domain)
        self._override = override

    def pure(self, *types: str, versions: _VersionsLike = None) -> None:
        """Declare that equal inputs give equal outputs, and that nothing else happens.

        Equal nodes of such an op are merged, and unused ones are removed.
        """
        self._adder("pure", types, versions)(OpSet.pure)

    def infer(
        self, *types: str, pure: bool = False, versions: _VersionsLike = None
    ) -> Callable[[_Function], _Function]:
        """Register a shape rule: `rule(node)` gives a `(dtype, shape)` for each output.

        It states what holds whenever the node runs. A dim is an `int` or a `Dim`, and `None` stands
        for an unknown dtype, rank or dim. Entries for outputs that the node omits are ignored, and
        outputs without an entry stay unknown. A sequence's entry is a `Contents`.
        """
        if pure:
            self.pure(*types, versions=versions)
        return self._adder("infer", types, versions)

    def shape(
        self,
        *types: str,
        dtype: "DtypeRule" = lambda node: node.input(0).dtype,
        pure: bool = False,
        versions: _VersionsLike = None,
    ) -> Callable[[_Function], _Function]:
        """As `infer`, in two parts, so that the dtypes are known even where the shapes are not.

        `rule(node)` gives a tuple, which is the shape of every output, or a list with the shape of
        each. `dtype(node)` gives one dtype or a list likewise; by default it is that of input 0.
        """
        if pure:
            self.pure(*types, versions=versions)
        return self._adder("infer", types, versions, dtype=dtype)

    def enter(
        self, *types: str, versions: _VersionsLike = None
    ) -> Callable[[_Function], _Function]:
        """Register a rule for an op with bodies, which are then folded too.

        `rule(node, trial)` sets the `dtype` and `shape` of the bodies' inputs. `trial(body)` folds
        a copy of a body, with its inputs as they are described by then, and gives the copy's
        outputs. It serves a rule that looks for a fixed point.
        """
        return self._adder("enter", types, versions)

    def lower(
        self, *types: str, versions: _VersionsLike = None
    ) -> Callable[[_Function], _Function]:
        """Register a lowering, which declares the op pure: `rule(node, ge)` gives its outputs.

        It computes them by running `ge` ops on an `Evaluator`, and is called whether or not the
        inputs are constant. An input that it returns as it is marks a no-op.
        """
        return self._adder("lower", types, versions)

    def rewrite(
        self, *types: str, group: str | None = None, versions: _VersionsLike = None
    ) -> Callable[[_Function], _Function]:
        """Register a rewrite: `rule(node, build)` gives the values that replace the outputs.

        It makes them with a `Builder`, or gives `None` to leave the node. A rewrite in a `group`,
        such as "fuse", runs only when the user asks for that group.
        """
        if not isinstance(group, str | None):
            raise TypeError(f"a group is named by a string, not by {group!r:.80}")
        return self._adder("rewrite", types, versions, group=group)

    def define(
        self,
        op_type: str,
        *,
        fuse: str | None = None,
        when: "Condition | None" = None,
        versions: _VersionsLike = None,
    ) -> Callable[[_Function], _Function]:
        """Define an op in the format's own ops: `function(op, *inputs, **attrs)` gives its outputs.

        That declares it pure, and gives its shapes, its value on constants and its expansion. An
        explicit shape rule, lowering or kernel wins. With `fuse`, the definition is also a `fusion`
        in that group, under the condition `when`.
        """
        add = self._adder("expand", [op_type], versions)

        def define(function: _Function) -> _Function:
            if fuse is not None:
                self.fusion(op_type, group=fuse, when=when, versions=versions)(function)
            add(Definition(function))
            self.pure(op_type, versions=versions)
            return function

        return define

    def fusion(
        self,
        op_type: str,
        *,
        group: str,
        when: "Condition | None" = None,
        attrs: "AttrsRule | None" = None,
        versions: _VersionsLike = None,
    ) -> Callable[[_Function], _Function]:
        """Register a pattern that becomes the op. It is written as for `define`.

        It serves an op that the format defines, or another way to compute a defined one.

        Args:
            op_type: The op, and the name of the rewrite.
            group: The rewrite runs only when the user asks for this group.
            when: `when(node, build)` says whether to make this node. It may decline with a reason.
            attrs: `attrs(node)` gives the node's attrs, if they are not just those captured.
            versions: As for any rule.
        """
        if not isinstance(group, str):
            raise TypeError(f"a group is named by a string, not by {group!r:.80}")
        add = self._adder("fuse", [op_type], versions, group=group)

        def fusion(function: _Function) -> _Function:
            add(Fusion(op_type, Definition(function), when, attrs))
            return function

        return fusion

    def _adder(
        self, kind: _Kind, types: Sequence[str], versions: _VersionsLike, **fields: Any
    ) -> Callable[[_Function], _Function]:
        if not types or not all(isinstance(each, str) and each for each in types):
            raise TypeError(f'name the op types as strings: @ops.{kind}("MyOp", "MyOtherOp")')
        served = self._versions if versions is None else as_versions(versions, types[0])

        def add(function: _Function) -> _Function:
            if not callable(function):
                raise TypeError(f"{types[0]}: a rule is a function, not {function!r:.80}")
            self.rules += [
                RuleInfo(kind, each, self.domain, served, function, self._override, **fields)
                for each in types
            ]
            return function

        return add

    def __repr__(self) -> str:
        return f"<OpSet {self.domain!r}: {len(self.rules)} rules>"
