"""A graph as text."""

import textwrap

import onnx_ir as ir

from togi.graph.nodes import named_bodies, operator_name
from togi.graph.quantized import STAYS_FLOAT

_MOST_ELEMENTS_SHOWN = 8


def format_graph(model: ir.Model) -> str:
    """A line for each input, node and output. Small constants are spelled out where they are used."""
    opsets = [f"opset {version} {domain}".rstrip() for domain, version in model.opset_imports.items()]
    return "\n".join([*opsets, _format_body(model.graph)])


def _format_body(graph: ir.Graph) -> str:
    lines = [f"input {_typed(value)}" for value in graph.inputs]
    lines += [_format_node(node) for node in graph]
    lines += [f"output {_typed(value)}" for value in graph.outputs]
    return "\n".join(lines)


def _format_node(node: ir.Node) -> str:
    """Its sub-graphs follow it, indented."""
    graphs = named_bodies(node)
    arguments = [_operand(value) for value in node.inputs]
    arguments += [f"{name}={_attribute(x)}" for name, x in node.attributes.items() if name not in graphs]
    results = ", ".join(value.name or "_" for value in node.outputs)
    line = f"{results} = {operator_name(node)}({', '.join(arguments)})"
    remarks = [] if node.name in (None, results) else [f"{node.name}"]
    if STAYS_FLOAT in node.meta:
        remarks.append(f"stays in float: {node.meta[STAYS_FLOAT]}")
    bodies = (
        f"    {name}:\n{textwrap.indent(_format_body(graph), ' ' * 8)}" for name, graph in graphs.items()
    )
    return "\n".join(["  # ".join([line, *remarks]), *bodies])


def _typed(value: ir.Value) -> str:
    dtype = "?" if value.dtype is None else _type_name(value.dtype)
    return f"{value.name}: {dtype}{_extents(value.shape)}"


def _operand(value: ir.Value | None) -> str:
    if value is None:
        return "_"
    return f"{value.name}" if value.const_value is None else f"{value.name}: {_tensor(value.const_value)}"


def _tensor(tensor: ir.TensorProtocol) -> str:
    text = f"{_type_name(tensor.dtype)}{_extents(tensor.shape)}"
    if tensor.size > _MOST_ELEMENTS_SHOWN:
        return text
    return f"{text} {{{', '.join(map(str, tensor.numpy().flat))}}}"


def _attribute(attribute: ir.Attr) -> str:
    match attribute.type:
        case ir.AttributeType.TENSOR:
            return _tensor(attribute.value)
        case ir.AttributeType.FLOAT:
            return f"{attribute.value:g}"
        case ir.AttributeType.INT | ir.AttributeType.STRING:
            return repr(attribute.value)
        case ir.AttributeType.INTS | ir.AttributeType.FLOATS | ir.AttributeType.STRINGS:
            return str(list(attribute.value))
    return f"<{attribute.type.name.lower()}>"


def _type_name(dtype: ir.DataType) -> str:
    return {ir.DataType.FLOAT: "float32", ir.DataType.DOUBLE: "float64"}.get(dtype, dtype.name.lower())


def _extents(shape: ir.ShapeProtocol | ir.Shape | None) -> str:
    if shape is None:
        return ""
    return f"[{', '.join('?' if str(extent) == 'None' else str(extent) for extent in shape)}]"
