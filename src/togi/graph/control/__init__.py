"""The operators whose attributes are graphs."""

from collections.abc import Callable, Mapping

from togi.graph.control.conditionals import conditional
from togi.graph.control.iteration import IrregularLoopError
from togi.graph.control.loops import loop
from togi.graph.control.scans import scan
from togi.graph.control.site import Site
from togi.ops import Typed

CONTROL_OPERATORS: Mapping[str, Callable[[Site], Mapping[int, Typed]]] = {
    "If": conditional,
    "Loop": loop,
    "Scan": scan,
}
"""Each gives the outputs that are wanted, by position."""

__all__ = ["CONTROL_OPERATORS", "IrregularLoopError", "Site"]
