"""The most that a model may ask for, since a file of a few bytes can ask for anything.

Each limit lies far above what real models need. docs/reliability.md states them.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from togi.errors import LimitError

MOST_RANK = 16
MOST_ELEMENTS = 2**34
"""Of one tensor."""
MOST_WORKING_BYTES = 2**37
"""For the arena and the outputs of one inference."""
MOST_NODES = 250_000
"""With every call of a function or a sub-graph expanded."""
MOST_NESTING = 32
"""Of branches, loops and calls within each other."""
MOST_BODY_COPIES = 1024
"""Loops whose shapes change are unrolled, and those that lie within each other multiply."""
MOST_TABLE_ENTRIES = 2**24
"""In a table that an operator builds as it is declared, such as the sources of a Resize."""
MOST_INTERPRETED_OPERATIONS = 2**21
"""A longer sort or scan of constants is not refused, but left to generated code."""
FREE_CONSTANT_BYTES, CONSTANT_GROWTH = 2**31, 64
"""The constants that are made from a model may take the first, plus the second times what it stores."""


class Allowance:
    """The bytes of constants that may still be made from one model, by unpacking, filling or folding."""

    def __init__(self, stored_bytes: int = 0) -> None:
        self._spent, self._most = 0, FREE_CONSTANT_BYTES
        self.earn(stored_bytes)

    def earn(self, stored_bytes: int) -> None:
        self._most += CONSTANT_GROWTH * stored_bytes

    def spend(self, size: int) -> None:
        self._spent += size
        _check(self._spent, self._most, "the model's constants would take {} bytes to make")


def check_shape(shape: Sequence[object], subject: str = "a tensor") -> None:
    """An extent that is not a number, or is zero, counts as 1."""
    if len(shape) > MOST_RANK:
        raise LimitError(f"{subject} has {len(shape):,} dimensions, and togi's limit is {MOST_RANK}.")
    if math.prod(max(extent, 1) for extent in shape if isinstance(extent, int)) > MOST_ELEMENTS:
        raise LimitError(
            f"{subject} of shape {list(shape)} is too large: togi's limit is {MOST_ELEMENTS:,} elements."
        )


def check_table(entries: int) -> None:
    _check(entries, MOST_TABLE_ENTRIES, "it needs a table of {} entries")


def check_nodes(count: int) -> None:
    _check(count, MOST_NODES, "it has {} nodes or more once its calls are expanded")


def check_nesting(depth: int) -> None:
    _check(depth, MOST_NESTING, "its branches, loops and calls lie {} or more deep")


def check_body_copies(count: int) -> None:
    _check(count, MOST_BODY_COPIES, "unrolling the loops takes {} copies or more of one body")


def check_working_memory(size: int) -> None:
    _check(size, MOST_WORKING_BYTES, "One inference would need {} bytes of memory")


@contextmanager
def within_memory(task: str) -> Iterator[None]:
    """What is within the limits may still be more than this process can have."""
    try:
        yield
    except MemoryError as error:
        detail = f" ({error})" if str(error) else ""
        raise LimitError(f"{task} needs more memory than this process can have{detail}.") from None


def _check(amount: int, most: int, finding: str) -> None:
    if amount > most:
        raise LimitError(f"{finding.format(f'{amount:,}')}, and togi's limit is {most:,}.")
