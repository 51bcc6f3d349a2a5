"""Custom operators that togi does not know, which pass through for a user's registration to find."""

from collections.abc import Sequence

import onnx_ir as ir

from togi.frontends.tflite.builder import Builder, verbatim
from togi.frontends.tflite.flexbuffer import decode_options
from togi.frontends.tflite.records import Operator

DOMAIN = "tflite"


@verbatim
def foreign(builder: Builder, operator: Operator) -> Sequence[ir.Value]:
    """A node on the tensors as they are stored. Options that an attribute can hold become attributes."""
    options = decode_options(operator.custom_options)
    attributes = {name: value for name, value in options.items() if _is_attribute(value)}
    attributes["custom_options"] = ir.AttrString("custom_options", operator.custom_options)
    op_type = f"{DOMAIN}::{operator.custom_code}"
    results = builder.emit_node(op_type, len(operator.outputs), operator.operands, attributes)
    for value, tensor in zip(results, operator.outputs, strict=True):
        value.dtype, value.shape = tensor.dtype, None if tensor.shape is None else ir.Shape(tensor.shape)
    return results


def _is_attribute(value: object) -> bool:
    if isinstance(value, list):
        return len({type(item) for item in value}) == 1 and isinstance(value[0], int | float | str)
    return isinstance(value, int | float | str | bytes)
