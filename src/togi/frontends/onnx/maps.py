"""Keeps map types beside the graph, because onnx_ir has no place for them."""

import onnx
import onnx_ir as ir

# The key in `ir.Value.meta` for the `TypeProto` of a value that is or holds a map. Its `type` is None.
_MAP_TYPE = "togi.map_type"


def without_map_types(model: onnx.ModelProto) -> onnx.ModelProto:
    """`model` itself if it declares no map, otherwise a copy in which such values have no type."""
    if not _declared_maps(model.graph):
        return model
    plain = onnx.ModelProto()
    plain.CopyFrom(model)
    for info in _declared_maps(plain.graph):
        info.ClearField("type")
    return plain


def restore_map_types(graph: ir.Graph, original: onnx.GraphProto) -> None:
    types = {info.name: info.type for info in _declared_maps(original)}
    for value in (*graph.inputs, *graph.outputs):
        if value.name in types:
            set_type(value, types[value.name])


def set_type(value: ir.Value, proto: onnx.TypeProto) -> None:
    """Leaves the value's shape as it is."""
    if _has_map(proto):
        value.meta[_MAP_TYPE] = onnx.TypeProto.FromString(proto.SerializeToString())
    else:
        value.type = ir.serde.deserialize_type_proto_for_type(proto)


def map_type(value: ir.Value) -> onnx.TypeProto | None:
    return value.meta.get(_MAP_TYPE)


def _declared_maps(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    return [info for info in (*graph.input, *graph.output, *graph.value_info) if _has_map(info.type)]


def _has_map(proto: onnx.TypeProto) -> bool:
    kind = proto.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        return _has_map(getattr(proto, kind).elem_type)
    return kind == "map_type"
