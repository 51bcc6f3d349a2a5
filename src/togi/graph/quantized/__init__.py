"""Turns the quantised parts of a graph into the integer operators of the `togi` domain."""

from togi.graph.quantized.expansion import EXPANDED_OPERATORS
from togi.graph.quantized.rewrite import STAYS_FLOAT, with_integer_operators

__all__ = ["EXPANDED_OPERATORS", "STAYS_FLOAT", "with_integer_operators"]
