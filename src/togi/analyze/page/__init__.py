"""The report of `togi profile`: one page that holds its data, styles and scripts, and fetches nothing."""

from togi.analyze.page.document import render

__all__ = ["render"]
