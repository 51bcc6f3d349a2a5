"""Converts between arrays as LiteRT has them and as togi's models do."""

import numpy as np
from numpy.typing import ArrayLike

from togi.compat.tflite.outline import Shape, TensorOutline
from togi.specs import Array


def blank(tensor: TensorOutline, shape: Shape) -> Array:
    return np.full(shape, b"", object) if tensor.dtype is np.bytes_ else np.zeros(shape, tensor.dtype)


def checked(value: ArrayLike, tensor: TensorOutline, shape: Shape) -> Array:
    """As in LiteRT, nothing is cast or broadcast. Scripts match the first words of these messages."""
    array = np.asarray(value)
    is_text = array.dtype.kind in "SUO"
    if np.dtype(np.bytes_ if is_text else array.dtype) != tensor.dtype:
        given = "STRING" if is_text else array.dtype.name.upper()
        wanted = "STRING" if tensor.dtype is np.bytes_ else np.dtype(tensor.dtype).name.upper()
        raise ValueError(
            f"Cannot set tensor: Got value of type {given} but expected type {wanted} "
            f"for input {tensor.index}, name: {tensor.name}"
        )
    if array.shape != shape:
        raise ValueError(
            f"Cannot set tensor: Dimension mismatch. Got {array.shape} but expected {shape} "
            f"for input {tensor.index}, name: {tensor.name}"
        )
    return _encoded(array) if is_text else array


def is_plain(tensor: TensorOutline) -> bool:
    """Whether `for_model` and `from_model` leave its arrays as they are."""
    return np.dtype(tensor.dtype).kind in "biuf"


def for_model(array: Array) -> Array:
    """A model takes text as `str`, and a complex number as a last axis of 2."""
    if array.dtype.kind == "O":
        return np.array([text.decode(errors="surrogateescape") for text in array.flat], object).reshape(
            array.shape
        )
    return array[..., None].view(array.real.dtype) if array.dtype.kind == "c" else array


def from_model(array: Array, tensor: TensorOutline) -> Array:
    if tensor.dtype is np.bytes_:
        return _encoded(array)
    return array.view(tensor.dtype)[..., 0] if np.dtype(tensor.dtype).kind == "c" else array


def _encoded(texts: Array) -> Array:
    if not all(isinstance(text, str | bytes) for text in texts.flat):
        raise ValueError("Cannot set tensor: an array of objects must hold str or bytes")
    flat = [t.encode(errors="surrogateescape") if isinstance(t, str) else bytes(t) for t in texts.flat]
    return np.array(flat, object).reshape(texts.shape)
