"""What an operator sees of its node. Errors here give the cause alone; the caller adds the node's name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import onnx

from togi.errors import ModelError, UnsupportedError
from togi.ops.narrow import carrier_type, is_narrow
from togi.specs import Array, DType
from togi.tensor import (
    Check,
    Constant,
    Extent,
    Lengths,
    Origin,
    Symbol,
    Tensor,
    cast,
    clamp,
    compute,
    constant,
    evaluate,
    position,
    reduce,
)
from togi.tensor.extent import count
from togi.tensor.folding import is_foldable

Attribute = int | float | str | Array | tuple[int, ...] | tuple[float, ...]

_Kind = TypeVar("_Kind")


def require(condition: object, otherwise: str) -> None:
    """States something that holds in every valid model."""
    if not condition:
        raise ModelError(otherwise)


class NotConstantError(UnsupportedError):
    """`tensor` decides a shape, an axis or a branch, but is not known until the model runs."""

    def __init__(self, message: str, tensor: Tensor | None = None) -> None:
        super().__init__(message)
        self.tensor = tensor
        self.node: str | None = None
        """The name of the outermost node that needs it."""


@dataclass(frozen=True)
class Typed:
    """A tensor and the type that the model gives it. A narrow one differs from the tensor's own."""

    tensor: Tensor
    dtype: DType

    @staticmethod
    def of(tensor: Tensor) -> "Typed":
        """Widens a constant of a narrow type."""
        if isinstance(tensor, Constant) and is_narrow(tensor.dtype):
            return Typed(
                constant(tensor.values.astype(carrier_type(tensor.dtype)), tensor.name), tensor.dtype
            )
        return Typed(tensor, tensor.dtype)


@dataclass(frozen=True)
class Stream:
    """What sets the random numbers of one declaration of a node apart from all others."""

    state: Tensor
    """The model's `RANDOM_STATE`."""
    number: int
    steps: tuple[Extent, ...]
    """Those of the loops around the node."""


@dataclass(frozen=True)
class Node:
    """Each accessor of an attribute takes a default, and without one insists on the attribute."""

    operator: str
    opset: int
    attributes: Mapping[str, Attribute]
    operands: tuple[Typed | None, ...]
    output_count: int = 1
    checks: list[Check] = field(default_factory=list)
    counts: dict[Symbol, Tensor] = field(default_factory=dict)
    origin: Origin = field(default=Origin("", ""))
    stream: Stream | None = None

    @property
    def inputs(self) -> tuple[Tensor | None, ...]:
        return tuple(map(self.optional, range(len(self.operands))))

    def check(self, holds: Tensor, otherwise: str) -> None:
        """States something about values: every element of `holds` must be true, or the inference fails."""
        faults = reduce("max", holds.shape, lambda *at: cast(holds[at] ^ True, np.int32))
        self.checks.append(Check(compute((), lambda: faults > 0), otherwise))

    def count(self, found: Tensor, most: Extent) -> Extent:
        """The extent that an integer scalar holds once it is computed, kept within 0 and `most`."""
        bounded = compute((), lambda: clamp(cast(found[()], np.int64), 0, position(most)))
        if all(isinstance(x, Constant | None) for x in self.inputs) and is_foldable(bounded):
            return int(evaluate([bounded])[0])
        symbol = count(f"count{len(self.counts)}", most)
        self.counts[symbol] = bounded
        return symbol.extent

    def optional(self, position: int) -> Tensor | None:
        operand = self.operands[position] if position < len(self.operands) else None
        return None if operand is None else operand.tensor

    def input(self, position: int) -> Tensor:
        return self.operand(position).tensor

    def input_type(self, position: int) -> DType:
        """The type that the model gives an input, which may be narrower than the tensor's."""
        return self.operand(position).dtype

    def all_inputs(self) -> list[Tensor]:
        return [self.input(position) for position in range(len(self.inputs))]

    def known(self, position: int) -> Array:
        """The values of an input that decides shapes or indices."""
        tensor = self.input(position)
        if isinstance(tensor, Lengths):
            return np.array([int(extent) for extent in tensor.values.flat], tensor.dtype).reshape(
                tensor.shape
            )
        if not isinstance(tensor, Constant):
            raise NotConstantError(f"input {position} ('{tensor.name}') must be a constant", tensor)
        return tensor.values

    def known_scalar(self, position: int) -> Array:
        require(self.input(position).size == 1, f"input {position} must hold one value")
        return self.known(position).reshape(())

    def known_integers(self, position: int, default: Sequence[int] | None = None) -> tuple[int, ...]:
        if default is not None and self.optional(position) is None:
            return tuple(default)
        require(self.input(position).rank <= 1, f"input {position} must be a vector")
        return tuple(int(value) for value in self.known(position).flat)

    def known_extents(self, position: int, default: Sequence[Extent] | None = None) -> tuple[Extent, ...]:
        """As `known_integers`, for an operator that can work with formulas and so need not pin them."""
        if isinstance(tensor := self.optional(position), Lengths):
            require(tensor.rank <= 1, f"input {position} must be a vector")
            return tuple(tensor.values.flat)
        return tuple(default) if tensor is None and default is not None else self.known_integers(position)

    def known_extent(self, position: int) -> Extent:
        require(self.input(position).size == 1, f"input {position} must hold one value")
        tensor = self.input(position)
        extent: Extent = (
            tensor.values.item() if isinstance(tensor, Lengths) else int(self.known(position).item())
        )
        return extent

    def moved_extents(
        self, name: str, position: int, since: int, default: Sequence[Extent] | None = None
    ) -> tuple[Extent, ...]:
        """As `moved_integers`, without pinning."""
        if self.opset >= since:
            return self.known_extents(position, default)
        return self.integers(name) if default is None or name in self.attributes else tuple(default)

    def moved_integers(
        self, name: str, position: int, since: int, default: Sequence[int] | None = None
    ) -> tuple[int, ...]:
        """A list that was the attribute `name` until opset `since` made it the input at `position`."""
        return self.integers(name, default) if self.opset < since else self.known_integers(position, default)

    def integer(self, name: str, default: int | None = None) -> int:
        return self._attribute(name, default, int, "an integer")

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self.integer(name, default))

    def real(self, name: str, default: float | None = None) -> float:
        return self._attribute(name, default, float, "a float")

    def text(self, name: str) -> str:
        return self._attribute(name, None, str, "a string")

    def choice(self, name: str, *choices: str) -> str:
        """One of `choices`, of which the first is the default."""
        value = self._attribute(name, choices[0], str, "a string")
        require(value in choices, f"attribute '{name}' is '{value}', not one of {', '.join(choices)}")
        return value

    def array(self, name: str, default: Array | None = None) -> Array:
        return self._attribute(name, default, np.ndarray, "a tensor")

    def integers(self, name: str, default: Sequence[int] | None = None) -> tuple[int, ...]:
        values = self._attribute(name, None if default is None else tuple(default), tuple, "a list")
        require(all(isinstance(value, int) for value in values), f"attribute '{name}' must list integers")
        return tuple(map(int, values))

    def reals(self, name: str) -> tuple[float, ...]:
        return self._attribute(name, None, tuple, "a list")

    def element_type(self, name: str, default: DType | None = None) -> DType:
        code = self.integer(name, None if default is None else onnx.TensorProto.UNDEFINED)
        if default is not None and code == onnx.TensorProto.UNDEFINED:
            return default
        require(code in onnx.helper.get_all_tensor_dtypes(), f"{code} is not an element type")
        return onnx.helper.tensor_dtype_to_np_dtype(code)

    def operand(self, position: int) -> Typed:
        if position >= len(self.operands) or (operand := self.operands[position]) is None:
            raise ModelError(f"input {position} is missing")
        return operand

    def _attribute(self, name: str, default: _Kind | None, kind: type[_Kind], description: str) -> _Kind:
        value = self.attributes.get(name, default)
        if value is None:
            raise ModelError(f"attribute '{name}' is missing")
        if not isinstance(value, kind):
            raise ModelError(f"attribute '{name}' must be {description}")
        return value
