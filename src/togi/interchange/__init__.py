"""Rewrites a model as standard ONNX for other programs to read: whole, tidied, or in two halves."""

from togi.interchange.optimization import optimize
from togi.interchange.splitting import split_model
from togi.interchange.standard import nonstandard_operators, read_standard
from togi.interchange.writing import write_models

__all__ = ["nonstandard_operators", "optimize", "read_standard", "split_model", "write_models"]
