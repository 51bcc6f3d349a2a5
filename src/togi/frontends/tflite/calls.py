"""Converts a subgraph where it is used, with the caller's values for its inputs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from togi.frontends.source import DamageError
from togi.frontends.tflite.builder import Builder, Stored
from togi.frontends.tflite.records import Shape, Subgraph, Tensor
from togi.frontends.tflite.tables import pick
from togi.specs import Array


def call(builder: Builder, index: int, arguments: Sequence[Tensor]) -> list[Stored]:
    """For a verbatim converter: the outputs of subgraph `index`, whose nodes join the builder's graph."""
    subgraph = callee(builder, index, [tensor.shape for tensor in arguments])
    return inline(builder, subgraph, [builder.stored(tensor) for tensor in arguments])


def callee(builder: Builder, index: int, shapes: Sequence[Shape]) -> Subgraph:
    """LiteRT resizes a subgraph's inputs to its caller's `shapes`, whatever it has recorded."""
    subgraph = pick(builder.conversion.file.subgraphs, index, "subgraph")
    if len(shapes) != len(subgraph.inputs):
        raise DamageError(f"it gives {len(shapes)} inputs to a subgraph that takes {len(subgraph.inputs)}")
    return subgraph if all(map(_admits, subgraph.inputs, shapes)) else subgraph.resized(shapes)


def inline(builder: Builder, subgraph: Subgraph, arguments: Sequence[Stored]) -> list[Stored]:
    """Each value that it returns is a new one, which the caller may rename."""
    pairs = list(zip(subgraph.inputs, arguments, strict=True))
    constants = {
        tensor: replace(tensor, data=data, shape=data.shape)
        for tensor, argument in pairs
        if (data := _data(argument)) is not None
    }
    subgraph = subgraph.with_tensors(constants)
    inner = builder.for_subgraph(subgraph)
    for tensor, argument in pairs:
        if tensor not in constants:
            inner.bind(tensor, argument)
    builder.conversion.convert_operators(inner, subgraph)
    results = [inner.stored(tensor) for tensor in subgraph.outputs]
    return [builder.emit("Identity", x) if isinstance(x, ir.Value) else x for x in results]


def _data(stored: Stored) -> Array | None:
    if isinstance(stored, ir.Value) and stored.const_value is not None:
        return stored.const_value.numpy()
    return stored if isinstance(stored, np.ndarray) else None


def _admits(tensor: Tensor, shape: Shape) -> bool:
    """Whether what is recorded of `tensor` holds for anything of this shape."""
    if tensor.shape is None or shape is None:
        return True
    return len(shape) == len(tensor.shape) and all(
        recorded in (None, given) for recorded, given in zip(tensor.shape, shape, strict=True)
    )
