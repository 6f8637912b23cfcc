"""`gekernel fold`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import gekernel_core as core
from gekernel_core.cli import _arguments as arguments
from gekernel_core.cli._failure import reporting_failure
from gekernel_core.cli._listing import warning_of_problems

if TYPE_CHECKING:
    from gekernel_core.folding import Report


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
@click.option(
    "--output",
    "outputs",
    metavar="NAME",
    multiple=True,
    help="Keep only these tensors, as the outputs, and what they need.",
)
@click.option(
    "--input",
    "inputs",
    metavar="NAME",
    multiple=True,
    help="Make these tensors inputs, and cut off what computed them.",
)
@click.option(
    "--set",
    "values",
    metavar="NAME=VALUE",
    multiple=True,
    callback=arguments.values,
    help="Make an input a constant, such as false, 1,2,3 or @FILE.npy.",
)
@click.option(
    "--input-shape",
    "input_shapes",
    metavar="NAME=1,3,224,224",
    multiple=True,
    callback=arguments.shapes,
    help="Pin an input's shape. -1, ? or a name keeps a dim dynamic.",
)
@click.option(
    "--dim",
    "dims",
    metavar="NAME=SIZE",
    multiple=True,
    callback=arguments.dims,
    help="Pin a named dim, as in batch=1, or bound it, as in seq=1..512.",
)
@click.option(
    "--trust-shapes", is_flag=True, help="Believe dim names, and the shapes of unknown ops."
)
@click.option(
    "--no-shapes", "write_shapes", flag_value=False, default=True, help="Record no tensor's shape."
)
@click.option("--formulas", is_flag=True, help="Record dims as formulas, such as past + seq.")
@click.option(
    "--max-growth",
    metavar="SIZE",
    callback=arguments.size,
    help="How much the model may grow, such as 0 or 10MB.  [default: 1% + 64 KiB]",
)
@click.option("--freeze-defaults", is_flag=True, help="Treat inputs with a default as constants.")
@click.option("--keep-functions", is_flag=True, help="Do not inline local functions.")
@click.option("--fuse", is_flag=True, help="Also fuse arithmetic, which may change rounding.")
@click.option("--unroll-loops", is_flag=True, help="Unroll the loops of a known trip count.")
@click.option("--assume-finite", is_flag=True, help="Remove guards against NaN activations.")
@click.option(
    "--group",
    "groups",
    metavar="NAME",
    multiple=True,
    callback=arguments.names,
    help="Also run a plugin's optional rewrites of this group.",
)
@click.option(
    "--avoid-op",
    "avoid_ops",
    metavar="TYPE",
    multiple=True,
    callback=arguments.names,
    help="Expand these ops, which the target lacks, into others.",
)
@click.option(
    "--supported-ops",
    metavar="FILE",
    type=arguments.PATH,
    callback=arguments.op_list,
    help="Use only the ops that this file lists.",
)
@click.option(
    "--skip-op",
    "skip_ops",
    metavar="TYPE",
    multiple=True,
    callback=arguments.names,
    help="Leave the nodes of these op types as they are.",
)
@click.option(
    "--skip-rule",
    "skip_rules",
    metavar="NAME",
    multiple=True,
    callback=arguments.names,
    help="Do without a rewrite, shape rule or lowering.",
)
@click.option("--strict", is_flag=True, help="Stop at a malformed node or a plugin that fails.")
@click.option("--external-data", is_flag=True, help="Write the weights to a file beside the model.")
@click.option("--check", is_flag=True, help="Run both models, and write only if they agree.")
@click.option("--feeds", metavar="FILE.npz", type=arguments.PATH, help="Check on these inputs.")
@click.option("--rtol", metavar="NUMBER", type=float, help="Check with this relative tolerance.")
@click.option("--atol", metavar="NUMBER", type=float, help="Check with this absolute tolerance.")
@click.option(
    "--check-library",
    "check_libraries",
    metavar="FILE",
    type=arguments.PATH,
    multiple=True,
    help="Check with this custom op library loaded.",
)
@click.option(
    "--check-timeout",
    metavar="SECONDS",
    type=float,
    default=60,
    help="How long the check waits for each load or run.  [default: 60]",
)
@click.option(
    "--dry-run", is_flag=True, help="Print the summary and write no model. It needs no -o."
)
@click.option("--explain", is_flag=True, help="Say why nodes stayed, and what blocks a compiler.")
@click.option(
    "--trace",
    metavar="NAME",
    multiple=True,
    callback=arguments.names,
    help="Say what a rule made of each node that it tried.",
)
@click.option(
    "--report",
    "report_path",
    metavar="FILE.json",
    type=arguments.PATH,
    help="Save the report as JSON.",
)
@click.option("-q", "--quiet", is_flag=True, help="Print no summary and no progress.")
@click.option("-v", "--verbose", is_flag=True, help="Show tracebacks, and explain every node.")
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
