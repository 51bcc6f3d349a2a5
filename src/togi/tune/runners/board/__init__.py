"""Builds candidates here, and times them on a machine that has only ssh and a shell."""

from togi.tune.runners.board.runner import BoardRunner

__all__ = ["BoardRunner"]
