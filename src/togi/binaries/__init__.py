"""Reads object files, archives and shared libraries, and loads them into this process with no linker."""

from togi.binaries.binary import Binary, needed_objects
from togi.binaries.loader import load_functions

__all__ = ["Binary", "load_functions", "needed_objects"]
