"""Splits an operator that both handles strings and computes, so that its arithmetic is generated code.

The operator is left to work on the strings' positions in its own list, and a LabelEncoder translates.
"""

import onnx_ir as ir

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
        if not (attributes and node.inputs and node.outputs and node.attributes.get_strings(attributes[0])):
            continue
        strings = node.attributes.pop(attributes[0]).as_strings()
        codes = {string: code for code, string in enumerate(dict.fromkeys(strings))}
        node.attributes.add(ir.AttrInt64s(attributes[1], [codes[string] for string in strings]))
        (_encode_input if operator in _TAKING_STRINGS else _decode_output)(node, codes, names)
        model.opset_imports[_ML] = max(model.opset_imports.get(_ML, 0), _FIRST_OPSET_WITH_ENCODER_KEYS)


def _encode_input(node: ir.Node, codes: dict[str, int], names: UniqueNames) -> None:
    table = [ir.AttrStrings("keys_strings", [*codes]), ir.AttrInt64s("values_int64s", [*codes.values()])]
    encoded = _codes_value(node, names)
    node.prepend(ir.Node(_ML, "LabelEncoder", node.inputs[:1], table, outputs=[encoded], name=encoded.name))
    node.replace_input_with(0, encoded)


def _decode_output(node: ir.Node, codes: dict[str, int], names: UniqueNames) -> None:
    table = [ir.AttrInt64s("keys_int64s", [*codes.values()]), ir.AttrStrings("values_strings", [*codes])]
    encoded = node.outputs[0]
    decoded = ir.Value(name=encoded.name, type=ir.TensorType(ir.DataType.STRING), shape=encoded.shape)
    encoded.replace_all_uses_with(decoded, replace_graph_outputs=True)
    encoded.name, encoded.type = names.claim(f"{node.name}/codes"), ir.TensorType(ir.DataType.INT64)
    node.append(ir.Node(_ML, "LabelEncoder", [encoded], table, outputs=[decoded], name=encoded.name))


def _codes_value(node: ir.Node, names: UniqueNames) -> ir.Value:
    return ir.Value(name=names.claim(f"{node.name}/codes"), type=ir.TensorType(ir.DataType.INT64))
