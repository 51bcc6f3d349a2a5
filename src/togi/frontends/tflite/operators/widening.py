"""ONNX, or ONNX Runtime, lacks many operators for small integers and booleans. These work round that."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import onnx_ir as ir

from togi.frontends.tflite.builder import Builder, Converter, Result, Stored
from togi.frontends.tflite.quantization import Arithmetic, arithmetic_of
from togi.frontends.tflite.records import Operator, Tensor

_WIDER = {
    **dict.fromkeys(
        [ir.DataType.INT8, ir.DataType.UINT8, ir.DataType.INT16, ir.DataType.UINT16], ir.DataType.INT32
    ),
    ir.DataType.UINT32: ir.DataType.INT64,
}


def widened(converter: Converter, booleans_from: int | None = None) -> Converter:
    """Computes on wider integers, and narrows the results, which wrap. The casts fuse away once compiled.

    Booleans are widened too in the inputs from position `booleans_from` on, and then in the results.
    """
    with_booleans = _WIDER if booleans_from is None else {**_WIDER, ir.DataType.BOOL: ir.DataType.INT32}

    def convert(builder: Builder, operator: Operator) -> Result | Sequence[Stored]:
        if arithmetic_of(operator) is Arithmetic.QUANTIZED:
            return converter(builder, operator)

        def wide_input(position: int, tensor: Tensor | None) -> Tensor | None:
            types = with_booleans if position >= (booleans_from or 0) else _WIDER
            if tensor is None or tensor.dtype not in types:
                return tensor
            wide = replace(tensor, dtype=types[tensor.dtype], quantization=None)
            return builder.stand_in(builder.emit("Cast", tensor, to=wide.dtype), wide)

        outputs = tuple(
            replace(y, dtype=with_booleans.get(y.dtype, y.dtype), quantization=None) for y in operator.outputs
        )
        operands = tuple(wide_input(*entry) for entry in enumerate(operator.operands))
        results = listed(converter(builder, replace(operator, operands=operands, outputs=outputs)))
        if len(results) != len(outputs):
            return results  # For the builder to refuse.
        return [
            builder.emit("Cast", result, to=tensor.dtype) if tensor.dtype in with_booleans else result
            for result, tensor in zip(results, operator.outputs, strict=True)
        ]

    return convert


def listed(returned: Result | Sequence[Stored]) -> Sequence[Result]:
    """For a converter of numbers, which returns no resource."""
    return [returned] if isinstance(returned, ir.Value | np.ndarray) else cast(Sequence[Result], returned)
