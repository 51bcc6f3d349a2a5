"""Measures the most arithmetic that one core can do, and how fast it reads, as yardsticks for kernels."""

import ctypes
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from togi import host
from togi.codegen import build_image
from togi.codegen.loops import POINTER, WORD, Builder, Function, Type, Value
from togi.codegen.lower.dots import add_products, group_type
from togi.targets import DotProduct, Form, Target

MOST_TRIALS, PROBE_SECONDS = 30, 0.06
"""A probe's time is the best of the trials that fit. Most are too short to be interrupted."""

_SUMS = 12
_MULTIPLYING_STEPS = 200_000
_BYTES_IN_TRIAL = 16 << 20
_FLOAT32, _INT32 = np.dtype(np.float32), np.dtype(np.int32)


@dataclass(frozen=True, eq=False)
class Probe:
    """`function(memory, steps, passes)` does `work`, in operations or bytes, on memory full of zeros."""

    function: Function
    memory_bytes: int
    steps: int
    passes: int
    work: int


def peak_probes(target: Target) -> dict[str, Probe]:
    """Independent multiply-adds that touch no memory: in "float32" and, with dot products, in "int8"."""
    floats = Type(_FLOAT32, target.for_floats().lanes)

    def multiply_add(builder: Builder, total: Value, factor: Value) -> Value:
        return builder.pure("fma", floats, total, factor, factor)

    probes = {"float32": _peak_probe("togi_probe_floats", floats, 1, multiply_add)}
    if dot := next((dot for dot in target.dot_products if dot.form is Form.LANES), None):
        integers = Type(_INT32, target.lanes)
        probes["int8"] = _peak_probe("togi_probe_integers", integers, dot.group, _dot_product(dot))
    return probes


def reading_probes(target: Target, working_sets: Sequence[int]) -> list[Probe]:
    vector = Type(_FLOAT32, target.for_floats().lanes)
    stride = _SUMS * vector.lanes * _FLOAT32.itemsize

    def add_next(builder: Builder, total: Value, place: Value) -> Value:
        return builder.pure("add", vector, total, builder.observe("load", vector, place))

    function = _function("togi_probe_reading", vector, add_next, stride)
    passes = (max(_BYTES_IN_TRIAL // size, 1) for size in working_sets)
    return [
        Probe(function, size, size // stride, count, size // stride * stride * count)
        for size, count in zip(working_sets, passes, strict=True)
    ]


def functions_of(probes: Sequence[Probe]) -> list[Function]:
    return list({probe.function.name: probe.function for probe in probes}.values())


def run_probes(probes: Sequence[Probe], target: Target) -> list[float]:
    """Each one's work a second, on this machine."""
    image = build_image(functions_of(probes), target)
    code = host.ExecutableMemory(image.code)
    memory = host.allocate_pages(max(probe.memory_bytes for probe in probes))
    memory[:] = 0  # Pages that were never written are all one page.

    def seconds(probe: Probe) -> float:
        address = code.address + image.symbols[probe.function.name]
        run = host.generated_function(address, None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
        times: list[float] = []
        while len(times) < MOST_TRIALS and sum(times[1:]) < PROBE_SECONDS:
            start = time.perf_counter()
            run(memory.ctypes.data, probe.steps, probe.passes)
            times.append(time.perf_counter() - start)
        return min(times)

    return [probe.work / seconds(probe) for probe in probes]


def measure_peak(target: Target) -> float:
    """FP32 operations a second."""
    return run_probes([peak_probes(target)["float32"]], target)[0]


_Update = Callable[[Builder, Value, Value], Value]


def _dot_product(dot: DotProduct) -> _Update:
    def update(builder: Builder, total: Value, factor: Value) -> Value:
        # A product of two invariants would be hoisted out of the loop, unless its instruction also adds.
        left, right = (
            builder.pure("reinterpret", group_type(dot, dtype, total.type.lanes), value)
            for dtype, value in ((dot.left, factor if dot.accumulates else total), (dot.right, factor))
        )
        return add_products(builder, dot, total, left, right)

    return update


def _peak_probe(name: str, vector: Type, products: int, update: _Update) -> Probe:
    work = 2 * products * vector.lanes * _SUMS * _MULTIPLYING_STEPS
    memory_bytes = (_SUMS + 1) * vector.lanes * vector.dtype.itemsize
    return Probe(_function(name, vector, update), memory_bytes, _MULTIPLYING_STEPS, 1, work)


def _function(name: str, vector: Type, update: _Update, stride: int = 0) -> Function:
    """Each step updates every sum: with a factor in a register, or given a `stride`, with an address."""
    builder = Builder([POINTER, WORD, WORD])
    memory, steps, passes = builder.parameters
    vector_bytes = vector.lanes * vector.dtype.itemsize
    places = [builder.offset(memory, number, vector_bytes) for number in range(_SUMS + 1)]
    factor, *starts = (builder.observe("load", vector, place) for place in places)
    sums = [builder.variable(start) for start in starts]
    with builder.loop(0, passes), builder.loop(0, steps) as step:
        row = builder.offset(memory, step, stride) if stride else None
        for number, total in enumerate(sums):
            operand = builder.offset(row, number, vector_bytes) if row else factor
            builder.set(total, update(builder, builder.get(total), operand))
    for place, total in zip(places, sums, strict=False):
        builder.do("store", place, builder.get(total))
    return builder.finish(name, exported=True)
