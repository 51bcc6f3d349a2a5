"""Turns the long spellings that exporters write into single operators."""

from togi.graph.spellings.rewrite import MISPLACED_OPERATORS, with_single_operators

__all__ = ["MISPLACED_OPERATORS", "with_single_operators"]
