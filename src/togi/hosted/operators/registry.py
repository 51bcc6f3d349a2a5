"""The table of the host's operators."""

from collections.abc import Callable, Set
from typing import Any

import onnx_ir as ir

from togi.errors import ModelError, UnsupportedError
from togi.graph.nodes import operator_name
from togi.graph.schemas import checked_schema
from togi.hosted.operators.custom import is_python_operator, python_function
from togi.hosted.operators.operands import with_checked_operands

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
        # So that no operator need count its inputs, or doubt the types of its attributes.
        opset = node.version or model.opset_imports.get(node.domain, 0)
        schema = checked_schema(node, node.attributes, node.inputs, opset)
        function = _BUILDERS[operator_name(node)](node)
        return function if node.op_type == "Identity" else with_checked_operands(function, schema)
    except (ModelError, UnsupportedError) as error:
        raise type(error)(f"{operator_name(node)} node '{node.name}': {error}.") from None
