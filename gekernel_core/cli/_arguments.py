"""Reads the values of options."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar
from unicodedata import normalize

import click

_T = TypeVar("_T")
_Command = TypeVar("_Command", bound=Callable[..., Any])

# The folder judges paths itself, with better messages than click's.
PATH = click.Path(path_type=Path, readable=False)

_NUMBER = r"[0-9]{1,20}"
_OP_NAME = r"([\w.-]*::)?[^\W\d][\w.]*"
_VERDICTS = ("yes", "no", "y", "n", "true", "false", "supported", "unsupported")
_DYNAMIC = ("-1", "?", "*", "None")
_Shape = tuple[int | str | None, ...]
_SIZE = rf"({_NUMBER})(?:\.({_NUMBER}))?\s*(?:([kmgt])(ib|b|)|b|)"


class ListsCommand(click.Command):
    """After the argument, `--option a b` means `--option a --option b` where that may repeat.

    Before the argument it does not, since `b` could be the argument.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [p for p in self.params if isinstance(p, click.Option) and not p.is_flag]
        by_flag = {flag: option for option in options for flag in option.opts}
        awaited = sum(isinstance(param, click.Argument) for param in self.params)
        repeated: list[str] = []
        option = None
        words = iter(args)
        for word in words:
            if word == "--":
                repeated += [word, *words]
            elif not awaited and option and _continues(option, word):
                repeated[-1] += f" {word}"
            elif word.startswith("-"):
                repeated.append(word)
                option = by_flag.get(word.partition("=")[0])
                if word in by_flag and (value := next(words, None)) is not None:
                    repeated.append(value)
            elif awaited or option is None or not option.multiple:
                repeated.append(word)
                awaited, option = max(awaited - 1, 0), None
            else:
                repeated += [option.opts[0], word]
        return super().parse_args(ctx, repeated)


def _continues(option: click.Option, word: str) -> bool:
    """Whether the shell has split a shape, a range or a list at a space before this word."""
    if option.callback is shapes:
        return bool(re.fullmatch(r"(-1|[^-=:])[^=:]*", word))
    if option.callback is dims:
        return bool(re.fullmatch(r"=?[\d.]*", word))
    return option.callback is values and bool(re.fullmatch(r"(-[\d.]|[^-=])[^=]*", word))


def plugin_choice(command: _Command) -> _Command:
    """Add --only and --exclude."""
    for flag, text in (
        ("--exclude", "Do not load these plugins."),
        ("--only", "Load only these plugins."),
    ):
        click.option(flag, metavar="PLUGIN", multiple=True, callback=names, help=text)(command)
    return command


def names(ctx: click.Context, param: click.Parameter, given: Sequence[str]) -> list[str] | None:
    """Names, which commas may separate; `None` if the option was not given."""
    if not given:
        return None
    return [name.strip() for text in given for name in text.split(",") if name.strip()]


def op_list(ctx: click.Context, param: click.Parameter, path: Path | None) -> list[str] | None:
    """The op names in a file, between commas, semicolons or spaces. `#` begins a comment."""
    if path is None:
        return None
    try:
        lines = normalize("NFKC", path.read_text("utf-8-sig")).splitlines()
    except OSError as error:
        raise click.BadParameter(f"cannot read {path}: {error.strerror}; name a file") from None
    except UnicodeDecodeError:
        raise click.BadParameter(f"{path} is not UTF-8 text; save it as that") from None
    found = []
    for number, line in enumerate(lines, 1):
        for word in re.findall(r"""[^\s,;"'`]+""", line.partition("#")[0]):
            # A table may also list the ops that the target lacks.
            if not re.fullmatch(_OP_NAME, word) or word.lower() in _VERDICTS:
                raise click.BadParameter(
                    f"line {number} of {path} has {word!r:.40}, which is no op's name; list only "
                    "the supported ops, and put # before any other text"
                )
            found.append(word.removesuffix("."))
    return found


def shapes(ctx: click.Context, param: click.Parameter, given: Sequence[str]) -> dict[str, _Shape]:
    """Also as other tools take them: `a:1,3`, `a:1x3,b:1x4` and `a:1,3;b:1,4`."""
    several = r";|(?<=[\d?\]]),(?=[^,;]*:)"
    texts = [
        part for text in given for part in ([text] if "=" in text else re.split(several, text))
    ]
    form = "NAME=1,3,224,224 or NAME=1x3x224x224, with -1 for a dynamic dim"
    return _assignments(texts, r"(.+)[=:](.*)", _shape, form)


def dims(
    ctx: click.Context, param: click.Parameter, given: Sequence[str]
) -> dict[str, int | tuple[int, int | None]]:
    """Also several in one word: `batch=1,seq=1..512`."""
    texts = [part for text in given for part in re.split(r"(?<=[\d.]),(?=[^,]+=)", text)]
    form = "NAME=SIZE, such as batch=1, or a range, such as seq=1..512 or batch=1.."
    return _assignments(texts, r"(.+)=(.*)", _size_or_range, form)


def values(
    ctx: click.Context, param: click.Parameter, given: Sequence[str]
) -> dict[str, str | Path]:
    """A value stays text, since only the input's dtype tells how to read it."""
    form = "NAME=VALUE, such as use_cache=false, or NAME=@FILE.npy"
    return _assignments(given, r"(.+?)=(\s*[@\[].*|[^=]*)", _value, form)


def size(ctx: click.Context, param: click.Parameter, given: str | None) -> int | None:
    """Bytes. As in GNU tools, kB and MB count in thousands; K, KiB, M and MiB in 1024s."""
    if given is None:
        return None
    match = re.fullmatch(_SIZE, given.strip().lower())
    if match is None:
        raise click.BadParameter(f"{given!r} is not a size; write 0, 500kB, 10MB or 1.5GiB")
    whole, decimals, prefix, suffix = match.groups("")
    unit = (1000 if suffix == "b" else 1024) ** ("kmgt".index(prefix) + 1) if prefix else 1
    return int(int(whole + decimals) * unit // 10 ** len(decimals))


def _assignments(
    given: Iterable[str], pattern: str, parse: Callable[[str], _T | None], form: str
) -> dict[str, _T]:
    found: dict[str, _T] = {}
    for text in given:
        match = re.fullmatch(pattern, text, re.DOTALL)
        name, value = (match[1].strip(), parse(match[2].strip())) if match else ("", None)
        if not name or value is None:
            raise click.BadParameter(f"cannot read {text!r}; write {form}")
        if found.setdefault(name, value) != value:
            raise click.BadParameter(f"{name!r} is given two different values; keep one")
    return found


def _shape(text: str) -> _Shape | None:
    if text[:1] + text[-1:] in ("[]", "()"):
        text = text[1:-1].strip()
    # An x separates dims where it touches a size, and is otherwise a letter of a name.
    times = r"\s*[xX\u00d7]\s*"
    if "," in text:
        text = re.sub(rf"(?<=[\d?]){times}(?=[\d?-])", ",", text)
    elif re.search(rf"[\d?]{times}|{times}[\d?-]", text):
        text = re.sub(times, ",", text)
    dims: list[int | str | None] = []
    for word in re.split(r"\s*,\s*|\s+", text.removesuffix(",").strip()) if text else ():
        if word in _DYNAMIC:
            dims.append(None)
        elif (dim := word if word.isidentifier() else _dim(word)) is not None:
            dims.append(dim)
        else:
            return None
    return tuple(dims)


def _value(text: str) -> str | Path | None:
    if text.startswith("@"):
        # The shell leaves a ~ alone after an @, and Path.expanduser raises for an unknown user.
        return Path(os.path.expanduser(text[1:])) if text[1:] else None  # noqa: PTH111
    return text


def _dim(text: str) -> int | None:
    return int(text) if re.fullmatch(_NUMBER, text) else None


def _size_or_range(text: str) -> int | tuple[int, int | None] | None:
    from gekernel_core.folding import DimRange

    return DimRange.parse(text) or _dim(text)


def file_to_write(context: click.Context, option: click.Parameter, text: str | None) -> Path | None:
    """`Path` would make a file of `folder/`, and one named `-` of what means standard output."""
    if text is not None and (text == "-" or text.endswith(("/", os.sep))):
        raise click.BadParameter(f"{text!r} is not a file's name; name one, such as folded.onnx")
    return None if text is None else Path(text)
