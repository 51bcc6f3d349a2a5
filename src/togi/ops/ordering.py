"""What the operators that sort have in common: a total order of values, and a heap."""

from collections.abc import Callable

from togi.ops.functions import equal, is_nan, negation
from togi.tensor import Cells, Expr, RoutineBuilder, select

Precedence = Callable[[Expr, Expr], Expr]
"""Whether one entry comes before another. It may write statements to find out."""


def is_above(a: Expr, b: Expr) -> Expr:
    """`a > b`, with NaN above every number, since a sort needs any two values to compare."""
    return negation((a <= b) | is_nan(b)) if a.dtype.kind == "f" else a > b


def is_below(a: Expr, b: Expr) -> Expr:
    return is_above(b, a)


def is_level(a: Expr, b: Expr) -> Expr:
    return equal(a, b) | (is_nan(a) & is_nan(b)) if a.dtype.kind == "f" else equal(a, b)


def stably(beats: Precedence, a: Expr, b: Expr, a_position: Expr, b_position: Expr) -> Expr:
    """Whether `a` comes before `b`, when a tie goes to the lower position."""
    return select(a_position < b_position, negation(beats(b, a)), beats(a, b))


class Heap:
    """A binary heap of int64 entries, whose methods write statements. Its top precedes all the others."""

    def __init__(self, code: RoutineBuilder, storage: Cells, precedes: Precedence) -> None:
        """`storage` has a row for each step of the routine."""
        self.size = code.variable(0)
        self._code = code
        self._storage = storage
        self._precedes = precedes

    @property
    def top(self) -> Expr:
        return self._storage[self._code.step, 0]

    def append(self, entry: Expr) -> None:
        """It is not a heap again until `arrange`."""
        self._storage[self._code.step, self.size] = entry
        self._code.set(self.size, self.size + 1)

    def arrange(self) -> None:
        code, parents = self._code, self.size >> 1
        with code.loop(parents) as done:
            parent = parents - 1 - done
            self._sink(self._storage[code.step, parent], parent)

    def replace_top(self, entry: Expr) -> None:
        self._sink(entry, 0)

    def pop(self) -> Expr:
        top = self._code.variable(self.top)
        self._code.set(self.size, self.size - 1)
        self.replace_top(self._storage[self._code.step, self.size])
        return top

    def _sink(self, entry: Expr, start: Expr | int) -> None:
        """Puts `entry` at `start` or below it, moving up the entries that precede it."""
        code, storage, row = self._code, self._storage, self._code.step
        entry, hole = code.variable(entry), code.variable(start)
        child = code.variable(hole * 2 + 1)
        with code.as_long_as(child < self.size):
            with code.when(child + 1 < self.size):
                sibling_leads = self._precedes(storage[row, child + 1], storage[row, child])
                code.set(child, select(sibling_leads, child + 1, child))
            leader = code.variable(storage[row, child])
            with code.when(self._precedes(leader, entry)):
                storage[row, hole] = leader
                code.set(hole, child)
                code.set(child, child * 2 + 1)
            with code.otherwise():
                code.set(child, self.size)
        storage[row, hole] = entry
