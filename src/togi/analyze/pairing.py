"""Matches the kernels of two profiles, which may have been fused and named differently."""

from collections import defaultdict
from dataclasses import dataclass

from togi.analyze.profile import Kernel, Profile


@dataclass(frozen=True)
class Pair:
    """The positions, in each profile, of the kernels that do the same work. One side may have none."""

    first: tuple[int, ...]
    second: tuple[int, ...]


def pair_kernels(first: Profile, second: Profile) -> list[Pair]:
    """Kernels that share a source node belong together. Each kernel is in exactly one pair."""
    kernels = [*first.kernels, *second.kernels]
    holders = defaultdict(list)
    for position, kernel in enumerate(kernels):
        for key in _keys(kernel):
            holders[key].append(position)

    pairs, seen, split = [], set(), len(first.kernels)
    for start in range(len(kernels)):
        found, waiting = [], [start]
        while waiting:
            if (position := waiting.pop()) not in seen:
                seen.add(position)
                found.append(position)
                waiting += [other for key in _keys(kernels[position]) for other in holders.pop(key, ())]
        if found := sorted(found):
            pairs.append(
                Pair(tuple(n for n in found if n < split), tuple(n - split for n in found if n >= split))
            )
    return pairs


def _keys(kernel: Kernel) -> list[str]:
    return [node.name for node in kernel.nodes if node.name] or [kernel.name]
