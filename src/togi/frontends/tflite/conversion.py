"""What the builders of one model's subgraphs share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from togi.frontends.names import UniqueNames
from togi.frontends.tflite.records import File, Subgraph
from togi.frontends.tflite.variables import Store


@dataclass(frozen=True)
class Conversion:
    file: File
    opsets: dict[str, int]
    value_names: UniqueNames
    convert_operators: Callable[[Any, Subgraph], None]
    """Takes a builder. It comes from the reader, because converters that call subgraphs are among its own."""
    is_standard: bool
    """Whether the graph is to be written out, and so may hold none of togi's own operators."""
    node_names: UniqueNames = field(default_factory=UniqueNames)
    store: Store = field(default_factory=Store)
