"""Declares a node by way of the user's function. Errors give the cause alone, as those of `togi.ops` do."""

from collections.abc import Mapping, Sequence
from operator import index
from typing import Any

import numpy as np

from togi.custom.calling import describe_failure, name_of, with_attributes
from togi.custom.registry import Call, Compiled, Declared, Launch, OnDevice
from togi.errors import ModelError, TogiError
from togi.ops import Node, Typed
from togi.ops.functions import equal, negation
from togi.ops.narrow import carrier_type, is_narrow
from togi.ops.node import require
from togi.ops.shapes import checked_shape
from togi.specs import Array, DType
from togi.tensor import CFunction, Constant, DeviceCall, Extent, ForeignCall, Tensor, compute
from togi.tensor.procedure import Signature


def declare(
    operator: Declared | Compiled | OnDevice,
    attributes: Mapping[str, Any],
    types: Sequence[DType | None],
    node: Node,
) -> tuple[Typed, ...]:
    """`types` are those that the model gives the node's outputs."""
    name = name_of(operator.function)
    function = with_attributes(operator.function, len(node.inputs), attributes)
    try:
        returned = function(*node.inputs)
    except TogiError:  # Some of these ask for the node to be declared again, with more that is known.
        raise
    except Exception as error:
        raise ModelError(describe_failure(operator.function, error)) from error
    if isinstance(operator, Compiled):
        require(
            isinstance(returned, Call), f"{name} must return a custom.Call, not {type(returned).__name__}"
        )
        returned = _call(operator.callee, returned, node)
    elif isinstance(operator, OnDevice):
        require(
            isinstance(returned, Launch), f"{name} must return a custom.Launch, not {type(returned).__name__}"
        )
        returned = _launch(operator, returned, node)
    results = returned if isinstance(returned, tuple | list) else [returned]
    for result in results:
        require(isinstance(result, Tensor), f"{name} must return tensors, not {type(result).__name__}")
    require(
        len(results) >= node.output_count,
        f"it has {node.output_count} outputs, but {name} gives {len(results)}",
    )
    return tuple(_typed(result, dtype, node) for result, dtype in zip(results, types, strict=False))


def _typed(result: Tensor, declared: DType | None, node: Node) -> Typed:
    """The user sees a narrow type, such as float16, as the wider one in which it is computed."""
    likely = declared if declared is not None else next((x.dtype for x in node.operands if x), result.dtype)
    if is_narrow(likely) and carrier_type(likely) == result.dtype:
        return Typed(result, likely)
    require(
        declared is None or declared == result.dtype,
        f"the model declares an output of type {declared}, but the operator gives {result.dtype}",
    )
    return Typed.of(result)


def _call(callee: CFunction, call: Call, node: Node) -> list[Tensor]:
    operands = _variable_inputs(node)
    inputs: list[int | Array | None] = [
        None if x is None else x.values if isinstance(x, Constant) else operands.index(x) for x in node.inputs
    ]
    try:
        outputs = tuple(_signature(*output) for output in call.outputs)
        sizes, (scratch_bytes,) = (
            tuple(map(_extent, call.sizes)),
            checked_shape([_extent(call.scratch_bytes)]),
        )
        parameters = memoryview(call.parameters).tobytes()  # type: ignore[arg-type, unused-ignore]
        errors = {int(np.int32(status)): str(meaning) for status, meaning in call.errors.items() if status}
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise ModelError(
            f"its Call is malformed ({error}). `outputs` is a list of (shape, dtype), `sizes` a list of "
            "whole numbers, `parameters` bytes and `errors` a dict of messages by status"
        ) from error
    *results, status, _ = ForeignCall(
        callee.symbol, operands, callee, tuple(inputs), outputs, sizes, parameters, scratch_bytes
    ).results
    # The first check that fails is the one reported, so the last covers whatever is left.
    for number, meaning in errors.items():
        differs = compute((), lambda number=number: negation(equal(status[()], number)))
        node.check(differs, f"{callee.symbol} returned {number}: {meaning.removesuffix('.')}")
    node.check(compute((), lambda: equal(status[()], 0)), f"{callee.symbol} returned a status other than 0")
    return [*results]


def _launch(operator: OnDevice, launch: Launch, node: Node) -> list[Tensor]:
    operands = _variable_inputs(node)
    inputs = tuple(x if x is None or isinstance(x, Constant) else operands.index(x) for x in node.inputs)
    try:
        outputs = tuple(_signature(*output) for output in launch.outputs)
        items, arguments = tuple(map(index, launch.items)), tuple(launch.arguments)
        group = None if launch.group is None else tuple(map(index, launch.group))
        if (
            not 1 <= len(items) <= 3
            or min(items) < 0
            or not all(isinstance(x, np.generic) for x in arguments)
        ):
            raise ValueError(f"it has the items {items} and the arguments {arguments}")
        if group is not None and any(size < 1 or n % size for n, size in zip(items, group, strict=True)):
            raise ValueError(f"groups of {group} do not fill {items}")
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"its Launch is malformed ({error}). `outputs` is a list of (shape, dtype), `items` and `group` "
            "are one to three sizes, and `arguments` are NumPy scalars such as np.int32(3)"
        ) from error
    source, kernel = operator.source, operator.kernel
    return [*DeviceCall(kernel, operands, source, kernel, inputs, outputs, arguments, items, group).results]


def _variable_inputs(node: Node) -> tuple[Tensor, ...]:
    return tuple(dict.fromkeys(x for x in node.inputs if x is not None and not isinstance(x, Constant)))


def _signature(shape: Any, dtype: Any) -> Signature:
    kind = np.dtype(dtype)
    if kind.kind not in "biu" and kind not in (np.float32, np.float64):
        raise TypeError(f"an output is bool, an integer, float32 or float64, not {kind}")
    return checked_shape(map(_extent, shape)), kind


def _extent(value: Any) -> Extent:
    if not isinstance(value, Extent | np.integer):
        raise TypeError(f"{value!r} is not a whole number")
    return int(value) if isinstance(value, np.integer) else value
