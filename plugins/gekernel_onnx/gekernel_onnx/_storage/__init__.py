"""Where a model's weights lie, and how they get into the output."""

from gekernel_onnx._storage._elements import raw_size
from gekernel_onnx._storage._store import Storage, open_model

__all__ = ["Storage", "open_model", "raw_size"]
