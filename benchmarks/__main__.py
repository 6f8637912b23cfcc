"""Measure every target beside the peers, print the tables of docs/performance.md, redraw its chart.

Exits with 1 if a target is missed.
"""

import argparse
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from importlib.metadata import version
from pathlib import Path
from subprocess import CalledProcessError

from benchmarks.peers import PEERS
from benchmarks.process import GEKERNEL, ROOT, Command, Cost, answer, cost, python, race

WORK = ROOT / "benchmarks/work"
OUTPUT = WORK / "output/folded.onnx"
TOOLS = ("gekernel", *PEERS)
PACKAGES = ("numpy", "onnx", "onnxruntime", "onnxscript", "onnxsim", "onnxslim", "polygraphy")
DISCOVER = "import gekernel_core, sys; gekernel_core.discover(); assert 'onnx' not in sys.modules"


@dataclass(frozen=True)
class Target:
    work: str
    wanted: str
    measured: str
    met: bool


def model(*recipe: str) -> Path:
    """The file that a command of `benchmarks.models` makes. It is kept for the next run."""
    path = WORK / f"{'-'.join(recipe)}.onnx"
    if not path.exists():
        cost(python("models", *recipe, path))
    return path


def folding(tool: str, source: Path) -> Command:
    if tool == "gekernel":
        return [GEKERNEL, "fold", source, "-o", OUTPUT]
    return python("peers", tool, source, OUTPUT)


def clear_output() -> None:
    """No tool pays for deleting or flushing what the one before it wrote."""
    shutil.rmtree(OUTPUT.parent, ignore_errors=True)
    OUTPUT.parent.mkdir()
    os.sync()


def compare(source: Path, tools: Iterable[str], rounds: int) -> dict[str, Cost]:
    return race({tool: folding(tool, source) for tool in tools}, rounds, clear_output)


def model_targets(kokoro: Mapping[str, Cost], rounds: int) -> Iterator[Target]:
    rivals = ("onnxsim", "onnxscript fold_constants")
    piper = compare(model("fetch", "piper"), ("gekernel", *rivals), rounds)
    ours, theirs = piper["gekernel"].seconds, min(piper[tool].seconds for tool in rivals)
    yield Target(
        "piper, 64 MB",
        "2x as fast as the faster of onnxsim and onnxscript's `fold_constants`",
        f"{theirs / ours:.1f}x: {ours:.2f} s against {theirs:.2f} s",
        theirs >= 2 * ours,
    )
    (ours, peak), theirs = astuple(kokoro["gekernel"]), kokoro["onnxruntime basic"].seconds
    yield Target(
        "Kokoro, 326 MB",
        "faster than onnxruntime's basic level; at most 200 MiB",
        f"{ours:.2f} s against {theirs:.2f} s; {peak:.0f} MiB",
        ours < theirs and peak <= 200,
    )
    ours, peak = astuple(compare(model("weights"), ["gekernel"], 1)["gekernel"])
    yield Target(
        "3 GiB of external weights, every eighth transposed",
        "at most 400 MiB",
        f"{peak:.0f} MiB, in {ours:.1f} s",
        peak <= 400,
    )
    short = compare(model("chain", "10000"), ("gekernel", "onnxscript optimize"), rounds)
    ours = compare(model("chain", "100000"), ["gekernel"], rounds)["gekernel"].seconds
    ratio, theirs = ours / short["gekernel"].seconds, short["onnxscript optimize"].seconds
    yield Target(
        "A chain of 100,000 shape nodes",
        "at most 12x the time of 10,000; no longer than onnxscript's `optimize` on 10,000",
        f"{ratio:.1f}x; {ours:.2f} s against {theirs:.2f} s",
        ratio <= 12 and ours <= theirs,
    )


def start_up_targets(rounds: int) -> Iterator[Target]:
    commands: dict[str, Command] = {
        "numpy": [sys.executable, "-c", "import numpy"],
        "`discover()` with all plugins": [sys.executable, "-c", DISCOVER],
        "`gekernel --help`": [GEKERNEL, "--help"],
    }
    costs = race(commands, 5 * rounds)
    base = costs.pop("numpy").seconds
    for work, each in costs.items():
        measured = f"{each.seconds / base:.2f}x: {each.seconds:.3f} s against {base:.3f} s"
        yield Target(work, "at most 2x `import numpy`", measured, each.seconds <= 2 * base)


def nodes_left(tool: str, source: Path) -> str:
    clear_output()
    try:
        cost(folding(tool, source))
    except CalledProcessError:
        return "fails"
    return f"{answer(python('models', 'count', OUTPUT)):,}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print()
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="more models to count the nodes of")
    parser.add_argument("--rounds", type=int, default=5, help="timed runs of each command")
    arguments = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    print(f"{os.cpu_count()} cores;", ", ".join(f"{name} {version(name)}" for name in PACKAGES))

    kokoro = compare(model("fetch", "Kokoro"), TOOLS, arguments.rounds)
    targets = [
        *model_targets(kokoro, arguments.rounds),
        *start_up_targets(arguments.rounds),
    ]
    rows = [(t.work, t.wanted, t.measured, "yes" if t.met else "**no**") for t in targets]
    table(("Work", "Target", "Measured", "Met"), rows)

    sources = {name: model("fetch", name) for name in ("MiniLM", "piper", "Kokoro")}
    sources |= {path.stem: path.resolve() for path in arguments.models}
    *folders, unchanged = TOOLS
    counts = [
        [name, *(nodes_left(tool, source) for tool in (unchanged, *folders))]
        for name, source in sources.items()
    ]
    table(("Model", "Before", *folders), counts)
    clear_output()

    from benchmarks.chart import draw

    draw("Folding Kokoro-82M (326 MB), whole process", kokoro, ROOT / "docs/performance.png")
    return 0 if all(target.met for target in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
