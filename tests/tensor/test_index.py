"""Index arithmetic against the same arithmetic on every point of the axes."""

import math
import random

import numpy as np
import pytest

from togi.tensor import Axis, Index, Within, constant, lookup, ravel, unravel
from togi.tensor.index import Lookup, Quotient

SEEDS = range(8)
DRAWS = 150
TABLE = constant(np.array([4, -2, 0, 7, 7, 1]), "table")


def draw_axes(draw):
    return [Axis(draw.randint(1, 7), name) for name in "ijk"]


def grid(axes):
    return dict(zip(axes, np.indices([axis.extent for axis in axes]), strict=True))


def draw_formula(draw, depth=4):
    """A function that does the same to three indices as to three arrays."""
    if depth == 0:
        position = draw.randrange(3)
        return lambda values: values[position]
    left, right = draw_formula(draw, depth - 1), draw_formula(draw, draw.randrange(depth))
    factor, divisor = draw.randint(-6, 12), draw.choice([1, 2, 3, 4, 6, 8, 12])
    return draw.choice(
        [
            lambda values: left(values) * factor + right(values),
            lambda values: left(values) * divisor - right(values),
            lambda values: factor - left(values),
            lambda values: left(values) // divisor,
            lambda values: left(values) % divisor,
            lambda values: left(values) // divisor * divisor + left(values) % divisor,
            lambda values: look_up(left(values) % TABLE.size),
        ]
    )


def look_up(position):
    return lookup(TABLE, position) if isinstance(position, Index) else TABLE.values[position]


def value_of(index, points):
    total = np.full_like(next(iter(points.values())), index.offset)
    for atom, weight in index.terms:
        if isinstance(atom, Axis):
            total += weight * points[atom]
        elif isinstance(atom, Lookup):
            total += weight * atom.table.values[value_of(atom.position, points)]
        else:
            total += (
                weight * divmod(value_of(atom.dividend, points), atom.divisor)[not isinstance(atom, Quotient)]
            )
    return total


def drawn_indices(seed):
    """Axes, an index over them, and its true value at every point."""
    draw = random.Random(seed)
    for _ in range(DRAWS):
        axes, formula = draw_axes(draw), draw_formula(draw)
        yield axes, formula([axis.index for axis in axes]), formula(list(grid(axes).values()))


def draw_shape(draw, factors):
    shape = [1] * draw.randint(1, 4)
    for factor in factors:
        shape[draw.randrange(len(shape))] *= factor
    return shape


@pytest.mark.parametrize("seed", SEEDS)
def test_simplification_keeps_the_value(seed):
    for axes, index, truth in drawn_indices(seed):
        assert np.array_equal(value_of(index, grid(axes)), truth), index


@pytest.mark.parametrize("seed", SEEDS)
def test_bounds_hold_and_are_tight_where_affine(seed):
    draw = random.Random(seed)
    for axes, index, truth in drawn_indices(seed):
        ranges = {axis: tuple(sorted(draw.choices(range(axis.extent), k=2))) for axis in axes}
        part = truth[tuple(slice(low, high + 1) for low, high in ranges.values())]
        for (low, high), values in ((index.bounds(), truth), (index.bounds(ranges), part)):
            assert low <= values.min() and values.max() <= high, index
            assert not index.is_affine or (low, high) == (values.min(), values.max()), index


@pytest.mark.parametrize("seed", SEEDS)
def test_a_stride_is_the_step_everywhere(seed):
    for axes, index, truth in drawn_indices(seed):
        for dimension, axis in enumerate(axes):
            stride = index.stride(axis)
            assert stride is None or (np.diff(truth, axis=dimension) == stride).all(), index


@pytest.mark.parametrize("seed", SEEDS)
def test_substitution_composes(seed):
    draw = random.Random(-1 - seed)
    for axes, index, truth in drawn_indices(seed):
        inner = draw_axes(draw)
        formulas = {axis: draw_formula(draw, 2) for axis in axes}
        indices = {axis: f([a.index for a in inner]) % axis.extent for axis, f in formulas.items()}
        points = tuple(f(list(grid(inner).values())) % axis.extent for axis, f in formulas.items())
        assert np.array_equal(value_of(index.substitute(indices), grid(inner)), truth[points]), index


@pytest.mark.parametrize("seed", SEEDS)
def test_a_verdict_on_a_guard_is_true_of_every_point(seed):
    for number, (_, index, truth) in enumerate(drawn_indices(seed)):
        extent = number % 9
        verdict = Within(index, extent).holds()
        assert verdict is None or (((truth >= 0) & (truth < extent)) == verdict).all(), index


def test_nothing_is_within_an_empty_extent():
    assert Within(Axis(5, "i").index - 2, 0).holds() is False


@pytest.mark.parametrize("seed", SEEDS)
def test_reshapes_recombine_to_plain_strides(seed):
    draw = random.Random(seed)
    for _ in range(DRAWS):
        factors = draw.choices([2, 2, 3, 5, 7], k=draw.randint(1, 6))
        first, *others = (draw_shape(draw, factors) for _ in range(3))
        position = flat = ravel([Axis(extent, f"i{n}").index for n, extent in enumerate(first)], first)
        for shape in others:
            indices = unravel(position, shape)
            assert all(Within(index, extent).holds() for index, extent in zip(indices, shape, strict=True))
            position = ravel(indices, shape)
        assert position == flat, (first, others)
        assert position.bounds() == (0, math.prod(factors) - 1)


def test_equal_indices_compare_equal():
    i, j = Axis(6, "i").index, Axis(4, "j").index
    assert j + i // 2 + i % 3 == i % 3 + j + i // 2
    assert ((i * 4 + j) // 4, (i * 4 + j) % 4, (i * 4 + j) // 8) == (i, j, i // 2)
    assert i - i == Index()
