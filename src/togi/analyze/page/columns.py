"""Folds a graph into columns, as a newspaper folds text.

A network is long and thin. Drawn in one piece and fitted to a window, it would be a line of specks.
"""

import math
from collections import Counter
from collections.abc import Sequence
from graphlib import TopologicalSorter
from itertools import pairwise

Link = tuple[int, int]

_SHORTEST_COLUMN = 6


def assign_columns(levels: Sequence[int], links: Sequence[Link], shape: float) -> list[int]:
    """Each node's column. No link will point to an earlier one.

    `shape` is the window's width in nodes over its height in levels.
    """
    depth = max(levels, default=0) + 1
    widths = Counter(levels)
    crossings = _crossings(depth, levels, links)

    def span(starts: list[int]) -> float:
        columns = [range(start, end) for start, end in zip(starts, [*starts[1:], depth], strict=True)]
        # An edge that passes a node needs about a fifth of a node's width.
        across = sum(max(widths[n] + max(crossings[n] - widths[n], 0) / 5 for n in c) for c in columns)
        return max(across / shape, *map(len, columns))

    most = max(1, min(depth // _SHORTEST_COLUMN, math.ceil(math.sqrt(depth * shape))))
    starts = min((_cut(crossings, parts) for parts in range(1, most + 1)), key=span)
    return [sum(start <= level for start in starts) - 1 for level in levels]


def stack_islands(count: int, links: Sequence[Link]) -> list[Link]:
    """Links, not to be drawn, that hang the graph's unconnected parts one under another, largest first.

    Side by side, a few checks of the inputs would take as much room as the network.
    """
    island = [[node] for node in range(count)]
    for source, target in links:
        small, large = sorted((island[source], island[target]), key=len)
        if small is not large:
            large += small
            for node in small:
                island[node] = large
    islands = sorted((nodes for n, nodes in enumerate(island) if nodes[0] == n), key=len, reverse=True)
    depth = assign_levels(count, links).__getitem__
    return [(max(above, key=depth), min(below, key=depth)) for above, below in pairwise(islands)]


def assign_levels(count: int, links: Sequence[Link]) -> list[int]:
    """Depths, with each node that feeds another as near to it as it can be."""
    sources: dict[int, list[int]] = {node: [] for node in range(count)}
    for source, target in links:
        sources[target].append(source)
    order = list(TopologicalSorter(sources).static_order())
    levels = [0] * count
    for node in order:
        levels[node] = max((levels[source] + 1 for source in sources[node]), default=0)
    latest: dict[int, int] = {}
    for node in reversed(order):
        levels[node] = latest.get(node, levels[node])
        for source in sources[node]:
            latest[source] = min(latest.get(source, count), levels[node] - 1)
    return levels


def spine(levels: Sequence[int], links: Sequence[Link]) -> set[Link]:
    """The links on the paths that skip no level."""
    reached = {node for node, level in enumerate(levels) if level == 0}
    found = set()
    for source, target in sorted(links, key=lambda link: levels[link[0]]):
        if source in reached and levels[target] == levels[source] + 1:
            reached.add(target)
            found.add((source, target))
    return found


def _crossings(depth: int, levels: Sequence[int], links: Sequence[Link]) -> list[int]:
    """How many nodes above each level are still needed at it or below it."""
    last_use: dict[int, int] = {}
    for source, target in links:
        last_use[source] = max(last_use.get(source, 0), levels[target])
    crossings = [0] * depth
    for source, last in last_use.items():
        for level in range(levels[source] + 1, last + 1):
            crossings[level] += 1
    return crossings


def _cut(crossings: Sequence[int], parts: int) -> list[int]:
    """The first level of each column: evenly spaced, but moved a little to cut fewer edges."""
    length = len(crossings) / parts
    slack = math.ceil(length / 6)
    starts = [0]
    for part in range(1, parts):
        even = round(part * length)
        nearby = range(even - slack, even + slack + 1)
        starts.append(min((crossings[level], abs(level - even), level) for level in nearby)[-1])
    return starts
