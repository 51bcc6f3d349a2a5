"""The targets of one export, and how its code chooses between them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from togi.errors import TargetError
from togi.export.probes import Probe, probe_for
from togi.targets import Target

_IMPLIED = {"zvl128b": "v"}
"""Features that are no question of their own, since they come with another."""


@dataclass(frozen=True)
class Lineup:
    targets: tuple[Target, ...]
    """The best first."""
    baseline: Target
    """For the code that runs before one is chosen."""
    probe: Probe

    def needs(self, target: Target) -> list[str]:
        """The features that are checked before its code runs."""
        return sorted(target.features & self.probe.masks.keys())


def line_up(targets: Sequence[Target], has_libc: bool) -> Lineup:
    """`targets` share a triple. Without `has_libc`, libc is called only if there is a choice to make."""
    first = targets[0]
    distinct = list({target.features: target for target in reversed(targets)}.values())
    probe = probe_for(first)
    if probe.needs_libc and not has_libc and len(distinct) == 1:
        return Lineup((first,), first, Probe())
    baselines = {_without_checked(target, probe) for target in distinct}
    if len(baselines) > 1:
        raise TargetError(
            f"A program for {first.triple} cannot ask its CPU which of "
            f"{', '.join(target.name for target in targets)} it is. Export for each by itself."
        )
    ordered = sorted(distinct, key=lambda t: (t.vector_bytes, len(t.features), t.name), reverse=True)
    return Lineup(tuple(ordered), replace(first, features=baselines.pop()), probe)


def _without_checked(target: Target, probe: Probe) -> frozenset[str]:
    features = frozenset(name for name in target.features if _IMPLIED.get(name, name) not in probe.masks)
    # Arm's hard-float convention needs some FPU, and every one has the first version's instructions.
    return features | {"vfp2"} if probe.masks and target.triple.endswith("eabihf") else features
