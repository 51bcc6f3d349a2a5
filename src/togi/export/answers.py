"""The answer that a program's `selftest` expects.

It comes from this machine's own compile, which shares neither target nor memory plan with the export.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from togi.compiler import compile_program
from togi.errors import InputError, TogiError, UnsupportedError
from togi.export.declaration import Declaration, elements_of, shape_of
from togi.runtime.compatibility import check_runnable
from togi.runtime.engine import Engine
from togi.specs import Array, DType, TensorSpec
from togi.targets import resolve_target
from togi.tensor import Apply, Computed, Program, Reduce, Tensor, evaluate
from togi.tensor.traversal import operands_of, topological_order, walk

Range = tuple[int, int]

# Of an output's largest magnitude. Targets add in different orders, and only some fuse multiply-adds.
_FLOAT_TOLERANCE = 1e-3
_FLOAT16_TOLERANCE = 1e-2
_STEPPED_TOLERANCE = 5e-2

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Answers:
    ranges: tuple[Range, ...]
    """From which each integer input is drawn."""
    outputs: tuple[Array, ...] | None
    """None if the model's checks refuse every range that was tried, or if it cannot run here."""
    tolerances: tuple[float, ...] = ()


def compute_answers(model: Declaration) -> Answers:
    """Wide integers are often indices, so narrower ranges are tried until the model accepts them."""
    _log.info("Computing the answer for selftest")
    run = partial(_run_in_turn, model, _runner(model.program))
    attempts = [
        tuple(_range(spec.dtype, wide) for spec in model.inputs) for wide in ((0, 99), (0, 1), (1, 1), (0, 0))
    ]
    for ranges in dict.fromkeys(attempts):
        inputs = [random_input(n, spec, ranges[n]) for n, spec in enumerate(model.inputs)]
        try:
            results = run(inputs)
        except InputError:
            continue
        except UnsupportedError:  # It calls a C function that has not been built for this machine.
            break
        outputs = tuple(y.view(spec.dtype) for y, spec in zip(results, model.outputs, strict=True))
        stepped = _stepped(model.program)
        pairs = zip(outputs, model.program.outputs, strict=False)
        return Answers(ranges, outputs, tuple(_tolerance(y, tensor in stepped) for y, tensor in pairs))
    return Answers(attempts[0], None)


def selftest_runs(model: Declaration) -> int:
    """Only a second run shows that variables are kept."""
    return 2 if model.variables else 1


def _run_in_turn(
    model: Declaration, run: Callable[[list[Array]], list[Array]], inputs: list[Array]
) -> list[Array]:
    state, count = [variable.initial for variable in model.variables], len(model.outputs)
    for _ in range(selftest_runs(model)):
        results = run([x.view(t.dtype) for x, t in zip(inputs + state, model.program.inputs, strict=True)])
        state = results[count:]
    return results[:count]


def random_input(index: int, spec: TensorSpec, bounds: Range) -> Array:
    """The same values as `random_input` in tensors.c, which spares the program from storing them."""
    bits = np.arange(1, elements_of(spec) + 1, dtype=np.uint64) + np.uint64(index << 32)
    bits *= np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    low, high = (-1024, 1023) if spec.dtype.kind == "f" else bounds
    whole = (bits % np.uint64(high - low + 1)).astype(np.int64) + low
    return (whole / 2048 if spec.dtype.kind == "f" else whole).astype(spec.dtype).reshape(shape_of(spec))


def _range(dtype: DType, wide: Range) -> Range:
    """Those of benchmark_model."""
    return {"bool": (0, 1), "uint8": (0, 254), "int8": (-127, 127)}.get(dtype.name, wide)


def _runner(program: Program) -> Callable[[list[Array]], list[Array]]:
    try:
        artifact = compile_program(program, resolve_target("native"))
        check_runnable(artifact)
        return Engine(artifact, 1).run
    except TogiError:
        return partial(_evaluate, program)


def _evaluate(program: Program, inputs: list[Array]) -> list[Array]:
    """For machines on which togi can compile but not run."""
    feeds: dict[Tensor, Array] = dict(zip(program.inputs, inputs, strict=True))
    results = evaluate(program.results, feeds, counts=program.counts)
    for check, failed in zip(program.checks, results[len(program.outputs) :], strict=False):
        if failed:
            raise InputError(check.message)
    return [np.array(result, order="C") for result in results[: len(program.outputs)]]


def _stepped(program: Program) -> set[Tensor]:
    """The tensors that follow from quantising a sum of floats, whose last bit can become a whole step."""
    inexact: set[Tensor] = set()
    stepped: set[Tensor] = set()
    for tensor in topological_order(program.outputs):
        operands = operands_of(tensor)
        nodes = list(walk(tensor.body)) if isinstance(tensor, Computed) else []
        sums_floats = any(isinstance(n, Reduce) and n.op == "add" and n.dtype.kind == "f" for n in nodes)
        quantises = any(isinstance(n, Apply) and n.op == "quantize" for n in nodes)
        if sums_floats or not inexact.isdisjoint(operands):
            inexact.add(tensor)
        if (quantises and tensor in inexact) or not stepped.isdisjoint(operands):
            stepped.add(tensor)
    return stepped


def _tolerance(output: Array, is_stepped: bool) -> float:
    if output.dtype.kind != "f" and not is_stepped:
        return 0
    largest = float(np.abs(output[np.isfinite(output)].astype(float)).max(initial=0))
    if is_stepped:
        return largest * _STEPPED_TOLERANCE
    return largest * (_FLOAT16_TOLERANCE if output.dtype == np.float16 else _FLOAT_TOLERANCE)
