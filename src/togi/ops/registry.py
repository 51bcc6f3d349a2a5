"""The table of operators."""

from collections.abc import Callable, Sequence, Set
from typing import TypeVar

from togi.errors import UnsupportedError
from togi.ops.narrow import is_narrow
from togi.ops.node import Node, Typed
from togi.ops.schema import checked_output_types
from togi.ops.shapes import checked_shape
from togi.specs import DType
from togi.tensor import Tensor

# An operator gives a `Typed` only for a result whose type does not follow from those of its inputs.
Declaration = Callable[[Node], Tensor | Typed | Sequence[Tensor | Typed]]

_Function = TypeVar("_Function", bound=Declaration)
_DECLARATIONS: dict[str, Declaration] = {}


def operator(*names: str) -> Callable[[_Function], _Function]:
    """Registers a function as the meaning of some ONNX operators, in every opset."""

    def register(function: _Function) -> _Function:
        for name in names:
            assert name not in _DECLARATIONS, f"{name} is declared twice"
            _DECLARATIONS[name] = function
        return function

    return register


def supported_operators() -> Set[str]:
    return _DECLARATIONS.keys()


def declare(node: Node) -> tuple[Typed, ...]:
    """The node's outputs, in order. Trailing ones that togi cannot compute are left out."""
    if node.operator not in _DECLARATIONS:
        raise UnsupportedError(f"togi does not support {node.operator}")
    types = {} if "." in node.operator else checked_output_types(node)  # Other domains have no schemas.
    declared = _DECLARATIONS[node.operator](node)
    results = (declared,) if isinstance(declared, Tensor | Typed) else declared
    outputs = tuple(_typed(result, types.get(position)) for position, result in enumerate(results))
    for output in outputs:
        checked_shape(output.tensor.shape)
    return outputs


def _typed(result: Tensor | Typed, by_schema: DType | None) -> Typed:
    if isinstance(result, Typed):
        return result
    return Typed(result, by_schema) if by_schema is not None and is_narrow(by_schema) else Typed.of(result)
