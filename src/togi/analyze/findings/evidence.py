"""What the rules look at, and how their findings are ranked."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from togi.analyze.profile import Edge, Finding, Kernel, Machine

_LEAST_SHARE = 0.01
"""Of the whole run, for a loss to be worth telling."""
_LEAST_CALL_SHARE = 0.1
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
    call_seconds: float
    """Spent in no kernel at all, on one thread."""

    @property
    def total_seconds(self) -> float:
        return sum(self.costs) + self.call_seconds

    @property
    def notable_call_seconds(self) -> float:
        """Every run spends a little outside its kernels."""
        is_notable = self.call_seconds > _LEAST_CALL_SHARE * self.total_seconds
        return self.call_seconds if is_notable else 0.0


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
