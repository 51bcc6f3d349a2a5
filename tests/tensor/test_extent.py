import random

import pytest

from togi.tensor.extent import Dimension, reserved

BATCH, BOXES = Dimension("batch"), Dimension("boxes", bound=20)


def draw_formula(draw, depth):
    if depth == 0:
        position = draw.randrange(2)
        return lambda *values: values[position]
    left, right, number = draw_formula(draw, depth - 1), draw_formula(draw, depth - 1), draw.randint(1, 5)
    return draw.choice(
        [
            lambda *values: left(*values) + right(*values),
            lambda *values: left(*values) * right(*values),
            lambda *values: number * left(*values) + (number - 1),
            lambda *values: left(*values) // number,
        ]
    )


@pytest.mark.parametrize("seed", range(20))
def test_the_reservation_is_the_most_that_a_run_can_need(seed):
    formula = draw_formula(random.Random(seed), 3)
    for batch in (1, 2, 7):
        needs = [formula(batch, boxes) for boxes in range(BOXES.bound + 1)]
        assert reserved(formula(BATCH, BOXES), {"batch": batch}) == max(needs)


def test_neutral_operands_vanish():
    assert (0 + BATCH * 1) // 1 is BATCH


def test_equal_extents_compare_equal_and_print():
    assert 1 + 2 * Dimension("batch") == BATCH * 2 + 1
    assert str((BATCH * 2 + 1) // 3) == "(((batch * 2) + 1) // 3)"
