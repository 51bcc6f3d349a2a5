"""togi compiles ONNX and TFLite models into native code for the CPU that runs them."""

from togi.errors import TogiError

__all__ = ["TogiError"]
