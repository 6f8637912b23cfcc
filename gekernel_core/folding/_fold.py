"""A fold from start to finish."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any, TypeVar, cast

from gekernel_core._errors import FoldError, suggestion
from gekernel_core._plugins.discovery import discover
from gekernel_core._plugins.registry import Registry
from gekernel_core.folding._attempts import fold_until_settled
from gekernel_core.folding._bisection import blaming_failed_check
from gekernel_core.folding._context import FoldContext
from gekernel_core.folding._evaluation.scratch import Scratch
from gekernel_core.folding._files import (
    frontend_for,
    require_fitting_name,
    require_support,
    require_writable,
)
from gekernel_core.folding._model import Model
from gekernel_core.folding._op_counts import with_short_names
from gekernel_core.folding._options import Options
from gekernel_core.folding._report import Cause, Files, Report, ShapeStop
from gekernel_core.folding._restrictions import Restrictions
from gekernel_core.folding._rewriting.accounting import count_rewrites
from gekernel_core.folding._rewriting.groups import group_advice, require_groups
from gekernel_core.folding._rewriting.legalization import require_legal
from gekernel_core.folding._rule_names import idle_traces, require_rules
from gekernel_core.folding._shape_stops import shape_stops
from gekernel_core.folding._sizing.planner import Plan

_Model = TypeVar("_Model", bound=Model)


def fold(
    src: str | PathLike[str],
    dst: str | PathLike[str] | None = None,
    *,
    registry: Registry | None = None,
    dry_run: bool = False,
    **options: Any,
) -> Report:
    """Fold the model in a file.

    Args:
        src: The model.
        dst: Where to write the result. It may be `src`, and a dry run does not need it.
        registry: The kernels and rules to use; by default `discover()`.
        dry_run: Give the report, of a check too, but leave no file.
        **options: The command's options, as `gekernel_core.folding.Options` lists them.

    Returns:
        What was done, and why the nodes that stayed did.

    Raises:
        FoldError: The model cannot be read, folded or written. `dst` is as it was.
    """
    started = perf_counter()
    if not isinstance(src, str | PathLike):
        raise FoldError(_not_a_path(src))
    if not (isinstance(dst, str | PathLike) or (dry_run and dst is None)):
        raise FoldError("say where to write the folded model: fold(src, dst) takes two paths")
    source, target, chosen = Path(src), None if dst is None else Path(dst), Options(**options)
    registry = discover() if registry is None else registry
    try:
        frontend = frontend_for(source, registry)
        require_support(frontend, chosen)
        if target is not None:
            require_writable(target)
            require_fitting_name(source, target, frontend, registry)
        model = frontend.open(source, chosen, registry)
        if dry_run:
            with TemporaryDirectory(prefix="gekernel-") as folder:
                target = Path(folder, (target or source.absolute()).name)
                _, report = fold_model(model, registry, chosen, target, saves=chosen.check)
            report = replace(report, written=())
        else:
            _, report = fold_model(model, registry, chosen, target)
    except OSError as error:
        into = f" into {target}" if target else ""
        where = f" ({error.filename})" if error.filename else ""
        raise FoldError(
            f"cannot fold {source}{into}: {error.strerror or error}{where}; check the paths, "
            "their permissions and the free space"
        ) from None
    return replace(report, seconds=perf_counter() - started)


def _not_a_path(given: object) -> str:
    package = type(given).__module__.partition(".")[0]
    model = "onnx_ir.to_proto(model)" if package == "onnx_ir" else "model"
    return (
        f"gekernel_core.fold takes the path of a file, not a {type(given).__name__}; for an ONNX "
        f"model in memory, call gekernel_onnx.fold({model})"
    )


def fold_model(
    model: _Model,
    registry: Registry,
    options: Options,
    target: Path | None = None,
    *,
    saves: bool = True,
) -> tuple[_Model, Report]:
    """Fold an opened model and, given a `target`, save it; without one all stays in memory.

    Unless it `saves`, the target only gives the output its name and the scratch file its folder.
    The model that is returned holds the output. It is another object if the fold started again.
    """
    started = perf_counter()
    before = dict(model.count_ops())
    notes = require_groups(model, registry, options)
    require_rules(registry, options)
    unknown_ops = model.target.check_names(registry)
    registry = registry._without_rules(options.skip_rules)
    with closing(Scratch(target and target.parent)) as scratch:
        context, plan = fold_until_settled(
            FoldContext.begin(model, registry, options, scratch, Restrictions()), target
        )
        require_legal(context, plan.left, unknown_ops)
        model = cast(_Model, context.model)
        nbytes, shape_notes = _with_shapes(model, plan, options, target)
        notes += (*unknown_ops, *shape_notes, *group_advice(context))
        with blaming_failed_check(context, target):
            check = model.save(target) if target and saves else None
            if target is None and options.check:
                check = model.check_in_memory()
        files = model.files(target) if target and saves else Files()
    for node, reason in plan.left.items():
        context.diagnostics.add(node, Cause.OVER_BUDGET, reason)
    kept, unseen_faults = context.diagnostics.summary(model.graph)
    trace = tuple(context.diagnostics.outcomes.values())
    notes += context.diagnostics.unapplied_notes(model.graph)
    notes += idle_traces(registry, options, trace)
    before, after = with_short_names(before, model.count_ops())
    stops = shape_stops(model, registry, context.diagnostics)
    return model, Report(
        ops_before=before,
        ops_after=after,
        bytes_before=model.nbytes,
        bytes_after=nbytes,
        seconds=perf_counter() - started,
        kept=kept,
        notes=(*model.notes(), *notes, *unseen_faults, *_advice(context, stops)),
        problems=tuple(map(str, registry.problems)),
        check=check,
        written=tuple(map(str, files.written)),
        unneeded=tuple(map(str, files.unneeded)),
        rewrites=count_rewrites(context.applied, model.graph),
        shape_stops=stops,
        trace=trace,
        blockers=tuple(model.blockers()) if options.find_blockers else (),
    )


def _with_shapes(
    model: Model, plan: Plan, options: Options, target: Path | None
) -> tuple[int, list[str]]:
    """Record the shapes, unless they would overrun an explicit limit. Gives the size, and notes."""
    nbytes = model.record_shapes(target) if options.write_shapes else None
    if nbytes is None or nbytes <= plan.limit or options.max_growth is None:
        return nbytes or plan.nbytes, []
    needed = options.max_growth + nbytes - plan.limit
    return model.apply(target), [
        f"No shapes are recorded: they would fit with --max-growth {needed}."
    ]


def _missing_plugins(context: FoldContext, stops: Sequence[ShapeStop]) -> list[str]:
    """The distributions for want of which nodes stayed, or shapes stopped."""
    wanted = context.diagnostics.wanted_plugins
    for_kernels = map(wanted.get, context.model.graph.all_nodes()) if wanted else ()
    return sorted({name for name in (*for_kernels, *(stop.install for stop in stops)) if name})


def _advice(context: FoldContext, stops: Sequence[ShapeStop]) -> list[str]:
    options, advice = context.options, []
    if not context.registry.kernels:
        advice.append(
            "No kernel is loaded, so nothing was computed. Install the kernel plugins "
            "(gekernel-math, gekernel-array and the others) from where you got gekernel-core."
        )
    elif missing := _missing_plugins(context, stops):
        advice.append(
            f"More would fold with {', '.join(missing)}. Install what is missing from where you "
            "got gekernel-core."
        )
    if options.skip_ops:
        present = {node.type for nodes in context.visited.nodes.values() for node in nodes}
        advice += [
            f"--skip-op: found no {op_type!r} node to fold.{suggestion(op_type, sorted(present))}"
            for op_type in options.skip_ops
            if op_type not in present
        ]
    return advice
