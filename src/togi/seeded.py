"""Seeded inputs, the same in every process and on every machine."""

from collections.abc import Iterable

import numpy as np

from togi.errors import InputError
from togi.specs import Array, TensorSpec


def seeded_inputs(specs: Iterable[TensorSpec], seed: int = 0) -> dict[str, Array]:
    random = np.random.default_rng(seed)
    return {spec.name: _draw(random, spec) for spec in specs}


def _draw(random: np.random.Generator, spec: TensorSpec) -> Array:
    shape = _fixed_shape(spec)
    if spec.dtype.kind == "f":
        return random.uniform(-1, 1, shape).astype(spec.dtype)
    if spec.dtype.kind in "iu" and spec.dtype.itemsize <= 2:  # quantised values, pixels or audio samples
        limits = np.iinfo(spec.dtype)
        return random.integers(limits.min, limits.max, shape, spec.dtype, endpoint=True)
    # Wider integers are indices or masks, and 0 and 1 are valid as either.
    return random.integers(0, 1, shape, endpoint=True).astype(spec.dtype)


def _fixed_shape(spec: TensorSpec) -> tuple[int, ...]:
    shape = tuple(size for size in spec.shape if isinstance(size, int))
    if len(shape) != len(spec.shape):
        sizes = ", ".join("?" if size is None else str(size) for size in spec.shape)
        raise InputError(f"Input '{spec.name}' has free dimensions: [{sizes}]. Fix them with --shapes.")
    return shape
