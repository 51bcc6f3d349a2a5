"""LiteRT's Python interface. Import this in place of `ai_edge_litert.interpreter` or `tf.lite`."""

from types import SimpleNamespace

from togi.compat.tflite.delegates import Delegate, load_delegate
from togi.compat.tflite.interpreter import Interpreter, OpResolverType
from togi.compat.tflite.signature_runner import SignatureRunner

experimental = SimpleNamespace(OpResolverType=OpResolverType, load_delegate=load_delegate)
"""Where `tf.lite` keeps these two."""

__all__ = ["Delegate", "Interpreter", "OpResolverType", "SignatureRunner", "experimental", "load_delegate"]
