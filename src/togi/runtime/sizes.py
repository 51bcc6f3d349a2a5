"""Works out, from the shapes of one call's inputs, the numbers that a model with free dimensions needs."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass

ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "mul": operator.mul,
    "div": lambda dividend, divisor: dividend // max(divisor, 1),
    "min": min,
    "max": max,
}
NUMBER = "number"


@dataclass(frozen=True)
class Sizes:
    """A table that starts with the free dimensions, to which each step adds an entry.

    A step is `(NUMBER, value, 0)`, or some `ARITHMETIC` on two earlier entries. Every other integer here is
    the number of an entry, and generated code finds the table at `Context.DIMENSIONS`.
    """

    dimensions: tuple[str, ...]
    steps: tuple[tuple[str, int, int], ...]
    assumptions: tuple[tuple[int, str], ...]
    """Entries that must not be negative, each with the condition that it stands for."""
    arena: int
    scratch: int
    outputs: tuple[tuple[int, ...], ...]
    """The shape to set aside for each output."""
    counted: tuple[tuple[int, int], ...]
    """Each output and axis whose real extent comes from the code, as an int64 after the checks' flags."""

    def table(self, dimensions: Mapping[str, int]) -> list[int]:
        table = [dimensions[name] for name in self.dimensions]
        for op, left, right in self.steps:
            table.append(left if op == NUMBER else ARITHMETIC[op](table[left], table[right]))
        return table
