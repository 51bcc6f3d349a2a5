"""Turns each stored tensor into a NumPy array, once.

A tensor left in its protobuf would be copied at every read, would keep the whole file's message alive,
and would write a later renaming back into the caller's model. External data is mapped, not copied.
"""

import os
from pathlib import Path, PureWindowsPath

import onnx_ir as ir

from togi.errors import ModelError
from togi.frontends.source import DamageError
from togi.host import map_file
from togi.limits import check_shape
from togi.specs import Array

_DATA_FIELDS = ("float_data", "int32_data", "int64_data", "double_data", "uint64_data")


class WeightLoader:
    def __init__(self, model_path: Path | None) -> None:
        self._model_path = model_path
        self._mapped: dict[Path, Array] = {}

    @property
    def external_files(self) -> list[Path]:
        return list(self._mapped)

    def load_graph(self, graph: ir.Graph) -> None:
        """Loads the initializers and tensor attributes of `graph`, but not those of its subgraphs."""
        for value in graph.initializers.values():
            assert value.const_value is not None
            tensor = value.const_value = self.load(value.const_value)
            value.type, value.shape = ir.TensorType(tensor.dtype), ir.Shape(tensor.shape.numpy())
        for node in graph:
            for name, attribute in list(node.attributes.items()):
                if attribute.type == ir.AttributeType.TENSOR:
                    node.attributes[name] = ir.AttrTensor(name, self.load(attribute.as_tensor()))
                elif attribute.type == ir.AttributeType.TENSORS:
                    node.attributes[name] = ir.AttrTensors(name, [*map(self.load, attribute.as_tensors())])

    def load(self, tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if min(tensor.shape.numpy(), default=0) < 0:
            raise DamageError(f"tensor '{tensor.name}' has the shape {tensor.shape}")
        check_shape(tensor.shape.numpy(), f"tensor '{tensor.name}'")
        if isinstance(tensor, ir.ExternalTensor):
            return ir.Tensor(self._external_array(tensor), tensor.dtype, name=tensor.name)
        if isinstance(tensor, ir.serde.TensorProtoTensor):
            return ir.Tensor(_embedded_array(tensor), tensor.dtype, name=tensor.name)
        return ir.StringTensor(tensor.numpy(), name=tensor.name)

    def _external_array(self, tensor: ir.ExternalTensor) -> Array:
        path = self._locate(tensor)
        if path not in self._mapped:
            self._mapped[path] = _map_data_file(path)
        content, start = self._mapped[path], tensor.offset or 0
        if start < 0 or (tensor.length and tensor.length < tensor.nbytes):
            raise DamageError(f"the external data of tensor '{tensor.name}' does not fit its shape")
        stop = start + tensor.nbytes
        if stop > content.size:
            raise ModelError(
                f"its data file '{path}' is truncated: it has {content.size} bytes, but tensor "
                f"'{tensor.name}' ends at byte {stop}. Download or export it again."
            )
        if tensor.dtype.bitwidth < 8:
            return ir.PackedTensor(content[start:stop], tensor.dtype, shape=tensor.shape).numpy()
        return content[start:stop].view(tensor.dtype.numpy()).reshape(tensor.shape.numpy())

    def _locate(self, tensor: ir.ExternalTensor) -> Path:
        location = os.fspath(tensor.location)
        if self._model_path is None:
            raise ModelError(
                f"its weights are in the separate file '{location}', which cannot be found from a model "
                "in memory. Pass the model's path instead."
            )
        if not location.isprintable() or not location.strip("./"):
            raise DamageError(f"tensor '{tensor.name}' has its data in {location!r}, which names no file")
        path = self._model_path.absolute().parent / location
        # Download caches link a model and its data to one folder elsewhere, so that folder counts too.
        folders = (self._model_path.parent.resolve(), self._model_path.resolve().parent)
        if _leads_away(location) or not any(path.resolve().is_relative_to(folder) for folder in folders):
            raise ModelError(
                f"its data file '{location}' is outside the model's folder, so it is not read. "
                "Save the model with its data beside it."
            )
        return path


def _leads_away(location: str) -> bool:
    """By its spelling alone. On Windows, even resolving the name of a share would call its server."""
    spelled = PureWindowsPath(location)  # It knows both separators.
    return bool(spelled.anchor) or ".." in spelled.parts


def _embedded_array(tensor: ir.serde.TensorProtoTensor) -> Array:
    proto = tensor.raw
    # onnx_ir would read a tensor that has lost its data as zeros.
    if tensor.size and not (proto.HasField("raw_data") or any(getattr(proto, f) for f in _DATA_FIELDS)):
        raise DamageError(f"tensor '{tensor.name}' has no data")
    try:
        return tensor.numpy()
    except (ValueError, AssertionError) as error:
        raise DamageError(
            f"the data of tensor '{tensor.name}' does not fit its type and shape {tensor.shape}"
        ) from error


def _map_data_file(path: Path) -> Array:
    try:
        return map_file(path)
    except FileNotFoundError:
        raise ModelError(f"its data file '{path}' is missing. Put that file beside the model.") from None
    except OSError as error:
        raise ModelError(f"its data file '{path}' cannot be read: {error.strerror}.") from None
