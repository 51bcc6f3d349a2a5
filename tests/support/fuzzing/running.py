"""Takes a model as far as it goes: through a compile, a call, and the same call between guard pages."""

import math

import numpy as np

import togi
from support.kernels import Inference
from togi.model import artifact_for
from togi.runtime.workspace import Measures
from togi.specs import RANDOM_STATE, containers_of

# A model may be valid and still take minutes. Beyond these it is only compiled.
_MOST_INPUT_ELEMENTS, _MOST_BYTES, _MOST_OPERATIONS = 2**20, 2**27, 2**29
_FREE_LENGTH = 3


def compile_and_run(source, examples, report, may_loop=False):
    """`examples` are inputs by name. One that no longer fits the model is replaced."""
    report("compiling")
    model = togi.compile(source, threads=1, cache=False)
    repr(model)
    shapes = [[n if isinstance(n, int) else _FREE_LENGTH for n in spec.shape] for spec in model.inputs]
    if any(math.prod(max(n, 1) for n in shape) > _MOST_INPUT_ELEMENTS for shape in shapes):
        return "compiled"
    inputs = [_input(spec, shape, examples) for spec, shape in zip(model.inputs, shapes, strict=True)]
    artifact, arrays = _generated_code(model, inputs)
    if artifact and not _is_quick(artifact, arrays):
        return "compiled"
    report("looping" if may_loop else "running")
    model(*inputs)
    if artifact:
        for at_end in True, False:
            Inference(artifact, arrays + [each.initial for each in artifact.variables], at_end=at_end).run()
    return "ran"


def _input(spec, shape, examples):
    example = examples.get(spec.name)
    if containers_of(spec):
        return example
    if not isinstance(example, np.ndarray):
        example = np.arange(3)
    if example.ndim == len(shape) or not shape:
        pairs = zip(spec.shape, example.shape, strict=False)
        shape = [n if isinstance(n, int) else given for n, given in pairs] or example.shape
    if (spec.dtype.kind == "O") != (example.dtype.kind in "OSU"):
        example = np.array(["a b"] if spec.dtype.kind == "O" else [1])
    if example.dtype.itemsize == spec.dtype.itemsize and example.dtype.kind == "V":
        example = example.view(spec.dtype)
    return np.resize(example, shape).astype(spec.dtype)


def _generated_code(model, inputs):
    """Nothing where the host has a part, or where the inputs' shapes disagree with each other."""
    if type(model) is not togi.Model:
        return None, None
    arrays = inputs + [np.zeros(RANDOM_STATE.shape, RANDOM_STATE.dtype)] * bool(model._draws)
    try:
        model._prepare(arrays, None, ())
    except togi.errors.NeedsHostError:
        return None, None
    return artifact_for(model, arrays), arrays


def _is_quick(artifact, arrays):
    measures = Measures.of(artifact, arrays)
    outputs = sum(math.prod(shape) * dtype.itemsize for shape, dtype in measures.outputs)
    memory = measures.arena_bytes + measures.scratch_bytes + outputs + artifact.weights.nbytes
    return memory <= _MOST_BYTES and sum(kernel.operations for kernel in artifact.kernels) <= _MOST_OPERATIONS
