"""A Caffe2 net as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from togi.frontends.source import DamageError
from togi.specs import Array, DType

# Caffe2's TensorProto.DataType, whose numbers are not ONNX's.
ELEMENT_TYPES: dict[int, DType] = {
    1: np.dtype(np.float32),
    2: np.dtype(np.int32),
    3: np.dtype(np.uint8),
    5: np.dtype(np.bool_),
    6: np.dtype(np.uint8),
    7: np.dtype(np.int8),
    8: np.dtype(np.uint16),
    9: np.dtype(np.int16),
    10: np.dtype(np.int64),
    12: np.dtype(np.float16),
    13: np.dtype(np.float64),
}


@dataclass(frozen=True)
class Net:
    name: str
    operators: Sequence["Operator"]
    inputs: Sequence[str] = ()
    """Weights are listed too."""
    outputs: Sequence[str] = ()


@dataclass(frozen=True)
class Operator:
    """Its accessors take a default. Without one, the argument is required."""

    kind: str
    name: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    """The name of one that nothing needs may be empty."""
    arguments: Mapping[str, Array | bytes | Net]
    """A number is an array of one element."""

    def has(self, name: str) -> bool:
        return name in self.arguments

    def numbers(self, name: str, default: Sequence[float] | None = None) -> Array:
        value = self.arguments.get(name, None if default is None else np.array(default))
        if not isinstance(value, np.ndarray):
            raise self._misfit(name, "numbers")
        return value

    def integers(self, name: str, default: Sequence[int] | None = None) -> list[int]:
        values = self.numbers(name, default)
        if values.size and values.dtype.kind == "f":
            raise self._misfit(name, "integers")
        return values.tolist()

    def integer(self, name: str, default: int | None = None) -> int:
        if len(values := self.integers(name, None if default is None else [default])) != 1:
            raise self._misfit(name, "one integer")
        return values[0]

    def real(self, name: str, default: float | None = None) -> float:
        if (values := self.numbers(name, None if default is None else [default])).size != 1:
            raise self._misfit(name, "one number")
        return float(values[0])

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self.integer(name, default))

    def data(self, name: str, default: bytes | None = None) -> bytes:
        if not isinstance(value := self.arguments.get(name, default), bytes):
            raise self._misfit(name, "a string")
        return value

    def choice(self, name: str, default: str, *others: str) -> str:
        text = self.data(name, default.encode()).decode(errors="replace")
        for option in (default, *others):
            if option.lower() == text.lower():
                return option
        raise self._misfit(name, " or ".join((default, *others)))

    def net(self, name: str, default: Net | None = None) -> Net:
        if not isinstance(value := self.arguments.get(name, default), Net):
            raise self._misfit(name, "a net")
        return value

    @property
    def channels_last(self) -> bool:
        return self.choice("order", "NCHW", "NHWC") == "NHWC"

    def _misfit(self, name: str, wanted: str) -> DamageError:
        return DamageError(f"its argument '{name}' {f'must be {wanted}' if self.has(name) else 'is missing'}")
