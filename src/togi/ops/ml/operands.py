"""Reads a table of features and its parameters in the ways that this domain's operators share."""

import numpy as np

from togi.errors import ModelError
from togi.ops.node import Node, require
from togi.ops.patterns import as_type, reshaped
from togi.specs import Array, DType
from togi.tensor import Tensor

FLOAT = np.dtype(np.float32)


def rows(node: Node, position: int = 0, dtype: DType = FLOAT) -> Tensor:
    """An input as samples by features. A vector is one sample."""
    x = node.input(position)
    require(x.rank in (1, 2), f"input {position} must have rank 1 or 2, not {x.rank}")
    return as_type(x if x.rank == 2 else reshaped(x, (1, *x.shape)), dtype)


def listed(node: Node, *names: str, default: Array | None = None) -> Array:
    """The numbers of the first of these attributes that has any, be it a list, a tensor or one number."""
    for name in names:
        values = np.ravel(node.attributes.get(name, ()))
        if values.size:
            require(values.dtype.kind in "iuf", f"attribute '{name}' must hold numbers")
            # A list of floats is stored as float32, and only Python has widened it.
            is_widened = values.dtype.kind == "f" and not isinstance(node.attributes[name], np.ndarray)
            return values.astype(FLOAT) if is_widened else values
    if default is None:
        raise ModelError(f"attribute {' or '.join(map(repr, names))} is missing")
    return default


def integers(node: Node, name: str, count: int | None = None) -> Array:
    """A list, which may be empty, and which must have `count` entries if that is given."""
    values = np.array(node.integers(name), np.int64)
    require(count in (None, values.size), f"attribute '{name}' must have {count} entries, not {values.size}")
    return values
