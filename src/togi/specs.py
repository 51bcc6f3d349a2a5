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

MOST_DECIDING_ELEMENTS = 32
"""Shapes, axes and pads are short. A longer input is data, and a model is never compiled for its values."""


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


RANDOM_STATE = TensorSpec("togi.random_state", (4,), np.dtype(np.uint32))
"""The last input of the code of a model that draws random numbers. `Model` supplies it.

Two words count the calls. The other two are entropy, which stands in for the seed of a node that has none.
"""

STATE_PREFIX = "togi.state/"
"""Of the inputs through which a graph reads its variables."""


@dataclass(frozen=True, eq=False)
class Variable:
    """A tensor that keeps its value from one inference to the next. Its shape never changes."""

    name: str
    initial: Array


def variable_prefix(subgraph: int) -> str:
    """How the names of a TFLite subgraph's variable tensors begin, and those of no other variables."""
    return f"subgraph_{subgraph}/" if subgraph else "main/"


@dataclass(frozen=True)
class Entry:
    """The way into a TFLite file. By default it is the main subgraph, under its tensors' names."""

    signature: str | None = None
    subgraph: int = 0
    """Where there is no `signature`."""
    resized: tuple[tuple[int, ...], ...] | None = None
    """Shapes for all the inputs, which overrule the file's and make its other shapes void."""
    exposed: tuple[int, ...] = ()
    """The indices of tensors that are to follow the outputs."""
    shares_variables: bool = False
    """Whether other entries of the file read and write the same variables."""


Container = Literal["optional", "sequence", "map"]


@dataclass(frozen=True)
class ContainerSpec(TensorSpec):
    """An input or output that holds tensors, which `shape` and `dtype` describe.

    `containers` goes from the outside in. `key_dtype` is that of a map's keys.
    """

    containers: tuple[Container, ...] = ()
    key_dtype: DType | None = None


def containers_of(spec: TensorSpec) -> tuple[Container, ...]:
    return spec.containers if isinstance(spec, ContainerSpec) else ()


def type_name(spec: TensorSpec) -> str:
    """Such as `float32`, `string` or `sequence of map from int64 to float32`."""
    name = _element_name(spec.dtype)
    if isinstance(spec, ContainerSpec):
        key = _element_name(spec.key_dtype) if spec.key_dtype is not None else ""
        words = {"optional": "optional", "sequence": "sequence of", "map": f"map from {key} to"}
        return " ".join([*(words[container] for container in spec.containers), name])
    return name


def _element_name(dtype: DType) -> str:
    return "string" if dtype.kind == "O" else dtype.name
