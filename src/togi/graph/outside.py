"""Which nodes have no bounded native form, and so run outside generated code."""

from collections.abc import Set

import onnx_ir as ir

from togi.custom.registry import Interpreted
from togi.frontends import map_type
from togi.graph.custom import custom_operator
from togi.graph.nodes import nested_nodes, operator_name

STRINGS = "strings have no fixed size"
SEQUENCES = "a sequence has no fixed length"
OPTIONALS = "an optional value may be absent"
MAPS = "a map is not a tensor"
UNBOUNDED = "the size of its results has no bound"
PYTHON = "it is a Python function"

# These make such a value from plain tensors or from nothing, so no type need be known to spot them.
_SOURCES = {
    "ImageDecoder": UNBOUNDED,
    "Optional": OPTIONALS,
    "SequenceConstruct": SEQUENCES,
    "SequenceEmpty": SEQUENCES,
    "SplitToSequence": SEQUENCES,
    "ai.onnx.ml.CategoryMapper": STRINGS,
    "ai.onnx.ml.ZipMap": MAPS,
}


def node_reason(node: ir.Node, cuts: Set[str] = frozenset()) -> str | None:
    """Why the host must run `node`, if it must. `cuts` names nodes that could not be declared.

    A node that only passes on such values is known by their types. Where those have not been inferred, the
    node or the input that the values come from is still found.
    """
    for each in (node, *nested_nodes(node)):
        if reason := _own_reason(each, cuts):
            return reason
    return None


def value_reason(value: ir.Value) -> str | None:
    """Why generated code cannot hold `value`, if it cannot."""
    if map_type(value):
        return MAPS
    if isinstance(value.type, ir.SequenceType):
        return SEQUENCES
    if isinstance(value.type, ir.OptionalType):
        return OPTIONALS
    return STRINGS if value.dtype == ir.DataType.STRING else None


def is_unbounded(loop: ir.Node) -> bool:
    """Whether a Loop over plain tensors needs the host: it has no trip count, and a scan output is read."""
    scan_outputs = loop.outputs[len(loop.inputs[2:]) :]
    return not any(loop.inputs[:1]) and any(y.uses() or y.is_graph_output() for y in scan_outputs)


def _own_reason(node: ir.Node, cuts: Set[str]) -> str | None:
    operator = operator_name(node)
    if operator in _SOURCES:
        return _SOURCES[operator]
    for value in (*node.inputs, *node.outputs):
        if value is not None and (reason := value_reason(value)):
            return reason
    if isinstance(custom_operator(node), Interpreted):
        return PYTHON
    if any(_brings_strings(operator, attribute) for attribute in node.attributes.values()):
        return STRINGS
    if node.name in cuts and operator in ("If", "Loop", "Range"):
        return UNBOUNDED
    return UNBOUNDED if operator == "Loop" and is_unbounded(node) else None


def _brings_strings(operator: str, attribute: ir.Attr) -> bool:
    if attribute.type == ir.AttributeType.TENSOR:
        return attribute.as_tensor().dtype == ir.DataType.STRING
    if operator == "Cast":
        return attribute.name == "to" and attribute.value == ir.DataType.STRING
    # As in value_string, keys_strings and classlabels_strings. Exporters leave the unused ones empty.
    return attribute.name.endswith(("value_string", "_strings")) and attribute.value not in ((), [])
