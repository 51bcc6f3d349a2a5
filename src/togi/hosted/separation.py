"""Splits an operator that both handles strings and computes, so that its arithmetic is generated code.

The operator is left to work on the strings' positions in its own list, and a LabelEncoder translates.
"""

import onnx_ir as ir

from togi.errors import ModelError
from togi.frontends.names import UniqueNames
from togi.graph.nodes import operator_name

_ML = "ai.onnx.ml"
_FIRST_OPSET_WITH_ENCODER_KEYS = 2

# The attribute that lists the strings, and its twin for integers.
_TAKING_STRINGS = {
    "TfIdfVectorizer": ("pool_strings", "pool_int64s"),
    f"{_ML}.OneHotEncoder": ("cats_strings", "cats_int64s"),
}
_GIVING_STRINGS = {
    f"{_ML}.LinearClassifier": ("classlabels_strings", "classlabels_ints"),
    f"{_ML}.TreeEnsembleClassifier": ("classlabels_strings", "classlabels_int64s"),
}


def separate_strings(model: ir.Model, names: UniqueNames) -> None:
    for node in list(model.graph.all_nodes()):
        operator = operator_name(node)
        attributes = (_TAKING_STRINGS | _GIVING_STRINGS).get(operator)
        if not (attributes and node.inputs and node.outputs and attributes[0] in node.attributes):
            continue
        if node.attributes[attributes[0]].type != ir.AttributeType.STRINGS:
            raise ModelError(f"{operator} node '{node.name}': attribute '{attributes[0]}' must be strings.")
        if not node.attributes.get_strings(attributes[0]):  # Exporters leave the unused list empty.
            continue
        strings = node.attributes.pop(attributes[0]).as_strings()
        codes = {string: code for code, string in enumerate(dict.fromkeys(strings))}
        node.attributes.add(ir.AttrInt64s(attributes[1], [codes[string] for string in strings]))
        (_encode_input if operator in _TAKING_STRINGS else _decode_output)(node, codes, names)
        model.opset_imports.setdefault(_ML, _FIRST_OPSET_WITH_ENCODER_KEYS)


def _encode_input(node: ir.Node, codes: dict[str, int], names: UniqueNames) -> None:
    table = [ir.AttrStrings("keys_strings", [*codes]), ir.AttrInt64s("values_int64s", [*codes.values()])]
    encoded = ir.Value(name=names.claim(f"{node.name}/codes"), type=ir.TensorType(ir.DataType.INT64))
    node.prepend(_encoder(encoded.name, node.inputs[0], table, encoded))
    node.replace_input_with(0, encoded)


def _decode_output(node: ir.Node, codes: dict[str, int], names: UniqueNames) -> None:
    table = [ir.AttrInt64s("keys_int64s", [*codes.values()]), ir.AttrStrings("values_strings", [*codes])]
    encoded = node.outputs[0]
    decoded = ir.Value(name=encoded.name, type=ir.TensorType(ir.DataType.STRING), shape=encoded.shape)
    encoded.replace_all_uses_with(decoded, replace_graph_outputs=True)
    encoded.name, encoded.type = names.claim(f"{node.name}/codes"), ir.TensorType(ir.DataType.INT64)
    node.append(_encoder(encoded.name, encoded, table, decoded))


def _encoder(name: str | None, x: ir.Value | None, table: list[ir.Attr], y: ir.Value) -> ir.Node:
    """It names its own opset, since the model's own encoders may be of the first."""
    return ir.Node(
        _ML, "LabelEncoder", [x], table, outputs=[y], name=name, version=_FIRST_OPSET_WITH_ENCODER_KEYS
    )
