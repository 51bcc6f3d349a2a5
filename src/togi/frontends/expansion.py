"""What a model comes to once its calls are expanded. Each level of calls may double it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from togi.errors import UnsupportedError
from togi.limits import Allowance, check_nesting, check_nodes


@dataclass(eq=False)
class Part:
    """A graph, a function or a body, by what each copy of it costs."""

    nodes: int = 0
    bytes: int = 0
    """Of constants."""
    inner: list["Part"] = field(default_factory=list)
    """Those that it holds or calls, once for each use."""


class _Total(NamedTuple):
    nodes: int
    bytes: int
    depth: int


def check_expansion(whole: Part, allowance: Allowance) -> None:
    """It expands nothing, and so takes time in proportion to the file."""
    totals: dict[Part, _Total] = {}

    def total_of(part: Part, callers: tuple[Part, ...]) -> _Total:
        if part in callers:
            raise UnsupportedError("it has a function or a subgraph that calls itself.")
        if part not in totals:
            check_nesting(len(callers))
            inner = [total_of(each, (*callers, part)) for each in part.inner]
            totals[part] = _Total(
                part.nodes + sum(each.nodes for each in inner),
                part.bytes + sum(each.bytes for each in inner),
                max((each.depth + 1 for each in inner), default=0),
            )
        return totals[part]

    total = total_of(whole, ())
    check_nesting(total.depth)
    check_nodes(total.nodes)
    allowance.spend(total.bytes)
