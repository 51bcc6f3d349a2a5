"""Wires models and Python functions into a graph, and streams frames through it on all cores."""

from togi.flow.graph import Flow
from togi.flow.results import Result, Trace

__all__ = ["Flow", "Result", "Trace"]
