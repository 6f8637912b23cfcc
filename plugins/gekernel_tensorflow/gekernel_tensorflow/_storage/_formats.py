"""Tells a GraphDef from TensorFlow's other files by its first bytes, without importing protobuf."""

import re
from pathlib import Path

TEXT_SUFFIXES = (".pbtxt", ".textproto", ".txtpb")

_LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_COMMENTS = rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*+)*+"
# The first node's name, which is followed by its op type.
_BINARY = re.compile(rb"\n%b\n%b[\w.][ -~]*\x12[\x01-\x7f][\w.]" % (_LENGTH, _LENGTH))
_TEXT = re.compile(_COMMENTS + rb"(?:node|library|versions|debug_info)\s*:?\s*[{<\[]")
_SAVED_MODEL = re.compile(
    rb"\x08\x01\x12%b[\n\x12]|%b(?:saved_model_schema_version|meta_graphs)\b" % (_LENGTH, _COMMENTS)
)
_META_GRAPH = re.compile(rb"%b(?:meta_info_def|graph_def)\s*:?\s*[{<]" % _COMMENTS)
_CHECKPOINT_NAME = re.compile(r"\.(index|data-\d{5}-of-\d{5})$")

_FREEZE = "tensorflow.python.framework.convert_to_constants.convert_variables_to_constants_v2"
_FREEZE_V1 = "tf.compat.v1.graph_util.convert_variables_to_constants"

_SAVED = (
    "a TensorFlow SavedModel",
    f"load it with tf.saved_model.load, freeze a signature with {_FREEZE}, and fold that graph",
)
META_GRAPH = (
    "a TensorFlow MetaGraph",
    f"restore it with its checkpoint, freeze it with {_FREEZE_V1}, and fold that graph",
)
_CHECKPOINT = (
    "a TensorFlow checkpoint",
    f"it holds only weights, so restore them into the model, freeze it with {_FREEZE}, and fold "
    "that graph",
)
_KERAS = (
    "a Keras model",
    f"load it with keras.saving.load_model, trace it with tf.function, freeze it with {_FREEZE}, "
    "and fold that graph",
)
_TFLITE = (
    "a TensorFlow Lite model",
    "its converter has folded the constants already; to fold more, start from the original graph",
)
ONNX = ("an ONNX model", "install gekernel-onnx from where you got gekernel-core")


def is_text(head: bytes) -> bool:
    """Whether this begins a GraphDef in protobuf's text form."""
    return bool(_TEXT.match(head))


def is_graph(head: bytes) -> bool:
    """Whether this begins a GraphDef in either form."""
    return is_text(head) or bool(_BINARY.match(head))


def other_kind(path: Path, head: bytes) -> tuple[str, str] | None:
    """What the file is and what to do with it, if it is TensorFlow's but not a GraphDef."""
    if path.is_dir():
        if any(path.glob("saved_model.pb*")):
            return _SAVED
        return _CHECKPOINT if (path / "checkpoint").is_file() or any(path.glob("*.index")) else None
    if is_graph(head):
        return None
    if _SAVED_MODEL.match(head):
        return _SAVED
    if _META_GRAPH.match(head) or path.suffix == ".meta":
        return META_GRAPH
    if head.startswith(b"model_checkpoint_path") or _CHECKPOINT_NAME.search(path.name):
        return _CHECKPOINT
    is_zip = head.startswith(b"PK\x03\x04")
    if head.startswith(b"\x89HDF") or (is_zip and head[30:].startswith(b"metadata.json")):
        return _KERAS
    if is_zip and path.suffix == ".keras":
        return _KERAS
    return _TFLITE if head[4:8] == b"TFL3" else None


def is_onnx(head: bytes) -> bool:
    """An ONNX model begins with its IR version. No GraphDef begins with a number."""
    return len(head) > 2 and head[0] == 0x08 and 2 < head[1] < 0x40
