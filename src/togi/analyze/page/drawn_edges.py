"""Chooses the edges that the graph draws. A kernel's details list them all."""

from itertools import pairwise

from togi.analyze.profile import Edge, Profile

# A residual connection tells the reader something. The dozens into a densely connected layer hide the graph.
_MOST_SHORTCUTS = 2


def drawn_edges(profile: Profile) -> list[Edge]:
    """The flow of data, any order that it does not imply, and the critical path. At most one a pair."""
    data_first = sorted(profile.edges, key=lambda edge: edge.kind != "data")
    forward = [edge for edge in data_first if edge.source < edge.target]
    incoming: list[dict[int, Edge]] = [{} for _ in profile.kernels]
    for edge in forward:
        if edge.kind != "memory":
            incoming[edge.target].setdefault(edge.source, edge)
    _drop_shortcuts(incoming)

    position = {kernel.name: n for n, kernel in enumerate(profile.kernels)}
    critical = set(pairwise(position[name] for name in profile.critical_path))
    for edge in forward:
        if (edge.source, edge.target) in critical:
            incoming[edge.target].setdefault(edge.source, edge)
    return [edge for edges in incoming for edge in edges.values()]


def _drop_shortcuts(incoming: list[dict[int, Edge]]) -> None:
    """A shortcut joins kernels that a longer path joins too."""
    ancestors: list[int] = []  # A set of bits for each kernel
    for edges in incoming:
        indirect = 0
        for source in edges:
            indirect |= ancestors[source]
        ancestors.append(indirect | sum(1 << source for source in edges))
        shortcuts = {source for source in edges if indirect >> source & 1}
        data = {source for source in shortcuts if edges[source].kind == "data"}
        for source in shortcuts - data if len(data) <= _MOST_SHORTCUTS else shortcuts:
            del edges[source]
