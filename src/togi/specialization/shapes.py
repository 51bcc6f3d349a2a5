"""Checks the shapes that a user gives against those that a model declares."""

import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import cast

from togi.errors import InputError
from togi.specs import TensorSpec

Shape = tuple[int, ...]
Shapes = tuple[Shape, ...]
"""One for each input, in the model's order."""


def is_fixed(spec: TensorSpec) -> bool:
    return all(isinstance(extent, int) for extent in spec.shape)


def fixed_shapes(specs: Sequence[TensorSpec]) -> Shapes | None:
    """None while any dimension is free."""
    return tuple(cast(Shape, spec.shape) for spec in specs) if all(map(is_fixed, specs)) else None


def bind_dimensions(specs: Sequence[TensorSpec], shapes: Mapping[str, Sequence[int]]) -> dict[str, int]:
    """Checks `shapes`, which may leave inputs out, and returns what they make of the named dimensions."""
    check_names(specs, shapes, complete=False)
    extents: dict[str, int] = {}
    first_use: dict[str, str] = {}
    for spec in (spec for spec in specs if spec.name in shapes):
        shape = as_shape(spec.name, shapes[spec.name])
        if not _fits(shape, spec):
            raise InputError(
                f"Input '{spec.name}' must have the shape {format_shape(spec.shape)}, "
                f"not {format_shape(shape)}.{_advice(shape, spec)}"
            )
        for dimension, extent in zip(spec.shape, shape, strict=True):
            if isinstance(dimension, str):
                first_use.setdefault(dimension, spec.name)
                if extents.setdefault(dimension, extent) != extent:
                    raise InputError(
                        f"The dimension '{dimension}' must be the same everywhere, but it is "
                        f"{extents[dimension]} in '{first_use[dimension]}' and {extent} in '{spec.name}'."
                    )
    return extents


def narrow(
    inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], shapes: Mapping[str, Sequence[int]]
) -> tuple[tuple[TensorSpec, ...], tuple[TensorSpec, ...]]:
    """The inputs and outputs with every dimension that `shapes` fixes, directly or through its name."""
    extents = bind_dimensions(inputs, shapes)

    def bound(spec: TensorSpec) -> TensorSpec:
        return replace(spec, shape=tuple(extents.get(d, d) if isinstance(d, str) else d for d in spec.shape))

    given = {name: as_shape(name, shape) for name, shape in shapes.items()}
    narrowed = (
        replace(spec, shape=given[spec.name]) if spec.name in given else bound(spec) for spec in inputs
    )
    return tuple(narrowed), tuple(map(bound, outputs))


def with_ranks(
    specs: Sequence[TensorSpec], unranked: Collection[str], shapes: Mapping[str, Sequence[int]]
) -> list[TensorSpec]:
    """Gives each of the `unranked` inputs as many free dimensions as `shapes` has for it."""
    return [
        replace(spec, shape=(None,) * len(as_shape(spec.name, shapes[spec.name])))
        if spec.name in unranked and spec.name in shapes
        else spec
        for spec in specs
    ]


def check_names(specs: Sequence[TensorSpec], names: Iterable[str], *, complete: bool) -> None:
    expected, given = [spec.name for spec in specs], list(names)
    listing = f"Its inputs are: {', '.join(map(repr, expected)) or 'none'}."
    if unknown := [name for name in given if name not in expected]:
        raise InputError(f"The model has no input named {' or '.join(map(repr, unknown))}. {listing}")
    if complete and (missing := [name for name in expected if name not in given]):
        raise InputError(f"The model is missing the input {' and '.join(map(repr, missing))}. {listing}")


def format_shape(shape: Sequence[int | str | None]) -> str:
    return "(" + ", ".join("?" if extent is None else str(extent) for extent in shape) + ")"


def describe_free_inputs(specs: Sequence[TensorSpec]) -> str:
    return ", ".join(f"'{spec.name}' {format_shape(spec.shape)}" for spec in specs if not is_fixed(spec))


def example_shape(spec: TensorSpec) -> Shape:
    """With 1 for every free dimension."""
    return tuple(extent if isinstance(extent, int) else 1 for extent in spec.shape)


def as_shape(name: str, extents: Iterable[int]) -> Shape:
    try:
        shape = tuple(map(operator.index, extents))
    except TypeError:
        raise InputError(f"The shape of '{name}' must be a sequence of integers, not {extents!r}.") from None
    if min(shape, default=0) < 0:
        raise InputError(f"The shape of '{name}' cannot have a negative dimension: {format_shape(shape)}.")
    return shape


def _fits(shape: Shape, spec: TensorSpec) -> bool:
    return len(shape) == len(spec.shape) and all(
        declared == extent or not isinstance(declared, int)
        for declared, extent in zip(spec.shape, shape, strict=True)
    )


def _advice(shape: Shape, spec: TensorSpec) -> str:
    """For the three mistakes that nearly everyone makes once."""
    if _fits((1, *shape), spec):
        return " Add the batch dimension: x[None]."
    if len(shape) == 4:
        for layout, order in (("first", (0, 3, 1, 2)), ("last", (0, 2, 3, 1))):
            if _fits(tuple(shape[axis] for axis in order), spec):
                return f" The model takes channels {layout}: x.transpose{order}."
    return ""
