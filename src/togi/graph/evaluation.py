"""Runs a model in NumPy. It is slow, and it is the oracle for generated code."""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from togi.errors import InputError
from togi.frontends import own_inputs, random_state_of, variable_of, with_random_state
from togi.graph.declaration import declare_with_types
from togi.specs import RANDOM_STATE, Array, Rounding
from togi.tensor import Tensor, evaluate


def evaluate_model(
    model: ir.Model, inputs: Mapping[str, Array], rounding: Rounding = "fast"
) -> dict[str, Array]:
    """The outputs by name, as arrays of their own. Variables and random nodes are as in a first call.

    A random node without a seed draws the same numbers every time.
    """
    names = [value.name or "" for value in own_inputs(model.graph)]
    if set(inputs) != set(names):
        raise InputError(f"The model's inputs are {names}, not {list(inputs)}.")
    arrays = {name: np.asarray(array) for name, array in inputs.items()}
    arrays |= {x.name or "": variable.initial for x in model.graph.inputs if (variable := variable_of(x))}
    model = with_random_state(model)
    if random_state_of(model.graph):
        arrays.setdefault(RANDOM_STATE.name, np.zeros(2, np.uint64).view(RANDOM_STATE.dtype))
    program, types = declare_with_types(
        model, {name: array.shape for name, array in arrays.items()}, rounding
    )
    feeds: dict[Tensor, Array] = {}
    for value, tensor in zip(model.graph.inputs, program.inputs, strict=True):
        array, dtype = arrays[tensor.name], value.dtype.numpy() if value.dtype else tensor.dtype
        if array.dtype != dtype:
            raise InputError(f"Input '{tensor.name}' must be {dtype}, not {array.dtype}.")
        feeds[tensor] = array.view(tensor.dtype)
    results = evaluate(program.results, feeds, counts=program.counts)
    for check, failed in zip(program.checks, results[len(program.outputs) :], strict=False):
        if failed:
            raise InputError(check.message)
    return {
        value.name or "": np.array(result, order="C").view(dtype)
        for value, dtype, result in zip(model.graph.outputs, types, results, strict=False)
        if not variable_of(value)
    }
