"""One model's weights, from its files to those of the output."""

from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from pathlib import Path

from onnx import ModelProto, SparseTensorProto, TensorProto

from gekernel_core import FoldError
from gekernel_core.folding import Constant, Files, NotConstant, Options
from gekernel_onnx._schema._dtypes import to_numpy, to_onnx
from gekernel_onnx._storage import _elements, _layout
from gekernel_onnx._storage._encoding import require_utf8_names
from gekernel_onnx._storage._naming import LONGEST_LOCATION, DataNames
from gekernel_onnx._storage._payloads import SMALL, Extent, Payloads
from gekernel_onnx._storage._places import all_tensors, sparse_parts
from gekernel_onnx._storage._reading import Source
from gekernel_onnx._storage._saving import Saver
from gekernel_onnx._storage._wire import size

_STRING_HEADER_BYTES = 2
# Exporters write the same few axes, indices and shapes thousands of times.
_OFTEN_REPEATED = 64


class Storage:
    """Only the storage that opened a message can tell what its large tensors hold."""

    nbytes: int
    """The size of the input, data files included."""

    def __init__(self, payloads: Payloads, source: Source | None, options: Options) -> None:
        self._payloads = payloads
        self._source = source
        self._options = options
        self._names: DataNames | None = None
        self._decoded: dict[Hashable, Constant | None] = {}

    @classmethod
    def in_memory(cls, model: ModelProto) -> "Storage":
        """For a message that holds all its weights."""
        for tensor in all_tensors(model):
            if tensor.data_location == TensorProto.EXTERNAL:
                raise FoldError(
                    f"the data of {_elements.label(tensor)} is in a file; load the model with its "
                    "external data, or fold the file with gekernel_core.fold"
                )
        storage = cls(Payloads(), None, Options())
        layout = _layout.embedded(model, storage._payloads)
        storage.nbytes = layout.nbytes
        # In several pieces only if it is past protobuf's limit, where no parser could check it.
        if len(layout.model) == 1 and isinstance(whole := layout.model[0], bytes):
            require_utf8_names(whole, "the model")
        return storage

    def constant(self, tensor: TensorProto) -> Constant | None:
        """A tensor of the input, unread if it is large. `None` if it is not understood."""
        raw_data, data_type = tensor.raw_data, tensor.data_type
        if payload := self._payloads.find(raw_data) if self._source else None:
            assert isinstance(payload, Extent)
            return _elements.decoded(tensor, payload)
        is_plain = data_type != TensorProto.STRING and not tensor.HasField("segment")
        if not (is_plain and 0 < len(raw_data) <= _OFTEN_REPEATED):
            return _elements.decoded(tensor, None)
        key = (data_type, raw_data, *tensor.dims[:])
        if key not in self._decoded:
            self._decoded[key] = _elements.decoded(tensor, None)
        return self._decoded[key]

    def fill(self, tensor: TensorProto, constant: Constant) -> None:
        """Make an empty tensor stand for a computed constant, without loading a large one."""
        tensor.data_type = data_type = to_onnx(constant.dtype)
        tensor.dims.extend(constant.shape)
        # If a lazy constant cannot be had, the folder finds that out too and builds anew.
        with suppress(NotConstant):
            if data_type == TensorProto.STRING:
                tensor.string_data.extend(_elements.string_data(constant))
            elif (payload := _elements.encoded(constant, data_type)).nbytes < SMALL:
                tensor.raw_data = payload.array().tobytes()
            else:
                tensor.raw_data = self._payloads.ticket(payload)

    def size_of(self, constant: Constant) -> int:
        """The bytes that a constant's elements take in the output."""
        if constant.dtype.hasobject:
            with suppress(NotConstant):
                return sum(_STRING_HEADER_BYTES + len(s) for s in _elements.string_data(constant))
        return _elements.raw_size(to_onnx(constant.dtype), constant.shape) or constant.nbytes

    def weight_bytes(self, model: ModelProto) -> Counter[str]:
        """What the model's tensors take as raw data, by the name of the dtype."""
        found: Counter[str] = Counter()
        for tensor in all_tensors(model):
            nbytes = _elements.raw_size(tensor.data_type, tuple(tensor.dims))
            if nbytes is not None:
                found[str(to_numpy(tensor.data_type))] += nbytes
            elif tensor.data_type == TensorProto.STRING:
                found["string"] += sum(map(len, tensor.string_data))
            else:
                payload = self._payloads.find(tensor.raw_data)
                found["unknown"] += payload.nbytes if payload else tensor.ByteSize()
        return found

    @property
    def data_files(self) -> list[Path]:
        """The input's, as its tensors name them."""
        source = self._source
        return [source.path.parent / name for name in source.locations] if source else []

    def measure(self, model: ModelProto, target: Path | None = None) -> int:
        """The bytes that `save` would write. Without `target` it assumes the longest name."""
        layout = self._lay_out(model, LONGEST_LOCATION)
        if layout.data and target and self._source:
            layout = self._lay_out(model, self._names_for(target).final)
        return layout.nbytes

    def complete(self, message: ModelProto | SparseTensorProto) -> None:
        """Put every weight into the message."""
        for tensor in (
            all_tensors(message) if isinstance(message, ModelProto) else sparse_parts([message])
        ):
            if payload := self._payloads.find(tensor.raw_data):
                tensor.raw_data = payload.array().tobytes()

    def save(self, model: ModelProto, target: Path, verify: Callable[[Path], None] | None) -> Files:
        """Write the model whole or not at all. `verify` sees a loadable copy first."""
        assert self._source is not None
        lay_out = partial(self._lay_out, model)
        names, self._names = self._names_for(target), None
        if user := names.user_of_target():
            raise FoldError(f"{target} holds the weights of {user}; name another target")
        return Saver(names, self._source, lay_out, self._options.progress).save(verify)

    def _names_for(self, target: Path) -> DataNames:
        """The same until the model is saved, since they cost a look at every file in the folder."""
        assert self._source is not None
        if self._names is None or self._names.target != target:
            self._names = DataNames(target, self._source)
        return self._names

    def _lay_out(self, model: ModelProto, location: str) -> _layout.Layout:
        if self._source is None:
            return _layout.embedded(model, self._payloads)
        if not (self._options.external_data or self._source.data_files):
            layout = _layout.embedded(model, self._payloads)
            if size(layout.model) <= _layout.PROTOBUF_LIMIT:
                return layout
        return _layout.external(model, self._payloads, location)


def open_model(path: Path, options: Options) -> tuple[ModelProto, Storage]:
    """The model without its large weights, and where those lie."""
    payloads = Payloads()
    source = Source(path, payloads)
    storage = Storage(payloads, source, options)
    storage.nbytes = source.nbytes
    return source.model, storage
