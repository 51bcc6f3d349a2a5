"""The table of operators."""

from collections.abc import Callable, Sequence, Set
from dataclasses import replace
from typing import TypeGuard, TypeVar

import numpy as np

from togi.ops.node import Node
from togi.ops.patterns import as_type
from togi.ops.schema import check_against_schema
from togi.ops.shapes import checked_shape
from togi.tensor import Constant, Tensor, constant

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
    if "." not in node.operator:  # ONNX has no schemas for other domains.
        check_against_schema(node)
    outputs = _outputs(node)
    for output in outputs:
        checked_shape(output.shape)
    if any(map(_is_half_constant, node.inputs)) and all(isinstance(x, Constant | None) for x in node.inputs):
        # Sums and squares overflow 16 bits easily, so such constants fold in float32 and round once.
        wide = _outputs(replace(node, inputs=tuple(map(_widened, node.inputs))))
        return tuple(as_type(result, output.dtype) for result, output in zip(wide, outputs, strict=True))
    return outputs


def _outputs(node: Node) -> tuple[Tensor, ...]:
    declared = _DECLARATIONS[node.operator](node)
    return (declared,) if isinstance(declared, Tensor) else tuple(declared)


def _is_half_constant(tensor: Tensor | None) -> TypeGuard[Constant]:
    return isinstance(tensor, Constant) and tensor.dtype.name in ("float16", "bfloat16")


def _widened(tensor: Tensor | None) -> Tensor | None:
    return constant(tensor.values.astype(np.float32), tensor.name) if _is_half_constant(tensor) else tensor
