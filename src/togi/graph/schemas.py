"""Checks a node against ONNX's schema, for code that trusts it to be well formed."""

from collections.abc import Mapping, Sequence

import onnx
import onnx_ir as ir

from togi.errors import ModelError
from togi.ops.node import require


def checked_schema(
    node: ir.Node, attributes: Mapping[str, ir.Attr], inputs: Sequence[object | None], opset: int
) -> onnx.defs.OpSchema:
    """It checks the numbers of inputs and outputs, and the names and kinds of attributes."""
    try:
        schema = onnx.defs.get_schema(node.op_type, opset, node.domain)
    except onnx.defs.SchemaError:
        raise ModelError(f"opset {opset} has no such operator") from None
    present = [x is not None for x in inputs]
    # A Loop may leave out both its trip count and its condition.
    fewest = 0 if node.op_type == "Loop" else schema.min_input
    fits = fewest <= len(present) <= schema.max_input and all(present[:fewest])
    require(fits, f"it cannot take {sum(present)} inputs")
    count = len(node.outputs)
    require(schema.min_output <= count <= schema.max_output, f"it cannot give {count} outputs")
    formals = schema.attributes
    for name, attribute in attributes.items():
        require(name in formals, f"it has no attribute '{name}'")
        expected = ir.AttributeType(int(formals[name].type))  # type: ignore[call-overload, unused-ignore]
        require(attribute.type == expected, f"attribute '{name}' must be {expected.name.lower()}")
    for name, formal in formals.items():
        require(name in attributes or not formal.required, f"attribute '{name}' is missing")
    return schema
