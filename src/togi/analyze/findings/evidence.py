"""What the rules look at, and how their findings are ranked."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from togi.analyze.profile import Edge, Finding, Kernel, Machine
from togi.analyze.rounds import Recording
from togi.analyze.timeline import undisturbed

_LEAST_SHARE = 0.01
"""Of the whole run, for a loss to be worth telling."""
_LEAST_OVERHEAD_SHARE = 0.1
_MOST_OF_A_KIND = 5
_MOST_NAMED = 3


@dataclass(frozen=True)
class Evidence:
    kernels: Sequence[Kernel]
    costs: Sequence[float]
    """Each kernel's part of a run."""
    edges: Sequence[Edge]
    machine: Machine
    threads: int
    margin_seconds: float
    """Before the first kernel and after the last, on one thread."""
    gap_seconds: float
    """From each kernel to the next, on one thread."""

    @staticmethod
    def of(kernels: Sequence[Kernel], edges: Sequence[Edge], machine: Machine, runs: Recording) -> "Evidence":
        """Even the typical run may have been interrupted, so all of them decide what is blamed."""
        costs = undisturbed([run.costs(len(kernels)) for run in runs.together])
        outside = undisturbed(
            [(run.margin_seconds, run.idle_seconds - run.margin_seconds) for run in runs.alone]
        )
        return Evidence(kernels, costs.tolist(), edges, machine, runs.threads, *outside.clip(0).tolist())

    @property
    def outside_seconds(self) -> float:
        return self.margin_seconds + self.gap_seconds

    @property
    def total_seconds(self) -> float:
        return sum(self.costs) + self.outside_seconds

    def is_notable(self, overhead_seconds: float) -> bool:
        """Every run spends a little outside its kernels."""
        return overhead_seconds > _LEAST_OVERHEAD_SHARE * self.total_seconds


Rule = Callable[[Evidence, list[int]], Iterator[Finding]]
"""It is given the positions of the kernels that no earlier rule has blamed."""


def apply_rules(rules: Sequence[Rule], evidence: Evidence) -> tuple[Finding, ...]:
    unexplained = [number for number, kernel in enumerate(evidence.kernels) if kernel.calls]
    findings: list[Finding] = []
    for rule in rules:
        least = _LEAST_SHARE * evidence.total_seconds
        found = _ranked([finding for finding in rule(evidence, unexplained) if finding.seconds_lost > least])
        blamed = {name for finding in found for name in finding.kernels}
        unexplained = [number for number in unexplained if evidence.kernels[number].name not in blamed]
        findings += found[:_MOST_OF_A_KIND]
    return tuple(_ranked(findings))


def _ranked(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -finding.seconds_lost)


def costliest(evidence: Evidence, numbers: Sequence[int]) -> tuple[str, ...]:
    return tuple(evidence.kernels[n].name for n in sorted(numbers, key=lambda n: -evidence.costs[n]))


def listed(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(f"`{name}`" for name in names[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")


def idle_cost(evidence: Evidence, numbers: Sequence[int]) -> float:
    """What would be saved if every thread were busy while these kernels run."""
    return sum(
        evidence.costs[n] * max(1 - evidence.kernels[n].concurrency / evidence.threads, 0) for n in numbers
    )
