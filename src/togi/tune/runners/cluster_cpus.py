"""What CPUs a cluster has, and which of them may time code for a target."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from togi import host
from togi.errors import TargetError
from togi.targets import Target, resolve_target


@dataclass(frozen=True)
class Cpu:
    """Equal for machines of one model."""

    name: str
    architecture: str
    features: frozenset[str]
    core_key: str | None
    """Of its `native` target, if it has one."""

    @classmethod
    def of_this_machine(cls) -> Self:
        try:
            core_key = resolve_target("native").core_key
        except TargetError:
            core_key = None
        return cls(host.cpu_name(), host.architecture(), host.cpu_features(), core_key)

    def mismatch(self, target: Target) -> str | None:
        if self.architecture != target.architecture:
            return f"is {self.architecture}"
        if missing := target.features - self.features:
            return f"lacks {', '.join(sorted(missing))}"
        # Records are looked up by this key, so they must have been measured on a CPU that has it.
        if target.name == "native" and self.core_key != target.core_key:
            return f"has other features or caches ({self.core_key})"
        return None


def timing_cpu(cpus: Sequence[Cpu], target: Target) -> Cpu:
    """One model, so that trials can be compared: the target's very core if it is there, or the commonest."""
    counts = Counter(cpus)
    if suitable := [cpu for cpu in counts if not cpu.mismatch(target)]:
        return max(suitable, key=lambda cpu: (cpu.core_key == target.core_key, counts[cpu], cpu.name))
    wanted = f"this machine's CPU ({target.core_key})" if target.name == "native" else "a CPU that runs it"
    found = "".join(
        f"\n  {count} × {cpu.name}, which {cpu.mismatch(target)}" for cpu, count in counts.items()
    )
    raise TargetError(
        f"No node can time code for '{target.name}', which takes {wanted}. The cluster has:{found}\n"
        "Name a target that one of them runs with --target, or run togi on such a node."
    )
