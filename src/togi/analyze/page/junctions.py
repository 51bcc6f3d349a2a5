"""Gathers edges at junctions.

Kernels write the parts of a concatenation in place, so each of its readers depends on every one of them. Four
writers and four readers are a thicket of sixteen edges, or eight that meet at a point.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from togi.analyze.profile import Edge


def route_edges(count: int, edges: Sequence[Edge]) -> list[tuple[int, ...]]:
    """The stops of each edge, from its source to its target. Junctions are numbered from `count`."""
    feeding = defaultdict(set)
    for edge in edges:
        if edge.kind == "data":
            feeding[edge.target].add(edge.source)
    readers = Counter(map(frozenset, feeding.values()))
    shared = [
        sources for sources, targets in readers.items() if len(sources) * targets > len(sources) + targets
    ]
    junctions = {sources: count + n for n, sources in enumerate(shared)}

    def route(edge: Edge) -> tuple[int, ...]:
        junction = junctions.get(frozenset(feeding[edge.target])) if edge.kind == "data" else None
        return (edge.source, edge.target) if junction is None else (edge.source, junction, edge.target)

    return [route(edge) for edge in edges]
