"""Extents as values in loop IR. A function takes the symbols that it uses as its last parameters."""

from collections.abc import Iterable, Mapping

from togi.codegen.loops import Builder, Value, word
from togi.tensor.extent import Excess, Extent, Factor, Floor, Symbol, Symbolic


def in_order(symbols: Iterable[Symbol]) -> list[Symbol]:
    return sorted(symbols, key=lambda symbol: symbol.serial)


def extent_value(builder: Builder, extent: Extent, symbols: Mapping[Symbol, Value]) -> Value:
    """The arithmetic is hoisted as far as the symbols' values allow, and done once."""
    if not isinstance(extent, Symbolic):
        return word(extent)

    def factor_value(factor: Factor) -> Value:
        if isinstance(factor, Floor):
            dividend, divisor = (extent_value(builder, e, symbols) for e in (factor.dividend, factor.divisor))
            return builder.words("div", dividend, builder.words("max", divisor, 1))
        if isinstance(factor, Excess):
            return builder.words("max", extent_value(builder, factor.value, symbols), 0)
        return symbols[factor]

    total: Value = word(0)
    for monomial, weight in extent.terms:
        term: Value = word(weight)
        for factor in monomial:
            term = builder.words("mul", factor_value(factor), term)
        total = builder.words("add", term, total)
    return total
