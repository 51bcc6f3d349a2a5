"""The user's Python functions, whose results are checked before anything else reads them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from togi.custom.calling import describe_failure, name_of, with_attributes
from togi.custom.registry import Interpreted
from togi.errors import InputError, ModelError
from togi.graph import interface_type
from togi.graph.custom import custom_attributes, custom_operator
from togi.graph.nodes import operator_name
from togi.graph.values import is_fixed
from togi.hosted.values import string_array
from togi.specs import Array, DType


@dataclass(frozen=True)
class _Expected:
    dtype: DType | None
    shape: tuple[int | None, ...] | None


def is_python_operator(node: ir.Node) -> bool:
    return isinstance(custom_operator(node), Interpreted)


def python_function(node: ir.Node, model: ir.Model) -> Callable[..., tuple[Array, ...]]:
    operator = custom_operator(node)
    assert operator is not None
    count = max((position + 1 for position, value in enumerate(node.inputs) if value), default=0)
    function = with_attributes(operator.function, count, custom_attributes(node))
    expected = [_expected(value, model) for value in node.outputs]
    wanted = max((position + 1 for position, value in enumerate(node.outputs) if value.name), default=0)
    culprit, name = f"{operator_name(node)} node '{node.name}'", name_of(operator.function)

    def run(*inputs: Any) -> tuple[Array, ...]:
        try:
            returned = function(*map(_read_only, inputs[:count]))
        except Exception as error:
            raise InputError(f"{culprit}: {describe_failure(operator.function, error)}.") from error
        results = returned if isinstance(returned, tuple | list) else (returned,)
        if len(results) < wanted:
            raise ModelError(f"{culprit}: it has {wanted} outputs, but {name} returned {len(results)}.")
        try:
            return tuple(map(_checked, results, expected))
        except ValueError as error:
            raise ModelError(f"{culprit}: {name} returned {error}.") from None

    return run


def presume_types(model: ir.Model) -> bool:
    """Gives types to the outputs of the user's operators, which ONNX cannot infer. True if it gave any."""
    presumed = False
    for node in model.graph.all_nodes():
        if all(value.type for value in node.outputs) or (operator := custom_operator(node)) is None:
            continue
        stated = operator.output_types if isinstance(operator, Interpreted) else ()
        first = next((value.dtype for value in node.inputs if value), None)
        for position, value in enumerate(node.outputs):
            dtype = _data_type(stated[position]) if position < len(stated) else first
            if value.type is None and dtype:
                value.dtype, presumed = dtype, True
    return presumed


def _data_type(dtype: DType) -> ir.DataType:
    return ir.DataType.STRING if dtype.kind in "OSU" else ir.DataType.from_numpy(dtype)


def _expected(value: ir.Value, model: ir.Model) -> _Expected:
    """A declared shape need not hold in a loop, or between the layers of a resized TFLite model."""
    dtype = interface_type(value.dtype.numpy()) if value.dtype else None
    producer = value.producer()
    is_firm = value.is_graph_output() or not (producer and producer.domain == "tflite")
    if value.shape is None or value.graph is not model.graph or not is_firm:
        return _Expected(dtype, None)
    return _Expected(dtype, tuple(n if isinstance(n, int) and is_fixed(n) else None for n in value.shape))


def _read_only(value: Any) -> Any:
    """Other steps, and the caller, share the array."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _checked(result: object, expected: _Expected) -> Array:
    """A copy, since the function may keep its own array for the next call."""
    if not isinstance(result, np.ndarray | np.generic):
        raise ValueError(f"{type(result).__name__}, which is not a NumPy array")
    array = string_array(result) if result.dtype.kind in "OSU" else np.array(result, order="C")
    if expected.dtype is not None and array.dtype != expected.dtype:
        raise ValueError(
            f"{array.dtype} where {expected.dtype} is expected. Convert it with `astype`, or if the model "
            "declares no type there, register the operator with `output_types`"
        )
    if (shape := expected.shape) is not None and (
        len(shape) != array.ndim or any(n not in (None, m) for n, m in zip(shape, array.shape, strict=True))
    ):
        raise ValueError(f"the shape {list(array.shape)} where the model declares {list(shape)}")
    return array
