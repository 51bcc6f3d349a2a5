"""Runs embedded plans on the host, with one fenced arena that holds the inputs and the results too."""

from dataclasses import replace
from unittest import mock

import numpy as np

from support.kernels import INTEGER_TARGETS, Inference, compile_finely
from togi.runtime.abi import Status
from togi.runtime.engine import cut_to_counts
from togi.schedule import default_schedule
from togi.targets import resolve_target
from togi.tensor.extent import reserved

CORTEX_M4 = resolve_target("cortex-m4")
SMALL_CORES = replace(INTEGER_TARGETS[0], core=CORTEX_M4.core)
"""Code that this machine runs, planned as for a microcontroller that has threads."""
SMALL_CORE = replace(SMALL_CORES, atomics=False)


def run_embedded(program, plan, target, inputs, scheduler=default_schedule):
    """The outputs, which may depend neither on the thread count nor on what the arena held before."""
    with mock.patch("togi.compiler.make_plan", return_value=plan):
        artifact = compile_finely(program, target, scheduler)
    runs = []
    for threads, garbage, at_end in (1, 0xFF, True), (3 if target.atomics else 1, 0x7E, False):
        inference = Inference(artifact, inputs, threads, garbage, at_end)
        arena = inference.arena
        assert arena.size == plan.embedding.arena_bytes(threads)
        inference.input_pointers[:] = inference.output_pointers[:] = 0
        for offset, array in zip(plan.embedding.inputs, inputs, strict=True):
            arena[offset : offset + array.nbytes] = np.frombuffer(array.tobytes(), np.uint8)
        assert inference.run() is Status.DONE
        runs.append(_outputs(program, plan, arena))
    assert all(first.tobytes() == second.tobytes() for first, second in zip(*runs, strict=True))
    return runs[0]


def _outputs(program, plan, arena):
    results = [
        np.ndarray([*map(reserved, tensor.shape)], tensor.dtype, arena, offset)
        for tensor, offset in zip(program.results, plan.embedding.results, strict=True)
    ]
    outputs, checks = len(program.outputs), len(program.checks)
    assert not any(results[outputs : outputs + checks])
    return cut_to_counts(results[:outputs], tuple(program.counted), np.array(results[outputs + checks :]))
