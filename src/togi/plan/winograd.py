"""Another declaration of a 3×3 convolution, with fewer multiplications: Winograd's F(m, 3).

Patches of the input are transformed, multiplied by transformed weights as (m + 2)² matrix products, and
transformed back into m × m outputs. Tiles beyond 4 lose too much accuracy.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from togi.plan.algorithms import Algorithm, Algorithms
from togi.plan.fusion import Stage
from togi.plan.products import IntegerProduct, find_product
from togi.targets import Target
from togi.tensor import (
    Apply,
    Axis,
    Computed,
    Expr,
    Index,
    Load,
    Reduce,
    Within,
    cast,
    choose,
    compute,
    constant,
    evaluate_over,
    guarded,
    sum_over,
)
from togi.tensor.extent import Extent, product, typical
from togi.tensor.traversal import is_constant, reduction_of, replaced, substitute, walk

Transform = Callable[[Sequence[Expr]], list[Expr]]

# What one core draws from main memory, which bounds a product whose weights are each used only a few times.
_MEMORY_BYTES_PER_CYCLE = 4
_CACHE_BYTES_PER_CYCLE = 16
# Transforming one vector of a patch, with its trip through the outer caches.
_TRANSFORM_CYCLES = 5
# The estimates are rough, and the direct form is more accurate and has smaller weights.
_REQUIRED_GAIN = 1.25
# How much faster than floats a core multiplies and adds 16-bit integers.
_INTEGER_SPEED = 1.5


@dataclass(frozen=True)
class _Form:
    outputs: int
    weights: list[list[float]]
    forward: Transform
    backward: Transform
    divisor: int = 1
    """A form for integers has whole weights, and so gives this multiple of the result."""
    largest_patch: int | None = None
    """Of the transformed values, where the input is 8-bit."""

    @property
    def points(self) -> int:
        return self.outputs + 2

    @property
    def shift(self) -> int:
        """The divisor's factors of two."""
        return (self.divisor & -self.divisor).bit_length() - 1

    def divided(self, multiple: Expr) -> Expr:
        """Sums may have wrapped. Modulo 2**32 an odd factor has an inverse, so only the shift needs room."""
        if (odd := self.divisor >> self.shift) > 1:
            multiple *= np.uint32(pow(odd, -1, 2**32)).view(np.int32).item()
        return multiple >> self.shift if self.shift else multiple

    def is_exact_for(self, product: IntegerProduct) -> bool:
        growth = max(sum(map(abs, row)) for row in self.weights) ** 2
        return product.largest_weight * growth < 2**15 and product.largest_sum(255) << self.shift < 2**31


def _forward_2(d: Sequence[Expr]) -> list[Expr]:
    return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]]


def _backward_2(m: Sequence[Expr]) -> list[Expr]:
    return [m[0] + m[1] + m[2], m[1] - m[2] + m[3]]


def _forward_4(d: Sequence[Expr]) -> list[Expr]:
    even_1, odd_1 = d[2] * -4 + d[4], d[1] * -4 + d[3]
    even_2, odd_2 = d[4] - d[2], d[3] - d[1]
    first, last = d[0] * 4 + (d[2] * -5 + d[4]), d[1] * 4 + (d[3] * -5 + d[5])
    return [first, even_1 + odd_1, even_1 - odd_1, odd_2 * 2 + even_2, odd_2 * -2 + even_2, last]


def _backward_4(m: Sequence[Expr]) -> list[Expr]:
    even_1, odd_1, even_2, odd_2 = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return [m[0] + even_1 + even_2, odd_2 * 2 + odd_1, even_2 * 4 + even_1, odd_2 * 8 + odd_1 + m[5]]


def _weight_rows(points: Sequence[int], scales: Sequence[float]) -> list[list[float]]:
    """The filter as a polynomial at each point, and at infinity."""
    return [[s, s * p, s * p * p] for p, s in zip(points, scales[:-1], strict=True)] + [[0, 0, scales[-1]]]


_POINTS_2, _POINTS_4 = (0, 1, -1), (0, 1, -1, 2, -2)
_FLOAT_FORMS = (
    _Form(2, _weight_rows(_POINTS_2, (1, 1 / 2, 1 / 2, 1)), _forward_2, _backward_2),
    _Form(4, _weight_rows(_POINTS_4, (1 / 4, -1 / 6, -1 / 6, 1 / 24, 1 / 24, 1)), _forward_4, _backward_4),
)
_INTEGER_FORMS = (
    _Form(2, _weight_rows(_POINTS_2, (2, 1, 1, 2)), _forward_2, _backward_2, 2**2, 4 * 255),
    # A last scale of 24 would overflow 16 bits, so a factor of 4 is left to the backward transform.
    _Form(
        4,
        _weight_rows(_POINTS_4, (6, -4, -4, 1, 1, 6)),
        _forward_4,
        lambda m: _backward_4([*m[:5], m[5] * 4]),
        24**2,
        (8 * 8 + 2 * 2) * 255,
    ),
)


@dataclass(frozen=True)
class _Convolution:
    reduction: Reduce
    activation: Expr
    weight: Load
    batch: tuple[Axis, ...]
    pixels: tuple[Axis, ...]
    taps: tuple[Axis, ...]
    channel_in: Axis
    channel_out: Axis
    forms: Sequence[_Form]

    @property
    def of_integers(self) -> bool:
        return self.reduction.dtype.kind != "f"

    def patches(self, outputs: int) -> list[Extent]:
        return [axis.extent for axis in self.batch] + [-(-axis.extent // outputs) for axis in self.pixels]


def winograd(stage: Stage, target: Target) -> Algorithms:
    """There are none unless the stage is a dense 3×3 of stride 1."""
    convolution = _match(stage, target)
    # The transformed tensors are several times as large, which a core without caches has no memory for.
    if convolution is None or not target.core.has_caches:
        return
    best = min(convolution.forms, key=lambda form: _cycles(convolution, form, target))
    gains = _cycles(convolution, best, target) * _REQUIRED_GAIN <= _cycles(convolution, None, target)
    for form in convolution.forms:
        declare = partial(_declare, stage, convolution, form)
        yield Algorithm(f"winograd{form.outputs}", declare, gains and form is best)


def _factors(stage: Stage, target: Target) -> tuple[Reduce, Expr, Expr, Sequence[_Form]] | None:
    """Not for integers that have a byte-wide dot product: transformed ones need twice the width."""
    if product := find_product(stage):
        if not target.dot_products:
            return None
        activation, weight, fastest = product.activation, product.weight, target.dot_products[0]
        if activation.dtype.itemsize > 1 or (fastest.group > 2 and np.can_cast(weight.dtype, fastest.right)):
            return None
        forms = [form for form in _INTEGER_FORMS if form.is_exact_for(product)]
        return (product.reduction, activation, weight, forms) if forms else None
    match reduction := reduction_of(stage.body):
        case Reduce("add", Apply("mul", (left, right))) if reduction.dtype == np.float32:
            return reduction, left, right, _FLOAT_FORMS
    return None


def _match(stage: Stage, target: Target) -> _Convolution | None:
    reduction = reduction_of(stage.body)
    if reduction is None or len(reduction.axes) != 3 or not (factors := _factors(stage, target)):
        return None
    reduction, activation, weight, forms = factors
    indices = [index for node in walk(activation) for index in node.indices_used]
    if not (isinstance(weight, Load) and is_constant(weight)):
        return None
    moving = [axis for axis in stage.output.axes if axis in activation.free_axes]
    windows = {
        pixel: tap
        for pixel in moving
        for tap in reduction.axes
        if tap.extent == 3
        and all(index.is_affine and index.stride(pixel) == index.stride(tap) for index in indices)
    }
    channels_in = [axis for axis in reduction.axes if axis not in windows.values()]
    channels_out = [axis for axis in stage.output.axes if axis in weight.free_axes]
    if (len(windows), len(channels_in), len(channels_out)) != (2, 1, 1) or channels_out[0] in moving:
        return None
    batch = tuple(axis for axis in moving if axis not in windows)
    taps = tuple(windows.values())
    return _Convolution(
        reduction, activation, weight, batch, tuple(windows), taps, channels_in[0], channels_out[0], forms
    )


def _cycles(convolution: _Convolution, form: _Form | None, target: Target) -> float:
    inputs, outputs = typical(convolution.channel_in.extent), typical(convolution.channel_out.extent)
    vectors_in, vectors_out = (-(-channels // target.lanes) for channels in (inputs, outputs))
    products, patches = (form.points**2, form.outputs) if form else (9, 1)
    values = products * typical(product(convolution.patches(patches)))
    arithmetic = (
        values * inputs * vectors_out / (target.core.vector_ports if target.fused_multiply_add else 1)
    )
    transforms = values * (vectors_in + vectors_out) * _TRANSFORM_CYCLES if form else 0
    weight_bytes = 2 if convolution.of_integers else 4
    arithmetic /= _INTEGER_SPEED if convolution.of_integers else 1
    weights = weight_bytes * products * inputs * outputs
    rate = _MEMORY_BYTES_PER_CYCLE if weights > target.core.l2_bytes else _CACHE_BYTES_PER_CYCLE
    return max(arithmetic, weights / rate) + transforms


def _declare(stage: Stage, convolution: _Convolution, form: _Form) -> list[Stage]:
    size, points, name = form.outputs, form.points, stage.output.name
    patches = convolution.patches(size)
    stored, summed = (np.int16, np.int32) if convolution.of_integers else (np.float32, np.float32)

    def input_patch(row: Index, column: Index, *place: Index) -> Expr:
        *batch, patch_row, patch_column, channel = place

        def element(down: int, across: int) -> Expr:
            pixel = patch_row * size + down, patch_column * size + across
            axes = (*convolution.batch, *convolution.pixels, *convolution.taps, convolution.channel_in)
            values = dict(zip(axes, (*batch, *pixel, Index(), Index(), channel), strict=True))
            # The last patch may reach beyond what the convolution reads.
            read = (
                Within(index, axis.extent + 2) for index, axis in zip(pixel, convolution.pixels, strict=True)
            )
            return cast(guarded(read, substitute(convolution.activation, values), 0), stored)

        return _transformed(form.forward, element, points, row, column)

    inputs = compute(
        (points, points, *patches, convolution.channel_in.extent), input_patch, f"{name}/patches"
    )
    filters = evaluate_over(
        (*convolution.taps, convolution.channel_in, convolution.channel_out), convolution.weight
    )
    rows = np.array(form.weights)
    transform = np.kron(rows, rows).astype(np.float32)
    weights = constant(
        (transform @ filters.reshape(9, -1))
        .reshape(points, points, *filters.shape[2:])
        .astype(stored, copy=False),
        "winograd",
    )

    def summed_product(row: Index, column: Index, *place: Index) -> Expr:
        *patch, channel = place
        depth = [convolution.channel_in.extent]
        return sum_over(
            depth,
            lambda k: (
                cast(inputs[(row, column, *patch, k)], summed)
                * cast(weights[row, column, k, channel], summed)
            ),
        )

    products = compute(
        (points, points, *patches, convolution.channel_out.extent), summed_product, f"{name}/products"
    )
    place = (
        *(axis.index for axis in convolution.batch),
        *(axis.index // size for axis in convolution.pixels),
        convolution.channel_out.index,
    )
    row, column = (axis.index % size for axis in convolution.pixels)
    result = _transformed(form.backward, lambda i, j: products[(i, j, *place)], points, row, column)
    body = replaced(stage.body, convolution.reduction, form.divided(result))

    def helper(tensor: Computed, largest: int | None = None) -> Stage:
        return Stage(tensor, tensor.body, stage.fused, tuple(range(tensor.rank)), largest, staggered=1)

    return [helper(inputs, form.largest_patch), helper(products), replace(stage, body=body)]


def _transformed(
    transform: Transform, element: Callable[[int, int], Expr], points: int, row: Index, column: Index
) -> Expr:
    """One entry of a square of elements after `transform` along its columns and then its rows."""
    columns = [transform([element(down, across) for down in range(points)]) for across in range(points)]
    return choose(row, [choose(column, transform(values)) for values in zip(*columns, strict=True)])
