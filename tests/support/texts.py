"""Writes small models in ONNX's text format, and reads their outlines back."""

import onnx.parser


def parse(graph, opset=19, domains=()):
    """`graph` starts at its list of inputs, and may be followed by functions."""
    imports = ", ".join([f'"": {opset}', *(f'"{domain}": 1' for domain in domains)])
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> test {graph}")


def operators(model):
    return [node.op_type for node in model.graph.node]


def port_names(model):
    return [value.name for value in model.graph.input], [value.name for value in model.graph.output]
