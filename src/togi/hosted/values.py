"""Values as the host holds them, from a model's file or from its caller, and as the caller gets them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from togi.errors import InputError, ModelError
from togi.graph import interface_type
from togi.hosted.steps import Value
from togi.specialization.arrays import as_input
from togi.specs import Array, Container, ContainerSpec, TensorSpec, containers_of, type_name


def stored_array(value: ir.Value) -> Array:
    """A constant, in the type that segments exchange."""
    assert value.const_value is not None
    if value.const_value.dtype != ir.DataType.STRING:
        array = value.const_value.numpy()
        return array.view(interface_type(array.dtype))
    try:
        return string_array(value.const_value.numpy())
    except ValueError as error:
        raise ModelError(f"The constant '{value.name}' does not hold text: {error}.") from None


def string_array(strings: object) -> Array:
    """An array of `str` objects. Bytes are taken for UTF-8."""
    array = np.array(strings, object)
    for position, item in enumerate(array.flat):
        if not isinstance(item, str | bytes):
            raise ValueError(f"it holds {type(item).__name__}")
        array.flat[position] = item.decode() if isinstance(item, bytes) else str(item)
    return array


def received(value: object, spec: TensorSpec) -> Value:
    """An input, checked against its type. Shapes are the model's to check."""
    return _received(value, spec, containers_of(spec))


def delivered(value: Value) -> Value:
    """A copy, because an output of the host may be a view of an input or of a constant."""
    if isinstance(value, list):
        return [delivered(item) for item in value]
    return None if value is None else value.copy()


def _received(value: object, spec: TensorSpec, containers: tuple[Container, ...]) -> Value:
    if not containers:
        return _received_tensor(value, spec)
    container, inner = containers[0], containers[1:]
    if container == "optional":
        return None if value is None else _received(value, spec, inner)
    if container == "sequence" and isinstance(value, list | tuple):
        return [_received(item, spec, inner) for item in value]
    if container == "map" and isinstance(value, Mapping):
        assert isinstance(spec, ContainerSpec) and spec.key_dtype is not None
        keys = _received_tensor(list(value), replace(spec, dtype=spec.key_dtype)) if value else np.empty(0)
        return dict(zip(keys.tolist(), _received_tensor(list(value.values()), spec).tolist(), strict=True))
    wanted = "list" if container == "sequence" else "dict"
    raise InputError(f"Input '{spec.name}' ({type_name(spec)}) takes a {wanted}, not {type(value).__name__}.")


def _received_tensor(value: object, spec: TensorSpec) -> Array:
    if spec.dtype.kind != "O":
        return as_input(value, spec)
    try:
        return string_array(value)
    except ValueError as error:
        raise InputError(f"Input '{spec.name}' must be an array of strings: {error}.") from None
