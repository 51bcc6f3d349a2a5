"""What a model says about its inputs and outputs."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DType = np.dtype[Any]

# How integer operators round: through float32, or in fixed point as LiteRT's reference kernels do.
Rounding = Literal["fast", "reference"]
ROUNDINGS: tuple[Rounding, ...] = ("fast", "reference")


@dataclass(frozen=True)
class Quantization:
    """A stored integer `q` stands for the real number `scale * (q - zero_point)`."""

    scale: float
    zero_point: int


@dataclass(frozen=True)
class TensorSpec:
    """One input or output. A free dimension is its name in `shape`, or None where it has no name."""

    name: str
    shape: tuple[int | str | None, ...]
    dtype: DType
    quantization: Quantization | None = None
