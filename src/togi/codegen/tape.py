"""Records the arithmetic on free dimensions that is done once for each new shape, before the code runs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

from togi.runtime.sizes import ARITHMETIC, NUMBER
from togi.tensor.extent import Excess, Extent, Factor, Floor, Symbol, Symbolic


@dataclass(frozen=True)
class Entry:
    """A place in the table of sizes."""

    number: int
    typical: int


Size = int | Entry


def typical_size(size: Size) -> int:
    return size.typical if isinstance(size, Entry) else size


class Tape:
    """Arithmetic on numbers is done at once, so a model of fixed shapes records nothing."""

    def __init__(self, dimensions: Sequence[Symbol]) -> None:
        self._known: dict[Symbol | Extent, Size] = {s: Entry(n, s.typical) for n, s in enumerate(dimensions)}
        self._first = len(dimensions)
        self._entries: dict[tuple[str, int, int], Entry] = {}

    @property
    def steps(self) -> tuple[tuple[str, int, int], ...]:
        return tuple(self._entries)

    def define(self, symbol: Symbol, size: Size) -> None:
        self._known[symbol] = size

    def of(self, extent: Extent) -> Size:
        """It may hold no count, since those are not known until the code runs."""
        if not isinstance(extent, Symbolic):
            return extent
        if extent not in self._known:
            terms = (
                self.fold("mul", [*map(self._factor, factors), weight]) for factors, weight in extent.terms
            )
            self._known[extent] = self.fold("add", terms)
        return self._known[extent]

    def apply(self, op: str, left: Size, right: Size) -> Size:
        typical = ARITHMETIC[op](typical_size(left), typical_size(right))
        if isinstance(left, int) and isinstance(right, int):
            return typical
        if (op, right) in (("add", 0), ("mul", 1), ("div", 1)):
            return left
        return self._record((op, self.entry(left), self.entry(right)), typical)

    def fold(self, op: str, sizes: Iterable[Size]) -> Size:
        return reduce(lambda left, right: self.apply(op, left, right), sizes)

    def entry(self, size: Size) -> int:
        return (size if isinstance(size, Entry) else self._record((NUMBER, size, 0), size)).number

    def _record(self, step: tuple[str, int, int], typical: int) -> Entry:
        return self._entries.setdefault(step, Entry(self._first + len(self._entries), typical))

    def _factor(self, factor: Factor) -> Size:
        if isinstance(factor, Floor):
            return self.apply("div", self.of(factor.dividend), self.of(factor.divisor))
        return (
            self.apply("max", self.of(factor.value), 0) if isinstance(factor, Excess) else self._known[factor]
        )
