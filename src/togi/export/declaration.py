"""Reads a model, and declares it for one set of shapes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import onnx_ir as ir

from togi import frontends, graph
from togi.errors import InputError, UnsupportedError, ValuesNeededError
from togi.runtime.metadata import DTYPES
from togi.specialization.shapes import Shape, describe_free_inputs, fixed_shapes, narrow, with_ranks
from togi.specs import DType, Rounding, TensorSpec, Variable
from togi.tensor import Program, Tensor
from togi.tensor.extent import reserved


@dataclass(frozen=True)
class Declaration:
    program: Program
    rounding: Rounding
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    """An extent that depends on the data is given as its bound."""
    source: str
    """The name of the model's file, or nothing."""
    source_bytes: int
    variables: tuple[Variable, ...] = ()
    """The program takes them after `inputs`, and gives their next values after `outputs`."""


def declare(
    model: ir.Model, path: Path | None, shapes: Mapping[str, Sequence[int]], rounding: Rounding
) -> Declaration:
    graph.check_supported(model)
    try:
        general = graph.generalize(model, graph.Request(_input_shapes(model, shapes), {}, {}), rounding)
    except ValuesNeededError as error:
        raise UnsupportedError(f"{error} An export has fixed shapes, so make that a constant.") from None
    program = general.program
    inputs = zip(frontends.input_specs(model), program.inputs, strict=False)
    outputs = zip(frontends.output_specs(model), program.outputs, general.output_types, strict=False)
    return Declaration(
        program,
        rounding,
        tuple(_as_compiled(spec, tensor, spec.dtype) for spec, tensor in inputs),
        tuple(_as_compiled(*output) for output in outputs),
        path.name if path else "",
        path.stat().st_size if path else 0,
        frontends.variables(model),
    )


def shape_of(spec: TensorSpec) -> Shape:
    return tuple(int(extent or 0) for extent in spec.shape)


def elements_of(spec: TensorSpec) -> int:
    return math.prod(shape_of(spec))


def bytes_of(spec: TensorSpec) -> int:
    return elements_of(spec) * spec.dtype.itemsize


def _input_shapes(model: ir.Model, given: Mapping[str, Sequence[int]]) -> dict[str, Shape]:
    unranked = frontends.unranked_inputs(model.graph)
    if unknown := sorted(unranked.difference(given)):
        raise InputError(f"The model declares no shape for {', '.join(map(repr, unknown))}. Give `shapes`.")
    inputs, _ = narrow(with_ranks(frontends.input_specs(model), unranked, given), (), given)
    shapes = fixed_shapes(inputs) if given or not (recorded := frontends.recorded_shapes(model)) else recorded
    if shapes is None:
        raise InputError(
            f"An export needs `shapes` for the free dimensions of {describe_free_inputs(inputs)}."
        )
    return {spec.name: shape for spec, shape in zip(inputs, shapes, strict=False)}


def _as_compiled(declared: TensorSpec, tensor: Tensor, dtype: DType) -> TensorSpec:
    dtype = graph.interface_type(dtype)
    if dtype.name not in DTYPES:
        raise UnsupportedError(
            "Inputs and outputs must be booleans, integers or IEEE floats, "
            f"unlike '{declared.name}' ({dtype})."
        )
    return replace(declared, shape=tuple(int(reserved(extent)) for extent in tensor.shape), dtype=dtype)
