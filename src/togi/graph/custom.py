"""Which nodes are the user's to compute. togi's own operators always come first."""

import logging
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

import onnx_ir as ir

from togi import ops
from togi.custom import declaring
from togi.custom.registry import Interpreted, Operator, find
from togi.graph.definitions import has_definition
from togi.graph.nodes import needed_nodes, nested_nodes, operator_name
from togi.graph.quantized import EXPANDED_OPERATORS
from togi.graph.spellings import MISPLACED_OPERATORS
from togi.graph.values import attribute_value
from togi.specs import DType

Declarer = Callable[[ops.Node], tuple[ops.Typed, ...]]

OTHER_OPERATORS = frozenset({"If", "Loop", "Scan", *EXPANDED_OPERATORS, *MISPLACED_OPERATORS})

_log = logging.getLogger(__name__)


def is_built_in(node: ir.Node) -> bool:
    """Whether togi itself has a native form for it."""
    name = operator_name(node)
    return name in ops.supported_operators() or name in OTHER_OPERATORS or has_definition(node)


def custom_operator(node: ir.Node) -> Operator | None:
    return None if is_built_in(node) else find(node.domain, node.op_type)


def custom_names(model: ir.Model) -> list[tuple[str, str]]:
    """The domain and the name of each operator that the model needs from the user."""
    nodes = (each for node in needed_nodes(model.graph) for each in (node, *nested_nodes(node)))
    return sorted({(node.domain, node.op_type) for node in nodes if not is_built_in(node)})


def declarer_of(node: ir.Node) -> Declarer:
    if (operator := custom_operator(node)) is None or isinstance(operator, Interpreted):
        return ops.declare
    return partial(declaring.declare, operator, custom_attributes(node), declared_types(node))


def custom_attributes(node: ir.Node) -> dict[str, Any]:
    """As the user's function gets them."""
    attributes: dict[str, Any] = {}
    for name, attribute in node.attributes.items():
        if attribute.type == ir.AttributeType.STRING:
            attributes[name] = attribute.value  # bytes, where it is not UTF-8
        elif attribute.type == ir.AttributeType.STRINGS:
            attributes[name] = tuple(attribute.value)
        elif (node.domain, attribute.type) == ("tflite", ir.AttributeType.TENSOR):
            attributes[name] = attribute.as_tensor().tobytes()
        else:
            attributes[name] = attribute_value(attribute)
    return attributes


def declared_types(node: ir.Node) -> list[DType | None]:
    return [value.dtype.numpy() if value.dtype else None for value in node.outputs]


def warn_of_ignored(nodes: Iterable[ir.Node]) -> None:
    """Of a registration that no node uses, because togi has the operator itself."""
    examples = {(node.domain, node.op_type): node for node in nodes}.values()
    used = {node.op_type for node in examples if not is_built_in(node)}
    for node in examples:
        if node.op_type not in used and find(node.domain, node.op_type, search_installed=False):
            _warn_once(operator_name(node))


@cache
def _warn_once(name: str) -> None:
    _log.warning("togi has its own %s, which it uses in the place of the registered one.", name)
