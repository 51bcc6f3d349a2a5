"""Which bodies and functions a graph brings in, and how often, before any function is inlined."""

from collections import Counter
from collections.abc import Sequence

import onnx

from togi.errors import UnsupportedError
from togi.frontends.expansion import Part
from togi.frontends.onnx.checks import all_nodes, graphs_in

_GRAPH_TYPES = (onnx.AttributeProto.GRAPH, onnx.AttributeProto.GRAPHS)


def part_of(model: onnx.ModelProto) -> Part:
    functions = {(each.domain, each.name, each.overload): Part() for each in model.functions}

    def filled(part: Part, nodes: Sequence[onnx.NodeProto]) -> Part:
        part.nodes += len(nodes)
        for node in nodes:
            part.inner += (filled(Part(), graph.node) for graph in graphs_in(node.attribute))
            if functions and (called := functions.get((node.domain, node.op_type, node.overload))):
                part.inner.append(called)
        return part

    for function in model.functions:
        _check_graph_arguments(function)
        part = filled(functions[function.domain, function.name, function.overload], function.node)
        part.inner += (filled(Part(), graph.node) for graph in graphs_in(function.attribute_proto))
        part.bytes += function.ByteSize()
    return filled(Part(), model.graph.node)


def _check_graph_arguments(function: onnx.FunctionProto) -> None:
    """A graph that is passed to a function is moved into it, and not copied."""
    attributes = (attribute for node in all_nodes(function.node) for attribute in node.attribute)
    uses = Counter(each.ref_attr_name for each in attributes if each.type in _GRAPH_TYPES)
    if name := next((name for name, count in uses.items() if name and count > 1), None):
        raise UnsupportedError(f"function '{function.name}' uses its graph '{name}' more than once.")
