"""Tells ONNX's text forms from the binary one, without importing the onnx package."""

import re
from pathlib import Path

from gekernel_core import FoldError

OWN_TEXT_SUFFIXES = (".onnxjson", ".onnxtxt", ".onnxtext")
_TEXT_SUFFIXES = (*OWN_TEXT_SUFFIXES, ".json", ".textproto", ".txtpb", ".pbtxt", ".prototxt")
_TEXT = re.compile(
    rb"""(?:\xef\xbb\xbf)?(?:\s|\#[^\n]*+)*+
    (?: <?\s*ir_version\s*: | \{\s*"(?:ir_version|irVersion)" )""",
    re.VERBOSE,
)


def is_text(head: bytes) -> bool:
    """Whether this begins a model as JSON, as text protobuf or in ONNX's own syntax."""
    return bool(_TEXT.match(head))


def require_binary_name(target: Path) -> None:
    if target.suffix.lower() in _TEXT_SUFFIXES:
        raise FoldError(
            f"cannot write {target}: onnx.load reads a {target.suffix} file as text, and only the "
            "binary form is written; give the target the ending .onnx"
        )
