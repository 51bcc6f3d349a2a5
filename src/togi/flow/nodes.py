"""The nodes of a flow: as the user declares them, and as the scheduler runs them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from togi.errors import InputError
from togi.model import Model

INPUT = "input"
"""The name under which nodes read the frame itself."""

Body = Callable[..., Any]
Level = tuple[int, ...]
"""The splits whose items a value belongs to, by their numbers and outermost first. A frame's is empty."""


class Role(Enum):
    CALL = auto()
    SPLIT = auto()
    GATHER = auto()


@dataclass(frozen=True)
class Source:
    """`node`, or `node.part`."""

    node: str
    part: str | None

    @staticmethod
    def parse(text: str) -> "Source":
        node, dot, part = text.partition(".")
        return Source(node, part if dot else None)

    def __str__(self) -> str:
        return self.node if self.part is None else f"{self.node}.{self.part}"

    def pick(self, value: Any) -> Any:
        """The part of a dict with this key, or of anything else at this position."""
        assert self.part is not None
        if isinstance(value, Mapping):
            if self.part in value:
                return value[self.part]
            found = f"a dict of {', '.join(map(repr, value)) or 'nothing'}"
        elif isinstance(value, tuple | list):
            if self.part.isdecimal() and int(self.part) < len(value):
                return value[int(self.part)]
            found = f"a {type(value).__name__} of {len(value)}"
        else:
            found = f"{type(value).__name__}, which has no parts"
        raise InputError(f"There is no '{self}': '{self.node}' gave {found}.")


@dataclass(frozen=True)
class Node:
    name: str
    role: Role
    body: Body
    sources: tuple[Source, ...]
    keywords: tuple[str, ...] | None
    """A parameter's name for each source, unless they go by position."""
    concurrency: int | None

    @property
    def model(self) -> Model | None:
        """The body may be a model, or its method `run`."""
        owner = getattr(self.body, "__self__", self.body)
        return owner if isinstance(owner, Model) else None


@dataclass(frozen=True, slots=True)
class Operand:
    step: int
    depth: int
    """The length of its value's level."""
    pick: Callable[[Any], Any] | None


@dataclass(frozen=True, slots=True)
class Step:
    """A checked node. Step 0 stands for the frame, and every edge leads to a higher number."""

    number: int
    name: str
    role: Role
    call: Body
    """Takes the operands by position. A gather's takes one for each item."""
    operands: tuple[Operand, ...]
    level: Level
    """It is called once for each item of this level. A split's values are one level deeper."""
    concurrency: int | None
    is_model: bool
    readers: tuple[int, ...]
    gathered: int | None = None
    """For a gather, the split whose items it collects."""
