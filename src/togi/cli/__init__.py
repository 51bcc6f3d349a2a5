"""The `togi` command."""

from togi.cli.app import main

__all__ = ["main"]
