"""What can be learnt about a net's inputs, of which Caffe2 stores neither shape nor type."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from togi.errors import ModelError
from togi.frontends.caffe2.records import ELEMENT_TYPES, Operator
from togi.frontends.source import Source
from togi.specs import DType

_ONNX_TYPES = {int(ir.DataType.from_numpy(dtype)): dtype for dtype in ELEMENT_TYPES.values()}
_NAMED_TYPES = {dtype.name: dtype for dtype in ELEMENT_TYPES.values()}
_EXAMPLE = '{"data": [1, [1, 3, 224, 224]]}'


@dataclass(frozen=True)
class Declaration:
    shape: Sequence[int | str | None] | None = None
    readings: Sequence[DType] = ()
    """What its type may be meant as. The model zoo's numbers are ONNX's, but some people write Caffe2's."""

    def dtype(self, suitable: Sequence[type[np.generic]]) -> DType:
        """`suitable` are the types that the input's first reader takes, the likeliest first."""
        fitting = [dtype for dtype in self.readings if dtype in suitable]
        return [*fitting, *self.readings, *map(np.dtype, suitable)][0]


def read_value_info(source: Source) -> dict[str, Declaration]:
    try:
        entries = json.loads(bytes(source.content))
        json.dumps(entries, ensure_ascii=False).encode()  # JSON can spell half a character, as "\ud800".
    except (ValueError, RecursionError) as error:
        raise _malformed(source, f"it is not JSON ({error})") from None
    if not isinstance(entries, dict):
        raise _malformed(source, "it is not a JSON object")
    return {name: _declaration(source, name, entry) for name, entry in entries.items()}


def _declaration(source: Source, name: str, entry: object) -> Declaration:
    shape: list[Any] | None
    match entry:
        case [int() | str() as code, None]:
            shape = None
        case [int() | str() as code, [*extents]] if all(map(_is_extent, extents)):
            shape = [None if n == -1 else n for n in extents]
        case _:
            raise _malformed(source, f"the entry of '{name}' is not an element type and a shape")
    meanings = [*_ONNX_TYPES.items(), *ELEMENT_TYPES.items(), *_NAMED_TYPES.items()]
    if not (readings := [dtype for key, dtype in meanings if key == code]):
        raise _malformed(source, f"'{name}' has the unknown element type {code!r}")
    return Declaration(shape, readings)


def _is_extent(extent: object) -> bool:
    return isinstance(extent, str | None) or (type(extent) is int and -1 <= extent < 2**31)


def _malformed(source: Source, finding: str) -> ModelError:
    return ModelError(f"{source.label} cannot be used: {finding}. Write it as in {_EXAMPLE}.")


def is_placeholder(operator: Operator) -> bool:
    """Exporters fill each input like this in the init net, only so that its blob exists."""
    if operator.kind == "ConstantFill":
        return operator.arguments.keys() == {"shape"} and operator.integers("shape") == [1]
    is_single = operator.kind == "GivenTensorFill" and operator.integers("shape", []) == [1, 1]
    return is_single and operator.real("values") == 0
