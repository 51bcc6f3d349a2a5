"""The table of the host's operators."""

from collections.abc import Callable, Set
from typing import Any

import onnx
import onnx_ir as ir

from togi.errors import ModelError, UnsupportedError
from togi.graph.nodes import operator_name
from togi.hosted.operators.custom import is_python_operator, python_function
from togi.hosted.operators.operands import with_checked_operands
from togi.ops.node import require

Function = Callable[..., Any]
_Builder = Callable[[ir.Node], Function]

_BUILDERS: dict[str, _Builder] = {}


def host_operator(*names: str) -> Callable[[_Builder], _Builder]:
    def register(builder: _Builder) -> _Builder:
        for name in names:
            assert name not in _BUILDERS, f"{name} is declared twice"
            _BUILDERS[name] = builder
        return builder

    return register


def host_operators() -> Set[str]:
    return _BUILDERS.keys()


def is_host_operator(node: ir.Node) -> bool:
    return operator_name(node) in _BUILDERS or is_python_operator(node)


def host_function(node: ir.Node, model: ir.Model) -> Function:
    try:
        if operator_name(node) not in _BUILDERS:
            return python_function(node, model)
        schema = _checked_schema(node, model.opset_imports.get(node.domain, 0))
        function = _BUILDERS[operator_name(node)](node)
        return function if node.op_type == "Identity" else with_checked_operands(function, schema)
    except (ModelError, UnsupportedError) as error:
        raise type(error)(f"{operator_name(node)} node '{node.name}': {error}.") from None


def _checked_schema(node: ir.Node, opset: int) -> onnx.defs.OpSchema:
    """So that no operator need count its inputs, or doubt the types of its attributes."""
    try:
        schema = onnx.defs.get_schema(node.op_type, opset, node.domain)
    except onnx.defs.SchemaError:
        raise ModelError(f"opset {opset} has no such operator") from None
    inputs, outputs = len(node.inputs), len(node.outputs)
    require(schema.min_output <= outputs <= schema.max_output, f"it cannot give {outputs} outputs")
    # A Loop may leave out both its trip count and its condition.
    fewest = 0 if node.op_type == "Loop" else schema.min_input
    require(
        fewest <= inputs <= schema.max_input and all(node.inputs[:fewest]), f"it cannot take {inputs} inputs"
    )
    formals = schema.attributes
    for name, attribute in node.attributes.items():
        require(name in formals, f"it has no attribute '{name}'")
        expected = ir.AttributeType(int(formals[name].type))  # type: ignore[call-overload, unused-ignore]
        require(attribute.type == expected, f"attribute '{name}' must be {expected.name.lower()}")
    for name, formal in formals.items():
        require(name in node.attributes or not formal.required, f"attribute '{name}' is missing")
    return schema
