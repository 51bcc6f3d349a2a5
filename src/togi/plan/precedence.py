"""Which kernels of a task graph must follow which. A set of kernels is the bits of an integer."""

from collections.abc import Iterable, Iterator, Sequence

Dependencies = Sequence[Sequence[int]]
"""For each kernel, the earlier ones that must finish before it starts."""


def ancestors_of(dependencies: Dependencies) -> list[int]:
    ancestors: list[int] = []
    for direct in dependencies:
        found = as_set(direct)
        for earlier in direct:
            found |= ancestors[earlier]
        ancestors.append(found)
    return ancestors


def descendants_of(dependencies: Dependencies) -> list[int]:
    descendants = [0] * len(dependencies)
    for number in reversed(range(len(dependencies))):
        for earlier in dependencies[number]:
            descendants[earlier] |= descendants[number] | 1 << number
    return descendants


def as_set(numbers: Iterable[int]) -> int:
    return sum(1 << number for number in set(numbers))


def members(kernels: int) -> Iterator[int]:
    """In ascending order."""
    while kernels:
        yield (kernels & -kernels).bit_length() - 1
        kernels &= kernels - 1
