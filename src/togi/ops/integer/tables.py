"""Functions of one integer as tables that are filled at compile time."""

from collections.abc import Callable

import numpy as np

from togi.specs import Array, DType
from togi.tensor import Constant, Expr, compute, constant, evaluate


def all_codes(dtype: DType) -> Array:
    limits = np.iinfo(dtype)
    return np.arange(limits.min, limits.max + 1, dtype=np.int64)


def table_of(function: Callable[[Expr], Expr], arguments: Array) -> Constant:
    given = constant(arguments)
    values = evaluate([compute(arguments.shape, lambda i: function(given[i]))])[0]
    return constant(np.ascontiguousarray(values), "table")
