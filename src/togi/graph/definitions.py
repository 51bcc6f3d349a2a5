"""The operators that ONNX defines as functions of other operators."""

from collections.abc import Mapping, Sequence
from functools import cache

import onnx
import onnx_ir as ir

from togi.errors import ModelError
from togi.graph.nodes import operator_name
from togi.graph.schemas import checked_schema
from togi.ops import Typed


def has_definition(node: ir.Node) -> bool:
    return operator_name(node) in defined_operators()


def definition_of(
    node: ir.Node, attributes: Mapping[str, ir.Attr], inputs: Sequence[Typed | None], opset: int
) -> ir.Function:
    """The body for these attributes and inputs, with the schema's defaults as its attributes."""
    schema = checked_schema(node, attributes, inputs, opset)  # ONNX expands it in C++, unchecked.
    call = onnx.helper.make_node(
        node.op_type,
        ["" if x is None else f"input{n}" for n, x in enumerate(inputs)],
        [value.name or "" for value in node.outputs],
        domain=schema.domain,
    )
    for name, attribute in attributes.items():
        call.attribute.append(ir.serde.serialize_attribute(attribute))
        call.attribute[-1].name = name
    body = onnx.FunctionProto.FromString(_serialized_body(schema, call, inputs, opset))
    if not body.node:
        raise ModelError(f"opset {opset} does not define it for these inputs and attributes")
    # An output that the call leaves out may have no producer. As a parameter that is never given, it has one.
    produced = {name for inner in body.node for name in inner.output}
    body.input.extend(name for name in body.output if name not in produced)
    del body.attribute[:]
    for name, formal in schema.attributes.items():
        if formal.default_value.type:
            body.attribute_proto.append(formal.default_value)
            body.attribute_proto[-1].name = name
    return ir.serde.deserialize_function(body)


@cache
def defined_operators() -> frozenset[str]:
    return frozenset(
        f"{schema.domain}.{schema.name}".removeprefix(".")
        for schema in onnx.defs.get_all_schemas()
        if schema.all_function_opset_versions  # type: ignore[attr-defined, unused-ignore]
    )


def _serialized_body(
    schema: onnx.defs.OpSchema, call: onnx.NodeProto, inputs: Sequence[Typed | None], opset: int
) -> bytes:
    # Any of a schema's bodies means the same; they differ in the opset in which they are written.
    versions = schema.all_function_opset_versions  # type: ignore[attr-defined, unused-ignore]
    if not versions:
        return b""
    version = max((version for version in versions if version <= opset), default=versions[0])
    if version in schema.function_opset_versions:  # type: ignore[attr-defined, unused-ignore]
        return schema.get_function_with_opset_version(version)  # type: ignore[attr-defined, unused-ignore]
    proto = call.SerializeToString()
    types = [_type_of(x).SerializeToString() for x in inputs]
    try:
        return schema.get_context_dependent_function_with_opset_version(version, proto, types)  # type: ignore[attr-defined, unused-ignore]
    except (RuntimeError, ValueError, IndexError, onnx.shape_inference.InferenceError) as error:
        raise ModelError(f"ONNX cannot expand it: {error}") from None


def _type_of(x: Typed | None) -> onnx.TypeProto:
    if x is None:
        return onnx.TypeProto()
    shape = [extent if isinstance(extent, int) else str(extent) for extent in x.tensor.shape]
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(x.dtype), shape)
