"""Turns a model into a program or a C library for another machine."""

from togi.export.exporter import Export, export_model
from togi.export.formats import Format
from togi.export.library import Footprint

__all__ = ["Export", "Footprint", "Format", "export_model"]
