"""Declares a model for as many shapes and values of its inputs as its logic allows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import onnx_ir as ir

from togi.errors import ModelError, NeedsHostError, UnsupportedError, ValuesNeededError
from togi.graph.control import IrregularLoopError
from togi.graph.declaration import declare_prepared, prepared
from togi.ops import NotConstantError
from togi.specs import MOST_DECIDING_ELEMENTS, RANDOM_STATE, Array, DType, Rounding
from togi.tensor import Extent, Placeholder, Program, Symbol
from togi.tensor.extent import LONGEST, Assumptions, pin, surely_at_most
from togi.tensor.traversal import topological_order

# Schedules are chosen for these lengths and not for those of the first call, so that speed does not depend
# on which call came first.
_TYPICAL_BATCH, _TYPICAL_SEQUENCE, _TYPICAL_PICTURE_SIDE = 1, 128, 320


@dataclass(frozen=True)
class Request:
    """The call for which a model is compiled."""

    shapes: Mapping[str, tuple[int, ...]]
    """That of every input."""
    free: Mapping[str, tuple[str | None, ...]]
    """For the inputs that have free dimensions, the name of each, and None for those that are fixed."""
    values: Mapping[str, Array]
    """Those of the small inputs, where they are known."""


@dataclass(frozen=True)
class Generalization:
    """A program that serves the request, and any other call that meets the same conditions."""

    program: Program
    output_types: list[DType]
    pinned_values: Mapping[str, Array]


def generalize(model: ir.Model, request: Request, rounding: Rounding = "fast") -> Generalization:
    """Starts with everything free, and pins a dimension or a small input only when an operator needs it.

    Raises:
        ValuesNeededError: Some small inputs decide a shape, and the request lacks their values.
    """
    model = prepared(model, rounding)
    pinned: list[str] = []
    values: dict[str, Array] = {}
    while True:
        assumptions = Assumptions()
        dimensions = _dimensions(request, pinned, assumptions)
        shapes = {name: _shape(name, request, dimensions) for name in request.shapes}
        try:
            program, types = declare_prepared(model, shapes, values)
            if not assumptions.pinned:
                return Generalization(replace(program, dimensions=(*dimensions.values(),)), types, values)
        except NotConstantError as error:
            names = [name for name in _deciding_inputs(error, request, dimensions) if name not in values]
            if names:  # What was pinned may have been so for a branch that will not be taken.
                assumptions.pinned.clear()
            elif not assumptions.pinned:
                raise NeedsHostError(str(error), error.node) if _can_be_cut(error) else error from None
            for name in names:
                values[name] = request.values[name]
                pinned += [dimension for dimension in request.free.get(name, ()) if dimension in dimensions]
        except (ModelError, UnsupportedError):
            if not assumptions.pinned:
                raise
        pinned += [name for name, symbol in dimensions.items() if symbol in assumptions.pinned]


def _can_be_cut(error: NotConstantError) -> bool:
    """Whether the host could drive the node, or hand it a few computed values as the inputs of a segment."""
    small = error.tensor is not None and surely_at_most(error.tensor.size, MOST_DECIDING_ELEMENTS)
    return small or isinstance(error, IrregularLoopError)


def typical_length(free: Sequence[bool], axis: int) -> int:
    """A guess for one dimension of an input, from which of its dimensions are free."""
    if axis == 0 and len(free) > 1:
        return _TYPICAL_BATCH
    return _TYPICAL_PICTURE_SIDE if len(free) > 3 and sum(free[1:]) > 1 else _TYPICAL_SEQUENCE


def _dimensions(request: Request, pinned: list[str], assumptions: Assumptions) -> dict[str, Symbol]:
    symbols: dict[str, Symbol] = {}
    for input_name, names in request.free.items():
        for axis, (name, example) in enumerate(zip(names, request.shapes[input_name], strict=True)):
            if name and name not in pinned and name not in symbols:
                typical = typical_length(list(map(bool, names)), axis)
                # Shape logic is easier to follow for what is not empty, but a decoder's cache starts so.
                symbols[name] = Symbol(name, min(example, 1), LONGEST, typical, example, assumptions)
    return symbols


def _shape(name: str, request: Request, dimensions: Mapping[str, Symbol]) -> list[Extent]:
    shape = request.shapes[name]
    names = request.free.get(name, [None] * len(shape))
    return [dimensions[d].extent if d and d in dimensions else n for d, n in zip(names, shape, strict=True)]


def _deciding_inputs(
    error: NotConstantError, request: Request, dimensions: Mapping[str, Symbol]
) -> list[str]:
    """The inputs whose values would make the tensor known. Pins its dimensions if there are none."""
    sources = topological_order([error.tensor] if error.tensor else [])
    names = [tensor.name for tensor in sources if isinstance(tensor, Placeholder)]
    if not names and (symbols := {s for t in sources for s in t.symbols} & set(dimensions.values())):
        pin(symbols)
    elif not names or any(
        name not in request.shapes
        or name == RANDOM_STATE.name
        or math.prod(request.shapes[name]) > MOST_DECIDING_ELEMENTS
        for name in names
    ):
        return []
    if not request.values.keys() >= set(names):
        raise ValuesNeededError(f"{error} Its value comes from {', '.join(map(repr, names))}.") from None
    return names
