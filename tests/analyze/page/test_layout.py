import re
from itertools import combinations, pairwise, product

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.made_up_profiles import bare

from togi.analyze.page.drawn_edges import drawn_edges
from togi.analyze.page.junctions import route_edges
from togi.analyze.page.layout import NODE_HEIGHT, NODE_WIDTH, lay_out
from togi.analyze.profile import Edge, Kernel


@st.composite
def graphs(draw):
    """Mostly long and thin, like networks, so that they are folded."""
    count = draw(st.integers(0, 50))
    reach = st.one_of(st.just(1), st.integers(1, 3), st.integers(1, 50))
    links = {(node - back, node) for node in range(count) for back in draw(st.lists(reach, max_size=3))}
    return count, sorted(link for link in links if link[0] >= 0)


@settings(max_examples=40)
@given(graphs())
@example((6, list(product(range(3), range(3, 6)))))
def test_nodes_lie_apart_and_each_edge_joins_its_own(graph):
    count, links = graph
    layout = lay_out(count, [Edge(*link) for link in links], 2)

    for x, y in layout.centres:
        assert NODE_WIDTH / 2 - 1 <= x <= layout.width - NODE_WIDTH / 2 + 1
        assert NODE_HEIGHT / 2 <= y <= layout.height - NODE_HEIGHT / 2
    for (x0, y0), (x1, y1) in combinations(layout.centres, 2):
        assert abs(x0 - x1) >= NODE_WIDTH or abs(y0 - y1) >= NODE_HEIGHT
    for link, path in zip(links, layout.paths, strict=True):
        start, tip = (re.search(rf"{letter}([-\d.]+),([-\d.]+)", path).groups() for letter in "ML")
        for node, (x, y) in zip(link, (start, tip), strict=True):
            assert abs(float(x) - layout.centres[node][0]) < NODE_WIDTH / 2 + 3
            assert abs(float(y) - layout.centres[node][1]) < NODE_HEIGHT / 2 + 3


@pytest.mark.parametrize("joined", [200, 0], ids=["a chain", "unconnected"])
def test_a_long_graph_is_folded_to_the_shape_of_the_window(joined):
    layout = lay_out(200, [Edge(*link) for link in pairwise(range(joined))], 2)
    assert 1.5 < layout.width / layout.height < 2.5
    assert layout.centres == sorted(layout.centres)


def test_readers_of_the_same_writers_share_a_junction():
    edges = [Edge(*link) for link in product((0, 1), (2, 3, 4))] + [Edge(2, 3, "memory"), Edge(0, 5)]
    assert route_edges(6, edges) == [*product((0, 1), [6], (2, 3, 4)), (2, 3), (0, 5)]


def drawn(count, edges, **fields):
    profile = bare([Kernel(str(n), 1) for n in range(count)], edges, **fields)
    return {(edge.source, edge.target, edge.kind) for edge in drawn_edges(profile)}


def test_a_residual_connection_is_drawn_but_not_dense_ones():
    dense = [Edge(*pair) for pair in combinations(range(5), 2)]
    assert {source for source, target, _ in drawn(5, dense) if target == 2} == {0, 1}
    assert {source for source, target, _ in drawn(5, dense) if target == 4} == {3}


def test_waits_are_drawn_only_where_they_tell_something():
    edges = [Edge(0, 1, "memory"), Edge(0, 1), Edge(1, 2, "order"), Edge(0, 2, "order"), Edge(2, 3, "memory")]
    assert drawn(4, edges) == {(0, 1, "data"), (1, 2, "order")}
    assert (2, 3, "memory") in drawn(4, edges, critical_path=("2", "3"))
