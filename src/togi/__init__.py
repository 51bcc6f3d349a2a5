"""togi compiles ONNX, TFLite and Caffe2 models into native code for the CPU that runs them."""

from togi import compat
from togi.api import compile, create_delegate, load, split
from togi.errors import InputError, ModelError, TargetError, TogiError, UnsupportedError
from togi.model import Model
from togi.specs import Quantization, TensorSpec

__version__ = "0.1.0"

__all__ = [
    "InputError",
    "Model",
    "ModelError",
    "Quantization",
    "TargetError",
    "TensorSpec",
    "TogiError",
    "UnsupportedError",
    "compat",
    "compile",
    "create_delegate",
    "load",
    "split",
]
