"""A small language for the shape of a sub-graph, matched from its result backwards.

softsign = op("Div", tensor("x"), add(number(1), op("Abs", tensor("x"))))
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx_ir as ir

from togi.graph.nodes import operator_name, setting
from togi.specs import Array

# Exporters print a constant such as the square root of 2 with six digits or more.
_TOLERANCE = 1e-6
_MOST_AXES = 64  # NumPy's limit on a rank.


@dataclass(frozen=True)
class Match:
    """The nodes that a pattern covers, and what its names stand for."""

    nodes: frozenset[ir.Node] = frozenset()
    bound: Mapping[str, Any] = field(default_factory=dict)
    scalar_rank: int = 0  # The highest rank among its constants, which broadcasting passes on to the result.

    def binding(self, name: str, meaning: object) -> Iterator["Match"]:
        """A name stands for the same thing throughout a pattern."""
        if self.bound.get(name, meaning) == meaning:
            yield replace(self, bound={**self.bound, name: meaning})


# Gives each way in which the match so far extends to a value.
Pattern = Callable[[ir.Value, Match], Iterator[Match]]


def tensor(name: str) -> Pattern:
    return lambda value, match: match.binding(name, value)


def scalar(name: str) -> Pattern:
    """Any constant float, which is bound as a NumPy scalar."""

    def matches(value: ir.Value, match: Match) -> Iterator[Match]:
        if (array := _scalar_of(value)) is not None and array.dtype.kind != "i":
            yield from _with_scalar(match, array).binding(name, array.flat[0])

    return matches


def number(wanted: float) -> Pattern:
    """A constant that is `wanted`, as nearly as its type allows."""

    def matches(value: ir.Value, match: Match) -> Iterator[Match]:
        if (array := _scalar_of(value)) is not None:
            nearest = wanted if array.dtype.kind == "i" else array.dtype.type(wanted)
            if math.isclose(array.item(), nearest, rel_tol=_TOLERANCE):
                yield _with_scalar(match, array)

    return matches


def either(*options: Pattern) -> Pattern:
    return lambda value, match: (found for option in options for found in option(value, match))


def op(name: str, *operands: Pattern) -> Pattern:
    def matches(value: ir.Value, match: Match) -> Iterator[Match]:
        node = _producer(value, name)
        if node is not None and len(node.inputs) == len(operands):
            yield from _in_turn(operands, node.inputs, replace(match, nodes=match.nodes | {node}))

    return matches


def add(left: Pattern, right: Pattern) -> Pattern:
    return either(op("Add", left, right), op("Add", right, left))


def mul(left: Pattern, right: Pattern) -> Pattern:
    return either(op("Mul", left, right), op("Mul", right, left))


def mul3(a: Pattern, b: Pattern, c: Pattern) -> Pattern:
    """Three factors, in any order and grouping."""
    return either(mul(mul(a, b), c), mul(mul(a, c), b), mul(mul(b, c), a))


def reduction(name: str, operand: Pattern) -> Pattern:
    """One that keeps its dimensions. It binds `axes`, counted from the end if the rank of `x` is known."""

    def matches(value: ir.Value, match: Match) -> Iterator[Match]:
        node = _producer(value, name)
        if node is not None and setting(node, "keepdims", 1) == 1 and (axes := _axes_of(node)):
            for found in _in_turn([operand], node.inputs, replace(match, nodes=match.nodes | {node})):
                rank = declared_rank(found.bound["x"])
                yield from found.binding("axes", sorted(a - rank if 0 <= a < rank else a for a in axes))

    return matches


def declared_rank(value: ir.Value) -> int:
    """0 where the model does not say."""
    return 0 if value.shape is None else len(value.shape)


def _in_turn(patterns: Sequence[Pattern], values: Sequence[ir.Value | None], match: Match) -> Iterator[Match]:
    if not patterns:
        yield match
    elif values and values[0] is not None:
        for found in patterns[0](values[0], match):
            yield from _in_turn(patterns[1:], values[1:], found)


def _producer(value: ir.Value, name: str) -> ir.Node | None:
    node = value.producer()
    return node if node is not None and operator_name(node) == name and len(node.outputs) == 1 else None


def _with_scalar(match: Match, array: Array) -> Match:
    return replace(match, scalar_rank=max(match.scalar_rank, array.ndim))


def _scalar_of(value: ir.Value) -> Array | None:
    # Older exporters write an exponent as an integer and cast it.
    cast = _producer(value, "Cast")
    if cast is not None and cast.inputs and setting(cast, "to", None) == ir.DataType.FLOAT:
        array = _constant_of(cast.inputs[0], most_elements=1)
        return None if array is None else array.astype(np.float32)
    return _constant_of(value, most_elements=1)


def _axes_of(node: ir.Node) -> list[int]:
    """From the attribute of the older opsets, or the input of the newer."""
    if len(node.inputs) > 1:
        axes = _constant_of(node.inputs[1], most_elements=_MOST_AXES)
    else:
        axes = np.asarray(setting(node, "axes", ()))
    return axes.tolist() if axes is not None and axes.ndim == 1 and axes.dtype.kind == "i" else []


def _constant_of(value: ir.Value | None, most_elements: int) -> Array | None:
    if value is None:
        return None
    stored = value.const_value
    if (node := _producer(value, "Constant")) is not None:
        stored = _tensor_in(node)
    if stored is None or not 0 < stored.size <= most_elements:
        return None
    is_signed_number = stored.dtype.is_floating_point() or stored.dtype in (
        ir.DataType.INT32,
        ir.DataType.INT64,
    )
    return stored.numpy() if is_signed_number else None


def _tensor_in(constant: ir.Node) -> ir.TensorProtocol | None:
    for attribute in constant.attributes.values():
        match attribute.type:
            case ir.AttributeType.TENSOR:
                return attribute.as_tensor()
            case ir.AttributeType.FLOAT | ir.AttributeType.FLOATS:
                return ir.Tensor(np.array(attribute.value, np.float32))
            case ir.AttributeType.INT | ir.AttributeType.INTS:
                return ir.Tensor(np.array(attribute.value, np.int64))
    return None
