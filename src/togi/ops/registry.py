"""The table of operators."""

from collections.abc import Callable, Sequence, Set
from typing import TypeVar

from togi.ops.node import Node
from togi.ops.schema import check_against_schema
from togi.ops.shapes import checked_shape
from togi.tensor import Tensor

Declaration = Callable[[Node], Tensor | Sequence[Tensor]]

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


def declare(node: Node) -> tuple[Tensor, ...]:
    """The node's outputs, in order. Trailing ones that togi cannot compute are left out."""
    check_against_schema(node)
    declared = _DECLARATIONS[node.operator](node)
    outputs = (declared,) if isinstance(declared, Tensor) else tuple(declared)
    for output in outputs:
        checked_shape(output.shape)
    return outputs
