"""Fourier transforms, as a few passes of Cooley and Tukey, each a product with a small table of waves."""

import itertools
import math

import numpy as np

from togi.errors import UnsupportedError
from togi.limits import check_table
from togi.ops.node import Node, require
from togi.ops.registry import operator
from togi.ops.shapes import dimension_of, replaced, same_shape
from togi.specs import Array
from togi.tensor import Expr, Index, Tensor, compute, constant, padded, sum_over

# Up to here, one dense product keeps the multipliers so busy that it is as fast as passes that do less work.
_LONGEST_SINGLE_PASS = 256
_LARGEST_RADIX = 32
# Of one pass, in complex numbers. Only a large prime factor of the length comes near it.
_LARGEST_TABLE = 4096**2


@operator("DFT")
def dft(node: Node) -> Tensor:
    x, inverse, onesided = _signal(node), node.flag("inverse"), node.flag("onesided")
    if node.opset < 20:
        axis = node.integer("axis", 1)
    else:
        axis = -2 if node.optional(2) is None else int(node.known_scalar(2))
    dimension = dimension_of(axis, x.rank)
    require(dimension < x.rank - 1, "the last axis holds the real and imaginary parts")
    if node.optional(1) is not None:
        length = int(node.known_scalar(1))
    else:
        length = int(2 * (x.shape[dimension] - 1) if inverse and onesided else x.shape[dimension])
    return _transformed(x, dimension, length, inverse, onesided)


@operator("STFT")
def stft(node: Node) -> Tensor:
    x, step, window = _signal(node), int(node.known_scalar(1)), node.optional(2)
    require(x.rank == 3, f"its signal must have rank 3, not {x.rank}")
    batch, samples, parts = x.shape
    if node.optional(3) is not None:
        length = int(node.known_scalar(3))
    else:
        length = int(samples if window is None else window.size)
    require(window is None or same_shape(window.shape, [length]), f"its window must be a vector of {length}")
    require(
        step > 0 and 0 < length <= samples, f"frames of {length}, {step} apart, do not suit {samples} samples"
    )

    def framed(row: Index, frame: Index, tap: Index, part: Index) -> Expr:
        sample = x[row, frame * step + tap, part]
        return sample if window is None else sample * window[tap]

    frames = compute((batch, (samples - length) // step + 1, length, parts), framed)
    return _transformed(frames, 2, length, inverse=False, onesided=node.flag("onesided", True))


def _signal(node: Node) -> Tensor:
    x = node.input(0)
    require(
        x.rank >= 2 and int(x.shape[-1]) in (1, 2), f"{list(x.shape)} is neither a real nor a complex signal"
    )
    return x


def _transformed(x: Tensor, dimension: int, length: int, inverse: bool, onesided: bool) -> Tensor:
    """A signal that is longer than the transform is cut, and a shorter one counts as padded with zeros."""
    require(length > 0, "the length must be positive")
    check_table(length)
    if inverse and onesided:
        x = _with_mirror_images(x, dimension, length)
    count = length // 2 + 1 if onesided and not inverse else length
    before, after = x.shape[:dimension], x.shape[dimension + 1 :]

    def sample(*at: Index) -> Expr:
        return padded(x, (*at[: dimension + 1], *at[dimension + 2 :]), 0)

    # Each sample starts as a spectrum of one frequency.
    spectra: Tensor = compute((*before, length, 1, *after), sample)
    for radix in _radices(length):
        known = int(spectra.shape[dimension + 1])
        # Whole multiples of the known frequencies, so that the next index divides evenly.
        waves = _waves(radix, known * radix, min(known * radix, -(-count // known) * known), inverse)
        is_real = inverse and onesided and known * radix == length
        spectra = _merged(spectra, dimension, waves[..., :1] if is_real else waves)
    shape = (*before, count, *spectra.shape[dimension + 2 :])
    return compute(shape, lambda *at: spectra[(*at[:dimension], 0, *at[dimension:])])


def _with_mirror_images(x: Tensor, dimension: int, length: int) -> Tensor:
    """In half a spectrum, a frequency stands for its mirror image too, unless it is its own."""
    frequencies = np.arange(min(int(x.shape[dimension]), length // 2 + 1))
    weights = constant(np.where(2 * frequencies % length, 2, 1).astype(x.dtype), "mirror")
    shape = replaced(x.shape, [dimension], weights.shape)
    return compute(shape, lambda *at: x[at] * weights[at[dimension]])


def _radices(length: int) -> list[int]:
    """Factors of `length`, the largest first: a pass's table grows with the product of those so far."""
    if length <= _LONGEST_SINGLE_PASS:
        return [length]
    radices = []
    while length > 1:
        small = (factor for factor in range(_LARGEST_RADIX, 1, -1) if length % factor == 0)
        large = (factor for factor in range(_LARGEST_RADIX, math.isqrt(length) + 1) if length % factor == 0)
        radices.append(next(itertools.chain(small, large), length))
        length //= radices[-1]
    return sorted(radices, reverse=True)


def _waves(radix: int, period: int, count: int, inverse: bool) -> Array:
    """What `radix` inputs each add to `count` outputs, as [input, its part, output, its part]."""
    if radix * count > _LARGEST_TABLE:
        raise UnsupportedError(f"its length is too long for a factor of {radix}; pad it to a rounder number")
    circle = np.exp((2j if inverse else -2j) * np.pi * np.arange(period) / period)
    waves = circle[np.outer(np.arange(radix), np.arange(count)) % period]
    by_part = np.stack([waves, 1j * waves], axis=1)
    table = np.stack([by_part.real, by_part.imag], axis=-1)
    # The zeros of the waves should be exact, which the rounding of pi spoils.
    return np.where(np.abs(table) < 1e-15, 0, table) / (radix if inverse else 1)


def _merged(spectra: Tensor, dimension: int, waves: Array) -> Tensor:
    """One pass. `dimension` counts interleaved parts of the signal, and the next one their frequencies."""
    table = constant(waves[:, : spectra.shape[-1]].astype(spectra.dtype), "waves")
    radix, _, count, parts = table.shape
    remaining, known = spectra.shape[dimension] // radix, spectra.shape[dimension + 1]
    varied = [dimension, dimension + 1, spectra.rank - 1]

    def element(*at: Index) -> Expr:
        group, frequency = at[dimension], at[dimension + 1]

        def term(member: Index, part: Index) -> Expr:
            source = replaced(at, varied, [member * remaining + group, frequency % known, part])
            return spectra[source] * table[member, part, frequency, at[-1]]

        return sum_over(table.shape[:2], term)

    return compute(replaced(spectra.shape, varied, [remaining, count, parts]), element)
