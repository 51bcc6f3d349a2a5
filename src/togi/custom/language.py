"""The public part of the tensor language. It checks what togi's own operators are trusted with."""

from collections.abc import Callable, Sequence
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from togi import tensor
from togi.custom.checks import check_element, check_within
from togi.specs import Array
from togi.tensor import Constant, Expr, ExprLike, Extent, Index, Lengths, Tensor, apply, extent
from togi.tensor.index import IndexLike


def compute(shape: Sequence[Extent], element: Callable[..., Expr]) -> Tensor:
    """The tensor whose element at `(i, j, ...)` is `element(i, j, ...)`."""
    result = tensor.compute(_extents(shape), lambda *at: _value(element(*at)))
    check_element(result)
    return result


def sum_over(extents: Sequence[Extent], term: Callable[..., Expr]) -> Expr:
    """The sum of `term(k, l, ...)` over all `k < extents[0]`, `l < extents[1]`, ..."""
    return tensor.reduce("add", _extents(extents), lambda *at: _value(term(*at)))


def max_over(extents: Sequence[Extent], term: Callable[..., Expr]) -> Expr:
    """As `sum_over`, for the largest term."""
    return tensor.reduce("max", _extents(extents), lambda *at: _value(term(*at)))


def constant(values: ArrayLike) -> Tensor:
    """A tensor that holds a copy of an array, with its type."""
    return tensor.constant(np.array(values))


def known(x: Tensor) -> Array:
    """The values of an input that decides a shape or an index. It is a constant, or a small input."""
    if isinstance(x, Constant):
        return x.values.copy()
    if isinstance(x, Lengths):
        return np.array([int(length) for length in x.values.flat], x.dtype).reshape(x.shape)
    from togi.ops import NotConstantError

    raise NotConstantError(f"'{x.name}' must be a constant", x)


def agree(left: Extent, right: Extent) -> bool:
    """Whether two extents are equal. For free dimensions, `==` would compare their formulas."""
    return extent.agree(left, right)


def padded(x: Tensor, indices: Sequence[IndexLike], fill: float) -> Expr:
    """`x[indices]`, or `fill` where they lie outside it."""
    return tensor.padded(x, indices, fill)


def gather(x: Tensor, indices: Sequence[IndexLike | Expr]) -> Expr:
    """`x[indices]`, where an index may be an integer computed from data. Those are clamped to range."""
    for dimension, index in enumerate(indices):
        if not isinstance(index, Expr):
            check_within(x, dimension, Index.of(index))
        elif index.dtype.kind not in "iu":
            raise TypeError(f"an index must be an integer, not {index.dtype}")
    return tensor.gather(x, indices)


def position(index: IndexLike) -> Expr:
    """An index or an extent as a value, of type int64."""
    return tensor.position(index)


def cast(x: Expr, dtype: DTypeLike) -> Expr:
    """Floats round toward zero, integers wrap, and whatever is not zero is true."""
    return _functions().converted(_value(x), np.dtype(dtype))


def select(condition: Expr, if_true: ExprLike, if_false: ExprLike) -> Expr:
    """One of the two may be a plain number. Both are computed."""
    if not (isinstance(condition, Expr) and condition.dtype.kind == "b"):
        raise TypeError("select() needs a comparison of values; use equal() in the place of ==")
    return tensor.select(condition, if_true, if_false)


def equal(x: Expr, y: ExprLike) -> Expr:
    return apply("equal", x, y)


def maximum(x: ExprLike, y: ExprLike) -> Expr:
    """NaN where `x` is NaN; a NaN in `y` is ignored."""
    return apply("max", x, y)


def minimum(x: ExprLike, y: ExprLike) -> Expr:
    """NaN where `x` is NaN; a NaN in `y` is ignored."""
    return apply("min", x, y)


def absolute(x: Expr) -> Expr:
    return _functions().absolute(_value(x))


def floor(x: Expr) -> Expr:
    return _functions().floor(_real(x))


def sqrt(x: Expr) -> Expr:
    return _functions().sqrt(_real(x))


def exp(x: Expr) -> Expr:
    return _functions().exp(_real(x))


def log(x: Expr) -> Expr:
    return _functions().log(_real(x))


def tanh(x: Expr) -> Expr:
    return _functions().tanh(_real(x))


def sigmoid(x: Expr) -> Expr:
    return _functions().sigmoid(_real(x))


def sin(x: Expr) -> Expr:
    return _functions().sin(_real(x))


def cos(x: Expr) -> Expr:
    return _functions().cos(_real(x))


def _functions() -> ModuleType:
    from togi.ops import functions  # It brings onnx with it, which only a compile should pay for.

    return functions


def _extents(extents: Sequence[Extent]) -> Sequence[Extent]:
    from togi.ops.shapes import checked_shape

    if not all(isinstance(each, Extent | np.integer) for each in extents):
        raise TypeError(f"extents must be whole numbers, unlike {list(extents)}")
    return checked_shape(extents)


def _value(x: object) -> Expr:
    if isinstance(x, Expr):
        return x
    hint = "; position() makes one of an index" if isinstance(x, Index) else ""
    raise TypeError(f"a value such as x[i] is needed, not {type(x).__name__}{hint}")


def _real(x: Expr) -> Expr:
    if _value(x).dtype.kind != "f":
        raise TypeError(f"a float is needed, not {x.dtype}; cast() it first")
    return x
