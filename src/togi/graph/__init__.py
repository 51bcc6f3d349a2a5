"""Turns a graph of ONNX operators into declarations, splitting off its constant part on the way."""

from togi.graph.control import IrregularLoopError
from togi.graph.custom import custom_names
from togi.graph.declaration import declare_model, declare_with_types
from togi.graph.evaluation import evaluate_model
from togi.graph.generalization import Generalization, Request, generalize
from togi.graph.printer import format_graph
from togi.graph.quantized import with_integer_operators
from togi.graph.spellings import with_single_operators
from togi.graph.support import check_supported
from togi.graph.values import interface_type

__all__ = [
    "Generalization",
    "IrregularLoopError",
    "Request",
    "check_supported",
    "custom_names",
    "declare_model",
    "declare_with_types",
    "evaluate_model",
    "format_graph",
    "generalize",
    "interface_type",
    "with_integer_operators",
    "with_single_operators",
]
