"""Puts a fold's report into words."""

from collections.abc import Sequence
from shlex import quote

from gekernel_core.cli import _terminal as terminal
from gekernel_core.cli._terminal import counted, say
from gekernel_core.folding import Blocker, Cause, Kept, Report, ShapeStop, listing

_Explained = Kept | ShapeStop | Blocker

_HEADINGS = {
    Cause.FAILED: "A kernel or a rule failed",
    Cause.INVALID: "Malformed",
    Cause.NO_KERNEL: "No kernel",
    Cause.OVER_BUDGET: "Over the budget for size or work, which --max-growth raises",
    Cause.DECLINED: "Declined",
    Cause.PINNED: "Never folded",
    Cause.SKIPPED: "Skipped",
}
_NAMES_SHOWN = 3
_REASONS_SHOWN = 20


def show(report: Report) -> None:
    """The ops before and after, those that shrank most first, and what else there is to know."""
    before, after = report.ops_before, report.ops_after
    ops = sorted({*before, *after}, key=lambda op: (after.get(op, 0) - before.get(op, 0), op))
    counts = [(op, before.get(op, 0), after.get(op, 0)) for op in ops]
    counts.append(("All nodes", report.nodes_before, report.nodes_after))
    rows = [
        (label, f"{old:,}", f"{new:,}", f"{new - old:+,}" if new != old else "")
        for label, old, new in counts
    ]
    old, new = report.bytes_before, report.bytes_after
    change = f"{(new - old) / old:+.1%}" if old and new != old else ""
    rows.append(("Size", size(old), size(new), change))
    terminal.table(("Op", "Before", "After", "Change"), rows, right=(1, 2, 3))
    say()
    say(
        f"Wrote {' and '.join(report.written) or 'no model (a dry run)'} in {report.seconds:.2f} s."
    )
    if report.unneeded:
        say(
            f"The model no longer needs {', '.join(report.unneeded)}. A copy of the old model "
            "would, so that is yours to delete."
        )
    if (check := report.check) is not None and check.passed:
        gap = check.largest_difference
        measured = gap is not None and "difference" not in check.detail
        difference = f" The largest difference is {gap:.3g}." if measured else ""
        say(f"Check passed: {check.detail.rstrip('.')}.{difference}")
    for note in report.notes:
        say(f"Note: {note}")


def explain(report: Report, *, verbose: bool) -> None:
    """The rewrites, the nodes that stayed by cause, op and reason, and those where shapes stop."""
    kept = report.kept
    if report.rewrites:
        say()
        rows = [(r.name, r.plugin, f"{r.applied:,}", f"{r.removed:,}") for r in report.rewrites]
        terminal.table(("Rewrite", "Plugin", "Applied", "Nodes removed"), rows, right=(2, 3))
    if not (kept or report.shape_stops or report.blockers):
        say()
        say("No candidate stayed: every node that is left depends on the model's inputs.")
    for cause, heading in _HEADINGS.items():
        nodes = [each for each in kept if each.cause is cause]
        if nodes:
            say()
            say(f"{heading} ({counted(len(nodes), 'node')})", bold=True)
            _list_reasons(nodes, verbose)
        if nodes and cause is Cause.NO_KERNEL:
            _advise(nodes, "kernel")
    explain_shapes(report.shape_stops, kept, verbose=verbose)
    explain_blockers(report.blockers, verbose=verbose)


def explain_blockers(blockers: Sequence[Blocker], *, verbose: bool) -> None:
    """The branches and loops, and the dims that data decide, with the options that settle them."""
    for is_control_flow, heading in ((True, "Control flow"), (False, "Dims that the data decide")):
        nodes = [each for each in blockers if each.is_control_flow == is_control_flow]
        if nodes:
            say()
            say(f"{heading} ({counted(len(nodes), 'node')})", bold=True)
            _list_reasons(nodes, verbose)


def explain_shapes(stops: Sequence[ShapeStop], kept: Sequence[Kept] = (), *, verbose: bool) -> None:
    """The ops at which shapes stop, what waits behind them, and what would help."""
    if not stops:
        return
    say()
    say(f"Shapes stop here ({counted(len(stops), 'node')})", bold=True)
    _list_reasons(stops, verbose)
    advised = {(k.op, k.domain, k.install) for k in kept if k.cause is Cause.NO_KERNEL}
    ruleless = [s for s in stops if not (s.has_rule or (s.op, s.domain, s.install) in advised)]
    _advise(ruleless, "shape rule")


def trace(report: Report) -> None:
    """For each traced rule, the nodes that it tried."""
    for rule in dict.fromkeys(each.rule for each in report.trace):
        tried = [each for each in report.trace if each.rule == rule]
        say()
        say(f"{rule} tried {counted(len(tried), 'node')}", bold=True)
        for each in tried:
            say(f"  {each.op} {each.node}: {each.outcome}")


def warn(report: Report, *, verbose: bool) -> None:
    """What even --quiet does not hide: faults, and a check that could not be made."""
    faults = [each for each in report.kept if each.cause in (Cause.FAILED, Cause.INVALID)]
    if faults:
        first = faults[0]
        terminal.warning(
            f"{counted(len(faults), 'node')} stayed because of a fault, first {first.op} node "
            f"{first.node!r}: {first.reason} (--explain lists them, --verbose shows tracebacks, "
            "--strict stops)"
        )
    if verbose:
        for traceback in dict.fromkeys(each.traceback for each in faults):
            terminal.traceback(traceback)
    if report.check is not None and not report.check.passed:
        terminal.warning(f"the result is NOT checked: {report.check.detail}")


def _list_reasons(nodes: Sequence[_Explained], verbose: bool) -> None:
    groups: dict[tuple[str, str], list[_Explained]] = {}
    for each in nodes:
        reason = _deciders(each, verbose) if isinstance(each, Blocker) else each.reason
        groups.setdefault((each.op, reason), []).append(each)
    ranked = sorted(groups.items(), key=lambda group: -(_waiting(group[1]) or len(group[1])))
    shown = ranked if verbose else ranked[:_REASONS_SHOWN]
    for (op, reason), members in shown:
        names = some([each.node for each in members], verbose)
        behind = _waiting(members)
        say(f"  {op}: {reason}")
        say(f"    {names}, with {counted(behind, 'node')} waiting" if behind else f"    {names}")
    if len(shown) < len(ranked):
        say(f"  and {counted(len(ranked) - len(shown), 'more reason')}; --verbose lists them")


def _deciders(blocker: Blocker, verbose: bool) -> str:
    parts = [
        f"the {kind}{'s' * (len(names) > 1)} {some(names, verbose)}"
        for kind, names in (("input", blocker.inputs), ("dim", blocker.dims))
        if names
    ]
    remedy = f"fold with {blocker.remedy}" if blocker.remedy else "no option settles it"
    return f"decided by {' and '.join(parts) or 'no input'}; {remedy}"


def _waiting(nodes: Sequence[_Explained]) -> int:
    return sum(each.waiting for each in nodes if isinstance(each, ShapeStop))


def some(names: Sequence[str], verbose: bool) -> str:
    return listing(names, len(names) if verbose else _NAMES_SHOWN)


def _advise(nodes: Sequence[Kept | ShapeStop], lacking: str) -> None:
    by_plugin: dict[str, dict[tuple[str, str], None]] = {}
    for each in nodes:
        by_plugin.setdefault(each.install, {})[each.op, each.domain] = None
    unserved = list(by_plugin.pop("", ()))
    for plugin, ops in by_plugin.items():
        names = some([op for op, _ in ops], verbose=False)
        say(f"  Install {plugin}, which is not loaded. It has {lacking}s for ops such as {names}.")
    if unserved:
        say(f"  Install a plugin that has the {lacking}, or start one:")
    for op, domain in unserved[:_NAMES_SHOWN]:
        say(f"    gekernel new my-kernels --op {quote(op)} --domain {quote(domain)}")


def size(nbytes: int) -> str:
    for power, unit in ((3, "GiB"), (2, "MiB"), (1, "KiB")):
        if nbytes >= 1024**power:
            return f"{nbytes / 1024**power:,.1f} {unit}"
    return f"{nbytes:,} B"
