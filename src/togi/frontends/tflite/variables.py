"""Follows variables through a conversion, in which each write is a new value."""

import math
from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from togi.errors import UnsupportedError
from togi.frontends.tflite.records import Tensor
from togi.limits import Allowance
from togi.specs import Array, variable_prefix


def variable_name(subgraph: int, tensor: Tensor) -> str:
    """That of a variable tensor, among all the variables of its file."""
    return variable_prefix(subgraph) + tensor.name


def recorded_bytes(tensor: Tensor) -> int:
    return abs(math.prod(tensor.recorded_shape)) * tensor.dtype.numpy().itemsize


def cleared(tensor: Tensor) -> Array:
    """What LiteRT makes of a variable tensor: zeros, or the zero point if it is int8."""
    if min(tensor.recorded_shape, default=0) < 0:
        raise UnsupportedError(f"its variable '{tensor.name}' has no fixed shape.")
    Allowance().spend(recorded_bytes(tensor))
    quantization = tensor.quantization if tensor.dtype == ir.DataType.INT8 else None
    zero = quantization.zero_point[:1] if quantization else np.zeros(1)
    return np.full(tensor.recorded_shape, zero.astype(tensor.dtype.numpy())[0])


@dataclass(frozen=True)
class Resource:
    """What a handle leads to. That is always known at import, so no handle reaches the graph."""

    name: str


@dataclass
class Scope:
    """The variables that one graph uses, by name: the model's, a branch or a loop's body."""

    entering: dict[str, ir.Value] = field(default_factory=dict)
    """Stand-ins for the values that they have when the graph begins. Whoever closes it binds them."""
    written: dict[str, ir.Value] = field(default_factory=dict)

    def read(self, name: str) -> ir.Value:
        return self.written.get(name) or self.entering.setdefault(name, ir.Value(name=name))

    def inherit(self, outer: "Scope") -> None:
        """Binds the stand-ins that are left to the values that the graph around this one has."""
        for name, stand_in in self.entering.items():
            stand_in.replace_all_uses_with(outer.read(name))


@dataclass
class Store:
    """What is known of the file's variables and tables, whichever graph uses them."""

    tensors: dict[str, Tensor] = field(default_factory=dict)
    """For each variable, the first tensor that was read from it or written to it."""
    initial: dict[str, Array] = field(default_factory=dict)
    tables: dict[Resource, tuple[Array, Array]] = field(default_factory=dict)
    """Keys and values."""
    initialisers: set[int] = field(default_factory=set)
    """The subgraphs whose whole effect is in `initial` and `tables`."""

    def describe(self, name: str, tensor: Tensor) -> None:
        if (known := self.tensors.setdefault(name, tensor).dtype) != tensor.dtype:
            raise UnsupportedError(f"on a variable that is both {known.numpy()} and {tensor.dtype.numpy()}")

    def first_value(self, name: str) -> Array:
        return np.array(self.initial[name]) if name in self.initial else cleared(self.tensors[name])
