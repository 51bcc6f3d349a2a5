"""Protobuf parses a string field that is not UTF-8, hands it out as bytes, and then refuses to store it."""

from collections.abc import Iterator
from typing import Any

import onnx

# Listing a tensor's fields would copy its data.
_TENSOR_FIELDS = [
    onnx.TensorProto.DESCRIPTOR.fields_by_name[name]
    for name in ("name", "doc_string", "metadata_props", "external_data")
]


def with_valid_text(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model, or a copy with U+FFFD for each stray byte, such as those of a description in Latin-1."""
    if next(_undecoded(model), None) is None:
        return model
    (copy := onnx.ModelProto()).CopyFrom(model)
    for message, name, content in list(_undecoded(copy)):
        setattr(message, name, content.decode(errors="replace"))
    return copy


def _undecoded(message: Any) -> Iterator[tuple[Any, str, bytes]]:
    """Repeated strings are left out: they are the names of values, which `check_model` refuses."""
    if isinstance(message, onnx.TensorProto):
        fields = [(field, getattr(message, field.name)) for field in _TENSOR_FIELDS]
    else:
        fields = message.ListFields()
    for field, content in fields:
        if field.type == field.TYPE_STRING and isinstance(content, bytes):
            yield message, field.name, content
        elif field.type == field.TYPE_MESSAGE:
            for inner in [content] if hasattr(content, "ListFields") else content:
                yield from _undecoded(inner)
