"""Custom operators that togi does not know, which pass through for a user's registration to find."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from togi.frontends.tflite.builder import Builder, verbatim
from togi.frontends.tflite.flexbuffer import decode_options
from togi.frontends.tflite.records import Operator

DOMAIN = "tflite"


@verbatim
def foreign(builder: Builder, operator: Operator) -> Sequence[ir.Value]:
    """A node on the tensors as they are stored. Options that an attribute can hold become attributes."""
    options = decode_options(operator.custom_options)
    options |= {"custom_options": operator.custom_options, **_quantization(operator)}
    attributes = {name: _stored(name, value) for name, value in options.items() if _is_attribute(value)}
    op_type = f"{DOMAIN}::{operator.custom_code}"
    results = builder.emit_node(op_type, len(operator.outputs), operator.operands, attributes)
    for value, tensor in zip(results, operator.outputs, strict=True):
        value.dtype, value.shape = tensor.dtype, None if tensor.shape is None else ir.Shape(tensor.shape)
    return results


def _quantization(operator: Operator) -> dict[str, list[Any]]:
    """A tensor that has no single scale gets a scale of 0."""
    found: dict[str, list[Any]] = {}
    for role, tensors in ("input", operator.operands), ("output", operator.outputs):
        each = [tensor and tensor.quantization for tensor in tensors]
        pairs = [(q.scale.item(), q.zero_point.item()) if q and q.axis is None else (0.0, 0) for q in each]
        if any(scale for scale, _ in pairs):
            found[f"{role}_scales"], found[f"{role}_zero_points"] = map(list, zip(*pairs, strict=True))
    return found


def _stored(name: str, value: Any) -> Any:
    """Bytes go as a tensor, since a string would come back as text once the node has been serialised."""
    if isinstance(value, bytes):
        return ir.AttrTensor(name, ir.Tensor(np.frombuffer(value, np.uint8)))
    return value


def _is_attribute(value: object) -> bool:
    if isinstance(value, list):
        return len({type(item) for item in value}) == 1 and isinstance(value[0], int | float | str)
    return isinstance(value, int | float | str | bytes)
