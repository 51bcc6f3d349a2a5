"""Chooses the edges that the graph draws. A kernel's details list them all."""

from itertools import pairwise

from togi.analyze.profile import Edge, Profile

# A residual connection tells the reader something. The dozens into a densely connected layer hide the graph.
_MOST_SHORTCUTS = 2


def drawn_edges(profile: Profile) -> list[Edge]:
    """The flow of data, the critical path, and any order that those do not imply. One for a pair of kernels."""
    position = {kernel.name: n for n, kernel in enumerate(profile.kernels)}
    critical = set(pairwise(position[name] for name in profile.critical_path))
    incoming: list[dict[int, Edge]] = [{} for _ in profile.kernels]
    for edge in sorted(profile.edges, key=lambda edge: edge.kind != "data"):
        wanted = edge.kind != "memory" or (edge.source, edge.target) in critical
        if wanted and edge.source < edge.target:
            incoming[edge.target].setdefault(edge.source, edge)

    drawn: list[Edge] = []
    ancestors: list[int] = []  # A set of bits for each kernel
    for edges in incoming:
        indirect = 0
        for source in edges:
            indirect |= ancestors[source]
        ancestors.append(indirect | sum(1 << source for source in edges))
        shortcuts = {source for source in edges if indirect >> source & 1}
        data = {source for source in shortcuts if edges[source].kind == "data"}
        hidden = shortcuts - data if len(data) <= _MOST_SHORTCUTS else shortcuts
        drawn += [e for e in edges.values() if e.source not in hidden or (e.source, e.target) in critical]
    return drawn
