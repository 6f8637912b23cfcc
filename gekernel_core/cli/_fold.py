"""`gekernel fold`."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import gekernel_core as core
from gekernel_core.cli import _arguments as arguments
from gekernel_core.cli._failure import reporting_failure
from gekernel_core.cli._listing import warning_of_problems

if TYPE_CHECKING:
    from gekernel_core.folding import Report

_flag = partial(click.option, is_flag=True)
_file = partial(click.option, metavar="FILE", type=arguments.PATH)
_list = partial(click.option, metavar="NAME", multiple=True)
_names = partial(_list, callback=arguments.names)
_types = partial(_names, metavar="TYPE")


@click.command(cls=arguments.ListsCommand, options_metavar="-o FILE [OPTIONS]")
@click.argument("model", type=arguments.PATH)
@click.option(
    "-o",
    "--out",
    "target",
    metavar="FILE",
    callback=arguments.file_to_write,
    help="Where to write the folded model. It may be MODEL itself.",
)
@_list("--output", "outputs", help="Keep only these tensors, as the outputs, and what they need.")
@_list("--input", "inputs", help="Make these tensors inputs, and cut off what computed them.")
@_list(
    "--set",
    "values",
    metavar="NAME=VALUE",
    callback=arguments.values,
    help="Make an input a constant, such as false, 1,2,3 or @FILE.npy.",
)
@_list(
    "--input-shape",
    "input_shapes",
    metavar="NAME=1,3,224,224",
    callback=arguments.shapes,
    help="Pin or change an input's shape. -1, ? or a name keeps a dim dynamic.",
)
@_list(
    "--dim",
    "dims",
    metavar="NAME=SIZE",
    callback=arguments.dims,
    help="Pin a named dim, as in batch=1, or bound it, as in seq=1..512.",
)
@_flag("--trust-shapes", help="Believe dim names, and the shapes of unknown ops.")
@click.option(
    "--no-shapes", "write_shapes", flag_value=False, default=True, help="Record no tensor's shape."
)
@_flag("--formulas", help="Record dims as formulas, such as past + seq.")
@click.option(
    "--max-growth",
    metavar="SIZE",
    callback=arguments.size,
    help="How much the model may grow, such as 0 or 10MB.  [default: 1% + 64 KiB]",
)
@_flag("--freeze-defaults", help="Treat inputs with a default as constants.")
@_flag("--keep-functions", help="Do not inline local functions.")
@_flag("--fuse", help="Also fuse arithmetic, which may change rounding.")
@_flag("--unroll-loops", help="Unroll the loops of a known trip count.")
@_flag("--assume-finite", help="Remove guards against NaN activations.")
@_names("--group", "groups", help="Also run a plugin's optional rewrites of this group.")
@_types("--avoid-op", "avoid_ops", help="Expand these ops, which the target lacks, into others.")
@_file("--supported-ops", callback=arguments.op_list, help="Use only the ops that this file lists.")
@_types("--skip-op", "skip_ops", help="Leave the nodes of these op types as they are.")
@_names("--skip-rule", "skip_rules", help="Do without a rewrite, shape rule or lowering.")
@_flag("--strict", help="Stop at a malformed node or a plugin that fails.")
@_flag("--external-data", help="Write the weights to a file beside the model.")
@_flag("--check", help="Run both models, and write only if they agree.")
@_file("--feeds", metavar="FILE.npz", help="Check on these inputs.")
@click.option("--rtol", metavar="NUMBER", type=float, help="Check with this relative tolerance.")
@click.option("--atol", metavar="NUMBER", type=float, help="Check with this absolute tolerance.")
@_file("--check-library", "check_libraries", multiple=True, help="Check with this op library.")
@click.option(
    "--check-timeout",
    metavar="SECONDS",
    type=float,
    default=60,
    help="How long the check waits for each load or run.  [default: 60]",
)
@_flag("--dry-run", help="Print the summary and write no model. It needs no -o.")
@_flag("--explain", help="Say why nodes stayed, and what blocks a compiler.")
@_names("--trace", help="Say what a rule made of each node that it tried.")
@_file("--report", "report_path", metavar="FILE.json", help="Save the report as JSON.")
@_flag("-q", "--quiet", help="Print no summary and no progress.")
@_flag("-v", "--verbose", help="Show tracebacks, and explain every node.")
@arguments.plugin_choice
def fold(
    model: Path,
    target: Path | None,
    explain: bool,
    report_path: Path | None,
    quiet: bool,
    verbose: bool,
    only: list[str] | None,
    exclude: list[str] | None,
    **options: Any,
) -> None:
    """Fold the constants and shapes in MODEL.

    An option that takes names may be repeated or, after MODEL, be followed by several.

    \b
      gekernel fold model.onnx -o folded.onnx --dim batch=1 --check
      gekernel fold model.onnx --set use_cache=false --dry-run
      gekernel fold graph.pb -o folded.pb --output logits loss
    """
    from gekernel_core.cli import _summary as summary
    from gekernel_core.cli._progress import progress_bar

    if target is None and not options["dry_run"]:
        mistaken = "; --output names an output of the graph" if options["outputs"] else ""
        raise click.UsageError(f"say where to write the folded model, with -o FILE{mistaken}")
    if report_path is not None:
        _require_report_path(report_path, model=model, target=target, feeds=options["feeds"])
    options["find_blockers"] = explain or report_path is not None
    registry = core.discover(only=only, exclude=exclude)
    with (
        reporting_failure(model, registry, verbose),
        warning_of_problems(registry, verbose),
        progress_bar(wanted=not quiet) as progress,
    ):
        report = core.fold(model, target, registry=registry, progress=progress, **options)
    if report_path is not None:  # Before printing, which a closed pipe can cut short.
        _save(report, report_path)
    if not quiet:
        summary.show(report)
    if explain:
        summary.explain(report, verbose=verbose)
    summary.trace(report)
    summary.warn(report, verbose=verbose)


def _require_report_path(path: Path, **others: Path | None) -> None:
    from gekernel_core.folding._files import require_writable

    try:
        for role, other in others.items():
            if other is not None and _same_file(path, other):
                raise core.GekernelError(f"--report {path} is also the {role}; name another file")
        require_writable(path)
    except OSError as error:
        raise core.GekernelError(
            f"cannot write {path}: {error.strerror}; name another file"
        ) from None
    # Only the front end knows which files hold a model's weights, but none is named like this.
    if path.suffix.lower() != ".json":
        raise core.GekernelError(f"--report {path}: give the report a name that ends in .json")


def _same_file(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)


def _save(report: "Report", path: Path) -> None:
    import json

    from gekernel_core.folding import replacing

    try:
        with replacing(path) as staged:
            staged.write_text(json.dumps(report.to_dict(), indent=2) + "\n", "utf-8")
    except OSError as error:
        done = f"wrote {report.written[0]}, but " if report.written else ""
        raise core.GekernelError(
            f"{done}cannot write {path}: {error.strerror}; name another file"
        ) from None
