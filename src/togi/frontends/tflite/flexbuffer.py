"""The options of custom operators, which most of them write as a FlexBuffer map."""

from typing import Any

from flatbuffers import flexbuffers

from togi.frontends.tflite.tables import DECODING_ERRORS


def decode_options(content: bytes) -> dict[str, Any]:
    """Empty for bytes of any other form, such as a C struct."""
    try:
        root = flexbuffers.GetRoot(content)
        return root.Value if root.IsMap else {}
    except (*DECODING_ERRORS, LookupError, AssertionError, RecursionError):
        return {}
