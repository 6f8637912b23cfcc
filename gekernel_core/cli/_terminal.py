"""All that the command prints goes through here, so that foreign text cannot drive a terminal."""

from collections.abc import Collection, Sequence

import click


def inert(text: str) -> str:
    """`text` on one line, with control, format and bidi characters spelt out as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(text: str = "", *, bold: bool = False) -> None:
    click.secho(inert(text), bold=bold or None, reset=bold)


def warning(message: str) -> None:
    _alert("warning", "yellow", message)


def error(message: str, *lines: str) -> None:
    _alert("error", "red", message)
    for line in lines:
        click.echo(f"  {inert(line)}", err=True)


def traceback(text: str) -> None:
    for line in text.splitlines():
        click.echo(f"  {inert(line)}", err=True)


def json(data: object) -> None:
    from json import dumps

    click.echo(dumps(data, indent=2))  # It escapes everything but printable ASCII.


def table(
    header: Sequence[str], rows: Sequence[Sequence[object]], *, right: Collection[int] = ()
) -> None:
    """Columns that are never wrapped or cut, so that a pipe gets whole names."""
    lines = [[inert(str(cell)) for cell in row] for row in (header, *rows)]
    # One very long cell does not widen all the other rows.
    widths = [min(max(map(len, column)), 48) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (
            cell.rjust(width) if column in right else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        say("  ".join(cells).rstrip(), bold=line is lines[0])


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _alert(label: str, colour: str, message: str) -> None:
    line = inert(" ".join(message.strip().split("\n")))
    click.echo(f"{click.style(f'{label}:', fg=colour, bold=True)} {line}", err=True)
