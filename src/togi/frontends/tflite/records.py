"""A TFLite graph as plain records, for the converters to read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx_ir as ir

from togi.frontends.source import DamageError
from togi.specs import Array, DType

Shape = tuple[int | None, ...] | None
"""None where the file does not record even the rank."""

ACTIVATION_TYPES = (ir.DataType.INT8, ir.DataType.UINT8, ir.DataType.INT16)

# A flatbuffer table with no fields, and where in it the table starts. It reads as the schema's defaults.
_EMPTY_TABLE = (b"\x04\x00\x04\x00\x04\x00\x00\x00", 4)


@dataclass(frozen=True, eq=False)
class AffineQuantization:
    """`scale * (q - zero_point)`, with one pair for each index of `axis`, or one in all if that is None."""

    scale: Array
    zero_point: Array
    axis: int | None

    def dequantize(self, stored: Array) -> Array:
        shape = [-1 if axis == self.axis else 1 for axis in range(stored.ndim)]
        centred = stored.astype(np.int64) - self.zero_point.reshape(shape)
        return np.asarray(centred.astype(np.float32) * self.scale.reshape(shape))


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str  # Unique in its graph, which the file does not promise.
    dtype: ir.DataType
    shape: Shape
    data: Array | None  # As stored, so still quantised.
    quantization: AffineQuantization | None
    unsupported_kind: str | None
    """Such as "STRING": why few operators on this tensor, or none, can be imported."""
    recorded_shape: tuple[int, ...] = ()
    """The shape that LiteRT gives it until an input is resized."""
    is_variable: bool = False
    """Whether it keeps its value from one inference to the next, and its reader writes it."""
    is_complex: bool = False
    """Whether it has a last axis that the file does not, for the real and the imaginary part."""

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def is_quantized(self) -> bool:
        """Whether it has a scale and a type that activations can have. Biases are wider."""
        return self.quantization is not None and self.dtype in ACTIVATION_TYPES

    @property
    def real_dtype(self) -> DType:
        """The type of the numbers that it stands for."""
        return np.dtype(np.float32) if self.quantization else self.dtype.numpy()

    def extent(self, axis: int) -> int | None:
        """None where the dimension is free or not recorded."""
        return None if self.shape is None else self.shape[axis]


@dataclass(frozen=True)
class Operator:
    kind: str  # The builtin's name in the schema, or "CUSTOM name".
    operands: tuple[Tensor | None, ...]  # None marks an optional input that is left out.
    outputs: tuple[Tensor, ...]
    options_type: str
    options_table: tuple[bytes, int] | None
    custom_options: bytes = b""
    intermediates: tuple[Tensor, ...] = ()
    """Tensors that only carry the scales of values inside the operator."""

    @property
    def custom_code(self) -> str | None:
        return self.kind.removeprefix("CUSTOM ") if self.kind.startswith("CUSTOM ") else None

    @property
    def name(self) -> str:
        """TFLite operators have no names, so each goes by that of its first output.

        The TensorFlow converter joins the names of all that it fused with semicolons. The first will do.
        """
        return self.outputs[0].name.partition(";")[0] if self.outputs else self.kind

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        """The inputs that are present."""
        return tuple(tensor for tensor in self.operands if tensor is not None)

    def input(self, position: int) -> Tensor:
        tensor = self.optional_input(position)
        if tensor is None:
            raise DamageError(f"it lacks input {position}")
        return tensor

    def optional_input(self, position: int) -> Tensor | None:
        return self.operands[position] if position < len(self.operands) else None

    def options(self, schema_class: Callable[[], Any]) -> Any:
        """The options as an instance of `schema_class`, with default values if the file has none."""
        options = schema_class()
        table = self.options_table if self.options_type == type(options).__name__ else None
        options.Init(*(table or _EMPTY_TABLE))
        return options


@dataclass(frozen=True)
class Subgraph:
    name: str
    tensors: tuple[Tensor, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    operators: tuple[Operator, ...]  # In the order of execution.
    index: int = 0
    output_names: tuple[str, ...] = ()
    """Where a signature gives them."""

    def with_tensors(self, replacements: Mapping[Tensor, Tensor]) -> "Subgraph":
        def swapped(tensors: Sequence[Any]) -> tuple[Any, ...]:
            return tuple(replacements.get(tensor, tensor) for tensor in tensors)

        return replace(
            self,
            tensors=swapped(self.tensors),
            inputs=swapped(self.inputs),
            outputs=swapped(self.outputs),
            operators=tuple(
                replace(each, operands=swapped(each.operands), outputs=swapped(each.outputs))
                for each in self.operators
            ),
        )

    def resized(self, shapes: Sequence[Shape]) -> "Subgraph":
        """With these shapes for its inputs. Of what is computed, at most the ranks are then still known."""
        given = dict(zip(self.inputs, shapes, strict=True))
        keeps_ranks = all(shape is None or len(shape) == tensor.rank for tensor, shape in given.items())
        computed: dict[Tensor, Shape] = {
            tensor: (None,) * tensor.rank if keeps_ranks and tensor.rank is not None else None
            for operator in self.operators
            for tensor in operator.outputs
        }
        return self.with_tensors({t: replace(t, shape=shape) for t, shape in (computed | given).items()})


@dataclass(frozen=True)
class Signature:
    """A way into the model, with names of its own for a subgraph's inputs and outputs."""

    subgraph: Subgraph
    inputs: Mapping[str, Tensor]
    outputs: Mapping[str, Tensor]


@dataclass(frozen=True)
class File:
    subgraphs: tuple[Subgraph, ...]  # The first is the main one.
    signatures: Mapping[str, Signature]
    metadata: Mapping[str, bytes]
