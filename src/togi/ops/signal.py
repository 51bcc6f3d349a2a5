"""Fourier transforms, as products with a table of waves. That is quadratic, which suits frames of audio."""

import numpy as np

from togi.errors import UnsupportedError
from togi.ops.node import Node, require
from togi.ops.registry import operator
from togi.ops.shapes import dimension_of, replaced
from togi.specs import Array
from togi.tensor import Expr, Index, Tensor, compute, constant, sum_over

# The table holds up to four times the square of the length.
_LONGEST_TRANSFORM = 4096


@operator("DFT")
def dft(node: Node) -> Tensor:
    x, inverse, onesided = _signal(node), node.flag("inverse"), node.flag("onesided")
    if node.opset < 20:
        axis = node.integer("axis", 1)
    else:
        axis = -2 if node.optional(2) is None else int(node.known_scalar(2))
    dimension = dimension_of(axis, x.rank)
    require(dimension < x.rank - 1, "the last axis holds the real and imaginary parts")
    length = 2 * (x.shape[dimension] - 1) if inverse and onesided else x.shape[dimension]
    if node.optional(1) is not None:
        length = int(node.known_scalar(1))
    return _transformed(x, dimension, _waves(length, inverse, onesided))


@operator("STFT")
def stft(node: Node) -> Tensor:
    x, step, window = _signal(node), int(node.known_scalar(1)), node.optional(2)
    require(x.rank == 3, f"its signal must have rank 3, not {x.rank}")
    batch, samples, parts = x.shape
    length = samples if window is None else window.size
    if node.optional(3) is not None:
        length = int(node.known_scalar(3))
    require(window is None or window.shape == (length,), f"its window must be a vector of {length}")
    require(
        step > 0 and 0 < length <= samples, f"frames of {length}, {step} apart, do not suit {samples} samples"
    )

    def framed(row: Index, frame: Index, tap: Index, part: Index) -> Expr:
        sample = x[row, frame * step + tap, part]
        return sample if window is None else sample * window[tap]

    frames = compute((batch, (samples - length) // step + 1, length, parts), framed)
    return _transformed(frames, 2, _waves(length, inverse=False, onesided=node.flag("onesided", True)))


def _signal(node: Node) -> Tensor:
    x = node.input(0)
    require(x.rank >= 2 and x.shape[-1] in (1, 2), f"{list(x.shape)} is neither a real nor a complex signal")
    return x


def _waves(length: int, inverse: bool, onesided: bool) -> Array:
    """What each input adds to each output, as [input, its part, output, its part]."""
    require(length > 0, "the length must be positive")
    if length > _LONGEST_TRANSFORM:
        raise UnsupportedError(f"transforms longer than {_LONGEST_TRANSFORM} are not supported")
    times = np.arange(length)
    frequencies = times[: length // 2 + 1] if onesided else times
    # Rounding makes the zeros of the waves exact.
    circle = np.exp((2j if inverse else -2j) * np.pi * times / length).round(15)
    waves = circle[np.outer(times, frequencies) % length]
    if inverse:
        waves = waves.T / length
    if inverse and onesided:
        # A frequency stands for its mirror image too, unless it is its own.
        waves = waves * np.where(2 * frequencies % length, 2, 1)[:, None]
    by_part = np.stack([waves, 1j * waves], axis=1)
    return np.stack([by_part.real] if inverse and onesided else [by_part.real, by_part.imag], axis=-1)


def _transformed(x: Tensor, dimension: int, waves: Array) -> Tensor:
    """A signal that is longer than the transform is cut, and a shorter one counts as padded with zeros."""
    table = constant(waves[: x.shape[dimension], : x.shape[-1]].astype(x.dtype), "waves")
    varied = [dimension, x.rank - 1]

    def element(*at: Index) -> Expr:
        return sum_over(
            table.shape[:2],
            lambda *along: x[replaced(at, varied, along)] * table[(*along, at[dimension], at[-1])],
        )

    return compute(replaced(x.shape, varied, table.shape[2:]), element)
