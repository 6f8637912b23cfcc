"""Where a model's weights lie, and how they get into the output."""

from collections.abc import Callable
from pathlib import Path

import onnx
from onnx import ModelProto, TensorProto, numpy_helper

from gekernel_core.folding import Constant, Options, Value, replacing


class Storage:
    nbytes: int

    @classmethod
    def in_memory(cls, model: ModelProto) -> "Storage":
        """For a message that holds all its weights."""
        storage = cls()
        storage.nbytes = model.ByteSize()
        return storage

    def constant(self, tensor: TensorProto) -> Constant | None:
        """A tensor of the input, unread if it is large. `None` if its type is not understood."""
        return Value.of(numpy_helper.to_array(tensor)).constant

    def fill(self, tensor: TensorProto, constant: Constant) -> None:
        """Make an empty tensor stand for a computed constant, without loading a large one."""
        tensor.CopyFrom(numpy_helper.from_array(constant.array()))

    def size_of(self, constant: Constant) -> int:
        """The bytes that a constant's elements take in the output."""
        return constant.nbytes

    def measure(self, model: ModelProto) -> int:
        """The bytes that `save` would write."""
        return model.ByteSize()

    def complete(self, model: ModelProto) -> None:
        """Put every weight into the message."""

    def save(self, model: ModelProto, target: Path, verify: Callable[[Path], None] | None) -> None:
        """Write the model whole or not at all. `verify` sees a loadable copy first, and may raise."""
        with replacing(target) as staged:
            staged.write_bytes(model.SerializeToString())
            if verify:
                verify(staged)


def open_model(path: Path, options: Options) -> tuple[ModelProto, Storage]:
    """The model without its large weights, and where those lie."""
    model = onnx.load(path, format="protobuf")
    return model, Storage.in_memory(model)
