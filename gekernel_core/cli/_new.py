"""`gekernel new`."""

import re
from importlib.util import find_spec
from pathlib import Path
from shlex import quote
from string import Template

import click

from gekernel_core._errors import GekernelError
from gekernel_core.cli._terminal import say

_TEMPLATES = Path(__file__).with_name("_template")
_FILES = {
    "pyproject.toml": "pyproject.toml.in",
    "README.md": "README.md.in",
    "$package/__init__.py": "plugin.py.in",
    "tests/test_$plugin.py": "tests.py.in",
}


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path, readable=False))
@click.option("--op", metavar="TYPE", required=True, help="The op type, such as Scale.")
@click.option(
    "--domain",
    metavar="DOMAIN",
    required=True,
    help="The op's domain, such as com.acme. ONNX's default domain is ai.onnx.",
)
def new(folder: Path, op: str, domain: str) -> None:
    """Start a plugin in DIR, with a working kernel, its shape rule and their tests.

    DIR must be new or empty. The plugin is named after it.
    """
    try:
        if folder.is_symlink() or (folder.exists() and not _is_empty_folder(folder)):
            raise GekernelError(f"{folder} exists and is not an empty folder; name a new one")
        names = _names(folder, op, domain or "ai.onnx")
        _write(folder, names)
    except OSError as error:
        raise GekernelError(
            f"cannot create {folder}: {error.strerror}; name another folder"
        ) from None
    # Without the dot, pip would take a bare name for one to download.
    path = quote(str(folder) if folder.is_absolute() or not folder.name else f"./{folder}")
    say(f"Created {names['distribution']}, for {names['domain']}::{op}.")
    say(f"Its kernel and its shape rule are in {folder / names['package'] / '__init__.py'}.")
    say("Install and test it in the environment that holds gekernel:")
    say()
    say(f"    pip install --no-deps -e {path}")
    say(f"    pytest {path}")


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not any(path.iterdir())


def _names(folder: Path, op: str, domain: str) -> dict[str, str]:
    """What the templates are filled with. None of it needs quoting in Python, TOML or Markdown."""
    if not re.fullmatch(r"_*[A-Za-z][\w.:-]*", op, re.ASCII):
        raise GekernelError(
            f"--op {op!r}: begin with a letter, and use only ASCII letters, digits and _ . : -"
        )
    if not re.fullmatch(r"[\w.:/-]+", domain, re.ASCII):
        raise GekernelError(f"--domain {domain!r}: use only ASCII letters, digits and _ . : / -")
    words = _words(folder.resolve().name.lower())
    words = (words[1:] if words[:1] == ["gekernel"] else words) or _words(op.lower())
    # The prefix keeps the package clear of keywords and of everybody else's modules.
    package = "_".join(["gekernel", *words])
    if (spec := find_spec(package)) and spec.origin:
        raise GekernelError(f"a package named {package} is installed; give DIR another name")
    return {
        "op": op,
        "domain": domain,
        "kernel": "".join(word[0].upper() + word[1:] for word in _words(op)) + "Kernel",
        "plugin": "_".join(words),
        "package": package,
        "distribution": package.replace("_", "-"),
    }


def _words(text: str) -> list[str]:
    return re.findall(r"[A-Za-z0-9]+", text)


def _write(folder: Path, names: dict[str, str]) -> None:
    """Write every file, or leave nothing behind."""
    made: list[Path] = []
    try:
        for name, template in _FILES.items():
            path = folder / Template(name).substitute(names)
            text = Template((_TEMPLATES / template).read_text("utf-8")).substitute(names)
            for parent in reversed(path.parents):
                if not parent.exists():
                    parent.mkdir()
                    made.append(parent)
            with path.open("x", encoding="utf-8") as file:
                made.append(path)
                file.write(text)
    except BaseException:
        for path in reversed(made):
            (Path.rmdir if path.is_dir() else Path.unlink)(path)
        raise
