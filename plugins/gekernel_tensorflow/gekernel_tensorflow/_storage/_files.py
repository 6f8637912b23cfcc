"""Reads and writes GraphDefs, in protobuf's binary and text forms."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from google.protobuf import text_format
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.graph_pb2 import GraphDef

from gekernel_core import FoldError
from gekernel_tensorflow._storage import _formats

LARGEST = 2**31 - 1
"""Protobuf reads no larger message."""

_PIECE = 2**14
_COMMENT_OR_STRING = re.compile(r"""#.*|"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'""")
_ESCAPE = re.compile(r"(?<!\\)\\")


def is_text_name(path: Path) -> bool:
    return path.suffix.lower() in _formats.TEXT_SUFFIXES


def load(path: Path) -> GraphDef:
    """The graph in a file of either form, whatever its ending."""
    head = b""
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(4096)
    if kind := _formats.other_kind(path, head) or (_formats.is_onnx(head) and _formats.ONNX):
        raise _wrong_kind(path, kind)
    if _formats.is_text(head) or (is_text_name(path) and not _formats.is_graph(head)):
        graph = _parse_text(path)
    else:
        graph = _parse_binary(path, _formats.is_graph(head))
    if not graph.node:
        raise FoldError(f"{path} holds no GraphDef nodes; export or download the graph again")
    return graph


def _wrong_kind(path: Path, kind: tuple[str, str]) -> FoldError:
    return FoldError(f"{path} is {kind[0]}, not a frozen GraphDef; {kind[1]}")


def _parse_text(path: Path) -> GraphDef:
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = list(map(_in_short_strings, file))
        return text_format.ParseLines(lines, GraphDef())  # type: ignore[attr-defined]
    except UnicodeDecodeError:
        raise FoldError(f"{path} is not UTF-8 text; save it as UTF-8, or as binary") from None
    except (text_format.ParseError, RecursionError) as error:
        raise FoldError(
            f"{path} is not a GraphDef in text form (at {error!s:.200}); correct it there, or "
            "export the graph again"
        ) from None


def _in_short_strings(line: str) -> str:
    """Protobuf's tokenizer takes 200 bytes for each escape in a string, and joins adjacent ones."""
    line = line.removesuffix("\n")
    if len(line) <= _PIECE:
        return line
    return _COMMENT_OR_STRING.sub(lambda token: (token[0][0] * 2).join(_pieces(token[0])), line)


def _pieces(token: str) -> Iterator[str]:
    start = 0
    while escape := _ESCAPE.search(token, start + _PIECE):
        yield token[start : escape.start()]
        start = escape.start()
    yield token[start:]


def _parse_binary(path: Path, begins_as_graph: bool) -> GraphDef:
    if path.stat().st_size > LARGEST:
        raise FoldError(f"{path} is over 2 GiB, which no GraphDef can be; check the path")
    data = path.read_bytes()
    if not begins_as_graph:
        from tensorboard.compat.proto.meta_graph_pb2 import MetaGraphDef

        with suppress(DecodeError):
            if any(node.op for node in MetaGraphDef.FromString(data).graph_def.node):
                raise _wrong_kind(path, _formats.META_GRAPH)
    try:
        return GraphDef.FromString(data)
    except DecodeError:
        state = "is cut short or damaged" if begins_as_graph else "is not a GraphDef"
        raise FoldError(f"{path} {state}; export or download the graph again") from None


def write(pieces: Iterable[GraphDef], path: Path, as_text: bool = False) -> None:
    """Write the graph that these make together. Protobuf joins messages that follow each other."""
    with path.open("wb") as file:
        for piece in pieces:
            file.write(_as_text(piece) if as_text else piece.SerializeToString(deterministic=True))


def _as_text(piece: GraphDef) -> bytes:
    size = piece.ByteSize()
    piece.DiscardUnknownFields()
    if piece.ByteSize() != size:
        raise FoldError("the graph has fields that the text form would lose; write it to a .pb")
    return text_format.MessageToString(piece).encode()
