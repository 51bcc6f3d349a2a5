"""A model as it is shared out for one call's shapes."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from togi.delegates.interface import Delegate
from togi.specs import Array, TensorSpec

if TYPE_CHECKING:
    import onnx

CPU = "cpu"


@dataclass(eq=False)
class Segment:
    """Nodes that are written as a model of their own."""

    nodes: tuple[str, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    model: "onnx.ModelProto"


@dataclass(eq=False)
class Subgraph(Segment):
    """A segment for a delegate."""

    number: int
    """From 1, in the order in which they run."""
    delegate: Delegate
    failure: str | None = None
    """How the delegate has failed, after which the CPU runs it."""


@dataclass(frozen=True)
class Placement:
    node: str
    operator: str
    output: str
    """The node's first."""
    device: str
    """`CPU`, or a delegate's name."""
    subgraph: int | None
    reason: str | None
    """Why it is on the CPU."""


@dataclass(frozen=True)
class Partition:
    segments: tuple[Segment, ...]
    """In the order in which they run."""
    inputs: tuple[str, ...]
    outputs: tuple[TensorSpec, ...]
    """Under their names in the graph, with the shapes that are known."""
    constants: dict[str, Array]
    """The outputs that no segment gives."""
    planned: tuple[Placement, ...]
    serves_all_shapes: bool

    @property
    def subgraphs(self) -> list[Subgraph]:
        return [segment for segment in self.segments if isinstance(segment, Subgraph)]

    @property
    def placements(self) -> list[Placement]:
        """One for each node, as things stand after any failures."""
        failures: dict[int | None, str | None] = {each.number: each.failure for each in self.subgraphs}
        return [
            replace(each, device=CPU, subgraph=None, reason=failure)
            if (failure := failures.get(each.subgraph))
            else each
            for each in self.planned
        ]
