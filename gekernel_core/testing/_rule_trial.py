"""Folds one case with some of a plugin's rules, and holds the outcome to the case."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from gekernel_core._errors import FoldError, GekernelError, NotChanged
from gekernel_core._plugins.definition import Definition, Input
from gekernel_core._plugins.discovery import discover
from gekernel_core._plugins.entries import KernelInfo
from gekernel_core._plugins.opset import OpSet, RuleInfo
from gekernel_core._plugins.registry import Registry
from gekernel_core._plugins.result import Status
from gekernel_core._plugins.rulebook import OpRules
from gekernel_core._types.dtypes import Array
from gekernel_core._types.tensor import Tensor
from gekernel_core.folding import Cause, Graph, Model, Options, Report, Value, fold_model
from gekernel_core.testing._case import Case
from gekernel_core.testing._case_graph import CaseGraph, NeutralModel, View, leaves, spelled
from gekernel_core.testing._runner import Violation
from gekernel_core.testing._trial import require_equal

_ANY_GROWTH = 2**31
_RESIZINGS: tuple[Callable[[Array], Array], ...] = (
    lambda x: x[:0],
    lambda x: x[:1],
    lambda x: x[..., :1],
    lambda x: np.concatenate([x, x, x[:1]]),
    lambda x: np.concatenate([x, x, x[..., :1]], -1),
    lambda x: x[None],
)


class Bench:
    """The rules under test, beside the kernels and the other rules that they rely on."""

    def __init__(
        self, ops: OpSet | Sequence[OpSet], others: Registry | None, opsets: Mapping[str, int]
    ) -> None:
        self.own = Registry()
        self.own.register_ops(ops)
        self._others = others
        self._opsets = opsets
        self._traced: dict[str, list[str]] = {}

    @cached_property
    def others(self) -> Registry:
        return discover() if self._others is None else self._others

    @cached_property
    def host(self) -> Model | None:
        """An empty model of the format that the definitions are written in, if there are any."""
        defined = [rule for rule in self.own.rules if rule.kind == "expand"]
        if not defined:
            return None
        versions = {rule.domain: self.version_of(rule.domain, rule.type) for rule in defined}
        opsets = {domain: n for domain, n in {**versions, **self._opsets}.items() if n}
        registry = _Selection(self, {"expand"})
        models = (frontend.empty_model(opsets, registry) for frontend in self.others.frontends)
        return next(filter(None, models), None)

    @contextmanager
    def tracing(self, rule: RuleInfo) -> Iterator[list[str]]:
        """Gives a list that, within the block, collects why the rule declines."""
        try:
            yield self._traced.setdefault(rule.name, [])
        finally:
            self._traced.clear()

    def version_of(self, domain: str, op_type: str) -> int | None:
        """The version that the caller named, or else the newest that the op's rules serve."""
        if domain in self._opsets:
            return self._opsets[domain]
        found = (each.find_rules(op_type, domain=domain) for each in (self.own, self.others))
        rules = (r for each in found for r in (each.lower, each.infer, each.expand, *each.rewrites))
        if served := [rule.versions for rule in rules if rule and rule.versions]:
            # The installed front end may not know the newest that the rules under test do.
            newest = [each[-1] if isinstance(each, range) else max(each) for each in served]
            return min(version for version in newest if version in served[0])
        kernel = self.others.find(op_type, domain=domain)
        return min(kernel.versions) if kernel and isinstance(kernel.versions, frozenset) else None

    def fold(
        self,
        graph: Graph,
        kinds: Collection[str],
        given: object,
        *,
        is_valid: bool = True,
        expansion: RuleInfo | None = None,
    ) -> Report:
        """Fold with these kinds of rule, and with kernels for the plugin's ops if "kernel" is one.

        "expand" reads definitions for shapes and values, and `expansion` replaces its op's nodes.

        Raises:
            Violation: A rule failed, or called a valid node malformed.
        """
        groups = self.own.groups() if "rewrite" in kinds or "fuse" in kinds else []
        options = Options(
            groups=groups, strict=is_valid, max_growth=_ANY_GROWTH, trace=[*self._traced]
        )
        try:
            model = NeutralModel(graph, self.version_of, self.host)
            _, report = fold_model(model, _Selection(self, kinds, expansion), options)
        except FoldError as error:
            cause = str(error).removesuffix(". Without --strict the node stays.")
            lines = [f"given {given}, at the {cause}", *getattr(error, "__notes__", ())]
            raise Violation("\n".join(lines)) from None
        for each in report.trace:
            self._traced[each.rule].append(f"{each.op}: {each.outcome}")
        for kept in report.kept:
            if kept.cause is Cause.FAILED:
                raise Violation(f"given {given}, {kept.reason}\n{kept.traceback}".rstrip())
        return report


class _Selection(Registry):
    """Some kinds of the rules under test, which hide an installed copy of themselves."""

    def __init__(
        self, bench: Bench, kinds: Collection[str], expansion: RuleInfo | None = None
    ) -> None:
        super().__init__()
        self._expansion = (expansion,) if expansion else ()
        self._own, self._others, self._kinds = bench.own, bench.others, kinds

    @property
    def rules(self) -> tuple[RuleInfo, ...]:
        return self._own.rules

    def groups(self, domain: str | None = None) -> list[str]:
        return self._own.groups(domain)

    def find(
        self, type: str, *, domain: str = "ge", version: int | None = None
    ) -> KernelInfo | None:
        if "kernel" in self._kinds or not any(self._own.find_rules(type, domain=domain)):
            return self._others.find(type, domain=domain, version=version)
        return None

    def find_rules(self, type: str, *, domain: str, version: int | None = None) -> OpRules:
        own = self._own.find_rules(type, domain=domain, version=version)
        other = self._others.find_rules(type, domain=domain, version=version)
        kinds, expand = self._kinds, own.expand or other.expand
        lowers = "lower" in kinds or ("expand" in kinds and not expand)
        expansion = tuple(
            rule for rule in self._expansion if (rule.domain, rule.type) == (domain, type)
        )
        return OpRules(
            infer=(own.infer if "infer" in kinds else None) if own.infer else other.infer,
            lower=(own.lower or other.lower) if lowers else None,
            rewrites=own.rewrites if "rewrite" in kinds else expansion,
            expand=expand if "expand" in kinds else None,
        )


class RuleTrial:
    """One of the caller's cases, for the rules on a bench."""

    def __init__(self, bench: Bench, case: Case) -> None:
        self.bench = bench
        op = case.op
        self.rules = bench.own.find_rules(op.type, domain=op.domain, version=op.version)
        self.case = self._as_defined(case) if case.expected == () else case

    def _as_defined(self, case: Case) -> Case:
        """The case, with the outputs that the op's definition gives."""
        op, definition = case.op, self.rules.expand and self.rules.expand.function
        if not isinstance(definition, Definition):
            raise ValueError(f"{op.domain}::{op.type} has no definition; give the expected outputs")
        try:
            count = len(definition.trace([Input("") if x else None for x in case.inputs], op.attrs))
            open_case = Case(replace(op, outputs=(None,) * count), case.inputs, Status.NOT_CHANGED)
            built = CaseGraph(open_case, View(), self.bench.version_of)
            for kept in self.bench.fold(built.graph, {"expand"}, built).kept:
                raise NotChanged(kept.reason)
            outputs = [y.array for y in built.graph.outputs]
        except (NotChanged, Violation) as error:
            raise ValueError(f"the definition of {op.type} gives no outputs: {error}") from None
        inputs = [p or x for x, p in zip(case.inputs, case.producers, strict=True)]
        return Case(op, inputs, outputs, rtol=case.rtol, atol=case.atol)

    def cases(self) -> Iterator[Case]:
        """The case, and the same at other sizes wherever kernels can say what it then gives."""
        yield self.case
        tensors = [x for x in leaves(self.case) if x.shape]
        if isinstance(self.case.expected, Status):
            return
        for chosen in dict.fromkeys([*((x,) for x in tensors), tuple(tensors)] if tensors else []):
            for resize in _RESIZINGS:
                with suppress(GekernelError):
                    yield self._recomputed(self.case, {x: Tensor(resize(x.array)) for x in chosen})

    def _recomputed(self, case: Case, changed: Mapping[Tensor, Tensor]) -> Case:
        inputs = [
            self._recomputed(producer, changed) if producer else x and changed.get(x, x)
            for x, producer in zip(case.inputs, case.producers, strict=True)
        ]
        op = replace(case.op, inputs=None, outputs=None)
        tensors = Case(op, inputs, Status.NOT_CHANGED).inputs
        outputs = self.bench.others.compute(op, tensors).unwrap()
        return Case(op, inputs, outputs, rtol=case.rtol, atol=case.atol)


def require_true(values: Sequence[Value], case: Case, built: CaseGraph, given: str) -> None:
    """Hold all that the folder believes of these outputs to what the case expects."""
    if isinstance(case.expected, Status):
        return
    for position, (value, y) in enumerate(zip(values, case.expected, strict=True)):
        claim = f"given {given}, output {position}"
        if not _may_describe(value, y, built):
            raise Violation(f"{claim} is said to be {spelled(value)}, but is {y.desc}")
        if known := Tensor(value.array) if value.constant else built.feeds.get(value):
            before = case.expected[:position]
            require_equal([*before, known], [*before, y], given, case.rtol, case.atol)
        elif value.elements is not None and y.dtype.kind in "iu":
            elements = value.elements
            if not all(map(built.may_be, elements.flat, map(int, y.array.flat))):
                raise Violation(f"{claim} is said to be {elements.tolist()}, but is {y!r}")


def _may_describe(value: Value, y: Tensor, built: CaseGraph) -> bool:
    if value.dtype is not None and value.dtype != y.dtype:
        return False
    if value.shape is None:
        return True
    return len(value.shape) == len(y.shape) and all(map(built.may_be, value.shape, y.shape))
