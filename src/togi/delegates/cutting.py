"""Shares a dataflow graph out among devices. It knows nothing of operators or of ONNX.

A device's units go into rounds, each into the first in which its inputs are ready. No path leaves a round and
comes back to it, and a path through other units leads from each round to the next, so no two could be joined.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from graphlib import TopologicalSorter

Members = frozenset[int]
"""Units, by their positions."""


@dataclass(frozen=True)
class Unit:
    """Nodes that stay together."""

    nodes: frozenset[str]
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    work: float
    """The CPU's time for it, in units of the time that it takes to read a byte."""


@dataclass(frozen=True)
class Candidate:
    accepted: Set[int]
    transfer_cost: float
    """The time for each byte that enters or leaves a part."""


@dataclass(frozen=True)
class Part:
    owner: int | None
    """The position of its candidate, or None for the CPU."""
    members: Members
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class Cut:
    parts: list[Part]
    """In the order in which they run. The CPU's units run as late as they can."""
    declined: dict[tuple[int, int], str]
    """By candidate and unit, why it does not get one that it has accepted."""


class Dataflow:
    """`sizes` has the bytes of every value that an accepted unit reads or writes."""

    def __init__(self, units: Sequence[Unit], sizes: Mapping[str, int], outputs: Set[str]) -> None:
        self.units, self._sizes, self._outputs = units, sizes, outputs
        writers = {value: number for number, unit in enumerate(units) for value in unit.writes}
        self._sources = [[writers[value] for value in unit.reads if value in writers] for unit in units]
        self._readers: defaultdict[str, set[int]] = defaultdict(set)
        for number, unit in enumerate(units):
            for value in unit.reads:
                self._readers[value].add(number)

    def cut(self, candidates: Sequence[Candidate], most_parts: int | None, least_nodes: int) -> Cut:
        """An earlier candidate has the first choice. The limits do not apply to the CPU's parts."""
        owners: dict[Members, int] = {}
        declined: dict[tuple[int, int], str] = {}
        for owner, candidate in enumerate(candidates):
            free = set(candidate.accepted).difference(*owners)
            while True:  # What is dropped may have been all that kept two rounds apart.
                rounds = self._rounds(free, owners)
                if not (dropped := self._unworthy(rounds, candidate.transfer_cost, least_nodes)):
                    break
                declined |= {(owner, unit): reason for unit, reason in dropped.items()}
                free -= dropped.keys()
            owners |= {frozenset().union(*pieces): owner for pieces in rounds}
        if most_parts is not None:
            by_gain = sorted(
                owners, key=lambda part: -self._gain(part, candidates[owners[part]].transfer_cost)
            )
            for part in by_gain[most_parts:]:
                owner = owners.pop(part)
                later = range(owner, len(candidates))
                reason = f"the limit of {most_parts} subgraph(s) leaves no room for its own"
                declined |= {(each, unit): reason for each in later for unit in part}
        return Cut(
            [Part(owners.get(part), part, *self._ports(part)) for part in self._in_order(owners)], declined
        )

    def _rounds(self, own: Set[int], taken: Iterable[Members]) -> list[list[Members]]:
        """Each round, as its pieces that have no value in common."""
        sources = self._contracted(taken)
        levels = _levels(sources, {frozenset([unit]) for unit in own})
        level_of = {unit: level for vertex, level in levels.items() for unit in vertex}
        rounds: defaultdict[int, set[int]] = defaultdict(set)
        for piece in sorted(self._pieces(own, level_of), key=lambda piece: -level_of[min(piece)]):
            readers = {reader for value in self._ports(piece)[1] for reader in self._readers[value]} - piece
            level = min((level_of[reader] for reader in readers), default=0)
            if level % 2:  # Its first reader is in a later round, where its results need no transfer.
                level_of |= dict.fromkeys(piece, level)
            rounds[level_of[min(piece)]] |= piece
        return [self._pieces(rounds[level], level_of) for level in sorted(rounds)]

    def _pieces(self, units: Set[int], level_of: Mapping[int, int]) -> list[Members]:
        touching: defaultdict[tuple[int, str], list[int]] = defaultdict(list)
        keys = {u: [(level_of[u], v) for v in (*self.units[u].reads, *self.units[u].writes)] for u in units}
        for unit in units:
            for key in keys[unit]:
                touching[key].append(unit)
        pieces, seen = [], set()
        for start in sorted(units):
            piece, pending = set(), [start]
            while pending:
                if (unit := pending.pop()) not in seen:
                    seen.add(unit)
                    piece.add(unit)
                    pending += [other for key in keys[unit] for other in touching.pop(key, ())]
            if piece:
                pieces.append(frozenset(piece))
        return pieces

    def _unworthy(
        self, rounds: list[list[Members]], transfer_cost: float, least_nodes: int
    ) -> dict[int, str]:
        dropped: dict[int, str] = {}
        for pieces in rounds:
            members = frozenset().union(*pieces)
            count = len(frozenset().union(*(self.units[unit].nodes for unit in members)))
            if count < least_nodes:
                reason = f"its subgraph would have {count} node(s), and the least is {least_nodes}"
                dropped |= dict.fromkeys(members, reason)
            elif len(members) < len(self.units):  # Whoever names a device for a whole model means it.
                for piece in pieces:
                    if self._gain(piece, transfer_cost) < 0:
                        reason = f"transferring {self._traffic(piece):,} bytes would cost more than it saves"
                        dropped |= dict.fromkeys(piece, reason)
        return dropped

    def _gain(self, members: Members, transfer_cost: float) -> float:
        return sum(self.units[unit].work for unit in members) - transfer_cost * self._traffic(members)

    def _traffic(self, members: Members) -> int:
        return sum(self._sizes[value] for values in self._ports(members) for value in values)

    def _ports(self, members: Members) -> tuple[tuple[str, ...], tuple[str, ...]]:
        units = [self.units[unit] for unit in sorted(members)]
        written = dict.fromkeys(value for unit in units for value in unit.writes)
        inputs = dict.fromkeys(value for unit in units for value in unit.reads if value not in written)
        outputs = (value for value in written if value in self._outputs or self._readers[value] - members)
        return tuple(inputs), tuple(outputs)

    def _in_order(self, taken: Iterable[Members]) -> list[Members]:
        """The parts that are taken, with as few of the CPU's between them as can be."""
        sources = self._contracted(taken)
        readers: dict[Members, list[Members]] = {vertex: [] for vertex in sources}
        for vertex, earlier in sources.items():
            for source in earlier:
                readers[source].append(vertex)
        left = sources.keys() - taken
        stages: defaultdict[int, list[Members]] = defaultdict(list)
        for vertex, level in _levels(readers, left).items():
            stages[level].append(vertex)
        parts: list[Members] = []
        for level in sorted(stages):
            parts += [frozenset().union(*stages[level])] if level % 2 else stages[level]
        return parts[::-1]

    def _contracted(self, taken: Iterable[Members]) -> dict[Members, list[Members]]:
        """The graph in which each of these parts is one vertex, as the sources of every vertex."""
        vertices = [frozenset([unit]) for unit in range(len(self.units))]
        for part in taken:
            for unit in part:
                vertices[unit] = part
        sources: dict[Members, list[Members]] = {vertex: [] for vertex in vertices}
        for unit, vertex in enumerate(vertices):
            sources[vertex] += [vertices[source] for source in self._sources[unit] if source not in vertex]
        return sources


def _levels(sources: Mapping[Members, Sequence[Members]], odd: Set[Members]) -> dict[Members, int]:
    """The lowest level that is not below those of its sources, and is odd for just these vertices."""
    levels: dict[Members, int] = {}
    for vertex in TopologicalSorter(sources).static_order():
        least = max((levels[source] for source in sources[vertex]), default=0)
        levels[vertex] = least + (least % 2 != (vertex in odd))
    return levels
