"""The partitioning algorithm, on graphs that have no operators."""

import itertools
import random

import pytest

from togi.delegates.cutting import Candidate, Dataflow, Unit


def graph(*reads, work=(), outputs=None):
    """Unit `n` writes the value `n`, and reads those whose names are in `reads[n]`. Letters are inputs."""
    works = [*work, *[10] * len(reads)]
    units = [Unit(frozenset({str(n)}), tuple(read), (str(n),), works[n]) for n, read in enumerate(reads)]
    return Dataflow(units, dict.fromkeys("xy0123456789", 4), set(outputs or str(len(reads) - 1)))


def parts(dataflow, *accepted, cost=0, most=None, least=1):
    cut = dataflow.cut([Candidate(each, cost) for each in accepted], most, least)
    return [(part.owner, set(part.members)) for part in cut.parts]


def test_a_path_through_the_cpu_keeps_neighbours_apart():
    assert parts(graph("x", "0", "01"), {0, 2}) == [(0, {0}), (None, {1}), (0, {2})]


def test_branches_share_a_subgraph_and_a_cpu_segment():
    assert parts(graph("x", "0", "x", "2", "13"), {0, 2}) == [(0, {0, 2}), (None, {1, 3, 4})]


def test_a_unit_that_is_ready_early_waits_for_its_reader():
    assert parts(graph("x", "0", "y", "12"), {0, 2, 3})[-1] == (0, {2, 3})


def test_the_first_candidate_has_the_first_choice():
    assert parts(graph("x", "0", "1"), {1}, {0, 1, 2}) == [(1, {0}), (0, {1}), (1, {2})]


def test_what_one_candidate_cannot_make_pay_goes_to_the_next():
    assert parts(graph("x", "0", "1"), {1}, {0, 1, 2}, cost=2) == [(1, {0, 1, 2})]


def test_transfers_are_weighed_against_work():
    chain = graph("x", "0", "1", "2", work=[15, 1, 17])
    assert parts(chain, {0, 2}, cost=2) == [(None, {0, 1}), (0, {2}), (None, {3})]


def test_a_whole_graph_goes_whatever_its_transfers_cost():
    assert parts(graph("x", "0"), {0, 1}, cost=1000) == [(0, {0, 1})]


def test_the_limit_keeps_the_most_valuable_of_all_candidates():
    chain = graph("x", "0", "1", "2", "3", work=[5, 1, 50, 1, 20])
    assert parts(chain, {0, 2}, {4}, most=2) == [(None, {0, 1}), (0, {2}), (None, {3}), (1, {4})]
    assert parts(chain, {0, 2}, {4}, most=0) == [(None, {0, 1, 2, 3, 4})]


def test_a_subgraph_has_a_least_size():
    assert parts(graph("x", "0", "1", "2"), {0, 2, 3}, least=2) == [(None, {0, 1}), (0, {2, 3})]


def random_problem(seed):
    draw = random.Random(seed)
    values, units = ["a", "b"], []
    for number in range(draw.randint(1, 24)):
        pool = values[-draw.choice([2, 6, 99]) :]
        reads = draw.sample(pool, min(len(pool), draw.randint(0, 3)))
        writes = [f"{number}.{n}" for n in range(draw.randint(1, 2))]
        units.append(Unit(frozenset({str(number)}), tuple(reads), tuple(writes), draw.uniform(0, 60)))
        values += writes
    draw.shuffle(units)
    read = {value for unit in units for value in unit.reads}
    outputs = {value for value in values[2:] if value not in read or draw.random() < 0.1}
    candidates = [
        Candidate({n for n in range(len(units)) if draw.random() < share}, draw.choice([0, 0, 1, 3]))
        for share in draw.choices([0.3, 0.6, 0.9], k=draw.randint(1, 3))
    ]
    sizes = {value: draw.randint(1, 16) for value in values}
    return units, sizes, outputs, candidates, draw.choice([None, None, 0, 1, 3]), draw.choice([1, 1, 2, 4])


@pytest.mark.parametrize("seeds", [range(n, n + 250) for n in range(0, 1000, 250)], ids=str)
def test_random_graphs_are_cut_without_a_cycle_or_a_lost_value(seeds):
    for units, sizes, outputs, candidates, most, least in map(random_problem, seeds):
        cut = Dataflow(units, sizes, outputs).cut(candidates, most, least)
        assert sorted(unit for part in cut.parts for unit in part.members) == [*range(len(units))]
        available = {"a", "b"}
        for part in cut.parts:  # With a cycle, no order would have every input ready.
            written = {value for unit in part.members for value in units[unit].writes}
            read = {value for unit in part.members for value in units[unit].reads}
            assert read - written == set(part.inputs) <= available
            assert written.issuperset(part.outputs)
            available.update(part.outputs)
        assert outputs <= available

        delegated = [part for part in cut.parts if part.owner is not None]
        assert most is None or len(delegated) <= most
        assert all(least <= len(p.members) and p.members <= candidates[p.owner].accepted for p in delegated)
        assert not any(a.owner is b.owner is None for a, b in itertools.pairwise(cut.parts))
        for unit in (unit for part in cut.parts if part.owner is None for unit in part.members):
            assert all(
                (n, unit) in cut.declined for n, each in enumerate(candidates) if unit in each.accepted
            )


def test_no_two_subgraphs_of_a_random_graph_could_be_one():
    for units, sizes, outputs, candidates, _, _ in map(random_problem, range(400)):
        cut = Dataflow(units, sizes, outputs).cut(candidates[:1], None, 1)
        own = [part.members for part in cut.parts if part.owner == 0]
        vertices = [*own, *({unit} for unit in set(range(len(units))).difference(*own))]
        reads, writes = (
            [{value for unit in vertex for value in getattr(units[unit], side)} for vertex in vertices]
            for side in ("reads", "writes")
        )
        readers = [
            {b for b, read in enumerate(reads) if read & written} - {a} for a, written in enumerate(writes)
        ]
        for first, second in itertools.combinations(range(len(own)), 2):
            pending = list(readers[first] - {second})
            for vertex in pending:
                pending += readers[vertex].difference(pending)
            assert second in pending
