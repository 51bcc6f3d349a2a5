"""The machine that this process runs on: its CPU, its memory and its files."""

from togi.host.calling import generated_function, yield_for_generated_code, yield_function
from togi.host.cores import usable_cores
from togi.host.cpu import architecture, cache_sizes, cpu_features, cpu_name, integer_multipliers, system
from togi.host.executable import ExecutableMemory
from togi.host.files import write_atomically
from togi.host.mapped_files import map_file, release_file_pages
from togi.host.pages import allocate_pages

__all__ = [
    "ExecutableMemory",
    "allocate_pages",
    "architecture",
    "cache_sizes",
    "cpu_features",
    "cpu_name",
    "generated_function",
    "integer_multipliers",
    "map_file",
    "release_file_pages",
    "system",
    "usable_cores",
    "write_atomically",
    "yield_for_generated_code",
    "yield_function",
]
