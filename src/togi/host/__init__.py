"""The machine that this process runs on: what its CPU offers, and memory to hold code and data."""

from togi.host.cores import usable_cores
from togi.host.cpu import architecture, cache_sizes, cpu_features, cpu_name
from togi.host.executable import ExecutableMemory
from togi.host.pages import allocate_pages

__all__ = [
    "ExecutableMemory",
    "allocate_pages",
    "architecture",
    "cache_sizes",
    "cpu_features",
    "cpu_name",
    "usable_cores",
]
