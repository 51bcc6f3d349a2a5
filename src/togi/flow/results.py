"""What a flow gives back."""

from dataclasses import dataclass, field
from typing import Any

from togi.flow.nodes import Body


@dataclass(frozen=True, eq=False)
class Result:
    """What became of one frame."""

    index: int
    frame: Any
    """As the flow got it."""
    error: Exception | None
    """What a node raised. If several did, that of the one that comes first in the flow."""
    failed_node: str | None
    _value: Any = field(repr=False)

    @property
    def value(self) -> Any:
        """That of the node that no other reads, or a dict by name if there are several. Raises `error`."""
        if self.error is not None:
            raise self.error
        return self._value


@dataclass(frozen=True)
class Span:
    """One call of a node, in seconds from the start of the run."""

    node: str
    frame: int
    item: tuple[int, ...]
    """Its position in each split that it follows."""
    thread: int
    start: float
    end: float


@dataclass(frozen=True)
class TracedNode:
    name: str
    sources: tuple[str, ...]
    """The nodes that it reads."""
    concurrency: int | None
    body: Body | None
    """The model or the function. A gather has neither."""


@dataclass(frozen=True)
class Trace:
    """Where the time of a run went."""

    nodes: tuple[TracedNode, ...]
    """Each after its sources."""
    spans: tuple[Span, ...]
    """By their starts."""
    threads: int
    in_flight: int
    frames: int
    seconds: float
    failures: tuple[Result, ...]
