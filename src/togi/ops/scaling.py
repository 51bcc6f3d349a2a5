"""Where a resized tensor's elements lie in its input. Fractions are exact, so ties fall as they should."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from togi.errors import UnsupportedError
from togi.limits import MOST_ELEMENTS, check_table
from togi.ops.functions import is_integer
from togi.ops.node import Node, require
from togi.ops.shapes import checked_shape, dimensions_of, numbers, replaced
from togi.specs import Array
from togi.tensor import Extent, Index
from togi.tensor.extent import assume_at_most, assume_equal, exact_quotient, larger, smaller, symbols_of

_WHOLE = Fraction(0), Fraction(1)
_CROPPING = "tf_crop_and_resize"


class Line(NamedTuple):
    """The output's element `i` lies at `(slope * i + offset) / unit` in the input."""

    slope: Extent
    offset: Extent
    unit: Extent

    def numerator(self, i: Index) -> Index:
        return i * self.slope + self.offset

    def places(self, count: int) -> tuple[Array, Array]:
        """Those of the first `count` elements, as whole numbers and as the fractions that are left."""
        check_table(count)
        slope, offset, unit = numbers(self)
        is_exact = max(abs(slope) * (count + 1) + abs(offset), unit) < 2**53
        numerators = np.arange(count, dtype=np.int64 if is_exact else object) * slope + offset
        wholes = (numerators // unit).clip(-MOST_ELEMENTS, MOST_ELEMENTS)  # So far out, all are alike.
        return wholes.astype(np.int64), (numerators % unit / unit).astype(np.float64)


class Scaling(NamedTuple):
    """One dimension. The scale `up / down` need not be `after / before`: 3 elements scaled by 2.5 give 7."""

    before: Extent
    after: Extent
    up: Extent = 1
    down: Extent = 1
    crop: tuple[Fraction, Fraction] | None = None
    """Where the output's first and last elements lie, as shares of the input's span."""

    @property
    def changes(self) -> bool:
        return self.up != self.down or self.crop not in (None, _WHOLE)

    @property
    def is_free(self) -> bool:
        return bool(symbols_of(self.before, self.after))


def scalings_of(node: Node) -> tuple[Scaling, ...]:
    x = node.input(0)
    dimensions = dimensions_of(node.integers("axes", range(x.rank)), x.rank)
    extents = [x.shape[dimension] for dimension in dimensions]
    scales, sizes = _given_scales(node), checked_shape(node.known_extents(3, ()))
    require(bool(scales) != bool(sizes), "it needs either scales or sizes")
    require(len(scales or sizes) == len(extents), f"it needs a scale or size for each of {len(extents)} axes")
    if scales:
        given = list(map(_by_scale, extents, scales))
    elif (
        policy := node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    ) == "stretch":
        given = list(map(_by_size, extents, sizes))
    else:
        given = _in_proportion(numbers(extents), numbers(sizes), min if policy == "not_larger" else max)
    if transformation_of(node) == _CROPPING:
        given = [
            scaling._replace(crop=crop) for scaling, crop in zip(given, _crops(node, len(given)), strict=True)
        ]
    return replaced([Scaling(extent, extent) for extent in x.shape], dimensions, given)


def transformation_of(node: Node) -> str:
    return "asymmetric" if _is_legacy(node) else node.choice("coordinate_transformation_mode", *_LINES)


def line_of(node: Node, scaling: Scaling) -> Line:
    return _LINES[transformation_of(node)](scaling)


def nearest_line(node: Node, scaling: Scaling) -> Line:
    """The line whose places, rounded down, are the nearest elements."""
    if _is_legacy(node):
        rounding = "ceil" if scaling.up < scaling.down else "floor"
    else:
        rounding = node.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    slope, offset, unit = line_of(node, scaling)
    shifts = {"round_prefer_floor": unit - 1, "round_prefer_ceil": unit, "floor": 0, "ceil": 2 * unit - 1}
    return Line(2 * slope, 2 * offset + shifts[rounding], 2 * unit)


def _by_scale(extent: Extent, scale: Fraction) -> Scaling:
    return Scaling(extent, extent * scale.numerator // scale.denominator, *scale.as_integer_ratio())


def _by_size(extent: Extent, size: Extent) -> Scaling:
    if assume_equal(extent, size):
        return Scaling(extent, extent)
    if extent == 0 or size == 0:
        return Scaling(extent, size, size, extent or 1)
    if (up := exact_quotient(size, extent)) is not None:
        return Scaling(extent, size, up, 1)
    if (down := exact_quotient(extent, size)) is not None:
        return Scaling(extent, size, 1, down)
    return Scaling(extent, size, size, extent)


def _in_proportion(
    extents: Sequence[int], sizes: Sequence[int], pick: Callable[[list[Fraction]], Fraction]
) -> list[Scaling]:
    scale = pick([Fraction(size, max(extent, 1)) for size, extent in zip(sizes, extents, strict=True)])
    return [Scaling(n, math.floor(n * scale + Fraction(1, 2)), *scale.as_integer_ratio()) for n in extents]


def _half_pixel(s: Scaling) -> Line:
    return Line(2 * s.down, s.down - s.up, 2 * s.up)


def _half_pixel_symmetric(s: Scaling) -> Line:
    slope, offset, unit = _half_pixel(s)
    return Line(slope, offset + s.before * s.up - s.after * s.down, unit)


def _pytorch_half_pixel(s: Scaling) -> Line:
    """A single element lies at the start."""
    slope, offset, unit = _half_pixel(s)
    return Line(slope, offset if assume_at_most(2, s.after) else offset * smaller(s.after - 1, 1), unit)


def _cropped(s: Scaling) -> Line:
    start, end = (share * (int(s.before) - 1) for share in s.crop or _WHOLE)
    gaps = int(s.after) - 1
    slope, offset = ((end - start) / gaps, start) if gaps > 0 else (Fraction(0), (start + end) / 2)
    unit = slope.denominator * offset.denominator
    return Line(int(slope * unit), int(offset * unit), unit)


_LINES: dict[str, Callable[[Scaling], Line]] = {
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": _half_pixel_symmetric,
    "pytorch_half_pixel": _pytorch_half_pixel,
    "align_corners": lambda s: Line(s.before - 1, 0, larger(s.after - 1, 1)),
    "asymmetric": lambda s: Line(s.down, 0, s.up),
    # It moves elements even at a scale of 1, so it must be known whether the scale is that.
    "tf_half_pixel_for_nn": lambda s: Line(2 * int(s.down), s.down, 2 * int(s.up)),
    _CROPPING: _cropped,
}


def _is_legacy(node: Node) -> bool:
    return node.operator == "Upsample" or node.opset < 11


def _crops(node: Node, count: int) -> list[tuple[Fraction, Fraction]]:
    # Runtimes disagree on whether the crop counts towards the size that a scale gives.
    if _given_scales(node) or is_integer(node.input(0).dtype):
        raise UnsupportedError(f"'{_CROPPING}' is supported for floats, with sizes and not scales")
    region = node.known(1).reshape(-1)
    require(
        region.size == 2 * count and np.isfinite(region).all(), f"roi must hold {2 * count} finite numbers"
    )
    ends = [_intended(end) for end in region.tolist()]
    return list(zip(ends[:count], ends[count:], strict=True))


def _given_scales(node: Node) -> list[Fraction]:
    position = 1 if _is_legacy(node) else 2
    if node.opset < 9:
        scales = list(node.reals("scales"))
    else:
        scales = [] if node.optional(position) is None else node.known(position).reshape(-1).tolist()
    require(all(0 < scale < math.inf for scale in scales), f"the scales {scales} must be positive")
    return [_intended(scale) for scale in scales]


def _intended(scale: float) -> Fraction:
    """The simple fraction for which a float32 stands. As stored, 0.7 would scale 10 elements to 6."""
    simple = Fraction(scale).limit_denominator(1000)
    return simple if np.float32(float(simple)) == np.float32(scale) else Fraction(scale)
