"""The options of custom operators, which most of them write as a FlexBuffer map."""

from typing import Any

from flatbuffers import flexbuffers

from togi.frontends.tflite.tables import DECODING_ERRORS


def decode_options(content: bytes) -> dict[str, Any]:
    """Empty for bytes of any other form, such as a C struct."""
    spare = len(content)

    def value_of(reference: Any) -> Any:
        """Offsets may lead to one vector again and again, but a real value takes a byte at least."""
        nonlocal spare
        if (spare := spare - 1) < 0:
            raise ValueError("it has more values than bytes")
        if reference.IsMap:
            table = reference.AsMap
            return {table.Keys[n].AsKey: value_of(table.Values[n]) for n in range(len(table))}
        if reference.IsVector:
            return [value_of(reference.AsVector[n]) for n in range(len(reference.AsVector))]
        if reference.IsTypedVector and (spare := spare - len(reference.AsTypedVector)) < 0:
            raise ValueError("it has more values than bytes")
        return reference.Value

    try:
        root = flexbuffers.GetRoot(content)
        return value_of(root) if root.IsMap else {}
    except (*DECODING_ERRORS, LookupError, AssertionError, RecursionError):
        return {}
