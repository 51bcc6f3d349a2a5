"""Checks a node against ONNX's own schema, so that no operator need check counts or element types."""

from dataclasses import dataclass
from functools import cache

import onnx

from togi.errors import ModelError
from togi.ops.node import Node, require
from togi.specs import DType


@dataclass(frozen=True)
class _Parameter:
    name: str
    type_variable: str
    types: frozenset[str]


@dataclass(frozen=True)
class _Signature:
    """The part of a schema that is checked. Reading the schema itself copies its lists at every access."""

    parameters: tuple[_Parameter, ...]
    output_variables: tuple[str, ...]
    input_counts: range
    output_counts: range
    attributes: frozenset[str]


def checked_output_types(node: Node) -> dict[int, DType]:
    """The types of those outputs that share a type variable with an input, by position."""
    signature = _signature(node.operator, node.opset)
    where = f"in opset {node.opset}"
    require(len(node.inputs) in signature.input_counts, f"it cannot take {len(node.inputs)} inputs {where}")
    require(node.output_count in signature.output_counts, f"it cannot give {node.output_count} outputs")
    for name in node.attributes:
        require(name in signature.attributes, f"it has no attribute '{name}' {where}")

    bound: dict[str, DType] = {}
    for position, operand in enumerate(node.operands):
        if operand is None:
            continue
        # Only a variadic parameter, which comes last, takes several inputs.
        parameter = signature.parameters[min(position, len(signature.parameters) - 1)]
        if _type_name(operand.dtype) not in parameter.types:
            raise ModelError(f"its input {parameter.name} cannot be {operand.dtype} {where}")
        if (first := bound.setdefault(parameter.type_variable, operand.dtype)) != operand.dtype:
            raise ModelError(f"its inputs must have one type, not {first} and {operand.dtype}")

    given = signature.output_variables
    variables = [given[min(position, len(given) - 1)] for position in range(node.output_count)]
    return {position: bound[variable] for position, variable in enumerate(variables) if variable in bound}


@cache
def _signature(operator: str, opset: int) -> _Signature:
    try:
        schema = onnx.defs.get_schema(operator, opset)
    except onnx.defs.SchemaError:
        raise ModelError(f"opset {opset} has no such operator") from None
    return _Signature(
        tuple(_Parameter(formal.name, formal.type_str, frozenset(formal.types)) for formal in schema.inputs),
        tuple(formal.type_str for formal in schema.outputs),
        range(schema.min_input, schema.max_input + 1),
        range(schema.min_output, schema.max_output + 1),
        frozenset(schema.attributes),
    )


@cache
def _type_name(dtype: DType) -> str:
    return f"tensor({onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(dtype)).lower()})"
