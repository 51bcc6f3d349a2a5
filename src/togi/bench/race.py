"""Races an engine against its peers on one model.

Rounds alternate between the engines, so that a drift in the machine's speed falls on all of them alike.
"""

import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from togi.bench.compare import Difference, IncomparableError, difference
from togi.bench.engines import PEERS, TOGI, Engine, Workload
from togi.bench.process import EngineError, EngineProcess
from togi.bench.timing import Latency, Round
from togi.extras import the_extra

NOT_INSTALLED = f"it is not installed, and comes with {the_extra('peers')}"


@dataclass(frozen=True)
class PeerResult:
    name: str
    latency: Latency
    difference: Difference
    """Of its outputs from the challenger's."""


@dataclass(frozen=True)
class RaceResult:
    latency: Latency
    """The challenger's."""
    peers: tuple[PeerResult, ...]
    left_out: Mapping[str, str]
    """The reason, by the peer's name."""

    @property
    def fastest_peer(self) -> PeerResult | None:
        return min(self.peers, key=lambda peer: peer.latency.seconds, default=None)

    @property
    def speedup(self) -> float | None:
        """Above 1 if the challenger beat the fastest peer."""
        peer = self.fastest_peer
        return peer.latency.seconds / self.latency.seconds if peer else None


def race(
    work: Workload,
    *,
    rounds: int,
    seconds: float,
    challenger: Engine = TOGI,
    peers: Sequence[Engine] = PEERS,
    progress: Callable[[str], object] = lambda step: None,
) -> RaceResult:
    """Times each engine for `seconds` in each round. A peer that fails is left out; the challenger raises."""
    left_out = {peer.name: NOT_INSTALLED for peer in peers if not peer.installed}
    times: dict[EngineProcess, list[Round]] = {}
    differences = {}

    @contextmanager
    def handling_failure(process: EngineProcess) -> Iterator[None]:
        try:
            yield
        except (EngineError, IncomparableError) as error:
            if process is ours:
                raise EngineError(f"{challenger.name} could not run {work.path.name}: {error}") from None
            left_out[process.engine.name] = str(error)
            times.pop(process, None)

    with ExitStack() as processes:
        progress(f"Loading in {challenger.name}")
        ours = processes.enter_context(EngineProcess(challenger))
        with handling_failure(ours):
            expected = ours.load(work)
            times[ours] = []

        for peer in (peer for peer in peers if peer.installed):
            progress(f"Loading in {peer.name}")
            process = processes.enter_context(EngineProcess(peer))
            with handling_failure(process):
                differences[process] = difference(process.load(work), expected)
                times[process] = []

        for number in range(rounds):
            progress(f"Round {number + 1} of {rounds}")
            for process in _rotated(list(times), number):
                with handling_failure(process):
                    times[process].append(process.time_round(seconds))

    paces = _paces(times.values())
    latency = Latency.of(times.pop(ours), paces)
    results = (PeerResult(p.engine.name, Latency.of(times[p], paces), differences[p]) for p in times)
    return RaceResult(latency, tuple(results), left_out)


def _paces(times: Iterable[Sequence[Round]]) -> list[float]:
    """On a machine that swings between two speeds, plain medians could come from different ones."""
    means = [statistics.geometric_mean(r.seconds for r in rounds) for rounds in zip(*times, strict=True)]
    return [mean / statistics.median(means) for mean in means]


def _rotated(processes: list[EngineProcess], by: int) -> list[EngineProcess]:
    """No engine always goes first."""
    first = by % len(processes)
    return processes[first:] + processes[:first]
