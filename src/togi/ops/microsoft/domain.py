"""Registers the domain's operators, and checks what ONNX's schemas check for the standard ones."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import onnx

from togi.errors import UnsupportedError
from togi.ops.node import Attribute, Node, Typed, require
from togi.ops.registry import declare, operator
from togi.tensor import Tensor

_STANDARD_OPSET = 23

_Function = TypeVar("_Function", bound=Callable[[Node], Tensor | Sequence[Tensor | Typed]])


@dataclass(frozen=True)
class Kind:
    """What an input may hold. Narrow types count as the type that they are computed in."""

    description: str
    types: tuple[str, ...]


REAL = Kind("a float", ("float32", "float64"))
POSITION = Kind("int32 or int64", ("int32", "int64"))
BYTE = Kind("int8 or uint8", ("int8", "uint8"))


def microsoft(
    name: str, inputs: Sequence[Kind], attributes: Collection[str] = ()
) -> Callable[[_Function], _Function]:
    """Registers an operator. Its float results take the type that the model gives its first float input.

    The domain has one version, to which ONNX Runtime keeps adding inputs and attributes that change an
    operator's meaning. So any that is not listed here is refused, rather than ignored.
    """

    def register(function: _Function) -> _Function:
        def declaration(node: Node) -> list[Typed]:
            _check_signature(node, inputs, attributes)
            results = function(node)
            return [_typed(node, x) for x in ([results] if isinstance(results, Tensor) else results)]

        operator(f"com.microsoft.{name}")(declaration)
        return function

    return register


def standard(node: Node, name: str, *inputs: Tensor | None, **attributes: Attribute) -> list[Tensor]:
    """All results of one of ONNX's own operators, as a step in the declaration of `node`."""
    operands = tuple(None if tensor is None else Typed.of(tensor) for tensor in inputs)
    count = onnx.defs.get_schema(name, _STANDARD_OPSET).max_output
    step = Node(name, _STANDARD_OPSET, attributes, operands, count, node.checks)
    return [result.tensor for result in declare(step)]


def refuse_unless_default(node: Node, **defaults: Attribute) -> None:
    for name, default in defaults.items():
        if not np.array_equal(node.attributes.get(name, default), default):
            raise UnsupportedError(f"{name}={node.attributes[name]} is not supported")


def _check_signature(node: Node, inputs: Sequence[Kind], attributes: Collection[str]) -> None:
    for name in node.attributes:
        if name not in attributes:
            raise UnsupportedError(f"attribute '{name}' is not supported")
    for position, tensor in enumerate(node.inputs):
        if tensor is None:
            continue
        if position >= len(inputs):
            raise UnsupportedError(f"input {position} ('{tensor.name}') is not supported")
        kind = inputs[position]
        require(
            tensor.dtype.name in kind.types, f"'{tensor.name}' must be {kind.description}, not {tensor.dtype}"
        )
    floats = sorted({x.dtype.name for x in node.inputs if x is not None and x.dtype.kind == "f"})
    require(len(floats) <= 1, f"its inputs must have one type, not {' and '.join(floats)}")


def _typed(node: Node, result: Tensor | Typed) -> Typed:
    if isinstance(result, Typed):
        return result
    alike = (x.dtype for x in node.operands if x is not None and x.tensor.dtype == result.dtype)
    return Typed(result, next(alike, result.dtype) if result.dtype.kind == "f" else result.dtype)
