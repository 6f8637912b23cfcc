"""A node of the output, whose weights join it only when it is written."""

from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.node_def_pb2 import NodeDef

from gekernel_core.folding import Constant
from gekernel_tensorflow._schema._tensors import LARGE, TOKEN, Stored, empty_proto, encoded

_VALUE_KEY_BYTES = 7


def _framed(size: int) -> int:
    """The size of a field with this much in it: a tag, a length, and the content."""
    return 1 + max(-(-size.bit_length() // 7), 1) + size


def tensor_bytes(constant: Constant) -> int:
    """What a constant's TensorProto takes. A large result is not computed to find out."""
    if isinstance(constant, Stored):
        return constant.encoded_bytes
    if constant.dtype == TOKEN:
        return 0
    if constant.nbytes > LARGE and not constant.dtype.hasobject:
        return int(empty_proto(constant).ByteSize()) + _framed(constant.nbytes)
    return int(encoded(constant).ByteSize())


class Entry:
    def __init__(self, proto: NodeDef, constant: Constant | None = None) -> None:
        self.proto, self._constant = proto, constant
        self._value_bytes = 0
        if constant is not None:
            self._value_bytes = _framed(_VALUE_KEY_BYTES + _framed(_framed(tensor_bytes(constant))))

    @property
    def nbytes(self) -> int:
        return _framed(self.proto.ByteSize() + self._value_bytes)

    def as_graph(self) -> GraphDef:
        graph = GraphDef(node=[self.proto])
        if (constant := self._constant) is not None:
            tensor = constant.proto if isinstance(constant, Stored) else encoded(constant)
            graph.node[0].attr["value"].tensor.CopyFrom(tensor)
        return graph
