"""Places a graph's nodes and routes its edges. Graphviz lays out each column, and gutters join them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import pygraphviz

from togi.analyze.page.columns import Link, assign_columns, assign_levels, spine, stack_islands
from togi.analyze.page.junctions import route_edges
from togi.analyze.profile import Edge

Point = tuple[float, float]

NODE_WIDTH, NODE_HEIGHT = 148, 36
_NODE_GAP, _LEVEL_GAP = 12, 18
_POINTS_PER_INCH = 72
# The edges that go on to the next column climb the gutter side by side, in this many lanes at most.
_LANES, _LANE_WIDTH, _CORNER = 4, 4, 6
_GUTTER = 2 * _NODE_GAP + _LANES * _LANE_WIDTH
_MARGIN = _CORNER + _LANES * _LANE_WIDTH


@dataclass(frozen=True)
class Layout:
    width: float
    height: float
    centres: list[Point]
    paths: list[str]
    """An SVG path for each edge."""
    node_width: int = NODE_WIDTH
    node_height: int = NODE_HEIGHT


@dataclass(frozen=True)
class _Column:
    """Its nodes are named by number. `in3` and `out3` are where edges from node 3 enter and leave it."""

    right: float
    bottom: float
    points: dict[str, Point]
    curves: dict[tuple[str, str], str]
    lanes: dict[int, int]


def lay_out(count: int, edges: Sequence[Edge], aspect: float) -> Layout:
    """Aims at a drawing `aspect` times as wide as it is high. The edges must form no cycle."""
    routes = route_edges(count, edges)
    links = list(dict.fromkeys(link for route in routes for link in pairwise(route)))
    stops = len({*range(count), *(stop for route in routes for stop in route)})
    links += stack_islands(stops, links)
    levels = assign_levels(stops, links)
    straight = spine(levels, links)
    homes = assign_columns(levels, links, aspect * (NODE_HEIGHT + _LEVEL_GAP) / (NODE_WIDTH + _GUTTER))
    columns: list[_Column] = []
    for number in range(max(homes, default=0) + 1):
        boxes = [str(node) for node in range(count) if homes[node] == number]
        passing = [(a, b) for a, b in links if homes[a] <= number <= homes[b]]
        # Graphviz keeps heavy edges straight, and bends the others round them.
        weights = {_piece(link, number, homes): 4 if link in straight else 1 for link in passing}
        columns.append(_lay_out_column(boxes, weights, columns[-1].right + _GUTTER if columns else 0))

    def path(link: Link) -> str:
        first, last = homes[link[0]], homes[link[1]]
        curves = [columns[n].curves[_piece(link, n, homes)] for n in range(first, last + 1)]
        return "".join(curves + [_gutter(link[0], columns[n], columns[n + 1]) for n in range(first, last)])

    return Layout(
        width=columns[-1].right,
        height=max(column.bottom for column in columns) + _MARGIN,
        centres=[columns[homes[node]].points[str(node)] for node in range(count)],
        paths=["".join(map(path, pairwise(route))) for route in routes],
    )


def _piece(link: Link, column: int, homes: Sequence[int]) -> tuple[str, str]:
    source, target = link
    return (
        str(source) if homes[source] == column else f"in{source}",
        str(target) if homes[target] == column else f"out{source}",
    )


def _lay_out_column(boxes: Sequence[str], pieces: Mapping[tuple[str, str], int], left: float) -> _Column:
    # Graphviz sees numbers alone, never a name from the model.
    graph = pygraphviz.AGraph(directed=True, nodesep=_inches(_NODE_GAP), ranksep=_inches(_LEVEL_GAP))
    graph.node_attr.update(shape="point", label="", fixedsize=True, width=0, height=0)
    graph.add_nodes_from(boxes, shape="box", width=_inches(NODE_WIDTH), height=_inches(NODE_HEIGHT))
    for (tail, head), weight in pieces.items():
        graph.add_edge(tail, head, weight=weight, dir="forward" if head in boxes else "none", arrowsize=0.45)
    entries = sorted({tail for tail, _ in pieces if tail.startswith("in")})
    exits = sorted({head for _, head in pieces if head.startswith("out")})
    for ends, rank in ((entries, "source"), (exits, "sink")):
        if ends:
            graph.add_subgraph(ends, rank=rank)
    graph.layout("dot")

    _, _, width, height = map(float, graph.graph_attr["bb"].split(","))
    top = _MARGIN if entries else _MARGIN + _LEVEL_GAP

    def point(text: str) -> Point:
        x, y = map(float, text.split(","))
        return round(left + x, 1), round(top + height - y, 1)

    def curve(tail: str, head: str) -> str:
        # The control points of Bézier curves, after "e," and the arrow's tip if there is one
        spline = graph.get_edge(tail, head).attr["pos"]
        controls = [point(text) for text in spline.removeprefix("e,").split()]
        arrow = _arrow(controls[-1], controls.pop(0)) if spline.startswith("e,") else ""
        start, *rest = (f"{x},{y}" for x, y in controls)
        return f"M{start}C{' '.join(rest)}{arrow}"

    points = {str(node): point(node.attr["pos"]) for node in graph.nodes()}
    rightmost_first = sorted(exits, key=points.__getitem__, reverse=True)
    lanes = {int(name.removeprefix("out")): min(n, _LANES - 1) for n, name in enumerate(rightmost_first)}
    return _Column(left + width, top + height, points, {piece: curve(*piece) for piece in pieces}, lanes)


def _arrow(base: Point, tip: Point) -> str:
    (x, y), dx, dy = base, (tip[0] - base[0]) / 3, (tip[1] - base[1]) / 3
    return f"L{tip[0]},{tip[1]}L{x - dy:.1f},{y + dx:.1f}L{x + dy:.1f},{y - dx:.1f}L{tip[0]},{tip[1]}"


def _gutter(source: int, before: _Column, after: _Column) -> str:
    """From the foot of one column, round the gutter, to the head of the next."""
    (x0, y0), (x1, y1) = before.points[f"out{source}"], after.points[f"in{source}"]
    offset, r = before.lanes[source] * _LANE_WIDTH, _CORNER
    below, lane, above = y0 + r + offset, before.right + _NODE_GAP + offset, y1 - _MARGIN + offset
    return (
        f"M{x0},{y0}V{below - r:.1f}q0,{r} {r},{r}H{lane - r:.1f}q{r},0 {r},{-r}"
        f"V{above + r:.1f}q0,{-r} {r},{-r}H{x1 - r:.1f}q{r},0 {r},{r}V{y1}"
    )


def _inches(points: float) -> float:
    return points / _POINTS_PER_INCH
