"""Measures the most arithmetic that one core can do, as the yardstick for kernels."""

import ctypes
import time

import numpy as np

from togi import host
from togi.codegen import build_image
from togi.codegen.loops import POINTER, WORD, Builder, Type
from togi.targets import Target

_SUMS = 12
_ITERATIONS = 1_000_000
_TRIALS = 20


def measure_peak(target: Target) -> float:
    """FP32 operations a second in a loop of independent multiply-adds that touches no memory."""
    target = target.for_floats()
    builder = Builder([POINTER, WORD])
    memory, iterations = builder.parameters
    vector = Type(np.dtype(np.float32), target.lanes)
    places = [builder.offset(memory, number, target.vector_bytes) for number in range(_SUMS + 1)]
    factor, *starts = (builder.observe("load", vector, place) for place in places)
    sums = [builder.variable(start) for start in starts]
    with builder.loop(0, iterations):
        for total in sums:
            builder.set(total, builder.pure("fma", vector, builder.get(total), factor, factor))
    for place, total in zip(places, sums, strict=False):
        builder.do("store", place, builder.get(total))

    image = build_image([builder.finish("peak", exported=True)], target)
    code = host.ExecutableMemory(image.code)
    run = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(code.address + image.symbols["peak"])
    zeros = np.zeros(len(places) * target.lanes, np.float32)

    def seconds() -> float:
        start = time.perf_counter()
        run(zeros.ctypes.data, _ITERATIONS)
        return time.perf_counter() - start

    return 2 * _SUMS * target.lanes * _ITERATIONS / min(seconds() for _ in range(_TRIALS))
