"""The primitives of each type, and the values where instructions and their meanings tend to part."""

import numpy as np

from togi.tensor import apply, literal, select
from togi.tensor.primitives import COMPARISONS

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOAT, DOUBLE, BOOL = np.dtype(np.float32), np.dtype(np.float64), np.dtype(bool)
DTYPES = [FLOAT, DOUBLE, BOOL, *INTEGERS]

ORDER = ["max", "min", *sorted(COMPARISONS)]
ARITHMETIC = ["add", "sub", "mul", "div"]
BITWISE = ["and", "or", "xor"]
SHIFTS = ["shift_left", "shift_right"]
BINARY = {
    "f": ORDER + ARITHMETIC,
    "b": ORDER + BITWISE,
    "i": ORDER + ARITHMETIC + BITWISE,
    "u": ORDER + ARITHMETIC + BITWISE,
}
UNARY = {"f": ["neg", "abs", "sqrt", "round"], "b": [], "i": ["neg", "abs"], "u": ["neg", "abs"]}
APPROXIMATE = ["exp", "log", "tanh"]


def awkward(dtype):
    if dtype.kind == "b":
        return np.array([False, True, True])
    if dtype.kind == "f":
        return np.array([0, -0.0, 1, -1, 0.5, -2.5, 3, 1e-3, 2**24, np.inf, -np.inf, np.nan, 1e30], dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([0, 1, 2, 7, 100, high // 2, high - 1, high] + [-1, -7, low + 1, low] * (low < 0), dtype)


def awkward_pairs(dtype):
    return [grid.ravel() for grid in np.meshgrid(awkward(dtype), awkward(dtype))]


def beyond_integers(dtype):
    """Floats on both sides of every integer type's limits."""
    edges = np.array([sign * 2.0**bits for sign in (1, -1) for bits in (7, 8, 15, 16, 31, 32, 63, 64)], dtype)
    return np.concatenate(
        [awkward(dtype), edges, np.nextafter(edges, dtype.type(0)), edges * dtype.type(1.5)]
    )


def exact_functions(dtype):
    """Each takes two operands."""
    functions = [lambda a, b, op=op: apply(op, a, b) for op in BINARY[dtype.kind]]
    functions += [lambda a, _, op=op: apply(op, a) for op in UNARY[dtype.kind]]
    functions.append(lambda a, b: select(apply("equal", a, b), literal(1, dtype), b))
    if dtype.kind in "iu":
        # The language leaves a count beyond the width undefined.
        functions += [lambda a, b, op=op: apply(op, a, b & (8 * dtype.itemsize - 1)) for op in SHIFTS]
        functions += [lambda a, _, n=n: a / n for n in [0, 7] + [-1] * (dtype.kind == "i")]
    return functions
