"""Resize and Upsample. Positions are worked out in exact fractions, so that ties fall as the model says."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from togi.errors import UnsupportedError
from togi.ops.functions import is_integer
from togi.ops.node import Node, require
from togi.ops.patterns import elementwise, tabulated
from togi.ops.registry import operator
from togi.ops.shapes import checked_shape, dimensions_of, replaced
from togi.specs import Array
from togi.tensor import Expr, Index, Tensor, cast, compute, constant, select, sum_over

_HALF = Fraction(1, 2)
_WHOLE = Fraction(0), Fraction(1)
_CROPPING = "tf_crop_and_resize"


class _Scaling(NamedTuple):
    """One dimension. `scale` need not be `after / before`: 3 elements scaled by 2.5 give 7."""

    before: int
    after: int
    scale: Fraction
    crop: tuple[Fraction, Fraction] | None = None
    """Where the output's first and last elements lie, as shares of the input's span."""

    @property
    def changes(self) -> bool:
        return self.scale != 1 or self.crop not in (None, _WHOLE)


def _half_pixel(i: int, scaling: _Scaling) -> Fraction:
    return (i + _HALF) / scaling.scale - _HALF


def _cropped(i: int, scaling: _Scaling) -> Fraction:
    start, end = scaling.crop or _WHOLE
    progress = Fraction(i, scaling.after - 1) if scaling.after > 1 else _HALF
    return (start + progress * (end - start)) * (scaling.before - 1)


# Where the output's element `i` lies in the input.
_COORDINATES: dict[str, Callable[[int, _Scaling], Fraction]] = {
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": lambda i, s: _half_pixel(i, s) + (s.before - s.after / s.scale) / 2,
    "pytorch_half_pixel": lambda i, s: _half_pixel(i, s) if s.after > 1 else Fraction(0),
    "align_corners": lambda i, s: Fraction(i * (s.before - 1), max(s.after - 1, 1)),
    "asymmetric": lambda i, s: i / s.scale,
    "tf_half_pixel_for_nn": lambda i, s: (i + _HALF) / s.scale,
    _CROPPING: _cropped,
}

_ROUNDINGS: dict[str, Callable[[Fraction], int]] = {
    "round_prefer_floor": lambda position: math.ceil(position - _HALF),
    "round_prefer_ceil": lambda position: math.floor(position + _HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}


@operator("Resize", "Upsample")
def resize(node: Node) -> Tensor:
    x, mode = node.input(0), node.choice("mode", "nearest", "linear", "cubic")
    scalings = _scalings(node)
    shape = checked_shape(scaling.after for scaling in scalings)
    require(x.size > 0 or 0 in shape, "an empty tensor cannot be enlarged")
    if mode == "nearest" or 0 in shape:
        tables = [_nearest_sources(node, scaling) for scaling in scalings]
        return _extrapolated(node, compute(shape, lambda *at: x[tuple(map(tabulated, tables, at))]), scalings)
    for dimension, sources, weights in filter_passes(node, mode):
        if is_integer(x.dtype):
            raise UnsupportedError(f"it is supported for floats, not {x.dtype}")
        x = filtered(x, dimension, sources, weights.astype(x.dtype))
    return _extrapolated(node, x, scalings)


def filter_passes(node: Node, mode: str) -> list[tuple[int, Array, Array]]:
    """The filters are separable. Shrinking comes first, to leave less for the other passes."""
    ordered = sorted(enumerate(_scalings(node)), key=lambda entry: entry[1].scale)
    return [(d, *_filter_taps(node, mode, scaling)) for d, scaling in ordered if scaling.changes]


def _is_legacy(node: Node) -> bool:
    return node.operator == "Upsample" or node.opset < 11


def _scalings(node: Node) -> tuple[_Scaling, ...]:
    x = node.input(0)
    dimensions = dimensions_of(node.integers("axes", range(x.rank)), x.rank)
    extents = [x.shape[dimension] for dimension in dimensions]
    scales, sizes = _given_scales(node), checked_shape(node.known_integers(3, ()))
    require(bool(scales) != bool(sizes), "it needs either scales or sizes")
    require(len(scales or sizes) == len(extents), f"it needs a scale or size for each of {len(extents)} axes")
    if scales:
        sizes = tuple(math.floor(extent * scale) for extent, scale in zip(extents, scales, strict=True))
    else:
        scales = [Fraction(size, max(extent, 1)) for size, extent in zip(sizes, extents, strict=True)]
        policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
        if policy != "stretch":
            common = min(scales) if policy == "not_larger" else max(scales)
            scales, sizes = [common] * len(extents), tuple(math.floor(n * common + _HALF) for n in extents)
    unchanged = [_Scaling(extent, extent, Fraction(1)) for extent in x.shape]
    return replaced(unchanged, dimensions, map(_Scaling, extents, sizes, scales, _crops(node, len(extents))))


def _crops(node: Node, count: int) -> Sequence[tuple[Fraction, Fraction] | None]:
    if _transformation(node) != _CROPPING:
        return [None] * count
    # Runtimes disagree on whether the crop counts towards the size that a scale gives.
    if _given_scales(node) or is_integer(node.input(0).dtype):
        raise UnsupportedError(f"'{_CROPPING}' is supported for floats, with sizes and not scales")
    region = node.known(1).reshape(-1)
    require(
        region.size == 2 * count and np.isfinite(region).all(), f"roi must hold {2 * count} finite numbers"
    )
    ends = [_intended(end) for end in region.tolist()]
    return list(zip(ends[:count], ends[count:], strict=True))


def _extrapolated(node: Node, y: Tensor, scalings: Sequence[_Scaling]) -> Tensor:
    """Fills the part of a crop that lies outside the input."""
    fill = node.real("extrapolation_value", 0.0)
    for dimension, scaling in enumerate(scalings):
        inside = [
            0 <= _cropped(i, scaling) <= scaling.before - 1 for i in range(scaling.after) if scaling.crop
        ]
        if not all(inside):
            mask = constant(np.reshape(inside, (-1, *[1] * (y.rank - dimension - 1))))
            y = elementwise(lambda keep, value: select(keep, value, fill), mask, y)
    return y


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


def _transformation(node: Node) -> str:
    return "asymmetric" if _is_legacy(node) else node.choice("coordinate_transformation_mode", *_COORDINATES)


def _coordinates(node: Node, scaling: _Scaling) -> list[Fraction]:
    locate = _COORDINATES[_transformation(node)]
    return [locate(i, scaling) for i in range(scaling.after)]


def _nearest_sources(node: Node, scaling: _Scaling) -> Array:
    if _is_legacy(node):
        rounding = "ceil" if scaling.scale < 1 else "floor"
    else:
        rounding = node.choice("nearest_mode", *_ROUNDINGS)
    coordinates = _coordinates(node, scaling)
    sources = map(_ROUNDINGS[rounding], coordinates) if scaling.changes else range(scaling.after)
    return np.array(list(sources), np.int64).clip(0, max(scaling.before - 1, 0))


def _filter_taps(node: Node, mode: str, scaling: _Scaling) -> tuple[Array, Array]:
    """The elements that each output mixes, and their weights; both are [output, tap]."""
    # Antialiasing widens the filter by as much as the image shrinks.
    narrowing = min(scaling.scale, Fraction(1)) if node.flag("antialias") else Fraction(1)
    radius = math.ceil((1 if mode == "linear" else 2) / narrowing)
    coordinates = _coordinates(node, scaling)
    offsets = np.arange(1 - radius, radius + 1)
    sources = np.array([math.floor(coordinate) for coordinate in coordinates])[:, None] + offsets
    fractions = np.array([float(coordinate % 1) for coordinate in coordinates])
    distances = abs(offsets - fractions[:, None]) * float(narrowing)
    weights = (
        (1 - distances).clip(0) if mode == "linear" else _cubic(distances, node.real("cubic_coeff_a", -0.75))
    )
    clamped = sources.clip(0, scaling.before - 1)
    if node.flag("exclude_outside"):
        weights = weights * (sources == clamped)
    totals = weights.sum(axis=1, keepdims=True)
    return clamped, weights / np.where(totals == 0, 1, totals)


def _cubic(distance: Array, a: float) -> Array:
    """Keys' convolution kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.select([distance <= 1, distance < 2], [near, far])


def filtered(x: Tensor, dimension: int, sources: Array, weights: Array) -> Tensor:
    """One pass, in the type of the weights."""
    extent, taps = sources.shape
    shares = constant(weights, "shares")

    def element(*at: Index) -> Expr:
        def product(tap: Index) -> Expr:
            source = tabulated(sources.reshape(-1), at[dimension] * taps + tap)
            return cast(x[replaced(at, [dimension], [source])], shares.dtype) * shares[at[dimension], tap]

        return sum_over([taps], product)

    return compute(replaced(x.shape, [dimension], [extent]), element)
