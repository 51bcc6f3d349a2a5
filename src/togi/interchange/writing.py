"""Writes ONNX files, so that an error leaves the old ones as they were."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import onnx_ir as ir

from togi.host import write_atomically

# A protobuf holds less than 2 GiB, of which this leaves 147 MB for the graph.
_MOST_EMBEDDED_BYTES = 2 * 10**9
# Shape inference reads small tensors, and only from the model's own file.
_LEAST_EXTERNAL_BYTES = 1024
_PAGE_BYTES = 4096


def write_models(models: Mapping[Path, ir.Model]) -> None:
    """No file takes its place until all are written. Weights too large for `NAME` go to `NAME.data`."""
    with ExitStack() as files:
        for path, model in models.items():
            file = files.enter_context(write_atomically(path))
            if sum(tensor.nbytes for tensor in _weights(model).values()) > _MOST_EMBEDDED_BYTES:
                data = path.with_name(f"{path.name}.data")
                model = _with_external_weights(model, files.enter_context(write_atomically(data)), data.name)
            file.write(ir.to_proto(model).SerializeToString())
            file.flush()


def _with_external_weights(model: ir.Model, file: BinaryIO, location: str) -> ir.Model:
    model = model.clone()
    for value, tensor in _weights(model).items():
        if tensor.nbytes >= _LEAST_EXTERNAL_BYTES:
            file.write(bytes(-file.tell() % _PAGE_BYTES))  # so that a reader can map it
            shape = ir.Shape(tensor.shape.numpy())
            value.const_value = ir.ExternalTensor(
                location, file.tell(), tensor.nbytes, tensor.dtype, shape=shape, name=value.name or ""
            )
            file.write(tensor.tobytes())
    return model


def _weights(model: ir.Model) -> dict[ir.Value, ir.TensorProtocol]:
    return {
        value: value.const_value
        for graph in model.graphs()
        for value in graph.initializers.values()
        if value.const_value is not None and value.const_value.dtype != ir.DataType.STRING
    }
