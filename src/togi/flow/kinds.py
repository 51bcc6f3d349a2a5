"""What is known of the values on an edge before a run, from models' specs and functions' annotations."""

import inspect
import typing
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Number
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Any

import numpy as np

from togi.specialization.shapes import format_shape
from togi.specs import DType, Quantization, TensorSpec, containers_of

_NEVER_ARRAYS = (str, bytes, PurePath, Mapping, NoneType)


@dataclass(frozen=True)
class Kind:
    """None stands for what is not known. Only what is known on both ends of an edge can disagree."""

    cls: type | None = None
    dtype: DType | None = None
    shape: tuple[int | str | None, ...] | None = None
    quantization: Quantization | None = None
    parts: "Mapping[str, Kind] | None" = None
    """All of them, by key or position."""
    item: "Kind | None" = None
    """What iterating over it gives."""
    converts: bool = False
    """Whether it is a model's input, which makes an array of what it gets."""

    @staticmethod
    def of_spec(spec: TensorSpec) -> "Kind":
        if containers_of(spec) or spec.dtype.kind == "O":
            return Kind()
        # A file that declares no shape shows that of a scalar.
        return Kind(np.ndarray, spec.dtype, spec.shape or None, spec.quantization)

    @staticmethod
    def of_annotation(annotation: Any) -> "Kind":
        annotation = _without_alias(annotation)
        cls, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
        if not isinstance(cls, type) or cls in (Any, object, UnionType, inspect.Parameter.empty):
            return Kind()
        if typing.is_typeddict(cls):
            return Kind(dict, parts=_fields(cls))
        if cls is np.ndarray:
            return Kind(cls, _element_type(arguments))
        if cls is tuple and arguments and ... not in arguments:
            return Kind(cls, parts={str(n): Kind.of_annotation(part) for n, part in enumerate(arguments)})
        item = Kind.of_annotation(arguments[0]) if arguments and issubclass(cls, Iterable) else None
        # An array serves as a Sequence or a protocol without being a subclass of it.
        is_loose = inspect.isabstract(cls) or getattr(cls, "_is_protocol", False)
        return Kind(None if is_loose else cls, item=item)

    @property
    def has_no_parts(self) -> bool:
        return self.cls is not None and not issubclass(self.cls, Mapping | tuple | list)

    def __str__(self) -> str:
        if self.dtype is None:
            return "anything" if self.cls is None else self.cls.__name__
        shape = " array" if self.shape is None else format_shape(self.shape)
        coding = self.quantization
        scale = f" with scale {coding.scale:g} and zero point {coding.zero_point}" if coding else ""
        return f"{self.dtype}{shape}{scale}"

    def accepts(self, given: "Kind") -> bool:
        return (
            self._accepts_class(given)
            and (self.dtype is None or given.dtype is None or self.dtype == given.dtype)
            and _shapes_agree(self.shape, given.shape)
            and _codings_agree(self.quantization, given.quantization)
        )

    def _accepts_class(self, given: "Kind") -> bool:
        if self.cls is None or given.cls is None:
            return True
        if self.converts:
            holds_arrays = any(part.cls is np.ndarray for part in (given.parts or {}).values())
            return not (issubclass(given.cls, _NEVER_ARRAYS) or holds_arrays)
        are_numbers = issubclass(self.cls, Number) and issubclass(given.cls, Number)
        return are_numbers or issubclass(given.cls, self.cls) or issubclass(self.cls, given.cls)


def annotations(owner: Any) -> dict[str, Any]:
    """Of a function or a class. There are none if one of them cannot be evaluated."""
    try:
        return typing.get_type_hints(owner)
    except Exception:  # evaluating an annotation runs the user's code
        return {}


def _without_alias(annotation: Any) -> Any:
    """What a name from a `type` statement stands for, as `NDArray` is since NumPy 2.5.

    A container loses its arguments, since they may name the alias again.
    """
    alias, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if type(alias).__name__ != "TypeAliasType":
        return annotation
    try:
        meaning = alias.__value__[arguments] if arguments else alias.__value__
    except Exception:  # evaluating an alias runs the user's code
        return Any
    return meaning if typing.get_origin(meaning) in (None, np.ndarray) else typing.get_origin(meaning)


def _fields(cls: type) -> dict[str, Kind] | None:
    """One level deep, since a field may be of the class itself."""
    fields = annotations(cls).items()
    kinds = {name: Kind(dict) if typing.is_typeddict(a) else Kind.of_annotation(a) for name, a in fields}
    return kinds or None


def _element_type(arguments: tuple[Any, ...]) -> DType | None:
    """From `ndarray[shape, dtype[float32]]`, which is what `NDArray[float32]` means."""
    scalars = typing.get_args(arguments[1]) if len(arguments) == 2 else ()
    is_concrete = len(scalars) == 1 and any(scalars[0] is scalar for scalar in np.sctypeDict.values())
    return np.dtype(scalars[0]) if is_concrete else None


def _shapes_agree(first: tuple[Any, ...] | None, second: tuple[Any, ...] | None) -> bool:
    if first is None or second is None:
        return True
    return len(first) == len(second) and all(
        a == b for a, b in zip(first, second, strict=True) if isinstance(a, int) and isinstance(b, int)
    )


def _codings_agree(first: Quantization | None, second: Quantization | None) -> bool:
    if first is None or second is None:
        return True
    return first.zero_point == second.zero_point and bool(np.isclose(first.scale, second.scale, atol=0))
