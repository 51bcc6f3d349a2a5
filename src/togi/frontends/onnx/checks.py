"""The structural checks that later stages rely on. Unlike `onnx.checker`, they touch no weights."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import onnx

from togi.errors import UnsupportedError
from togi.frontends.source import DamageError

_FIRST_IR_VERSION_WITH_OPSETS = 3


def check_model(model: onnx.ModelProto) -> None:
    if not model.HasField("graph"):
        raise DamageError("it holds no graph, so it is truncated or another kind of file")
    _check_opset(model)
    if not model.graph.output:
        raise DamageError("its graph has no outputs")
    _check_graph(model.graph, outer=set())
    for function in model.functions:
        _check_scope(function.input, function.node, function.output, outer=set())


def graphs_in(attributes: Iterable[onnx.AttributeProto]) -> Iterator[onnx.GraphProto]:
    for attribute in attributes:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """With those of their bodies."""
    for node in nodes:
        yield node
        for graph in graphs_in(node.attribute):
            yield from all_nodes(graph.node)


def predates_opsets(model: onnx.ModelProto) -> bool:
    """Such a model is of opset 1."""
    return not model.opset_import and 0 < model.ir_version < _FIRST_IR_VERSION_WITH_OPSETS


def _check_opset(model: onnx.ModelProto) -> None:
    opsets = {entry.domain: entry.version for entry in model.opset_import}
    opset = opsets.get("", opsets.get("ai.onnx"))
    if predates_opsets(model):
        opset = 1
    newest = onnx.defs.onnx_opset_version()
    if opset is None:
        # The opsets follow the graph in a file, so one cut off between the two still parses.
        if not opsets or any(node.domain in ("", "ai.onnx") for node in model.graph.node):
            raise DamageError("it names no ONNX opset, so it may be truncated")
    elif opset > newest:
        raise UnsupportedError(
            f"it uses opset {opset}, and the newest known is {newest}. "
            "Export it with an older opset, or upgrade togi and onnx."
        )


def _check_graph(graph: onnx.GraphProto, outer: set[str]) -> None:
    inputs = [value.name for value in graph.input]
    weights = [tensor.name for tensor in graph.initializer]
    weights += [sparse.values.name for sparse in graph.sparse_initializer]
    # A weight may be listed as an input too.
    given = list((Counter(inputs) | Counter(weights)).elements())
    _check_scope(given, graph.node, [value.name for value in graph.output], outer)


def _check_scope(
    given: Iterable[str], nodes: Sequence[onnx.NodeProto], results: Iterable[str], outer: set[str]
) -> None:
    """Each value must be defined once, and each use must have a definition."""
    definitions = Counter([*given, *(name for node in nodes for name in node.output if name)])
    for name, count in definitions.items():
        _check_text(name)
        if not name:
            raise DamageError("an input or initializer has no name")
        if count > 1:
            raise DamageError(f"'{name}' is defined {count} times")
    visible = outer | definitions.keys()
    for node in nodes:
        _check_node(node, visible)
    for name in results:
        if name not in definitions:
            raise DamageError(f"nothing produces the output {name!r}")


def _check_node(node: onnx.NodeProto, visible: set[str]) -> None:
    for text in (node.name, node.op_type, node.domain, *(attribute.name for attribute in node.attribute)):
        _check_text(text)
    subject = f"the {node.op_type} node '{node.name or ', '.join(node.output)}'"
    for name in node.input:
        if name and name not in visible:
            raise DamageError(f"{subject} reads {name!r}, which nothing produces")
    for attribute in node.attribute:
        if attribute.type == onnx.AttributeProto.UNDEFINED and not attribute.ref_attr_name:
            raise DamageError(f"the attribute {attribute.name!r} of {subject} has no type")
    for graph in graphs_in(node.attribute):
        _check_graph(graph, visible)


def _check_text(text: str | bytes) -> None:
    if isinstance(text, bytes):  # What protobuf gives for a string field that is not UTF-8.
        raise DamageError(f"the name {text!r} is not UTF-8")
