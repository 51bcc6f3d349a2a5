import itertools
import random

import pytest

from togi.tensor.extent import (
    LONGEST,
    Assumptions,
    DataDependentError,
    Symbol,
    agree,
    count,
    evaluated,
    exact_quotient,
    larger,
    reserved,
    smaller,
    surely_at_most,
)


def dimensions(**examples):
    assumptions = Assumptions()
    return assumptions, [Symbol(name, 1, LONGEST, 8, n, assumptions) for name, n in examples.items()]


def draw_formula(draw, depth):
    """A function that takes integers as well as extents."""
    if depth == 0:
        position = draw.randrange(3)
        return lambda *values: values[position]
    left, right, n = draw_formula(draw, depth - 1), draw_formula(draw, depth - 1), draw.randint(1, 5)
    return draw.choice(
        [
            lambda *values: left(*values) + right(*values),
            lambda *values: left(*values) - right(*values),
            lambda *values: left(*values) * right(*values),
            lambda *values: n * left(*values) - 2,
            lambda *values: left(*values) // n,
            lambda *values: left(*values) % n,
            lambda *values: larger(left(*values), 0) // values[0],
            lambda *values: smaller(left(*values), right(*values)),
        ]
    )


@pytest.mark.parametrize("seed", range(150))
def test_formulas_proofs_and_reservations_agree_with_arithmetic(seed):
    draw = random.Random(seed)
    first, second = draw_formula(draw, 3), draw_formula(draw, 2)
    assumptions, (a, b) = dimensions(a=3, b=5)
    symbols = a, b, count("c", b.extent + 1)
    left, right = (formula(*(symbol.extent for symbol in symbols)) for formula in (first, second))
    assert not assumptions.margins
    ordered, bound = surely_at_most(left, right), reserved(left)
    for x, y in itertools.product((1, 2, 7), (1, 4)):
        for z in range(y + 2):
            values = dict(zip(symbols, (x, y, z), strict=True))
            assert evaluated(left, values) == first(x, y, z) <= evaluated(bound, {a: x, b: y})
            assert not ordered or first(x, y, z) <= second(x, y, z)


def test_the_shapes_of_a_network_have_one_normal_form():
    _, (h, p, s) = dimensions(h=64, p=3, s=2)
    side, total = h.extent, p.extent + s.extent
    assert ((side - 1) // 2 + 1) // 2 == (side + 1) // 4
    assert exact_quotient(total * 768 * side, total * 64) == 12 * side
    assert exact_quotient(total, side) is None
    assert surely_at_most(side // 2 * 2, side)
    assert surely_at_most(side, side * total)
    assert str(2 * side - (side + 1) // 2) == "2*h - ((h + 1) // 2)"


def test_a_decision_holds_wherever_its_assumptions_do():
    assumptions, (s, t) = dimensions(s=7, t=7)
    assert s.extent >= 1
    assert not assumptions.margins
    assert s.extent <= 512
    assert agree(s.extent, t.extent)
    assert not agree(s.extent, 1)
    assert list(assumptions.margins.values()) == ["s <= 512", "s = t", "s != 1"]
    for x, y in itertools.product((1, 2, 512, 513), repeat=2):
        holds = all(evaluated(margin, {s: x, t: y}) >= 0 for margin in assumptions.margins)
        assert holds == (x == y and 1 < x <= 512)


def test_using_a_value_pins_its_dimensions():
    assumptions, (s, _) = dimensions(s=7, t=2)
    assert len(range(s.extent + 1)) == 8
    assert assumptions.pinned == {s}


def test_a_count_cannot_be_guessed():
    boxes = count("boxes", 20).extent
    assert boxes <= 20
    with pytest.raises(DataDependentError, match="boxes <= 5"):
        assert boxes <= 5
