"""Print the tables of docs/performance.md, and redraw its chart."""

import argparse
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import astuple
from importlib.metadata import version
from pathlib import Path
from statistics import median
from subprocess import CalledProcessError

from benchmarks.consumers import CONSUMERS
from benchmarks.peers import BARE, PEERS
from benchmarks.process import GEKERNEL, ROOT, Command, Cost, answer, cost, python, race

WORK = ROOT / "benchmarks/work"
OUTPUT = WORK / "output/folded.onnx"
EXPORTS = sorted(ROOT.glob("benchmarks/exports/*.onnx"))
PACKAGES = ("numpy", "onnx", "onnxruntime", "onnxscript", "onnxsim", "onnxslim", "polygraphy")
PACKAGES += ("tract", "openvino", "opencv-python-headless")


def model(*recipe: str) -> Path:
    """The file that a command of `benchmarks.models` makes. It is kept for the next run."""
    path = WORK / f"{'-'.join(recipe).removeprefix('fetch-')}.onnx"
    if not path.exists():
        cost(python("models", *recipe, path))
    return path


def folding(tool: str, source: Path) -> Command:
    if tool in PEERS:
        return python("peers", tool, source, OUTPUT)
    return [GEKERNEL, "fold", source, "-o", OUTPUT, *tool.split()[1:]]


def clear_output() -> None:
    """No tool pays for deleting or flushing what the one before it wrote."""
    shutil.rmtree(OUTPUT.parent, ignore_errors=True)
    OUTPUT.parent.mkdir()
    os.sync()


def compare(source: Path, tools: Iterable[str], rounds: int) -> dict[str, Cost]:
    return race({tool: folding(tool, source) for tool in tools}, rounds, clear_output)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def time_and_memory(rounds: int) -> None:
    tools = (BARE, "gekernel", *(tool for tool in PEERS if tool != BARE))
    sources = {"BERT": ROOT / "examples/bert.onnx"}
    sources |= {name: model("fetch", name) for name in ("MiniLM", "piper", "Kokoro")}
    costs = {name: compare(source, tools, rounds) for name, source in sources.items()}
    table(("Tool", *costs), ([tool, *(each[tool] for each in costs.values())] for tool in tools))
    title, chart = "Folding Kokoro-82M (326 MB)", ROOT / "docs/performance.png"
    bars = json.dumps({tool: astuple(each) for tool, each in costs["Kokoro"].items()})
    cost(python("chart", title, bars, chart))


def scale(rounds: int) -> None:
    tools = ("gekernel", "onnxruntime basic", BARE)
    costs = compare(model("llama", "128"), tools, rounds)
    rows: list[list[object]] = [["A Llama of 128 small layers", *costs.values()]]
    # onnxruntime takes minutes on the longer chain, and protobuf cannot save 3 GiB as one file.
    for length in (10_000, 100_000):
        ours, bare = compare(model("chain", str(length)), ("gekernel", BARE), rounds).values()
        rows.append([f"A chain of {length:,} shape nodes", ours, "", bare])
    ours = compare(model("weights"), ["gekernel"], 1)["gekernel"]
    rows.append(["3 GiB of external weights, every eighth transposed", ours, "", ""])
    table(("Model", *tools), rows)


def nodes_left(tool: str, source: Path) -> int | str:
    """The count, or why it does not count. A model without inputs beside it is not run."""
    clear_output()
    try:
        cost(folding(tool, source))
        has_inputs = source.with_suffix(".npz").exists()
        if has_inputs and not answer(python("runtime", "agree", source, OUTPUT)):
            return "wrong"
    except CalledProcessError:
        return "fails"
    count: int = answer(python("models", "count", OUTPUT))
    return count


def nodes(rounds: int) -> None:
    ours = (BARE, "gekernel", "gekernel --fuse")
    tools = (*ours, *(tool for tool in PEERS if tool != BARE))
    published = [model("fetch", name) for name in ("MiniLM", "piper", "Kokoro")]
    rows = {}
    for source in (*published, *EXPORTS):
        counts = [nodes_left(tool, source) for tool in tools]
        best = min(count for count in counts[len(ours) :] if isinstance(count, int))
        rows[source] = [*counts[: len(ours)], best, *counts[len(ours) :]]
    columns = list(zip(*(rows[source] for source in EXPORTS), strict=True))
    totals = [sum(each) if all(isinstance(n, int) for n in each) else "" for each in columns]
    table(
        ("Model", "Before", "gekernel", "With `--fuse`", "Best other", *tools[len(ours) :]),
        [*([source.stem, *row] for source, row in rows.items()), ["All exports", *totals]],
    )


def succeeds(command: Command) -> bool:
    try:
        cost(command)
    except CalledProcessError:
        return False
    return True


def importers(source: Path, command: Command) -> set[str]:
    """The runtimes that run what the command makes of a model, with the right outputs."""
    clear_output()
    if not succeeds(command):
        return set()
    return {each for each in CONSUMERS if succeeds(python("consumers", each, source, OUTPUT))}


def imports(rounds: int) -> None:
    found: defaultdict[str, list[set[str]]] = defaultdict(list)
    for source in EXPORTS:
        pins = answer(python("models", "pins", source))
        commands = {
            tool: folding(tool, source) for tool in (BARE, "onnxsim", "onnxslim", "gekernel")
        }
        commands["gekernel, with pinned inputs"] = [*commands["gekernel"], "--input-shape", *pins]
        for tool, command in commands.items():
            found[tool].append(importers(source, command))
    rows = []
    for tool, sets in found.items():
        lost = sum(len(before - after) for before, after in zip(found[BARE], sets, strict=True))
        rows.append([tool, *(sum(name in each for each in sets) for name in CONSUMERS), lost])
    table((f"Of {len(EXPORTS)} exports, after", *CONSUMERS, "Lost"), rows)


def downstream(rounds: int) -> None:
    dynamic = [source for source in EXPORTS if answer(python("models", "is_dynamic", source))]
    rows, shares = [], []
    for source in (model("fetch", "MiniLM"), model("fetch", "piper"), *dynamic):
        clear_output()
        cost(folding("gekernel", source))
        times = answer(python("runtime", "times", source, OUTPUT, str(rounds)))
        shares.append([after / before for before, after in times])
        cells = (f"{a * 1e3:,.2f} to {b * 1e3:,.2f} ({b / a:.2f})" for a, b in times)
        rows.append([source.stem, *cells])
    medians = (f"{median(each):.2f}" for each in zip(*shares, strict=True))
    table(("Model", "Load, ms", "Run, ms"), [*rows, ["Median", *medians]])


def main() -> None:
    parts = {part.__name__: part for part in (time_and_memory, scale, nodes, imports, downstream)}
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", choices=parts, action="append", help="a table to measure")
    parser.add_argument("--rounds", type=int, default=5, help="timed runs of each command")
    arguments = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    print(f"{os.cpu_count()} cores;", ", ".join(f"{name} {version(name)}" for name in PACKAGES))
    for name in arguments.only or parts:
        parts[name](arguments.rounds)
    clear_output()


if __name__ == "__main__":
    main()
